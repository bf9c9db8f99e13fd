"""Label Studio's JSON and JSON-MIN: a list of tasks, with coordinates in percent of the image."""

import urllib.parse
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import Rejected
from tfshard.core.index.flow import report
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import Listed
from tfshard.core.sources.annotations.detect import is_label_studio
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    Annotation,
    Entries,
    Entry,
    Scan,
    stated_size,
)
from tfshard.core.sources.annotations.shapes import Drawing, drawing, label_of, points_of, turned
from tfshard.core.sources.annotations.tool_files import Export, Tool, scan_exports
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables.byte_ranges import data_of
from tfshard.core.sources.tables.json_rows import JsonRows
from tfshard.core.sources.tables.lines import lines_of
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Run

OTHER_VERSIONS = "further annotation of a task left out; the ground truth or else the latest counts"
_MOST_VALUES = 1 << 30


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    return scan_exports(Tool("Label Studio", is_label_studio, "rel_xyxy", _parts, _entries), listed, settings)


def _parts(export: Export) -> Iterator[Run]:
    return JsonRows(TableOptions()).runs(export.file)


def _entries(run: Run, export: Export, masks: bool) -> Entries:
    batch, rows = Entries(), lines_of(replace(run, data=data_of(run)))
    lines = dict(zip(rows.numbers.tolist(), rows.columns["text"].to_pylist(), strict=True))
    for number, line in sorted((lines | {reject.number or 0: "?" for reject in rows.rejects}).items()):
        if not line.strip():
            continue
        entry = Entry(
            "", export.file.path, export.document, position_of(export.document, number), number=number
        )
        entry.split = export.split
        try:
            task = parse_json(line)
            versions = _versions(task)
        except (ValueError, TypeError, AttributeError) as error:
            entry.problem = Rejected(BAD_ANNOTATION, f"it is not a task: {error}")
            batch.entries.append(entry)
            continue
        if not versions:
            batch.counts.add("unlabelled")
            continue
        with drawing(entry, batch, masks) as made:
            entry.name, entry.repairs = _image(task), (OTHER_VERSIONS,) * (len(versions) - 1)
            _draw(versions[-1], made)
    report("images found", len(batch.entries))
    return batch


def _versions(task: dict[str, Any]) -> list[list[dict[str, Any]]]:
    """The results of each annotation, with the one that counts last."""
    if "data" not in task:
        shapes = (
            each
            for value in task.values()
            if isinstance(value, list)
            for each in value
            if isinstance(each, dict)
        )
        results = [each | {"value": each} for each in shapes if "original_width" in each]
        return [results] * bool(results or task.get("annotation_id"))
    done = [
        each
        for each in task.get("annotations") or task.get("completions") or ()
        if not each.get("was_cancelled")
    ]
    done.sort(key=lambda each: (bool(each.get("ground_truth")), str(each.get("updated_at") or "")))
    return [each.get("result") or [] for each in done]


def _image(task: dict[str, Any]) -> str:
    """Its address is one on Label Studio's server, so only the end of it can tell which file is meant."""
    data, names = task.get("data", task), []
    for text in (data.get("image"), data.get("img"), *data.values(), task.get("file_upload")):
        if isinstance(text, str):
            address = urllib.parse.urlsplit(text)
            served = urllib.parse.parse_qs(address.query).get("d")
            names.append(served[0] if served else urllib.parse.unquote(address.path))
    name = next(filter(has_image_name, names), names[0])
    return "/" + name.lstrip("/")


def _draw(results: list[dict[str, Any]], made: Drawing) -> None:
    """The results that share an id are one region: its shape, and what was said of it."""
    regions: dict[Any, list[dict[str, Any]]] = {}
    for at, result in enumerate(results):
        if isinstance(result.get("value"), dict):
            regions.setdefault(result.get("id", at), []).append(result)
    for parts in regions.values():
        value = {key: item for part in parts for key, item in part["value"].items()}
        said = {
            str(part.get("from_name")): ",".join(map(str, part["value"][key]))
            for part in parts
            for key in part["value"].keys() & {"choices", "text"}
        }
        if not value.keys() & {"x", "points", "rle"}:
            made.tags += said.values()
            continue
        if (size := stated_size(parts[0].get("original_width"), parts[0].get("original_height"))) is None:
            raise KeyError("original_width")
        made.entry.size, made.pixel = size, (1 / size[0], 1 / size[1])
        for label in next((item for key, item in value.items() if key.endswith("labels") and item), [""]):
            made.add(_shape(label_of(label), value, made), said)


def _shape(label: str, value: dict[str, Any], made: Drawing) -> Annotation:
    if "points" in value:
        return made.polygon(label, points_of(value["points"]) / 100)
    if "rle" in value:
        assert made.entry.size
        return made.painted(label, _brush(value["rle"], made.entry.size) > 127)
    start, angle = points_of([(value["x"], value["y"])])[0] / 100, float(value.get("rotation") or 0)
    if "radiusX" in value:
        return made.ellipse(label, start, points_of([(value["radiusX"], value["radiusY"])])[0] / 100, angle)
    if "height" not in value:
        return made.points(label, [start])
    # A box is turned around its top left corner.
    half = points_of([(value["width"], value["height"])])[0] / 200
    centre = start + turned(half / made.pixel, angle) * made.pixel
    return made.box(label, [centre - half, centre + half], angle)


def _brush(packed: list[int], size: tuple[int, int]) -> np.ndarray:
    """The opacity of each pixel. The bits hold a header and then runs, each of one value or of several."""
    bits, at = "".join(f"{byte:08b}" for byte in bytes(packed)), 0

    def take(count: int) -> int:
        nonlocal at
        at += count
        return int(bits[at - count : at], 2)

    total, word = take(32), take(5) + 1
    if total != 4 * size[0] * size[1] or total > _MOST_VALUES:
        raise ValueError("a brush stroke has another size than its image")
    widths, values, done = [take(4) + 1 for _ in range(4)], np.zeros(total, np.uint8), 0
    while done < total:
        repeats = take(1)
        length = take(widths[take(2)]) + 1
        values[done : done + length] = take(word) if repeats else [take(word) for _ in range(length)]
        done += length
    return values[3::4].reshape(size[1], size[0])
