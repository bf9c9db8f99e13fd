"""VoTT's JSON export: one file with an asset for each image."""

import urllib.parse
from collections.abc import Iterator
from typing import Any

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import DataError
from tfshard.core.base.text import text_of
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import Listed
from tfshard.core.sources.annotations.detect import is_vott
from tfshard.core.sources.annotations.entries import Annotation, Entries, Entry, Scan, stated_size
from tfshard.core.sources.annotations.files import BATCH
from tfshard.core.sources.annotations.shapes import Drawing, drawing, label_of
from tfshard.core.sources.annotations.tool_files import Export, Tool, scan_exports
from tfshard.core.sources.options import SourceSettings

_NOT_VISITED = 0
_VIDEO = 2

_Part = tuple[int, list[str], list[Any]]
"""Some assets, after how many came before them, and the project's classes."""


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    return scan_exports(Tool("VoTT", is_vott, "xyxy", _parts, _entries), listed, settings)


def _parts(export: Export) -> Iterator[_Part]:
    try:
        project = parse_json(text_of(storage.read_inflated(export.file)))
        assets, tags = (
            list(project["assets"].values()),
            [label_of(tag["name"]) for tag in project.get("tags") or ()],
        )
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise DataError(
            f"{export.file.path} is not an export of VoTT: {error}. Export it as VoTT JSON."
        ) from None
    return ((start, tags, assets[start : start + BATCH]) for start in range(0, len(assets) or 1, BATCH))


def _entries(part: _Part, export: Export, masks: bool) -> Entries:
    batch, (first, tags, assets) = Entries(), part
    batch.counts.numbers.update(
        (f"declared in {export.document}", pair) for pair in enumerate(tags) if pair[1]
    )
    for number, given in enumerate(assets, first + 1):
        asset = given.get("asset") if isinstance(given, dict) else None
        if (
            isinstance(asset, dict)
            and not given.get("regions")
            and (asset.get("state") == _NOT_VISITED or asset.get("type") == _VIDEO)
        ):
            batch.counts.add("unlabelled")
            continue
        entry = Entry(
            "", export.file.path, export.document, position_of(export.document, number), number=number
        )
        entry.split = export.split
        with drawing(entry, batch, masks) as made:
            entry.name, size = _name(given["asset"]), given["asset"].get("size") or {}
            entry.size = stated_size(size.get("width"), size.get("height"))
            for region in given.get("regions") or ():
                # As in VoTT's other exports, a region is an object of each of its tags.
                for tag in region.get("tags") or [""]:
                    made.add(_shape(label_of(tag), region, made))
    return batch


def _name(asset: dict[str, Any]) -> str:
    """VoTT escapes it as in a URL, though the file of a video's frame keeps its `#t=`."""
    return urllib.parse.unquote(asset["name"])


def _shape(label: str, region: dict[str, Any], made: Drawing) -> Annotation:
    kind, points = (
        str(region["type"]).upper(),
        [(each["x"], each["y"]) for each in region.get("points") or ()],
    )
    if kind in ("POLYGON", "POLYLINE", "POINT"):
        return {"POLYGON": made.polygon, "POLYLINE": made.line, "POINT": made.points}[kind](label, points)
    left, top, width, height = (
        float(region["boundingBox"][key]) for key in ("left", "top", "width", "height")
    )
    return made.box(label, [(left, top), (left + width, top + height)])
