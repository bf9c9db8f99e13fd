"""COCO JSON. Only ids and names are parsed here; each box is copied as text for a worker to parse."""

import json
import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import msgspec
from msgspec import Raw

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.label_map import told_apart
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.detection import is_coco
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Document,
    Entry,
    Remarks,
    pack,
    stated_size,
)
from tfshard.core.sources.annotations.files import content
from tfshard.core.sources.annotations.locator import Locator
from tfshard.core.sources.annotations.names import stem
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


class _Category(msgspec.Struct):
    id: int
    name: str | int


class _Coco(msgspec.Struct):
    images: list[_Image]
    annotations: list[_CocoAnnotation] | None = None
    categories: list[_Category] | None = None


def read_documents(
    listings: Sequence[Listing], settings: SourceSettings, locator: Locator, remarks: Remarks
) -> list[Document]:
    files = [(listing, file) for listing in listings for file in _annotation_files(listing, remarks)]
    documents = []
    for listing, file in files:
        document = _read(file, settings.detection.masks, remarks)
        place = file.path.split("/")[-2:] if listing.is_file else [file.name]
        split = listing.split or (
            None if listing.is_file and len(files) == 1 else DATA_FILES.split_in("/".join(place))
        )
        for entry in document.entries:
            entry.split = split
        name = stem(file.name)
        subsets = [kind[2] if (kind := _KINDS.fullmatch(name)) else name, name.rpartition("_")[2]]
        locator.locate(document.entries, locator.folders_near(storage.parent(file.path), subsets), file.path)
        documents.append(document)
    return documents


def _annotation_files(listing: Listing, remarks: Remarks) -> Sequence[File]:
    """COCO annotates the same images in several files, of which `instances` is the one for detection."""
    if listing.is_file:
        return listing.files
    named = [
        file for file in listing.files if without_compression_suffix(file.name).lower().endswith(".json")
    ]
    found = list(filter(is_coco, without_twins(named)))
    kinds = {file: kind[1] if (kind := _KINDS.fullmatch(stem(file.name))) else None for file in found}
    wanted = next((kind for kind in ("instances", "person_keypoints") if kind in kinds.values()), None)
    files = [file for file in found if wanted is None or kinds[file] in (wanted, None)]
    if others := [file.name for file in found if file not in files]:
        remarks.notes.append(f"left out {', '.join(others)}; name one as the source to convert it")
    if not files:
        raise UsageError(f"there is no COCO JSON file in {listing.root}. Name the file as the source.")
    return files


def _read(file: File, masks: bool, remarks: Remarks) -> Document:
    coco = _parse(file)
    document = Document(file.path, "xywh", unnamed=not coco.categories)
    used = {_plain(id_) for id_ in {annotation.category_id for annotation in coco.annotations or ()}}
    document.classes = _classes(coco, used, file, remarks)
    document.used = {name for name, id_ in document.classes.items() if id_ in used}
    groups = _grouped(coco.annotations or (), document, masks)
    name_of: dict[Id, str] = {id_: name for name, id_ in document.classes.items()}
    name_of |= {str(id_): name for id_, name in name_of.items()}
    ids = [_plain(image.id) for image in coco.images]
    uses = Counter(ids)
    for id_, image in zip(ids, coco.images, strict=True):
        name = image.file_name or posixpath.basename(image.coco_url or "")
        entry = Entry(name, file.path, size=stated_size(image.width, image.height), source_id=id_)
        group = groups.pop(id_, ())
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
        document.entries.append(entry)
    for id_, group in groups.items():
        detail = f"{len(group)} of the annotations name the image_id {id_!r}, which is not among the images"
        document.entries.append(Entry(f"image {id_}", file.path, problem=Rejected(NO_IMAGE, detail)))
    return document


def _grouped(
    annotations: Sequence[_CocoAnnotation], document: Document, masks: bool
) -> dict[int | str | None, Sequence[_CocoAnnotation]]:
    """Each image's annotations, less the polygons that nothing will need."""
    groups: dict[Id, list[_CocoAnnotation]] = {}
    for annotation in annotations:
        # Nothing shorter than [0,0,1,1] is a box, and then the polygon has to give one.
        if not masks and len(annotation.bbox) > 8:
            annotation.segmentation = _ABSENT
        if annotation.keypoints is not _ABSENT:
            document.keypoints = max(document.keypoints, (bytes(annotation.keypoints).count(b",") + 1) // 3)
        if (group := groups.get(annotation.image_id)) is None:
            groups[annotation.image_id] = [annotation]
        else:
            group.append(annotation)
    merged: dict[int | str | None, Sequence[_CocoAnnotation]] = {}
    for id_, group in groups.items():
        key = _plain(id_)
        merged[key] = [*merged[key], *group] if key in merged else group
    return merged


def _classes(coco: _Coco, used: set[int | str | None], file: File, remarks: Remarks) -> dict[str, int]:
    pairs = [(str(category.name), category.id) for category in coco.categories or ()]
    pairs = pairs or [(str(id_), id_) for id_ in sorted(id_ for id_ in used if isinstance(id_, int))]
    # Roboflow's category 0 is the parent of the others, and often has the name of one of them.
    names = [name for name, _ in pairs]
    for name, id_ in pairs:
        if id_ == 0 and id_ not in used and names.count(name) > 1:
            remarks.notes.append(f'left out the class "{name}" with the id 0: no object has it')
            pairs = [pair for pair in pairs if pair[1] != 0]
    classes = told_apart(pairs)
    if len(set(classes.values())) < len(classes):
        raise DataError(f"{file.path} gives one id to two categories. Give each its own.")
    return classes


def _plain(id_: Id) -> int | str | None:
    """7, 7.0 and "7" are one id. "007" is another."""
    if isinstance(id_, float):
        return int(id_) if id_.is_integer() else str(id_)
    return int(id_) if isinstance(id_, str) and re.fullmatch(r"0|[1-9][0-9]{0,17}", id_) else id_


def _parse(file: File) -> _Coco:
    data = content(file)
    decode = msgspec.json.Decoder(_Coco, strict=False).decode
    try:
        try:
            return decode(data)
        except msgspec.ValidationError:
            raise
        except (msgspec.DecodeError, UnicodeError):
            # The slow way, for another encoding or for the NaN that Python writes and JSON lacks.
            return decode(pack(json.loads(text_of(data))))
    except json.JSONDecodeError as error:
        raise DataError(
            f"{file.path}, line {error.lineno}, column {error.colno} is not JSON: {error.msg}. "
            "Mend the file, or export it again."
        ) from None
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise DataError(
            f"{file.path} is not COCO JSON: {error}. It needs lists of images, annotations and categories."
        ) from None
