"""YOLO: for each image a text file with one object a line, in coordinates from 0 to 1."""

import functools
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.text import text_of
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import report
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import position_of
from tfshard.core.index.listing import Listed, is_hidden
from tfshard.core.index.numbering import Declared
from tfshard.core.sources.annotations.detect import is_yolo_labels
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Annotation,
    Document,
    Entries,
    Entry,
    Scan,
    pack,
    unflagged,
)
from tfshard.core.sources.annotations.files import contents, stem
from tfshard.core.sources.annotations.turned import is_box
from tfshard.core.sources.annotations.yolo_layout import Image, Layout, images_of, label_paths
from tfshard.core.sources.finding import files_in
from tfshard.core.sources.images.names import file_name, has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

EXTRA_NUMBER = "score or track id after a box left out"


class _Joined(NamedTuple):
    """Attributes:
    folders: Those that hold its label files, each with a source that uses it.
    strays: Text files that no image is called after.
    """

    batch: Entries
    folders: set[tuple[str, int]]
    strays: list[File]


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    """An image, its label file and every path that a list may mean by it share a stem, so one join finds all."""
    layouts, images, listed = images_of(listed, settings)
    files = files_in(images.map(_folders, layouts), listed)
    rows = images.map(lambda each: [keyed(hash_texts(stem(image.paths[0]) for image in each), each)])
    joined = rows.plus(files.map(_by_stem)).grouped().map(_joined, layouts).kept()
    folders = joined.map(lambda each: [each.folders]).summary(lambda sets: set().union(*sets))
    source_of = folders.map(lambda pairs: dict(sorted(pairs, reverse=True)))
    return joined.map(_with_orphans, source_of), layouts.map(lambda own: functools.partial(_documents, own))


def _folders(images: Sequence[Image], layouts: Sequence[Layout]) -> Iterator[set[str]]:
    paths = {storage.parent(path): path for image in images for path in image.paths}.values()
    folders = {storage.parent(each) for path in paths for each in (path, *label_paths(path))}
    yield set(filter(layouts[0].reach.allows, folders))


def _by_stem(files: Sequence[File]) -> Iterator[pa.Table]:
    yield keyed(hash_texts(stem(file.name) for file in files), files)


def _joined(table: pa.Table, layouts: Sequence[Layout]) -> Iterator[_Joined]:
    batch, strays = Entries(), []
    labelled: list[tuple[Entry, File]] = []
    for values in values_by_hash(table):
        files = {value.path: value for value in values if isinstance(value, File)}
        images: dict[tuple[int, str | None, str], Image] = {}
        for image in sorted(
            (value for value in values if isinstance(value, Image)), key=lambda i: i.position
        ):
            path = next(filter(files.get, image.paths), image.paths[0])
            images.setdefault((image.source, image.split, path), image)
        for (source, split, path), image in images.items():
            layout, inside = layouts[source], path.startswith(layouts[source].root + "/")
            name = path[len(layout.root) + 1 :] if inside else posixpath.basename(path)
            entry = Entry(name, path, source, image.position, file=files.get(path))
            entry.split = layout.place.split or split
            if entry.file is None:
                entry.problem = Rejected(NO_IMAGE, "a list of images names it")
            elif labels := next(filter(None, map(files.get, label_paths(path))), None):
                entry.origin = labels.path
                labelled.append((entry, labels))
            else:
                batch.counts.add("bare")
            batch.entries.append(entry)
        named = {path for *_, path in images}
        others = [path for path in files if has_image_name(path) and path not in named]
        for path in others:
            held = (each.root for each in layouts if each.place.holds(path))
            batch.counts.add("others", any(not is_hidden(path.removeprefix(root)) for root in held))
        owned = {each for path in (*named, *others) for each in label_paths(path)}
        strays += [file for path, file in files.items() if path.endswith(".txt") and path not in owned]
    examples = defaultdict(list)
    for entry in batch.entries:
        examples[entry.document].append((entry.position, entry.origin))
    for source, own in examples.items():
        batch.counts.add_each(("images", source), own)
    for (entry, _), data in zip(labelled, contents([file for _, file in labelled]), strict=True):
        batch.counts.add(("labelled", entry.document))
        if isinstance(data, Rejected):
            entry.problem = data
        else:
            _read_labels(text_of(data), entry, layouts[entry.document], batch.counts)
    report("annotation files read", len(labelled))
    yield _Joined(batch, {(storage.parent(file.path), entry.document) for entry, file in labelled}, strays)


