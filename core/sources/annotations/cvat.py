"""CVAT for images: one XML file with an `image` element for each image."""

from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.index.flow import report
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import Listed
from tfshard.core.sources.annotations.detect import is_cvat_xml
from tfshard.core.sources.annotations.entries import Annotation, Entries, Entry, Scan, stated_size
from tfshard.core.sources.annotations.files import blocks_of, split_called
from tfshard.core.sources.annotations.shapes import Drawing, drawing, label_of
from tfshard.core.sources.annotations.tool_files import Export, Tool, scan_exports
from tfshard.core.sources.annotations.xml_parser import parser_for
from tfshard.core.sources.options import SourceSettings

CUBOID = "cuboid kept as the box around it"
_IMAGES_AT_ONCE = 1000
_MOST_PIXELS = 1 << 28

_Part = tuple[int, list[Element]]
"""Children of the root, and how many came before them."""


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    return scan_exports(Tool("CVAT", is_cvat_xml, "xyxy", _parts, _entries), listed, settings)


class _Children(TreeBuilder):
    """Hands over each child of the root once it has ended, so that the file is never held whole."""

    def __init__(self) -> None:
        super().__init__()
        self.ended: list[Element] = []
        self._open: list[Element] = []

    def start(self, tag: Any, attributes: Any, /) -> Element:
        self._open.append(super().start(tag, attributes))
        return self._open[-1]

    def end(self, tag: Any, /) -> Element:
        element = super().end(tag)
        self._open.pop()
        if len(self._open) == 1:
            self._open[0].remove(element)
            self.ended.append(element)
        return element


def _parts(export: Export) -> Iterator[_Part]:
    builder, done, path = _Children(), 0, export.file.path
    parser = parser_for(builder, "utf-8")
    try:
        for at, block in enumerate(blocks_of(export.file)):
            parser.Parse(block if at else block.lstrip())
            if any(element.tag == "track" for element in builder.ended):
                raise UsageError(f'{path} has the tracks of a video. Export the task as "CVAT for images".')
            if len(builder.ended) >= _IMAGES_AT_ONCE:
                yield done, builder.ended
                done, builder.ended = done + len(builder.ended), []
        parser.Parse(b"", True)
    except (expat.ExpatError, Rejected) as error:
        raise DataError(f"{path} is not XML that can be read: {error}. Export it again.") from None
    yield done, builder.ended


def _entries(part: _Part, export: Export, masks: bool) -> Entries:
    batch = Entries()
    for number, element in enumerate(part[1], part[0]):
        labels = [
            each
            for each in element.iter("label")
            if not each.findtext("parent") and each.findtext("type") != "tag"
        ]
        for place, label in enumerate(labels if element.tag == "meta" else ()):
            if name := label_of(label.findtext("name")):
                batch.counts.add((f"declared in {export.document}", (place, name)))
        if element.tag != "image":
            continue
        entry = Entry(
            element.get("name", ""), export.file.path, export.document, position_of(export.document, number)
        )
        entry.size = stated_size(element.get("width"), element.get("height"))
        entry.split = export.split or split_called(element.get("subset", "").lower())
        with drawing(entry, batch, masks) as made:
            for shape in element:
                if shape.tag == "tag":
                    made.tags.append(label_of(shape.get("label")))
                elif shape.get("outside") != "1":
                    attributes: dict[str, Any] = {
                        each.attrib["name"]: each.text or "" for each in shape.findall("attribute")
                    }
                    made.add(
                        _shape(shape, made), attributes | {"occluded": int(shape.get("occluded") == "1")}
                    )
    report("images found", len(batch.entries))
    return batch


def _shape(shape: Element, made: Drawing) -> Annotation:
    label, angle = label_of(shape.get("label")), float(shape.get("rotation") or 0)

    def pair(x: str, y: str) -> list[float]:
        return [float(shape.attrib[x]), float(shape.attrib[y])]

    match shape.tag:
        case "box":
            return made.box(label, [pair("xtl", "ytl"), pair("xbr", "ybr")], angle)
        case "ellipse":
            return made.ellipse(label, pair("cx", "cy"), pair("rx", "ry"), angle)
        case "polygon":
            return made.polygon(label, _points(shape))
        case "polyline":
            return made.line(label, _points(shape))
        case "points":
            return made.points(label, _points(shape))
        case "skeleton":
            parts = sorted(shape.findall("points"), key=lambda each: _place(each.get("label", "")))
            seen = [
                0 if each.get("outside") == "1" else 1 if each.get("occluded") == "1" else 2 for each in parts
            ]
            return made.points(label, [_points(each)[0] for each in parts], seen)
        case "mask":
            return made.painted(label, _patch(shape), *map(int, pair("left", "top")))
        case "cuboid":
            made.entry.repairs += (CUBOID,)
            return made.box(
                label,
                [
                    pair(f"x{corner}{face}", f"y{corner}{face}")
                    for corner in ("tl", "bl", "tr", "br")
                    for face in "12"
                ],
            )
    raise ValueError(f"CVAT has no <{shape.tag}>")


def _place(label: str) -> int:
    """The points of a skeleton keep their order, unless they are numbered."""
    return int(label) if label.isdecimal() else 0


def _points(shape: Element) -> list[list[float]]:
    return [list(map(float, point.split(","))) for point in shape.attrib["points"].split(";")]


def _patch(shape: Element) -> np.ndarray:
    """Its runs go along the rows of its box, and start with the background."""
    runs = np.array(shape.attrib["rle"].split(","), np.int64)
    height, width = int(shape.attrib["height"]), int(shape.attrib["width"])
    if runs.min() < 0 or not runs.sum() == height * width <= _MOST_PIXELS:
        raise ValueError("a mask's run lengths do not add up to its size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(height, width)
