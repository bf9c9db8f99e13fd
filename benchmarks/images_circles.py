"""How well CropCircle places the disc: `python -m benchmarks.images_circles [PHOTOGRAPHS_PER_ROW]`."""

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.images_discs import HARDSHIPS, mixed_hardships, photograph
from benchmarks.measure import DATA, print_table
from tfshard import CropCircle, Resize
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import open_picture

Circle = tuple[float, float, float]

# The finder was tuned, and is tested, on lower seeds.
FIRST_SEED = 100_000


def found_in(data: bytes) -> Circle | None:
    """As the fundus preset finds it."""
    findings = CropCircle().before([Resize(512)])(open_picture(data, PictureOptions())).findings
    return (
        (findings["circle/x"], findings["circle/y"], findings["circle/radius"])
        if findings["circle/found"]
        else None
    )


def error_of(data: bytes, truth: Circle) -> float | None:
    """The larger of the centre's and the radius's error, as a share of the radius; None for a miss."""
    found = found_in(data)
    if found is None:
        return None
    return max(float(np.hypot(found[0] - truth[0], found[1] - truth[1])), abs(found[2] - truth[2])) / truth[2]


def circle_of_mask(path: Path) -> Circle:
    """The circle with the mask's centroid and area."""
    rows, columns = np.nonzero(np.asarray(Image.open(path).convert("L")) > 127)
    return float(columns.mean()) + 0.5, float(rows.mean()) + 0.5, (len(rows) / np.pi) ** 0.5


def photographs_in(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.suffix.lower() == ".jpg")


def masked_photographs(data: Path) -> list[tuple[bytes, Circle]]:
    masks = {path.stem: path for path in (data / "fundus/chase").rglob("*.png")}
    return [
        (path.read_bytes(), circle_of_mask(masks[path.stem]))
        for path in photographs_in(data / "fundus/chase")
    ]


def _row(name: str, cases: Iterable[tuple[bytes, Circle]]) -> list[object]:
    errors = [error_of(*case) for case in cases]
    placed = np.array([error for error in errors if error is not None])
    counts = [len(errors), (placed <= 0.01).sum(), (placed > 0.01).sum(), errors.count(None)]
    return [name, *counts, f"{np.median(placed):.2%}", f"{placed.max():.2%}"]


def main(count: int) -> None:
    rows = [_row("CHASE_DB1, against its masks", masked_photographs(DATA))]
    for at, hardship in enumerate(HARDSHIPS):
        seeds = range(FIRST_SEED + at * count, FIRST_SEED + (at + 1) * count)
        rows.append(_row(hardship, (photograph(seed, {hardship}) for seed in seeds)))
    seeds = range(2 * FIRST_SEED, 2 * FIRST_SEED + 10 * count)
    rows.append(
        _row("two to four of those at once", (photograph(seed, mixed_hardships(seed)) for seed in seeds))
    )
    print_table(["photographs", "count", "within 1%", "beyond 1%", "missed", "median error", "worst"], rows)
    folders = {name: photographs_in(DATA / name) for name in ("fundus", "photos", "coco", "voc")}
    found = [
        [name, len(paths), sum(bool(found_in(p.read_bytes())) for p in paths)]
        for name, paths in folders.items()
    ]
    print_table(["real photographs", "count", "disc found"], found)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30)
