"""Tells detection sources from others. It runs for every source, so it reads a few kilobytes at most."""

import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.text import text_of
from tfshard.core.index.listing import Listing
from tfshard.core.records.arrow_types import python_columns
from tfshard.core.records.spool import Spool
from tfshard.core.sources.annotations.files import stem, unzipped
from tfshard.core.sources.annotations.keys import plainly_boxes
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_compression_suffix

FORMATS = ("coco", "voc", "yolo", "boxes", "labelme", "cvat", "label-studio", "vott")

_ANNOTATION_SUFFIXES = (
    ".json",
    ".xml",
    ".yaml",
    ".yml",
    ".txt",
    ".csv",
    ".tsv",
    ".jsonl",
    ".ndjson",
    ".parquet",
)
_MOST_GLIMPSES = 4
_GLIMPSE = 32 * 1024
_COCO_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_COCO_KEY = re.compile(r'"(file_name|coco_url|category_id|supercategory)"\s*:')
_VOC_ROOT = re.compile(r"<annotation[\s>]", re.IGNORECASE)
_CVAT_ROOT = re.compile(r"<annotations>\s*<(version|meta|image)[\s>]")
_LABEL_STUDIO_KEY = re.compile(r'"(from_name|(rectangle|polygon|keypoint|ellipse|brush)labels)"\s*:')
_YOLO_NAMES = re.compile(r"(?<![^\r\n])(names|nc)\s*:")
_YOLO_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4}", re.IGNORECASE)


def detect(listings: Sequence[Listing], settings: SourceSettings) -> str | None:
    found = {name for listing in listings for name in _formats_in(unzipped(listing), settings)}
    # A CSV beside other annotations was made from them, and holds less.
    found = found - {"boxes"} or found
    if len(found) > 1:
        raise UsageError(
            f"the source has {' and '.join(sorted(found))} annotations. Choose one with --format."
        )
    if found:
        return found.pop()
    if given := settings.detection.given():
        if settings.detection.box_format or settings.detection.annotation_keys:
            return "boxes"
        raise UsageError(
            f"{given[0]} is for detection annotations, and none were found in the source. "
            f"Leave it out, or name their kind with --format: {', '.join(FORMATS)}."
        )
    return None


def _formats_in(listing: Listing, settings: SourceSettings) -> list[str]:
    if listing.value is not None:
        return ["boxes"] * plainly_boxes(dict.fromkeys(_keys_in(listing.value), ()))
    files = [file for file in listing.files if _named(file, _ANNOTATION_SUFFIXES)]
    if not files:
        return []
    with_images = any(has_image_name(file.name) for file in listing.files)

    def some(suffixes: str | tuple[str, ...], shows: Callable[[File], bool]) -> bool:
        """The largest few: a folder of images may have thousands of small files beside them."""
        fitting = sorted((f for f in files if _named(f, suffixes)), key=lambda f: -f.size)
        return any(map(shows, fitting[: _MOST_GLIMPSES if with_images else 1]))

    yolo = (with_images or listing.is_file) and some((".yaml", ".yml"), is_yolo_config)
    formats = {
        "coco": some(".json", is_coco),
        "voc": some(".xml", is_voc),
        "labelme": some(".json", is_labelme),
        "cvat": some(".xml", is_cvat_xml),
        "label-studio": some(".json", is_label_studio),
        "vott": some(".json", is_vott),
        "yolo": yolo or (with_images and has_yolo_labels(listing.files, _MOST_GLIMPSES)),
    }
    if found := [name for name, seen in formats.items() if seen]:
        return found
    if with_images and some((".csv", ".tsv"), names_corners):
        return ["boxes"]
    tables = tuple(set(_ANNOTATION_SUFFIXES) - {".xml", ".yaml", ".yml", ".txt"})
    return ["boxes"] * some(tables, lambda file: has_boxes(file, settings.tables))


def _named(file: File, suffixes: str | tuple[str, ...]) -> bool:
    """A file of one image's annotations is not looked for under a compression suffix."""
    name = file.name.lower()
    inner = without_compression_suffix(name)
    return (name if inner.endswith((".xml", ".txt")) else inner).endswith(suffixes)


