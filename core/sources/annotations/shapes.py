"""What people draw in a labelling tool, as annotations. LabelMe, CVAT, Label Studio and VoTT all come through here."""

import contextlib
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    Annotation,
    Entries,
    Entry,
    RunLengths,
    pack,
)

NO_CLASS = "shape with no class dropped"
LINE = "line kept as the box around it"
_ELLIPSE_CORNERS = 64
_MOST_PIXELS = 1 << 31


@dataclass
class Drawing:
    """The shapes of one image. Points are rows of x and y.

    Attributes:
        masks: Keep the outlines.
        pixel: The width and height of one pixel, in the unit of the points.
        tags: What is said of the whole image.
    """

    entry: Entry
    masks: bool
    pixel: tuple[float, float] = (1.0, 1.0)
    annotations: list[Annotation] = field(default_factory=list)
    attributes: list[Mapping[str, Any]] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    outlines: int = 0

    def box(self, label: str, corners: Any, angle: float = 0.0) -> Annotation:
        """Two opposite corners, before it is turned clockwise around its centre by `angle` degrees."""
        (left, top), (right, bottom) = _bounds(corners).tolist()
        outline = self._turned(np.array([(left, top), (right, top), (right, bottom), (left, bottom)]), angle)
        return Annotation(
            label,
            [left, top, right, bottom],
            segmentation=[outline.ravel().tolist()],
            angle=angle % 360 or None,
        )

    def ellipse(self, label: str, centre: Any, radii: Any, angle: float = 0.0) -> Annotation:
        turns = np.linspace(0, 2 * math.pi, _ELLIPSE_CORNERS, endpoint=False)
        outline = np.column_stack([np.cos(turns), np.sin(turns)]) * points_of([radii]) + points_of([centre])
        return self.polygon(label, self._turned(outline, angle))

    def polygon(self, label: str, points: Any) -> Annotation:
        self.outlines += 1
        return Annotation(
            label, _bounds(points).ravel().tolist(), segmentation=[points_of(points).ravel().tolist()]
        )

    def turned_box(self, label: str, corners: Any) -> Annotation:
        return Annotation(label, segmentation=[points_of(corners).ravel().tolist()], cornered=True)

    def line(self, label: str, points: Any) -> Annotation:
        self.entry.repairs += (LINE,) * bool(label)
        return Annotation(label, self._around(points))

    def points(self, label: str, points: Any, seen: Sequence[int] | None = None) -> Annotation:
        """`seen` has COCO's visibility of each."""
        rows = np.column_stack([points_of(points), [2] * len(points) if seen is None else seen])
        shown = rows[rows[:, 2] > 0, :2]
        rows[rows[:, 2] == 0] = 0
        return Annotation(
            label, self._around(shown) if len(shown) else [0] * 4, keypoints=rows.ravel().tolist()
        )

    def painted(self, label: str, patch: np.ndarray, left: int = 0, top: int = 0) -> Annotation:
        """`patch` is true where the object is, and lies at `left` and `top` in pixels."""
        self.outlines += 1
        if self.entry.size is None or math.prod(self.entry.size) > _MOST_PIXELS or min(left, top) < 0:
            raise ValueError("a mask needs the size of its image, and must lie within it")
        (width, height), (rows, columns) = self.entry.size, np.nonzero(patch.T)[::-1]
        inside = (rows + top < height) & (columns + left < width)
        rows, columns = rows[inside] + top, columns[inside] + left
        if not len(rows):
            return Annotation(label, [0] * 4)
        places = columns * height + rows
        breaks = np.flatnonzero(np.diff(places) > 1)
        edges = np.column_stack([places[[0, *breaks + 1]], places[[*breaks, -1]] + 1]).ravel()
        box = np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) * np.tile(
            self.pixel, 2
        )
        runs = RunLengths(np.diff([0, *edges, width * height]).tolist(), (height, width))
        return Annotation(label, box.tolist(), segmentation=runs)

    def add(self, annotation: Annotation, attributes: Mapping[str, Any] | None = None) -> None:
        if not annotation.label:
            self.entry.repairs += (NO_CLASS,)
            return
        self.annotations.append(annotation)
        self.attributes.append(attributes or {})

    def add_to(self, batch: Entries) -> None:
        for annotation in () if self.masks else self.annotations:
            annotation.segmentation = annotation.segmentation if annotation.cornered else None
        entry, names = self.entry, dict.fromkeys(name for each in self.attributes for name in each)
        entry.packed = pack(self.annotations)
        entry.columns = {name: [each.get(name) for each in self.attributes] for name in names} or None
        entry.features = {"tags": ",".join(self.tags)} if self.tags else None
        batch.count_objects(self.annotations)
        batch.counts.add("outlines", self.outlines)
        batch.counts.add("tagged", bool(self.tags))

    def _around(self, points: Any) -> list[float]:
        """At least a pixel wide and high, since a box with no area is dropped."""
        low, high = _bounds(points)
        lacking = np.maximum(np.array(self.pixel) - (high - low), 0) / 2
        return [*(low - lacking).tolist(), *(high + lacking).tolist()]

    def _turned(self, outline: np.ndarray, angle: float) -> np.ndarray:
        centre = (outline.min(axis=0) + outline.max(axis=0)) / 2
        return (
            turned((outline - centre) / self.pixel, angle) * self.pixel + centre if angle % 360 else outline
        )


@contextlib.contextmanager
def drawing(entry: Entry, batch: Entries, masks: bool) -> Iterator[Drawing]:
    """Adds the entry to the batch: with what is drawn in the block, or as a reject if that is malformed."""
    made = Drawing(entry, masks)
    try:
        yield made
        made.add_to(batch)
    except Rejected as why:
        entry.problem = Rejected(why.reason, why.detail)
    except KeyError as error:
        entry.problem = Rejected(BAD_ANNOTATION, f"{error} is missing")
    except (ValueError, TypeError, AttributeError, IndexError, OverflowError) as error:
        entry.problem = Rejected(BAD_ANNOTATION, f"a shape is malformed: {str(error)[:200]}")
    batch.entries.append(entry)


def points_of(points: Any) -> np.ndarray:
    rows = np.array(points, np.float64)
    if rows.ndim != 2 or rows.shape[1] != 2 or not np.isfinite(rows).all():
        raise ValueError(f"{str(points)[:80]} are not points")
    return rows


def turned(offsets: np.ndarray, degrees: float) -> np.ndarray:
    """Clockwise as an image is shown, where y grows downwards."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return offsets @ np.array([[cos, sin], [-sin, cos]])


def label_of(value: Any) -> str:
    if not isinstance(value, str | int | None):
        raise ValueError(f"{str(value)[:80]} is no class name")
    return "" if value is None else str(value).strip()


def _bounds(points: Any) -> np.ndarray:
    rows = points_of(points)
    return np.array([rows.min(axis=0), rows.max(axis=0)])
