"""Speed and memory on images: `python -m benchmarks.images [fundus|resize|pass-through|step|memory]...`"""

import io
import json
import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.images_circles import photographs_in
from benchmarks.measure import CACHE, DATA, TFSHARD, Run, peer_python, print_table, run, scratch
from tfshard import CropCircle, Resize
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture

PEERS = Path(__file__).with_name("images_peers.py")
FUNDUS_FILES, PHOTO_FILES, STEP_FILES = 2002, 20_000, 3000


def repeated(name: str, originals: Sequence[Path], count: int) -> Path:
    """Class folders of hard links, so that every program reads from the page cache."""
    folder, copies = CACHE / f"{name}-{count}", CACHE / f"{name}-originals"
    if not folder.exists():
        copies.mkdir(parents=True, exist_ok=True)
        for original in originals:
            if not (copies / original.name).exists():
                shutil.copyfile(original, copies / original.name)
        for number in range(count):
            link = folder.with_suffix(".partial") / f"class{number % 5}" / f"{number:06d}.jpg"
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            os.link(copies / originals[number % len(originals)].name, link)
        folder.with_suffix(".partial").rename(folder)
    return folder


def convert(source: Path, count: int, *flags: object, workers: int = 2) -> Run:
    with scratch() as folder:
        done = run(*TFSHARD, "convert", source, folder / "out", "--workers", workers, "--json", *flags)
    if json.loads(done.stdout)["records"] != count:
        raise SystemExit(f"expected {count} records: {done.stdout}")
    return done


def full_size_fundus() -> list[Path]:
    return photographs_in(DATA / "fundus/hrf") + photographs_in(DATA / "fundus/idrid")


def reduced_decode_psnr(data: bytes) -> float:
    """The 512 px crop from the reduced decode, against the same crop from Pillow's full decode."""
    options = PictureOptions()
    fast = CropCircle().before([Resize(512)])(open_picture(data, options))
    x, y, radius = (fast.findings[f"circle/{name}"] for name in ("x", "y", "radius"))
    side = round(2 * radius)
    left, top = round(x - side / 2), round(y - side / 2)
    full = Picture.from_array(np.asarray(Image.open(io.BytesIO(data)))).cropped(left, top, Size(side, side))
    exact = Resize(512)(full).pixels.astype(np.float64)
    return float(10 * np.log10(255**2 / np.mean((Resize(512)(fast).pixels - exact) ** 2)))


def _compare(title: str, rows: Sequence[tuple[str, int, float]]) -> None:
    """The first row is tfshard's."""
    ours = rows[0][1] / rows[0][2]
    cells = [
        [name, f"{count:,}", f"{seconds:.1f}", f"{count / seconds:,.2f}", f"{ours * seconds / count:.2f}"]
        for name, count, seconds in rows
    ]
    print_table([title, "files", "seconds", "files/s", "tfshard's rate over it"], cells)


def fundus() -> None:
    originals = full_size_fundus()
    source = repeated("fundus", originals, FUNDUS_FILES)
    rows = [
        ("tfshard --preset fundus", FUNDUS_FILES, convert(source, FUNDUS_FILES, "--preset", "fundus").seconds)
    ]
    rows.append(
        (
            "decoding alone, 2 threads",
            FUNDUS_FILES,
            float(run(sys.executable, PEERS, "decode", source).stdout),
        )
    )
    for name, count, side in (("at 512 px", 5 * len(originals), 512), ("at full size", len(originals), 0)):
        with scratch() as folder:
            done = run(sys.executable, PEERS, "script", source, folder / "out.gz", count, side, offline=True)
        rows.append((f"script, Hough {name}", count, float(done.stdout)))
    _compare("fundus", rows)
    print(
        f"lowest PSNR of the reduced decode: {min(reduced_decode_psnr(p.read_bytes()) for p in originals):.1f} dB\n"
    )


def resize() -> None:
    source = repeated("photos", photographs_in(DATA / "photos"), PHOTO_FILES)
    python = peer_python("img2dataset", "img2dataset", "tensorflow", "tensorflow-io")
    ours = convert(source, PHOTO_FILES, "--resize", 256, "--resize-mode", "pad", "--quality", 95)
    with scratch() as folder:
        theirs = run(python, PEERS, "img2dataset", source, folder / "out", offline=True)
        written = sum(json.loads(path.read_text())["successes"] for path in folder.glob("out/*_stats.json"))
    _compare(
        "resize to 256", [("tfshard", PHOTO_FILES, ours.seconds), ("img2dataset", written, theirs.seconds)]
    )


def pass_through() -> None:
    source = repeated("photos", photographs_in(DATA / "photos"), PHOTO_FILES)
    python = peer_python("tfds", "tensorflow-datasets", "tensorflow", "pillow", "importlib_resources")
    ours = convert(source, PHOTO_FILES)
    with scratch() as folder:
        theirs = run(python, PEERS, "tfds", source, folder / "out", offline=True)
    _compare("pass-through", [("tfshard", PHOTO_FILES, ours.seconds), ("TFDS", PHOTO_FILES, theirs.seconds)])


def step() -> None:
    source = repeated("photos", photographs_in(DATA / "photos"), STEP_FILES)
    runs = {n: convert(source, STEP_FILES, "--step", f"{PEERS}:busy_step", workers=n) for n in (2, 1)}
    _compare("pure-Python step", [(f"--workers {n}", STEP_FILES, done.seconds) for n, done in runs.items()])


def memory() -> None:
    large = CACHE / "50-megapixels.jpg"
    if not large.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        Image.open(full_size_fundus()[0]).resize((8660, 5774)).save(large, quality=90)
    rows = []
    # CLAHE before the resize needs every pixel, which is the worst case.
    for flags, few in ((("--preset", "fundus"), 20), (("--clahe", "--resize", "512"), 4)):
        for count in (few, 10 * few):
            done = convert(repeated("large", [large], count), count, *flags)
            rows.append([" ".join(flags), count, f"{done.peak_bytes / 1e6:,.0f}"])
    print_table(["50-megapixel JPEGs", "files", "peak MB"], rows)


if __name__ == "__main__":
    parts = {part.__name__.replace("_", "-"): part for part in (fundus, resize, pass_through, step, memory)}
    for chosen in sys.argv[1:] or parts:
        parts[chosen]()
