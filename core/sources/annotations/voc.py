"""Pascal VOC: one XML file for each image, and optionally lists of the splits in ImageSets/Main."""

import functools
import itertools
import math
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.text import text_of
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import HASH, report
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import FileBatch, Listed, Listing, sample_rank
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Annotation,
    Document,
    Entries,
    Entry,
    Samples,
    Scan,
    pack,
    stated_size,
)
from tfshard.core.sources.annotations.files import contents, lines_in, split_called, stem
from tfshard.core.sources.annotations.image_finder import Reach, Search, Sight, merged_names
from tfshard.core.sources.annotations.xml_parser import parser_for
from tfshard.core.sources.finding import Found, Wanted, with_files
from tfshard.core.sources.images.names import file_name, has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

BY_XML_NAME = "image found by the name of its XML file"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_YES = ("1", "1.0", "true", "yes")
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_IN_ANNOTATIONS = re.compile(r"(.*)/annotations(/.*)?", re.IGNORECASE)


class _Folder(NamedTuple):
    """A folder of XML files.

    Attributes:
        images: The folder of its images.
        first: The first of its files, by which the folders are put in order.
        lists: The folder of the lists that give its files their splits. Without one, they all have `split`.
    """

    images: str
    first: bytes
    lists: str | None
    split: str | None


class _Layout(NamedTuple):
    """`folders` are by source and path. `lists` are those of each folder of lists, with the last word last."""

    places: list[Listing]
    folders: dict[tuple[int, str], _Folder]
    lists: dict[str, list[File]]
    reach: Reach

    def folder_of(self, entry: Entry) -> _Folder:
        return self.folders[entry.document, storage.parent(entry.origin)]


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    parsed = listed.files.map(_xml_files, listed.places).spread().map(_parsed).kept()
    names = parsed.map(_names).summary(
        lambda parts: (merged_names(part[0] for part in parts), Counts.sum([part[1] for part in parts]))
    )
    layout = names.map(functools.partial(_layout, settings=settings), listed.sample, listed.places)
    lines = layout.flow(_list_files).spread().map(_lines)
    by_list = parsed.map(_by_line, layout).plus(lines).grouped().map(_in_listed_splits, layout)
    entries = parsed.map(_in_folder_splits, layout).plus(by_list)
    found, _ = with_files(entries.map(_asking, layout), lambda pair: pair[1], listed)
    entries = found.map(_with_images, layout).kept()
    annotated = entries.map(_images_within, layout).grouped().map(_distinct).summary(sum)
    return entries, layout.map(lambda own, count: functools.partial(_documents, own.places, count), annotated)


def _xml_files(batch: FileBatch, places: list[Listing]) -> Iterator[tuple[int, list[File], int]]:
    alone = places[batch.source].is_file
    files = [file for file in batch.files if alone or file.name.lower().endswith(".xml")]
    yield batch.source, files, sum(has_image_name(file.name) for file in batch.files)


def _parsed(given: tuple[int, list[File], int]) -> Iterator[Entries]:
    (source, files, images), batch = given, Entries()
    batch.counts.add("images", images)
    for file, data in zip(files, contents(files), strict=True):
        entry = Entry(stem(file.name), file.path, source, position_of(file.path))
        try:
            if isinstance(data, Rejected):
                raise data
            root = _parse(data)
            entry.name = posixpath.basename(_text(root, "filename").replace("\\", "/")) or entry.name
            batch.count_objects(_read_objects(root, entry))
        except Rejected as why:
            entry.problem = Rejected(why.reason, why.detail)
        batch.entries.append(entry)
    report("annotation files read", len(files))
    yield batch


def _names(batch: Entries) -> Iterator[tuple[Samples, Counts]]:
    names, files = defaultdict(list), Counts()
    for entry in batch.entries:
        ranked = sample_rank(entry.origin), entry.position, (entry.name, stem(entry.origin))
        names[entry.document, storage.parent(entry.origin)].append(ranked)
    for folder, own in names.items():
        files.add_each(folder, (position for _, position, _ in own))
    yield merged_names([names]), files


