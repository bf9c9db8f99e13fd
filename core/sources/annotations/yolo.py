"""YOLO: for each image a text file with one object a line, in coordinates from 0 to 1."""

import posixpath
import re
from collections.abc import Sequence

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.text import text_of
from tfshard.core.base.units import counted
from tfshard.core.index.listing import Listing
from tfshard.core.sources.annotations.detection import is_yolo_labels
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    NO_IMAGE,
    Annotation,
    Document,
    Entry,
    Remarks,
    pack,
)
from tfshard.core.sources.annotations.files import contents
from tfshard.core.sources.annotations.locator import Locator
from tfshard.core.sources.annotations.names import stem
from tfshard.core.sources.annotations.yolo_layout import Layout, label_paths, layout_of
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

EXTRA_NUMBER = "score or track id after a box left out"


def read_documents(
    listings: Sequence[Listing], settings: SourceSettings, locator: Locator, remarks: Remarks
) -> list[Document]:
    return [_read(listing, locator, remarks) for listing in listings]


def _read(listing: Listing, locator: Locator, remarks: Remarks) -> Document:
    layout = layout_of(listing, locator, remarks)
    document = Document(layout.root, "rel_center_xywh", classes=layout.classes, from_zero=True)
    document.unnamed, document.keypoints = not layout.classes, layout.keypoints[0]
    labelled: list[tuple[Entry, File]] = []
    for split, path in dict.fromkeys(layout.images):
        inside = path.startswith(layout.root + "/")
        name = path[len(layout.root) + 1 :] if inside else posixpath.basename(path)
        entry = Entry(name, path, file=locator.file(path), split=listing.split or split)
        if entry.file is None:
            entry.problem = Rejected(NO_IMAGE, "a list of images names it")
        elif labels := next(filter(None, map(locator.file, label_paths(path))), None):
            entry.origin = labels.path
            labelled.append((entry, labels))
        document.entries.append(entry)
    if not labelled:
        raise DataError(
            f"no image in {layout.root} has a label file, such as {label_paths(layout.images[0][1])[0]}. "
            "Put them there, or convert the images alone with --format images."
        )
    if bare := sum(entry.file is not None for entry in document.entries) - len(labelled):
        remarks.notes.append(f"no label file, and so no objects, for {counted(bare, 'image')}")
    files = [labels for _, labels in labelled]
    name_of = {id_: name for name, id_ in layout.classes.items()}
    for (entry, _), data in zip(labelled, contents(files), strict=True):
        if isinstance(data, Rejected):
            entry.problem = data
        else:
            document.used.update(_read_labels(text_of(data), entry, layout, name_of))
    if document.unnamed:
        document.classes = {name: int(name) for name in sorted(document.used, key=int)}
    document.entries += _without_images(files, layout, locator)
    return document


def _without_images(used: Sequence[File], layout: Layout, locator: Locator) -> list[Entry]:
    """Label files that lie among the used ones, and whose image is gone."""
    paths = {file.path for file in used} | {path for _, image in layout.images for path in label_paths(image)}
    orphans = []
    for folder in sorted({storage.parent(file.path) for file in used}):
        images = "/images/".join((folder + "/").rsplit("/labels/", 1)).rstrip("/")
        for file in locator.files_in(folder):
            if (
                file.path not in paths
                and not locator.by_stem(images, stem(file.name))
                and is_yolo_labels(file)
            ):
                problem = Rejected(NO_IMAGE, "no image has the name of this label file")
                orphans.append(Entry(posixpath.basename(file.path), file.path, problem=problem))
    return orphans


def _read_labels(text: str, entry: Entry, layout: Layout, name_of: dict[int, str]) -> list[str]:
    """Fills in the entry, and gives its labels."""
    things = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := _words(line):
            try:
                things.append(_thing(words, entry, layout.keypoints, name_of))
            except ValueError as error:
                entry.number, entry.problem = number, Rejected(BAD_ANNOTATION, f'{error}: "{line[:80]}"')
                return []
    entry.packed = pack(things)
    return [thing.label for thing in things]


def _words(line: str) -> list[str]:
    """Commas part the numbers, unless spaces do: then they are decimal commas."""
    line = line.partition("#")[0].strip("\x1a \t")
    if "," not in line:
        return line.split()
    return line.replace(",", "." if re.search(r"\d\s+\d", line) else " ").split()


def _thing(words: list[str], entry: Entry, keypoints: tuple[int, int], name_of: dict[int, str]) -> Annotation:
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
        # Without a flag, a point at 0, 0 is one that was not labelled.
        flagged = [point if numbers == 3 else [*point, 2 * any(point)] for point in points]
        return Annotation(label, values[:4], keypoints=[value for point in flagged for value in point])
    if len(values) in (4, 5):
        entry.repairs += (EXTRA_NUMBER,) * (len(values) - 4)
        return Annotation(label, values[:4])
    if count or len(values) < 6 or len(values) % 2:
        shape = f"a box and {count} keypoints" if count else "a box or a polygon"
        raise ValueError(f"{len(values)} numbers after the class are not {shape}")
    return Annotation(label, segmentation=[values])
