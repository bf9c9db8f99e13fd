"""COCO JSON. Workers parse pieces of its lists, and each box meets its image by their id.

Only ids and names are parsed here. The rest of a box is copied as text, and parsed when its image is read.
"""

import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec import Raw

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.hashing import hash_text, salted
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import HASH, joined, report
from tfshard.core.index.items import position_of
from tfshard.core.index.label_map import told_apart
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.numbering import Declared
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations import json_lists
from tfshard.core.sources.annotations.detect import is_coco
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Document,
    Entries,
    Entry,
    Scan,
    pack,
    stated_size,
)
from tfshard.core.sources.annotations.files import folder_of, stem
from tfshard.core.sources.annotations.image_finder import Home, with_images
from tfshard.core.sources.annotations.json_lists import Piece, Rest
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_compression_suffix, without_twins

Id = int | float | str | None

_ABSENT = Raw()
_KINDS = re.compile(r"(instances|person_keypoints|captions|panoptic|stuff|image_info|labels)_(.+)")


class _Image(msgspec.Struct, gc=False):
    id: Id = None
    file_name: str | None = None
    coco_url: str | None = None
    width: Any = None
    height: Any = None


class _CocoAnnotation(msgspec.Struct, omit_defaults=True, gc=False):
    image_id: Id = None
    category_id: Id = None
    bbox: Raw = _ABSENT
    area: Raw = _ABSENT
    iscrowd: Raw = _ABSENT
    keypoints: Raw = _ABSENT
    segmentation: Raw = _ABSENT
    attributes: Raw = _ABSENT
    angle: Any = None


class _Category(msgspec.Struct):
    id: int
    name: str | int


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_CocoAnnotation] | None = None
    categories: list[_Category] | None = None


_LISTS = {"images": list[_Image], "annotations": list[_CocoAnnotation]}
_SHAPE = json_lists.Shape(_Coco, _LISTS, kept=["categories"])
_ROWS = pa.schema(
    [
        (HASH, pa.uint64()),  # of the image's id
        ("document", pa.int32()),
        ("is_image", pa.bool_()),
        ("order", pa.int64()),
        ("json", pa.large_binary()),
    ]
)


class _CocoFile(NamedTuple):
    file: File
    split: str | None
    home: Home


class _Contents(NamedTuple):
    """Of one file. `used` are the names of the classes that its objects have."""

    path: str
    split: str | None
    classes: Declared
    used: set[str]
    notes: list[str]


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    chosen = listed.files.map(_candidates, listed.places).summary(joined).map(_chosen, listed.places)
    files = chosen.map(lambda pair: pair[0])
    parts = files.flow(enumerate).spread().map(_cut).spread()
    rests = parts.map(_rest).summary(lambda found: {at: rest for each in found for at, rest in each.items()})
    parsed = parts.map(functools.partial(_rows, masks=settings.detection.masks), rests).kept()
    counts = parsed.map(lambda pair: [pair[1]]).summary(Counts.sum)
    contents = files.map(_contents, rests, counts)
    entries = parsed.map(lambda pair: [pair[0]]).grouped().map(_entries, contents)
    homes = files.map(lambda own: [each.home for each in own])
    return with_images(entries, homes, listed, settings), contents.map(
        lambda own, counts, pair: functools.partial(_documents, own, counts, pair[1]), counts, chosen
    )


def _candidates(batch: FileBatch, places: list[Listing]) -> Iterator[list[tuple[int, File]]]:
    alone = places[batch.source].is_file
    named = (f for f in batch.files if alone or without_compression_suffix(f.name).lower().endswith(".json"))
    yield [(batch.source, file) for file in named if alone or is_coco(file)]