def _layout(
    names: tuple[Samples, Counts], sample: list[Listing], places: list[Listing], settings: SourceSettings
) -> _Layout:
    (samples, files), sight = names, Sight(sample, settings)
    layout = _Layout(places, {}, {}, sight.reach)
    for source in sorted(set(range(len(places))) - {source for source, _ in samples}):
        raise UsageError(f"there are no XML files in {places[source].root}. Name the folder that holds them.")
    for (source, folder), ranked in samples.items():
        place, near, lists = places[source], sight.folders_near(folder), None
        if (nested := _IN_ANNOTATIONS.fullmatch(folder)) and nested[2]:
            near += sight.folders_near(f"{nested[1]}/annotations", [nested[2][1:]])
        if nested and not place.split and not place.is_file:
            lists = f"{nested[1]}/ImageSets/Main"
            if lists not in layout.lists:
                own = [f for f in sight.files_in(lists) if split_called(stem(f.name)) and any(lines_in(f))]
                # `trainval` and CVAT's `default` come first, so that `val` overrules them.
                layout.lists[lists] = sorted(own, key=lambda file: split_called(stem(file.name)) != "train")
        layout.folders[source, folder] = _Folder(
            sight.best_folder([name for *_, pair in ranked for name in pair], near),
            files.first((source, folder)),
            lists if lists and layout.lists[lists] else None,
            place.split or DATA_FILES.split_in(folder.removeprefix(place.root)),
        )
    return layout


def _list_files(layout: _Layout) -> Iterator[tuple[str, int, File]]:
    return ((lists, at, file) for lists, files in layout.lists.items() for at, file in enumerate(files))


def _lines(given: tuple[str, int, File]) -> Iterator[pa.Table]:
    lists, at, file = given
    for lines in lines_in(file):
        keys = [f"{lists}/{stem(line) if has_image_name(line) else line}" for _, line in lines]
        yield keyed(hash_texts(keys), [(at, split_called(stem(file.name)))] * len(keys))


def _by_line(batch: Entries, layout: _Layout) -> Iterator[pa.Table]:
    def key(entry: Entry) -> str:
        nested: Any = _IN_ANNOTATIONS.fullmatch(storage.parent(entry.origin))
        return f"{layout.folder_of(entry).lists}{nested[2] or ''}/{stem(entry.origin)}"

    entries = [entry for entry in batch.entries if layout.folder_of(entry).lists]
    yield keyed(hash_texts(map(key, entries)), entries)


def _in_listed_splits(table: pa.Table, layout: _Layout) -> Iterator[Entries]:
    batch = Entries()
    for values in values_by_hash(table):
        _, split = max((value for value in values if isinstance(value, tuple)), default=(0, None))
        for entry in (value for value in values if isinstance(value, Entry)):
            entry.split = split
            if split:
                batch.entries.append(entry)
            else:
                batch.counts.add(("unlisted", (entry.document, layout.folder_of(entry).lists)))
    yield batch


def _in_folder_splits(batch: Entries, layout: _Layout) -> Iterator[Entries]:
    folders = zip(batch.entries, map(layout.folder_of, batch.entries), strict=True)
    own = [replace(entry, split=folder.split) for entry, folder in folders if not folder.lists]
    yield Entries(own, batch.counts)


def _asking(batch: Entries, layout: _Layout) -> Iterator[tuple[Entries, list[Wanted]]]:
    wanted = []
    for entry in batch.entries:
        images = layout.folder_of(entry).images
        wanted += [(images, stem(entry.origin)), (images, entry.name)]
        if stem(entry.name) != stem(entry.origin):
            wanted.append(posixpath.split(_namesake(entry)))
    yield batch, wanted


def _namesake(entry: Entry) -> str:
    """The XML file that is called after the image that this one names."""
    return f"{storage.parent(entry.origin)}/{stem(entry.name)}.{entry.origin.rpartition('.')[2]}"


def _with_images(given: tuple[tuple[Entries, Any], Found], layout: _Layout) -> Iterator[Entries]:
    (batch, _), search = given[0], Search(layout.reach, given[1])
    for entry in batch.entries:
        folder, place, name = layout.folder_of(entry), layout.places[entry.document], stem(entry.origin)
        entry.position = position_of(entry.document) + folder.first + entry.position
        own = search.by_stem(folder.images, name)
        named = None if entry.name.lower().endswith(".xml") else search.file(folder.images, entry.name)
        entry.file = named or own
        # A file that was copied or renamed keeps an old `filename`, which may be another one's image.
        if own and named not in (None, own) and search.by_stem(folder.images, stem(entry.name)) == named:
            other = _namesake(entry)
            entry.file = own if place.holds(other) and search.file(*posixpath.split(other)) else named
        if entry.file:
            entry.name = file_name(entry.file.path)
            entry.repairs = () if entry.file == named else (BY_XML_NAME,)
        elif not entry.problem:
            detail = f"{folder.images} has no {entry.name}, and no image called {name}"
            entry.problem = Rejected(NO_IMAGE, detail)
    yield batch


