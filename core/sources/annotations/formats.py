"""Tells detection sources from others."""

from collections.abc import Callable, Mapping, Sequence

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.records.spool import Spool
from tfshard.core.sources.annotations import detection
from tfshard.core.sources.annotations.files import unzipped
from tfshard.core.sources.annotations.keys import plainly_boxes
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_compression_suffix

FORMATS = ("coco", "voc", "yolo", "boxes")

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
        return ["boxes"] * plainly_boxes(_keys_in(listing.value))
    files = [file for file in listing.files if _named(file, _ANNOTATION_SUFFIXES)]
    if not files:
        return []
    with_images = any(has_image_name(file.name) for file in listing.files)

    def some(suffixes: str | tuple[str, ...], shows: Callable[[File], bool]) -> bool:
        """The largest few: a folder of images may have thousands of small files beside them."""
        fitting = sorted((f for f in files if _named(f, suffixes)), key=lambda f: -f.size)
        return any(map(shows, fitting[: _MOST_GLIMPSES if with_images else 1]))

    yolo = (with_images or listing.is_file) and some((".yaml", ".yml"), detection.is_yolo_config)
    formats = {
        "coco": some(".json", detection.is_coco),
        "voc": some(".xml", detection.is_voc),
        "yolo": yolo or (with_images and detection.has_yolo_labels(listing.files, _MOST_GLIMPSES)),
    }
    if found := [name for name, seen in formats.items() if seen]:
        return found
    if with_images and some(".xml", detection.is_cvat_xml):
        raise UsageError(
            f"{listing.root} has annotations in CVAT's own XML, which cannot be read. Export them as COCO, "
            "Pascal VOC or YOLO, or convert the images alone with --format images."
        )
    if with_images and some((".csv", ".tsv"), detection.names_corners):
        return ["boxes"]
    tables = tuple(set(_ANNOTATION_SUFFIXES) - {".xml", ".yaml", ".yml", ".txt"})
    return ["boxes"] * some(tables, lambda file: detection.has_boxes(file, settings.tables))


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
