"""What every annotation format is parsed into."""

from dataclasses import dataclass, field
from typing import Any

import msgspec

from tfshard.core.base.errors import Rejected
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.core.storage import File

BAD_ANNOTATION = "bad annotation"
NO_IMAGE = "image not found"


class RunLengths(msgspec.Struct):
    """A mask as COCO writes it. `size` is its height and width."""

    counts: str | list[int]
    size: tuple[int, int]


class Annotation(msgspec.Struct, omit_defaults=True, gc=False):
    """One object, as its source states it. The JSON keys are COCO's, whose values are copied unparsed."""

    label: str = msgspec.field(name="category_id")
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: int | bool | None = None
    keypoints: list[float] | None = None
    segmentation: list[list[float] | float] | RunLengths | None = None


_THINGS = msgspec.json.Decoder(list[Annotation], strict=False)
pack = msgspec.json.Encoder().encode


class Entry(msgspec.Struct, gc=False):
    """One annotated image.

    Attributes:
        name: The image's name, with no absolute path.
        origin: The file that annotates it.
        packed: Its things as JSON, which is small to hold, quick to hash, and parsed only by a worker.
        size: The width and height that the annotation states.
        number: Its line or row in `origin`.
        features: More features of the record.
        columns: More features with one value for each thing.
        repairs: What was tolerated while parsing it.
        problem: Why it is rejected, if that is known already.
        hashed_as: What decides its split in place of its group, where that is a JSON number as it was written.
    """

    name: str
    origin: str
    packed: bytes = b"[]"
    size: tuple[int, int] | None = None
    source_id: int | str | None = None
    file: File | None = None
    split: str | None = None
    number: int | None = None
    features: dict[str, Any] | None = None
    columns: dict[str, Any] | None = None
    repairs: tuple[str, ...] = ()
    problem: Rejected | None = None
    hashed_as: str | None = None

    def things(self) -> list[Annotation]:
        try:
            return _THINGS.decode(self.packed)
        except msgspec.DecodeError as error:
            raise Rejected(BAD_ANNOTATION, str(error)) from None

    def labels(self) -> set[str]:
        """Empty if its things cannot be parsed."""
        try:
            return {thing.label for thing in self.things()}
        except Rejected:
            return set()


@dataclass
class Document:
    """The entries of one annotation file, or of one folder of them.

    Attributes:
        path: What to call it in a message.
        classes: The id that it gives to each name, in its order. Empty if it has only names.
        used: The names that its things have.
        unnamed: Its classes are bare numbers, and a name is only that number as text.
        from_zero: It counts classes from 0, whichever of them occur.
        keypoints: The most that any thing has.
        unit: What the entries' numbers count.
    """

    path: str
    box_format: BoxFormat | None
    entries: list[Entry] = field(default_factory=list)
    classes: dict[str, int] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)
    unnamed: bool = False
    from_zero: bool = False
    keypoints: int = 0
    unit: str = "line"


@dataclass
class Remarks:
    """Lines for the summary, gathered while a source is opened."""

    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None for anything but two positive numbers: the image itself knows its size."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None
