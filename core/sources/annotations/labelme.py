"""LabelMe: one JSON file for each image, which may hold the picture too."""

import base64
import binascii
import functools
import io
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import report
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Annotation,
    Document,
    Entries,
    Entry,
    Scan,
    stated_size,
)
from tfshard.core.sources.annotations.extras import with_typed_extras
from tfshard.core.sources.annotations.files import contents, is_absolute, stem
from tfshard.core.sources.annotations.image_finder import Reach, Search, Sight, root_of
from tfshard.core.sources.annotations.shapes import Drawing, drawing, label_of, points_of
from tfshard.core.sources.finding import Found, Wanted, normal, with_files
from tfshard.core.sources.images.names import file_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import Part

BY_JSON_NAME = "image found by the name of its JSON file"
IGNORED = "__ignore__ region dropped"
_BACKGROUND = "_background_"


class Embedded(Part, frozen=True):
    """The picture inside the JSON file that is its `container`."""

    def read(self) -> bytes:
        assert self.container
        try:
            return base64.b64decode(parse_json(text_of(storage.read_listed(self.container)))["imageData"])
        except (binascii.Error, ValueError, KeyError, TypeError):
            raise Rejected("not an image", f"the imageData of {self.container.name} is damaged") from None


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    parse = functools.partial(_parsed, settings.detection.masks)
    parsed = listed.files.map(_json_files, listed.places).spread().map(parse, listed.places)
    reach, root = listed.sample.map(lambda sample: Sight(sample, settings).reach), root_of(settings)
    asking = parsed.map(
        lambda batch, own: [(batch, [w for e in batch.entries for w in _places(e, root, own)])], reach
    )
    found, _ = with_files(asking, lambda pair: pair[1], listed)
    entries, notes = with_typed_extras(found.map(functools.partial(_with_images, root), reach, listed.places))
    return entries, listed.places.map(lambda own, notes: functools.partial(_documents, own, notes), notes)


def _json_files(batch: FileBatch, places: list[Listing]) -> Iterator[FileBatch]:
    alone = places[batch.source].is_file
    yield FileBatch(
        batch.source, [file for file in batch.files if alone or file.name.lower().endswith(".json")]
    )


def _parsed(masks: bool, files: FileBatch, places: list[Listing]) -> Iterator[Entries]:
    batch, place = Entries(), places[files.source]
    for file, data in zip(files.files, contents(files.files), strict=True):
        entry = Entry(stem(file.name), file.path, files.source, position_of(files.source, file.path))
        entry.split = place.split or DATA_FILES.split_in(posixpath.dirname(file.name))
        try:
            document: Any = data if isinstance(data, Rejected) else parse_json(text_of(data))
        except ValueError as error:
            document = Rejected(BAD_ANNOTATION, f"it is not JSON: {error}")
        if not (isinstance(document, Rejected) or (isinstance(document, dict) and "shapes" in document)):
            continue
        batch.counts.add(("files", files.source))
        with drawing(entry, batch, masks) as made:
            if isinstance(document, Rejected):
                raise document
            entry.name = str(document.get("imagePath") or entry.name).replace("\\", "/")
            entry.size = stated_size(document.get("imageWidth"), document.get("imageHeight"))
            if picture := document.get("imageData"):
                entry.file = Embedded(
                    file.path, file_name(entry.name), len(picture) * 3 // 4, file.stamp, file
                )
            _draw(document, made)
    report("annotation files read", len(files.files))
    yield batch


def _draw(document: dict[str, Any], made: Drawing) -> None:
    """Shapes of one group and class are one object, and the points of its group are its keypoints."""
    made.tags = sorted(name for name, on in (document.get("flags") or {}).items() if on)
    groups: dict[Any, list[dict[str, Any]]] = defaultdict(list)
    for at, shape in enumerate(document["shapes"]):
        if shape["label"] in ("__ignore__", _BACKGROUND):
            made.entry.repairs += (IGNORED.replace("__ignore__", shape["label"]),)
        else:
            groups[(at,) if shape.get("group_id") is None else shape["group_id"]].append(shape)
    for shapes in groups.values():
        others = [shape for shape in shapes if shape.get("shape_type") != "point"]
        points = {label_of(s["label"]): points_of(s["points"])[0].tolist() for s in shapes if s not in others}
        if len(points) < len(shapes) - len(others) or not others:
            others, points = shapes, {}
        for at, label in enumerate(dict.fromkeys(shape["label"] for shape in others)):
            own = [shape for shape in others if shape["label"] == label]
            flags = {name: int(on) for shape in own for name, on in (shape.get("flags") or {}).items()}
            for annotation in _united([_shape(shape, made) for shape in own]):
                annotation.named_points, points = (points or None) if at == 0 else None, {}
                made.add(annotation, flags)


