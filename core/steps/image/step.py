"""What the built-in image steps have in common."""

import numbers
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

from tfshard.core.base.errors import UsageError
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.step import Step


@dataclass(frozen=True)
class PictureStep(Step):
    """A step that changes every picture of a record, each by itself."""

    moves_pixels: ClassVar[bool] = False

    def __call__(self, picture: Picture) -> Picture:
        raise NotImplementedError

    def before(self, later: Sequence[Step]) -> "PictureStep":
        """This step, prepared for those that follow it."""
        return self

    def sizes_after(self, size: Size) -> tuple[Size, ...]:
        """The largest sizes that it can give a picture of `size`, known before any pixel is read."""
        return (size,)

    def fixed_by(self, typical: Picture) -> Callable[[Picture], Picture]:
        """For the frames of a clip or the slices of a volume, which must all be moved as this one is."""
        return self

    def apply(self, batch: Batch) -> Batch:
        return replace(batch, steps_done=batch.steps_done - 1) if batch.steps_done else self._applied(batch)

    def _applied(self, batch: Batch) -> Batch:
        return batch.map_records(self._changed)

    def _changed(self, record: Record) -> Record:
        return record | {key: self(picture) for key, picture in pictures_in(record, self.name).items()}


def pictures_in(record: Record, step: str) -> dict[str, Picture]:
    pictures = {key: value for key, value in record.items() if isinstance(value, Picture)}
    if not pictures:
        raise UsageError(
            f"the step {step} needs images, and a record has only {', '.join(record) or 'nothing'}. "
            'To make one of a row, have an earlier step put an array or a Pillow image under "image".'
        )
    return pictures


def parse_sides(value: Any) -> int | tuple[int, int]:
    """One number, or text as screens are sized (WIDTHxHEIGHT), or a pair as arrays are (height, width)."""
    if isinstance(value, str):
        match = re.fullmatch(r"\s*(\d+)\s*(?:[xX]\s*(\d+)\s*)?", value)
        sides = [int(match[2] or match[1]), int(match[1])] if match else []
    else:
        sides = list(value) if isinstance(value, list | tuple) else [value, value]
    if len(sides) != 2 or not all(isinstance(s, numbers.Integral) and not isinstance(s, bool) for s in sides):
        raise ValueError("expected a whole number, WIDTHxHEIGHT, or a pair (height, width)")
    height, width = map(int, sides)
    if min(height, width) < 1:
        raise ValueError("it must be at least 1")
    return height if height == width else (height, width)


def as_size(sides: int | tuple[int, int]) -> Size:
    return Size(sides, sides) if isinstance(sides, int) else Size(sides[1], sides[0])
