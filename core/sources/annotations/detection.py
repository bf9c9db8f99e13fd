"""Cheap signs of each annotation format. They run for every source, so they read a few kilobytes at most."""

import posixpath
import re
from collections.abc import Sequence

from tfshard.core import storage
from tfshard.core.base.text import text_of
from tfshard.core.sources.annotations.keys import plainly_boxes
from tfshard.core.sources.annotations.names import stem
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.storage import File

_GLIMPSE = 32 * 1024
_COCO_LIST = re.compile(r'"(images|annotations|categories)"\s*:\s*\[')
_COCO_KEY = re.compile(r'"(file_name|coco_url|category_id|supercategory)"\s*:')
_VOC_ROOT = re.compile(r"<annotation[\s>]", re.IGNORECASE)
_YOLO_NAMES = re.compile(r"(?<![^\r\n])(names|nc)\s*:")
_YOLO_ROW = re.compile(r"\s*\d+(\.0*)?([ \t]+-?[\d.]+(e-?\d+)?){4}", re.IGNORECASE)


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
    return head is not None and plainly_boxes(head.table.column_names)


def names_corners(file: File) -> bool:
    """A table beside images that says this means boxes, even if the rest of it cannot be understood."""
    words = set(re.findall(r"[a-z]+", _glimpse(file)[:1000].lower().replace("_", "")))
    return words >= {"xmin", "ymin", "xmax", "ymax"}


def is_cvat_xml(file: File) -> bool:
    return re.search(r"<annotations>\s*<version>", _glimpse(file)) is not None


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