def _shape(shape: dict[str, Any], made: Drawing) -> Annotation:
    label, points, kind = (
        label_of(shape["label"]),
        points_of(shape["points"]),
        shape.get("shape_type") or "polygon",
    )
    if kind == "rectangle":
        return made.box(label, points)
    if kind == "circle":
        return made.ellipse(label, points[0], [np.hypot(*(points[1] - points[0]))] * 2)
    if kind in ("point", "points"):
        return made.points(label, points)
    if kind in ("line", "linestrip"):
        return made.line(label, points)
    if kind in ("oriented_rectangle", "rotation"):
        return made.turned_box(label, points)
    if kind == "mask":
        return made.painted(label, _patch(shape["mask"]), *map(int, points.min(axis=0).clip(0)))
    if kind != "polygon":
        raise ValueError(f"LabelMe has no {kind!r}")
    return made.polygon(label, points)


def _patch(encoded: str) -> np.ndarray:
    from PIL import Image

    try:
        with Image.open(io.BytesIO(base64.b64decode(encoded)), formats=["PNG"]) as image:
            return np.asarray(image.convert("L")) > 0
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"its mask cannot be read: {error}") from None


def _united(parts: list[Annotation]) -> list[Annotation]:
    if len(parts) == 1 or not all(part.bbox and isinstance(part.segmentation, list) for part in parts):
        return parts
    boxes: Any = np.array([part.bbox for part in parts])
    outlines: Any = [outline for part in parts for outline in part.segmentation]  # type: ignore[union-attr]
    return [
        Annotation(
            parts[0].label,
            [*boxes[:, :2].min(0).tolist(), *boxes[:, 2:].max(0).tolist()],
            segmentation=outlines,
        )
    ]


def _places(entry: Entry, root: str | None, reach: Reach) -> list[Wanted]:
    """Where it says that its image is, and then where one with the JSON file's own name would be."""
    folder = root or storage.parent(entry.origin)
    stated = file_name(entry.name) if root or is_absolute(entry.name) else entry.name
    places = [posixpath.split(normal(storage.join(folder, stated))), (folder, file_name(entry.name))]
    return [
        place for place in (*places, (folder, stem(entry.origin))) if reach.allows(posixpath.join(*place))
    ]


def _with_images(
    root: str | None, given: tuple[tuple[Entries, Any], Found], reach: Reach, places: list[Listing]
) -> Iterator[Entries]:
    (batch, _), search = given[0], Search(reach, given[1])
    for entry in (each for each in batch.entries if not each.problem):
        *stated, own = _places(entry, root, reach) or [("", "")]
        named = next(filter(None, (search.file(*place) for place in stated)), None)
        # A pair that was copied or renamed keeps an old imagePath, which may be another one's image.
        beside = None if named and stem(named.path) == own[1] else search.by_stem(*own)
        entry.repairs += (BY_JSON_NAME,) * bool(beside)
        entry.file, top = beside or named or entry.file, f"{places[entry.document].root}/"
        if entry.file is None:
            entry.problem = Rejected(NO_IMAGE, f"there is no {entry.name}, and the file holds no imageData")
            batch.counts.add_each(("missing", entry.document), [(entry.position, entry.name, own[0])])
            continue
        batch.counts.add(("found", entry.document))
        path = (
            entry.file.path
            if beside or named
            else storage.join(storage.parent(entry.origin), entry.file.name)
        )
        entry.name = path.removeprefix(top) if path.startswith(top) else file_name(path)
    yield batch


def _documents(
    places: Sequence[Listing], notes: list[str], counts: Counts, remarks: Remarks
) -> list[Document]:
    remarks.notes += notes
    for source, place in enumerate(places):
        if not counts["files", source]:
            raise UsageError(
                f"there is no JSON file of LabelMe in {place.root}. Name the folder that holds them."
            )
    return [Document(place.files[0].path if place.is_file else place.root, "xyxy") for place in places]
