"""The scripts that people write for images.

    python -m benchmarks.image_scripts JOB SOURCE FOLDER COUNT PROCESSES GZIP_LEVEL

prints the seconds that the first COUNT inputs took, without imports.
"""

import functools
import io
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.tables_peers import example, written


def _of_files(
    change: Callable[[str], bytes], count: int, source: Path, part: int, parts: int
) -> Iterator[bytes]:
    folders = sorted(source.iterdir())
    for label, folder in enumerate(folders):
        for name in sorted(os.listdir(folder))[: count // len(folders)][part::parts]:
            yield example(image=change(f"{folder}/{name}"), label=label)


def _as_it_is(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()


def _with_pillow(path: str) -> bytes:
    from PIL import Image

    saved = io.BytesIO()
    Image.open(path).convert("RGB").resize((32, 32), Image.Resampling.BILINEAR).save(
        saved, "JPEG", quality=95
    )
    return saved.getvalue()


def _fundus(path: str) -> bytes:
    """The steps of the preset, in its order. Hough looks at a copy of 512 pixels."""
    import cv2

    image: Any = cv2.imread(path)
    scale = 512 / max(image.shape)
    small = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    grey = cv2.medianBlur(cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), 5)
    side = min(grey.shape)
    radii = {"minRadius": int(side * 0.35), "maxRadius": int(side * 0.75)}
    circles = cv2.HoughCircles(grey, cv2.HOUGH_GRADIENT, 1, side, param1=50, param2=30, **radii)
    if circles is not None:
        x, y, radius = np.rint(circles[0, 0] / scale).astype(int)
        image = image[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
    lab = cv2.cvtColor(cv2.resize(image, (512, 512), interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2LAB)
    lab[..., 0] = cv2.createCLAHE(2.0, (8, 8)).apply(lab[..., 0])
    return cv2.imencode(".jpg", cv2.cvtColor(lab, cv2.COLOR_LAB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 95])[
        1
    ].tobytes()


def _of_arrays(count: int, source: Path, part: int, parts: int) -> Iterator[bytes]:
    with np.load(source) as arrays:
        images, labels = (arrays[name][part:count:parts] for name in ("images", "labels"))
    for image, label in zip(images, labels.tolist(), strict=True):
        height, width, depth = image.shape
        yield example(image_raw=image.tobytes(), label=label, height=height, width=width, depth=depth)


JOBS: dict[str, Callable[..., Iterator[bytes]]] = {
    "files": functools.partial(_of_files, _as_it_is),
    "pillow": functools.partial(_of_files, _with_pillow),
    "fundus": functools.partial(_of_files, _fundus),
    "arrays": _of_arrays,
}

if __name__ == "__main__":
    job, source, folder, count, processes, level = sys.argv[1:]
    records = functools.partial(JOBS[job], int(count))
    print(written(records, int(processes), Path(source), Path(folder), int(level)))
