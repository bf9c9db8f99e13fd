"""Makes the inputs of the image benchmarks from the public test data, the same on every machine."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import CACHE, DATA

_DISTINCT = 10_000


def photographs_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".jpg")


def full_size_fundus() -> list[Path]:
    return photographs_in(DATA / "fundus/hrf") + photographs_in(DATA / "fundus/idrid")


def fundus(count: int) -> Path:
    return repeated("fundus", full_size_fundus(), count)


def photos(count: int) -> Path:
    return repeated("photos", photographs_in(DATA / "photos"), count)


def small_jpegs(count: int) -> Path:
    """Squares of 64 pixels, saved with Pillow's defaults."""
    folder = CACHE / "small-originals"
    paths = [folder / f"{number}.jpg" for number in range(_DISTINCT)]
    if not paths[-1].exists():
        folder.mkdir(parents=True, exist_ok=True)
        for path, square in zip(paths, _squares(64, _DISTINCT), strict=True):
            square.save(path)
    return repeated("small", paths, count)


def small_arrays(count: int) -> Path:
    """Squares of 32 pixels with their labels, as `np.savez` stores them."""
    path = CACHE / f"arrays-{count}.npz"
    if not path.exists():
        images = np.stack([np.asarray(square) for square in _squares(32, count)])
        with path.with_suffix(".partial").open("wb") as stream:
            np.savez(stream, images=images, labels=np.arange(count) % 10)
        path.with_suffix(".partial").rename(path)
    return path


def repeated(name: str, originals: Sequence[Path], count: int) -> Path:
    """Class folders of hard links, so that every program reads from the page cache."""
    folder, copies = CACHE / f"{name}-{count}", CACHE / f"{name}-originals"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        for each in (copies, *(partial / f"class{number}" for number in range(5))):
            each.mkdir(parents=True, exist_ok=True)
        for original in originals:
            if not (copies / original.name).exists():
                shutil.copyfile(original, copies / original.name)
        for number in range(count):
            os.link(
                copies / originals[number % len(originals)].name,
                partial / f"class{number % 5}/{number:06d}.jpg",
            )
        partial.rename(folder)
    return folder


def _squares(side: int, count: int) -> Iterator[Image.Image]:
    """Parts of the flower photographs, no two alike."""
    random = np.random.default_rng(0)
    images = [Image.open(path).convert("RGB").resize((192, 192)) for path in photographs_in(DATA / "photos")]
    for number in range(count):
        left, top = random.uniform(0, 64, 2)
        yield images[number % len(images)].resize((side, side), box=(left, top, left + 128, top + 128))