def _chosen(candidates: list[tuple[int, File]], places: list[Listing]) -> tuple[list[_CocoFile], list[str]]:
    """COCO annotates the same images in several files, of which `instances` is the one for detection."""
    chosen, notes = [], []
    for source, place in enumerate(places):
        found = without_twins(sorted((f for at, f in candidates if at == source), key=lambda file: file.name))
        kinds = {file: kind[1] if (kind := _KINDS.fullmatch(stem(file.name))) else None for file in found}
        wanted = next((kind for kind in ("instances", "person_keypoints") if kind in kinds.values()), None)
        files = [file for file in found if wanted is None or kinds[file] in (wanted, None)]
        if others := [file.name for file in found if file not in files]:
            notes.append(f"left out {', '.join(others)}; name one as the source to convert it")
        if not files:
            raise UsageError(f"there is no COCO JSON file in {place.root}. Name the file as the source.")
        for file in files:
            path, name = "/".join(file.path.split("/")[-2:]) if place.is_file else file.name, stem(file.name)
            split = place.split or (None if place.is_file and len(places) == 1 else DATA_FILES.split_in(path))
            subsets = [kind[2] if (kind := _KINDS.fullmatch(name)) else name, name.rpartition("_")[2]]
            chosen.append(_CocoFile(file, split, Home(folder_of(file, place), subsets)))
    return chosen, notes


def _cut(given: tuple[int, _CocoFile]) -> Iterator[tuple[int, Piece | Rest]]:
    for part in json_lists.cut(given[1].file, _SHAPE):
        if isinstance(part, Rest):
            # Here, so that a file which is cut short is refused before its pieces are parsed.
            _parse(part, part)
            for key in (key for key in _LISTS if part.keys.count(key) > 1):
                raise DataError(f'{part.file.path} has "{key}" twice. Join the two lists.')
        yield given[0], part


def _rest(given: tuple[int, Piece | Rest]) -> Iterator[dict[int, Rest]]:
    if isinstance(given[1], Rest):
        yield {given[0]: given[1]}


def _parse(part: Piece | Rest, rest: Rest) -> Any:
    try:
        return json_lists.parse(part, _SHAPE, rest)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise DataError(
            f"{part.file.path} is not COCO JSON: {error}. It needs lists of images, annotations and categories."
        ) from None


