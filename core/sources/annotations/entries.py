"""What every annotation format is parsed into."""

import heapq
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec

from tfshard.core.base.errors import Rejected
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.numbering import Declared
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.core.steps.skip_missing import NOT_FOUND
from tfshard.core.storage import File

BAD_ANNOTATION = "bad annotation"
NO_IMAGE = NOT_FOUND


class RunLengths(msgspec.Struct):
    """A mask as COCO writes it. `size` is its height and width."""

    counts: str | list[int]
    size: tuple[int, int]


class Annotation(msgspec.Struct, omit_defaults=True, gc=False):
    """One object, as its source states it. The JSON keys are COCO's, whose values are copied unparsed.

    Attributes:
        angle: Its box is turned clockwise around its centre by so many degrees.
        cornered: It is a turned box, and `segmentation` has its four corners.
        named_points: The x and y of more keypoints, by their names.
    """

    label: str = msgspec.field(name="category_id")
    bbox: list[float] | None = None
    area: float | None = None
    iscrowd: int | bool | None = None
    keypoints: list[float] | None = None
    segmentation: list[list[float] | float] | RunLengths | None = None
    angle: float | None = None
    cornered: bool = False
    named_points: dict[str, list[float]] | None = None


_ANNOTATIONS = msgspec.json.Decoder(list[Annotation], strict=False)
pack = msgspec.json.Encoder().encode


class Entry(msgspec.Struct, gc=False):
    """One annotated image.

    Attributes:
        name: The image's name, with no absolute path.
        origin: The file that annotates it.
        document: The number of its `Document`.
        position: As in `Item`.
        packed: Its annotations as JSON, which is small to hold, quick to hash, and parsed when it is read.
        size: The width and height that the annotation states.
        number: Its line or row in `origin`.
        features: More features of the record, until they are in `extras`.
        columns: More features with one value for each object, until they are in `extras`.
        repairs: What was tolerated while parsing it.
        problem: Why it is rejected, if that is known already.
        hashed_as: What decides its split in place of its group, where that is a JSON number as it was written.
    """

    name: str
    origin: str
    document: int
    position: bytes
    packed: bytes = b"[]"
    size: tuple[int, int] | None = None
    source_id: int | str | None = None
    file: File | None = None
    split: str | None = None
    number: int | None = None
    features: dict[str, Any] | None = None
    columns: dict[str, Any] | None = None
    extras: bytes = b""
    repairs: tuple[str, ...] = ()
    problem: Rejected | None = None
    hashed_as: str | None = None

    def annotations(self) -> list[Annotation]:
        try:
            return _ANNOTATIONS.decode(self.packed)
        except msgspec.DecodeError as error:
            raise Rejected(BAD_ANNOTATION, str(error)) from None

    def labels(self) -> set[str]:
        """Empty if its annotations cannot be parsed."""
        try:
            return {annotation.label for annotation in self.annotations()}
        except Rejected:
            return set()

    def pack_extras(self) -> None:
        """Call it where the values were made: these bytes are in the fingerprint, and travel could change them."""
        if self.features or self.columns:
            self.extras, self.columns = pickle.dumps((self.features, self.columns), 4), None

    def unpacked_extras(self) -> tuple[dict[str, Any], dict[str, Any]]:
        features, columns = pickle.loads(self.extras) if self.extras else (None, None)
        return features or {}, columns or {}


@dataclass
class Entries:
    """A few thousand at most. Every format counts, by value, the labels that are `used` and the `keypoints`.

    Those that have them also count the boxes that are `turned`, and by name each `point`.
    """

    entries: list[Entry] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)

    def count_objects(self, annotations: Iterable[Annotation]) -> None:
        for annotation in annotations:
            self.counts.add(("used", annotation.label))
            if annotation.keypoints:
                self.counts.add(("keypoints", len(annotation.keypoints) // 3))
            self.counts.add("turned", bool(annotation.angle) or annotation.cornered)
            self.counts.numbers.update(("point", name) for name in annotation.named_points or ())


@dataclass(frozen=True)
class Document:
    """One annotation file, or one folder of them.

    Attributes:
        path: What to call it in a message.
        unit: What its entries' numbers count.
    """

    path: str
    box_format: BoxFormat | None
    classes: Declared = field(default_factory=Declared)
    unit: str = "line"


Describe = Callable[[Counts, Remarks], list[Document]]
"""Is given the sum of the entries' counts. It pickles, adds the format's own remarks, and may refuse the source."""
Scan = tuple[Flow[Entries], Summary[Describe]]
"""What each format's `scan` gives."""

Samples = dict[Any, list[tuple[int, bytes, Any]]]
"""For each key, some values, each after its rank and its position."""


def lowest(count: int, parts: Iterable[Samples]) -> Samples:
    """The values of the lowest ranks, which are the same however they were batched."""
    merged: Samples = defaultdict(list)
    for part in parts:
        for key, values in part.items():
            merged[key] += values
    return {key: heapq.nsmallest(count, values, lambda value: value[:2]) for key, values in merged.items()}


def stated_size(width: Any, height: Any) -> tuple[int, int] | None:
    """None for anything but two positive numbers: the image itself knows its size."""
    try:
        size = round(float(width)), round(float(height))
    except (TypeError, ValueError, OverflowError):
        return None
    return size if min(size) > 0 else None


def unflagged(x: float, y: float) -> list[float]:
    """A keypoint that has no visibility of its own. One that is absent is marked by zeros or a negative number."""
    return [x, y, 2] if min(x, y) >= 0 and (x or y) else [0, 0, 0]
