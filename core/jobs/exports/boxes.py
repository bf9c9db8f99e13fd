"""What the formats for detection share."""

from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.exports.exporter import naming
from tfshard.core.jobs.exports.image_files import ImageFiles, Placed
from tfshard.core.media.image.canvas import ArrayCanvas
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.objects import Objects
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.reading.labels import object_prefix
from tfshard.core.reading.pictures import MALFORMED

_DIGITS = (0, 1, 2, 3, 4, 5, 6, 7, 8)


class Boxes(ImageFiles):
    def check(self) -> None:
        super().check()
        if not (self.layout.objects and object_prefix(self.described.label) and self.described.classes):
            raise UsageError(
                f"--to {self.format} needs boxes with classes, and the records have none. Use --to images."
            )

    @property
    def classes(self) -> Classes:
        return self.described.classes

    def objects(self, placed: Placed, size: Size) -> tuple[Objects, list[int]]:
        """With the id of each one's class."""
        blank = Picture(ArrayCanvas(np.broadcast_to(np.uint8(0), (size.height, size.width, 1))))
        with naming(placed.run, placed.at):
            objects = self.layout.objects_in(placed.record, blank, PictureOptions())
            names = self.class_names(placed.record)
            if len(names) != len(objects) or not self.classes.id_of.keys() >= set(names):
                raise Rejected(MALFORMED, f"{len(objects)} boxes have the classes {names}")
        return objects, [self.classes.id_of[name] for name in names]


def shortened(rows: Any, restored: Any) -> list[list[float]]:
    """Each row with the fewest decimals from which `restored` gives the same float32 values as from the row."""
    rows = np.asarray(rows, np.float64)
    exact, result = restored(rows).astype(np.float32), rows.copy()
    for digits in reversed(_DIGITS):
        rounded = rows.round(digits)
        same = (restored(rounded).astype(np.float32) == exact).all(axis=1)
        result[same] = rounded[same]
    return (result + 0.0).tolist()
