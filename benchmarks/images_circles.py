"""How well CropCircle places the disc."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.image_inputs import photographs_in
from benchmarks.images_discs import HARDSHIPS, mixed_hardships, photograph
from benchmarks.measure import DATA
from benchmarks.results import Cell, Table
from tfshard import CropCircle, Resize
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import open_picture

Circle = tuple[float, float, float]

# The finder was tuned, and is tested, on lower seeds.
FIRST_SEED = 100_000
EACH = 30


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


def masked_photographs(data: Path) -> list[tuple[bytes, Circle]]:
    masks = {path.stem: path for path in (data / "fundus/chase").rglob("*.png")}
    return [
        (path.read_bytes(), circle_of_mask(masks[path.stem]))
        for path in photographs_in(data / "fundus/chase")
    ]


def _row(name: str, cases: Iterable[tuple[bytes, Circle]]) -> list[Cell]:
    errors = [error_of(*case) for case in cases]
    placed = [error for error in errors if error is not None]
    near = sum(error <= 0.01 for error in placed)
    return [name, len(errors), near, len(placed) - near, errors.count(None), f"{max(placed):.2%}"]


def accuracy() -> Iterator[Table]:
    hardships = [hardship for hardship in HARDSHIPS for _ in range(EACH)]
    one = (photograph(seed, {hardship}) for seed, hardship in enumerate(hardships, FIRST_SEED))
    several = (
        photograph(seed, mixed_hardships(seed)) for seed in range(2 * FIRST_SEED, 2 * FIRST_SEED + 10 * EACH)
    )
    rows = [
        _row("CHASE_DB1, against its field-of-view masks", masked_photographs(DATA)),
        _row("synthetic, with one hardship", one),
        _row("synthetic, with two to four at once", several),
    ]
    yield Table(
        "circles", ("photographs", "count", "within 1%", "beyond 1%", "no disc found", "worst error"), rows
    )
    found: list[list[Cell]] = []
    for name, folders in (("fundus", ["fundus"]), ("flowers, COCO and raccoons", ["photos", "coco", "voc"])):
        paths = [path for folder in folders for path in photographs_in(DATA / folder)]
        found.append([name, len(paths), sum(bool(found_in(path.read_bytes())) for path in paths)])
    yield Table("discs", ("real photographs", "count", "with a disc found"), found)
