"""Which key of a dict, or column of a table, plays which role."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.sources.annotations.options import ROLES, BoxFormat
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings

_USUAL = {
    "image_path": (
        "imagepath",
        "filename",
        "filepath",
        "image",
        "imagename",
        "path",
        "file",
        "imageid",
        "frame",
    ),
    "gt_boxes": ("gtboxes",),
    "class_ids": ("classids", "class", "classname", "label", "labelname", "classid", "category", "name"),
    "angle": ("rotation", "angle"),
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
}
_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))
_FOUR_CORNERS = tuple(tuple(f"{axis}{first + at}" for at in range(4) for axis in "xy") for first in (0, 1))
_NESTED_BOXES = ("bbox", "bboxes", "box", "boxes")
_NESTED_CLASSES = ("category", "categories", "category_id", "label", "labels", "class", "classes", "name")
ONE_CLASS = "object"


@dataclass(frozen=True)
class Keys:
    """Attributes:
    of: The key for each role that has one, apart from the boxes.
    boxes: One key that holds boxes, or four or eight that each hold a number of one box.
    box_format: What their names say. If it is `assumed`, they only suggest it.
    """

    of: Mapping[str, str]
    boxes: tuple[str, ...]
    box_format: BoxFormat | None
    assumed: bool = False

    @property
    def taken(self) -> set[str]:
        return {*self.of.values(), *self.boxes}


def plainly_boxes(columns: Mapping[str, Sequence[Any]]) -> bool:
    """Whether these columns, with their first cells if those are known, mean detection data without being told so."""
    plain = _by_plain_name(columns)
    roles = {role for role, usual in _USUAL.items() if plain.keys() & usual}
    if "image_path" not in roles:
        return False
    if "gt_boxes" in roles or ("class_ids" in roles and _corner_keys(plain)):
        return True
    cells = (cell for name in plain.keys() & _USUAL["image_path"] for cell in columns[plain[name]])
    named = any(isinstance(cell, str) and has_image_name(cell) for cell in cells)
    return named and bool(_corner_keys(plain) or _nested_boxes(flattened(columns, ())))


def flattened(columns: Mapping[str, Sequence[Any]], wanted: Collection[str]) -> dict[str, Any]:
    """With `objects/bbox` and its kin in place of a column of dicts, or of lists of dicts, that has the boxes."""
    flat: dict[str, Any] = {}
    for name, cells in columns.items():
        parts = [
            [cell] if isinstance(cell, Mapping) else cell if isinstance(cell, list) else () for cell in cells
        ]
        keys = dict.fromkeys(
            str(key) for each in parts for part in each if isinstance(part, Mapping) for key in part
        )
        asked = any(key.replace(".", "/").startswith(f"{name}/") for key in wanted)
        if not (keys and (asked or keys.keys() & _NESTED_BOXES)):
            # A batch in which no row has an object says nothing of them.
            flat |= {} if name == "objects" and not any(cells) else {name: cells}
            continue
        flat |= {f"{name}/{key}": [_inner(cell, key) for cell in cells] for key in keys}
    return flat


def _inner(cell: Any, key: str) -> Any:
    if isinstance(cell, list):
        return [each.get(key) if isinstance(each, Mapping) else None for each in cell]
    return cell.get(key) if isinstance(cell, Mapping) else None


def _nested_boxes(names: Collection[str]) -> str | None:
    return next((name for name in names if "/" in name and name.rpartition("/")[2] in _NESTED_BOXES), None)


def given_keys(settings: SourceSettings) -> dict[str, str]:
    return ({"class_ids": settings.source.label} if settings.source.label else {}) | dict(
        settings.detection.annotation_keys
    )


def keys_of(names: Collection[str], settings: SourceSettings, path: str) -> Keys:
    given = {
        role: key if key in names else key.replace(".", "/") for role, key in given_keys(settings).items()
    }
    unused = {role for role, key in given.items() if key == "none" and key not in names}
    given = {role: key for role, key in given.items() if role not in unused}
    boxes = given.pop("gt_boxes", None)
    named = () if boxes is None else (boxes,) if boxes in names else tuple(map(str.strip, boxes.split(",")))
    for key in (*given.values(), *named):
        if key not in names:
            raise UsageError(f'{path} has no key "{key}".{nearest(key, names)} It has {", ".join(names)}.')
    if len(named) not in (0, 1, 4, 8):
        raise UsageError(f"gt_boxes takes one key, or four or eight with a number each, not {len(named)}.")
    plain = _by_plain_name([name for name in names if name not in (*given.values(), *named)])
    found = {
        role: plain[usual]
        for role in ROLES
        for usual in reversed(_USUAL.get(role, (role.replace("_", ""),)))
        if usual in plain
    } | given
    listed = found.pop("gt_boxes", None)
    found = {
        role: key
        for role, key in found.items()
        if role not in unused and not (role == "angle" and "radians" in given)
    }
    corners = () if named or listed else _corner_keys(plain)
    nested = None if named or listed or corners else _nested_boxes(names)
    boxes_in = named or ((listed,) if listed else (nested,) if nested else corners)
    if boxes_in and "/" in boxes_in[0] and "class_ids" not in {*given, *unused}:
        beside = (f"{boxes_in[0].rpartition('/')[0]}/{name}" for name in _NESTED_CLASSES)
        if key := next((key for key in beside if key in names), ""):
            found["class_ids"] = key
    stated: BoxFormat | None = "xyxy" if corners or len(boxes_in) == 8 else "xywh" if nested else None
    keys = Keys(found, boxes_in, stated, bool(nested))
    for role in ("image_path", "gt_boxes"):
        if not (keys.boxes if role == "gt_boxes" else role in found):
            raise UsageError(
                f"{path} has no {role}; it has {', '.join(names)}. "
                f'Say which it is with --annotation-keys {role}=KEY, or annotation_keys={{"{role}": "KEY"}}.'
            )
    return keys


def _by_plain_name(names: Collection[str]) -> dict[str, str]:
    return {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(list(names))}


def _corner_keys(plain: Mapping[str, str]) -> tuple[str, ...]:
    forms = (*_FOUR_CORNERS, *_CORNERS)
    return next((tuple(plain[name] for name in form) for form in forms if plain.keys() >= set(form)), ())