def _images_within(batch: Entries, layout: _Layout) -> Iterator[pa.Table]:
    found = ((entry.document, entry.file.path) for entry in batch.entries if entry.file)
    yield pa.table({HASH: hash_texts(f"{at}/{path}" for at, path in found if layout.places[at].holds(path))})


def _distinct(table: pa.Table) -> Iterator[int]:
    yield len(table[HASH].unique())


def _documents(places: Sequence[Listing], annotated: int, counts: Counts, remarks: Remarks) -> list[Document]:
    for (source, lists), count in sorted(counts.of("unlisted").items()):
        remarks.warnings.append(
            f"left out {counted(count, 'XML file')} that no list in {lists} names. "
            f"To convert them all, name the split: train={places[source].root}"
        )
    if (bare := counts["images"] - annotated) > 0:
        remarks.notes.append(f"left out {counted(bare, 'image')} that no converted XML file annotates")
    return [Document(place.files[0].path if place.is_file else place.root, "xyxy") for place in places]


def _read_objects(root: Element, entry: Entry) -> list[Annotation]:
    # Direct children only: the head and hands of a person are `part`s inside its `object`.
    objects = root.findall("object")
    annotations = [_annotation(element, number) for number, element in enumerate(objects, 1)]
    entry.packed = pack(annotations)
    entry.size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
    entry.columns = {
        flag: np.array([_text(element, flag).lower() in _YES for element in objects], np.int64)
        for flag in ("difficult", "truncated")
    } | {"view": np.array([_text(element, "pose") or "Unspecified" for element in objects], object)}
    entry.pack_extras()
    return annotations


def _annotation(element: Element, number: int) -> Annotation:
    if not (name := _text(element, "name")):
        raise Rejected(BAD_ANNOTATION, f"object {number} has no name")

    def numbers(parent: str, *tags: str) -> list[float]:
        values = []
        for tag in tags:
            text = _text(element, f"{parent}/{tag}")
            try:
                values.append(float(text if re.fullmatch(r"\d{1,3},\d{3}", text) else text.replace(",", ".")))
            except ValueError:
                cause = f'has the {tag} "{text}", which is not a number' if text else f"has no {tag}"
                raise Rejected(BAD_ANNOTATION, f"object {number} ({name}) {cause}") from None
        return values

    if not _text(element, "bndbox/xmin"):
        if _text(element, "robndbox/cx"):  # roLabelImg's, with the angle in radians
            x, y, width, height, angle = numbers("robndbox", "cx", "cy", "w", "h", "angle")
            box = [x - width / 2, y - height / 2, x + width / 2, y + height / 2]
            return Annotation(name, box, angle=math.degrees(angle) if math.isfinite(angle) else None)
        for parent, first in itertools.product(("bndbox", "polygon"), (0, 1)):
            if _text(element, f"{parent}/x{first}") and not _text(element, f"{parent}/x{first + 4}"):
                corners = numbers(parent, *(f"{axis}{first + at}" for at in range(4) for axis in "xy"))
                return Annotation(name, segmentation=[corners], cornered=True)
    said = {_text(each, "name"): _text(each, "value") for each in element.iterfind("attributes/attribute")}
    turn = said.get("rotation", "")  # CVAT's
    angle = float(turn) % 360 if re.fullmatch(r"-?\d{1,9}(\.\d+)?", turn) else 0
    return Annotation(name, numbers("bndbox", *_CORNERS), angle=angle or None)


def _text(element: Element, path: str) -> str:
    """Step by step, because ElementTree is quick only for a plain tag."""
    parent, _, tag = path.rpartition("/")
    inner = element.find(parent) if parent else element
    return "" if inner is None else inner.findtext(tag, "").strip()


def _parse(data: bytes) -> Element:
    builder = TreeBuilder()
    parser = parser_for(builder)
    declared = _ENCODING.match(data)
    # What can be read as ASCII is not UTF-16, whatever it says.
    encoding = declared[1].decode() if declared and b"16" not in declared[1] else None
    try:
        parser.Parse(text_of(data, encoding).lstrip(), True)
    except expat.ExpatError as error:
        raise Rejected(BAD_ANNOTATION, f"it is not XML: {error}") from None
    root = builder.close()
    if root.tag.lower() != "annotation":
        raise Rejected(BAD_ANNOTATION, f"it starts with <{root.tag}>, where Pascal VOC has <annotation>")
    return root