def _keys_in(value: object) -> list[str]:
    """The columns of a DataFrame or an Arrow table, or the keys of the first few dicts."""
    if isinstance(value, Spool):
        value = value.head(100)
    if isinstance(value, Sequence):
        return list({str(key): None for row in value[:100] if isinstance(row, Mapping) for key in row})
    return list(map(str, getattr(value, "column_names", None) or getattr(value, "columns", ())))


def is_coco(file: File) -> bool:
    head = _glimpse(file)
    # A list of dicts, or one a line, may use COCO's keys too.
    if head.lstrip().startswith("[") or re.match(r"\s*\{.*\}\s*\n\{", head):
        return False
    text = head + (_glimpse(file, file.size - _GLIMPSE) if file.size > _GLIMPSE else "")
    return bool(_COCO_LIST.search(text) and _COCO_KEY.search(text))


def is_voc(file: File) -> bool:
    return _VOC_ROOT.search(_glimpse(file)) is not None


def is_yolo_config(file: File) -> bool:
    return file.name.lower().endswith((".yaml", ".yml")) and _YOLO_NAMES.search(_glimpse(file)) is not None


def is_yolo_labels(file: File) -> bool:
    return file.name.endswith(".txt") and _YOLO_ROW.match(_glimpse(file)) is not None


def has_yolo_labels(files: Sequence[File], glimpses: int) -> bool:
    """Whether text files that are named after images hold YOLO's rows."""
    texts = [file for file in files if file.name.endswith(".txt") and file.size]
    stems = {stem(file.name) for file in files if has_image_name(file.name)} if len(texts) else set()
    return any(map(is_yolo_labels, [file for file in texts if stem(file.name) in stems][:glimpses]))


def has_boxes(file: File, options: TableOptions) -> bool:
    from tfshard.core.sources.tables.whole import is_table, peek

    if not is_table(file):
        return False
    head = peek(file, options)
    return head is not None and plainly_boxes(python_columns(head.table[:5]))


def names_corners(file: File) -> bool:
    """A table beside images that says this means boxes, even if the rest of it cannot be understood."""
    words = set(re.findall(r"[a-z]+", _glimpse(file)[:1000].lower().replace("_", "")))
    return words >= {"xmin", "ymin", "xmax", "ymax"}


def is_cvat_xml(file: File) -> bool:
    return _named(file, ".xml") and _CVAT_ROOT.search(_glimpse(file)) is not None


def is_labelme(file: File) -> bool:
    """Its keys may come in any order, and the picture that it may hold is long."""
    text = _glimpse(file) + (_glimpse(file, file.size - _GLIMPSE) if file.size > _GLIMPSE else "")
    return text.lstrip().startswith("{") and bool(
        re.search(r'"shapes"\s*:\s*\[', text) and '"imagePath"' in text
    )


def is_label_studio(file: File) -> bool:
    head = _glimpse(file) if _named(file, ".json") else ""
    shapes = '"original_width"' in head and _LABEL_STUDIO_KEY.search(head)
    return head.lstrip()[:1] in ("[", "{") and bool(shapes) and not _COCO_KEY.search(head)


def is_vott(file: File) -> bool:
    head = _glimpse(file) if _named(file, ".json") else ""
    return re.search(r'"assets"\s*:\s*\{\s*"[^"]*"\s*:\s*\{\s*"(asset|regions)"', head) is not None


def is_name_list(name: str) -> bool:
    """Darknet's, which CVAT and Roboflow export, or labelImg's."""
    return name.endswith((".names", "_darknet.labels")) or posixpath.basename(name) == "classes.txt"


def _glimpse(file: File, start: int = 0) -> str:
    """The end of a compressed file is too far to look at."""
    try:
        if storage.compression_in(file):
            return "" if start else text_of(storage.read_inflated(file, _GLIMPSE))
        return text_of(storage.read_listed(file, start - start % 2, _GLIMPSE))
    except OSError:
        return ""