def _rows(
    given: tuple[int, Piece | Rest], rests: dict[int, Rest], masks: bool
) -> Iterator[tuple[pa.Table, Counts]]:
    document, piece = given
    if isinstance(piece, Rest):
        return
    items, counts = _parse(piece, rests[document]), Counts()
    if piece.key == "images":
        ids = [image.id for image in items]
    elif piece.key == "annotations":
        ids = [annotation.image_id for annotation in items]
        for annotation in items:
            counts.add("outlines", len(annotation.segmentation) > 4)
            if annotation.attributes is not _ABSENT or annotation.angle is not None:
                annotation.angle, annotation.attributes = _rotation(annotation.attributes), _ABSENT
            counts.add("turned", bool(annotation.angle) or bytes(annotation.bbox).count(b",") == 7)
            # Nothing shorter than [0,0,1,1] is a box, and then the polygon has to give one.
            if not masks and len(annotation.bbox) > 8:
                annotation.segmentation = _ABSENT
            if annotation.keypoints is not _ABSENT:
                counts.add(("keypoints", (bytes(annotation.keypoints).count(b",") + 1) // 3))
        for id_ in {annotation.category_id for annotation in items}:
            counts.add((f"used in {document}", _plain(id_)))
        report("annotations read", len(items))
    else:
        return
    numbers = [id_ if type(id_) is int and 0 <= id_ < 2**64 else _number(id_) for id_ in ids]
    columns = [
        salted(np.array(numbers, np.uint64), "image", document),
        np.full(len(ids), document, np.int32),
        np.full(len(ids), piece.key == "images"),
        piece.start + np.arange(len(ids)),
        list(map(pack, items)),
    ]
    yield pa.table(columns, schema=_ROWS), counts


def _rotation(attributes: Raw) -> float | None:
    """As CVAT writes it."""
    match = re.search(rb'"rotation"\s*:\s*(-?\d{1,9}(\.\d+)?)\s*[,}]', bytes(attributes))
    return (match and float(match[1]) % 360) or None


def _number(id_: Id) -> int:
    plain = _plain(id_)
    return plain % 2**64 if isinstance(plain, int) else hash_text(repr(plain))


def _contents(files: Sequence[_CocoFile], rests: dict[int, Rest], counts: Counts) -> list[_Contents]:
    contents = []
    for at, (file, split, _) in enumerate(files):
        categories, used = _parse(rests[at], rests[at]).categories or (), counts.of(f"used in {at}")
        pairs, notes = [(str(category.name), category.id) for category in categories], []
        pairs = pairs or [(str(id_), id_) for id_ in sorted(id_ for id_ in used if isinstance(id_, int))]
        # Roboflow's category 0 is the parent of the others, and often has the name of one of them.
        names = [name for name, _ in pairs]
        for name, id_ in pairs:
            if id_ == 0 and id_ not in used and names.count(name) > 1:
                notes.append(f'left out the class "{name}" with the id 0: no object has it')
                pairs = [pair for pair in pairs if pair[1] != 0]
        ids = told_apart(pairs)
        if len(set(ids.values())) < len(ids):
            raise DataError(f"{file.path} gives one id to two categories. Give each its own.")
        named = {name for name, id_ in ids.items() if id_ in used}
        contents.append(_Contents(file.path, split, Declared(ids, unnamed=not categories), named, notes))
    return contents


def _entries(table: pa.Table, contents: Sequence[_Contents]) -> Iterator[Entries]:
    table, batch = table.sort_by("order"), Entries()
    documents, is_image = table["document"].to_numpy(), table["is_image"].to_numpy()

    def items(chosen: Any, key: str) -> list[tuple[int, Any]]:
        rows = table.filter(chosen)
        text = b"[%b]" % b",".join(rows["json"].to_pylist())
        return list(
            zip(rows["order"].to_numpy().tolist(), msgspec.json.decode(text, type=_LISTS[key]), strict=True)
        )

    for at in np.unique(documents).tolist():
        own = documents == at
        images, annotations = items(own & is_image, "images"), items(own & ~is_image, "annotations")
        batch.entries += _joined(at, contents[at], images, annotations)
    yield batch


def _joined(
    document: int,
    contents: _Contents,
    images: Sequence[tuple[int, _Image]],
    annotations: Sequence[tuple[int, _CocoAnnotation]],
) -> Iterator[Entry]:
    """Both come in the file's order, each with its place in it."""
    spelled: dict[Id, list[_CocoAnnotation]] = defaultdict(list)
    first: dict[Id, int] = {}
    for order, annotation in annotations:
        if annotation.image_id not in spelled:
            first.setdefault(_plain(annotation.image_id), order)
        spelled[annotation.image_id].append(annotation)
    groups: dict[Id, list[_CocoAnnotation]] = defaultdict(list)
    for id_, group in spelled.items():
        groups[_plain(id_)] += group
    name_of: dict[Id, str] = {id_: name for name, id_ in contents.classes.ids.items()}
    name_of |= {str(id_): name for id_, name in name_of.items()}
    uses = Counter(_plain(image.id) for _, image in images)
    for order, image in images:
        name, id_ = image.file_name or posixpath.basename(image.coco_url or ""), _plain(image.id)
        entry = Entry(name, contents.path, document, position_of(document, 0, order), split=contents.split)
        entry.size, entry.source_id, group = stated_size(image.width, image.height), id_, groups.pop(id_, [])
        try:
            for annotation in group:
                annotation.category_id = name_of[annotation.category_id]
        except KeyError as error:
            entry.problem = Rejected(BAD_ANNOTATION, f"there is no category with the id {error}")
        if uses[id_] > 1:
            entry.problem = Rejected(BAD_ANNOTATION, f"several images have the id {image.id!r}")
        elif not name:
            entry.name = f"image {image.id}"
            entry.problem = Rejected(BAD_ANNOTATION, "the image has no file_name")
        entry.packed = pack(group)
        yield entry
    for id_, group in groups.items():
        detail = f"{len(group)} of the annotations name the image_id {id_!r}, which is not among the images"
        position, problem = position_of(document, 1, first[id_]), Rejected(NO_IMAGE, detail)
        yield Entry(f"image {id_}", contents.path, document, position, split=contents.split, problem=problem)


def _documents(
    contents: Sequence[_Contents], own: Counts, notes: list[str], counts: Counts, remarks: Remarks
) -> list[Document]:
    remarks.notes += notes + [note for each in contents for note in each.notes]
    counts.add("turned", own["turned"])
    counts.add("outlines", own["outlines"])
    counts.numbers.update(("keypoints", most) for most in own.of("keypoints"))
    counts.numbers.update(("used", name) for each in contents for name in each.used)
    return [Document(each.path, "xywh", each.classes) for each in contents]


def _plain(id_: Id) -> int | str | None:
    """7, 7.0 and "7" are one id. "007" is another."""
    if isinstance(id_, float):
        return int(id_) if id_.is_integer() else str(id_)
    return int(id_) if isinstance(id_, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", id_) else id_