def _with_orphans(joined: _Joined, source_of: dict[str, int]) -> Iterator[Entries]:
    """With the label files that lie among the used ones, and whose image is gone."""
    orphans = []
    for file in joined.strays:
        if (source := source_of.get(storage.parent(file.path))) is not None and is_yolo_labels(file):
            problem = Rejected(NO_IMAGE, "no image has the name of this label file")
            position = position_of(source, 1, storage.parent(file.path), file.path)
            orphans.append(Entry(file_name(file.path), file.path, source, position, problem=problem))
    yield Entries(joined.batch.entries + orphans, joined.batch.counts)


def _documents(layouts: Sequence[Layout], counts: Counts, remarks: Remarks) -> list[Document]:
    documents = []
    for source, layout in enumerate(layouts):
        if not counts["images", source]:
            raise UsageError(
                f"there are no images in {layout.place.root}. Name the data.yaml, or the folder above images/."
            )
        if not counts["labelled", source]:
            example = label_paths(counts.first(("images", source))[1])[0]
            raise DataError(
                f"no image in {layout.root} has a label file, such as {example}. "
                "Put them there, or convert the images alone with --format images."
            )
        remarks.warnings += layout.warnings
        counts.add(("keypoints", layout.keypoints[0]))
        ids = layout.classes or {str(id_): id_ for id_ in sorted(map(int, counts.of(f"used in {source}")))}
        documents.append(Document(layout.root, "rel_center_xywh", Declared(ids, not layout.classes, True)))
    # Oriented boxes are written as polygons are, and only their shape tells. Some are cut off at the edge.
    if counts["outlines"] == counts["quads"] < 2 * counts["parallel"] and not counts["upright"]:
        counts.add("turned", counts.numbers.pop("outlines"))
        counts.add("only turned")
    if counts["others"]:
        remarks.notes.append(
            f"left out {counted(counts['others'], 'image')} that no split of the YAML file has"
        )
    if counts["bare"]:
        remarks.notes.append(f"no label file, and so no objects, for {counted(counts['bare'], 'image')}")
    return documents


def _read_labels(text: str, entry: Entry, layout: Layout, counts: Counts) -> None:
    annotations = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := _words(line):
            try:
                annotations.append(_annotation(words, entry, layout.keypoints, layout.name_of))
            except ValueError as error:
                entry.number, entry.problem = number, Rejected(BAD_ANNOTATION, f'{error}: "{line[:80]}"')
                return
    entry.packed = pack(annotations)
    for outline in (each.segmentation[0] for each in annotations if isinstance(each.segmentation, list)):
        assert isinstance(outline, list)
        counts.add("outlines")
        counts.add("quads", len(outline) == 8)
        counts.add("parallel", is_box(outline))
    counts.add("upright", sum(bool(each.bbox) for each in annotations))
    for label in {annotation.label for annotation in annotations}:
        counts.add(("used", label))
        counts.add((f"used in {entry.document}", label))


def _words(line: str) -> list[str]:
    """Commas part the numbers, unless spaces do: then they are decimal commas."""
    line = line.partition("#")[0].strip("\x1a \t")
    if "," not in line:
        return line.split()
    return line.replace(",", "." if re.search(r"\d\s+\d", line) else " ").split()


def _annotation(
    words: list[str], entry: Entry, keypoints: tuple[int, int], name_of: dict[int, str]
) -> Annotation:
    try:
        index, *values = map(float, words)
    except ValueError:
        raise ValueError("expected only numbers") from None
    if not (index.is_integer() and 0 <= index < 2**31):
        raise ValueError("a line starts with its class, a whole number from 0")
    if name_of and index not in name_of:
        raise ValueError(f"class {index:g} has no name; the names end at {max(name_of)}")
    label = name_of.get(int(index), str(int(index)))
    count, numbers = keypoints
    if count and len(values) == 4 + count * numbers:
        points = [values[at : at + numbers] for at in range(4, len(values), numbers)]
        flagged = [point if numbers == 3 else unflagged(*point) for point in points]
        return Annotation(label, values[:4], keypoints=[value for point in flagged for value in point])
    if len(values) in (4, 5):
        entry.repairs += (EXTRA_NUMBER,) * (len(values) - 4)
        return Annotation(label, values[:4])
    if count or len(values) < 6 or len(values) % 2:
        shape = f"a box and {count} keypoints" if count else "a box or a polygon"
        raise ValueError(f"{len(values)} numbers after the class are not {shape}")
    return Annotation(label, segmentation=[values])
