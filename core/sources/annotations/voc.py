"""Pascal VOC: one XML file for each image, and optionally lists of the splits in ImageSets/Main."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.text import lines_of, text_of
from tfshard.core.base.units import counted
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Annotation,
    Document,
    Entry,
    Remarks,
    pack,
    stated_size,
)
from tfshard.core.sources.annotations.files import content, contents
from tfshard.core.sources.annotations.locator import Locator
from tfshard.core.sources.annotations.names import stem
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

BY_XML_NAME = "image found by the name of its XML file"

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_YES = ("1", "1.0", "true", "yes")
_ENCODING = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_IN_ANNOTATIONS = re.compile(r"(.*)/annotations(/.*)?", re.IGNORECASE)


def read_documents(
    listings: Sequence[Listing], settings: SourceSettings, locator: Locator, remarks: Remarks
) -> list[Document]:
    documents = []
    for listing in listings:
        by_folder = defaultdict(list)
        for file in listing.files:
            if listing.is_file or file.name.lower().endswith(".xml"):
                by_folder[storage.parent(file.path)].append(file)
        if not by_folder:
            raise UsageError(f"there are no XML files in {listing.root}. Name the folder that holds them.")
        document = Document(listing.files[0].path if listing.is_file else listing.root, "xyxy")
        for folder, files in by_folder.items():
            entries = _read_folder(folder, files, document, locator)
            document.entries += _in_splits(entries, folder, listing, locator, remarks)
        annotated = {entry.file for entry in document.entries}
        if bare := sum(has_image_name(file.name) and file not in annotated for file in listing.files):
            remarks.notes.append(f"left out {counted(bare, 'image')} that no converted XML file annotates")
        documents.append(document)
    return documents


def _read_folder(folder: str, files: Sequence[File], document: Document, locator: Locator) -> list[Entry]:
    entries = []
    for file, data in zip(files, contents(files), strict=True):
        entry = Entry(stem(file.name), file.path)
        try:
            if isinstance(data, Rejected):
                raise data
            root = _parse(data)
            entry.name = posixpath.basename(_text(root, "filename").replace("\\", "/")) or entry.name
            _read_objects(root, entry, document)
        except Rejected as why:
            entry.problem = Rejected(why.reason, why.detail)
        entries.append(entry)
    _find_images(entries, folder, locator)
    return entries


def _find_images(entries: Sequence[Entry], folder: str, locator: Locator) -> None:
    folders = locator.folders_near(folder)
    if (nested := _IN_ANNOTATIONS.fullmatch(folder)) and nested[2]:
        folders += locator.folders_near(f"{nested[1]}/annotations", [nested[2][1:]])
    stems = [stem(entry.origin) for entry in entries]
    images = locator.best_folder([entry.name for entry in entries] + stems, folders)
    own_images = [locator.by_stem(images, name) for name in stems]
    spoken_for = set(own_images)
    for entry, name, own in zip(entries, stems, own_images, strict=True):
        named = (
            None if entry.name.lower().endswith(".xml") else locator.file(storage.join(images, entry.name))
        )
        # A file that was copied or renamed keeps an old `filename`, which may be another one's image.
        entry.file = own if own and (named is None or named in spoken_for) else named
        if entry.file:
            entry.name = posixpath.basename(entry.file.path)
            entry.repairs = () if entry.file == named else (BY_XML_NAME,)
        elif not entry.problem:
            entry.problem = Rejected(NO_IMAGE, f"{images} has no {entry.name}, and no image called {name}")


def _read_objects(root: Element, entry: Entry, document: Document) -> None:
    # Direct children only: the head and hands of a person are `part`s inside its `object`.
    objects = root.findall("object")
    things = [_thing(element, number) for number, element in enumerate(objects, 1)]
    entry.packed = pack(things)
    entry.size = stated_size(_text(root, "size/width"), _text(root, "size/height"))
    entry.columns = {
        flag: np.array([_text(element, flag).lower() in _YES for element in objects], np.int64)
        for flag in ("difficult", "truncated")
    } | {"view": np.array([_text(element, "pose") or "Unspecified" for element in objects], object)}
    document.used.update(thing.label for thing in things)


def _thing(element: Element, number: int) -> Annotation:
    if not (name := _text(element, "name")):
        raise Rejected(BAD_ANNOTATION, f"object {number} has no name")
    values = []
    for corner in _CORNERS:
        text = _text(element, f"bndbox/{corner}")
        try:
            values.append(float(text if re.fullmatch(r"\d{1,3},\d{3}", text) else text.replace(",", ".")))
        except ValueError:
            cause = f'has the {corner} "{text}", which is not a number' if text else f"has no {corner}"
            raise Rejected(BAD_ANNOTATION, f"object {number} ({name}) {cause}") from None
    return Annotation(name, values)


def _text(element: Element, path: str) -> str:
    """Step by step, because ElementTree is quick only for a plain tag."""
    parent, _, tag = path.rpartition("/")
    inner = element.find(parent) if parent else element
    return "" if inner is None else inner.findtext(tag, "").strip()


def _parse(data: bytes) -> Element:
    """Expat on its own opens no file or address, and every entity but XML's own is refused."""

    def refuse(name: str, *_: object) -> None:
        raise Rejected(BAD_ANNOTATION, f"it uses the XML entity {name}, and entities are never expanded")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = builder.start
    parser.EndElementHandler = builder.end
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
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


def _in_splits(
    entries: list[Entry], folder: str, listing: Listing, locator: Locator, remarks: Remarks
) -> list[Entry]:
    """The entries with their splits, less those that the split lists leave out."""
    nested = _IN_ANNOTATIONS.fullmatch(folder)
    lists = f"{nested[1]}/ImageSets/Main" if nested and not listing.split and not listing.is_file else None
    split_of = _split_lists(locator.files_in(lists)) if lists else {}
    if not (nested and split_of):
        split = listing.split or DATA_FILES.split_in(folder.removeprefix(listing.root))
        for entry in entries:
            entry.split = split
        return entries
    inner = (nested[2] or "")[1:]
    for entry in entries:
        entry.split = split_of.get(posixpath.join(inner, stem(entry.origin)))
    if unlisted := sum(entry.split is None for entry in entries):
        remarks.warnings.append(
            f"left out {counted(unlisted, 'XML file')} that no list in {lists} names. "
            f"To convert them all, name the split: train={listing.root}"
        )
    return [entry for entry in entries if entry.split]


def _split_lists(files: Sequence[File]) -> dict[str, str]:
    """`trainval` and CVAT's `default` come first, so that `val` overrules them."""
    split_of: dict[str, str] = {}
    splits = {
        file: "train" if stem(file.name) == "default" else DATA_FILES.split_called(stem(file.name))
        for file in files
    }
    for file in sorted(files, key=lambda file: splits[file] != "train"):
        if split := splits[file]:
            split_of |= {
                stem(line) if has_image_name(line) else line: split for line in lines_of(content(file))
            }
    return split_of
