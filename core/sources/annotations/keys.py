"""Which key of a dict, or column of a table, plays which role."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.sources.annotations.options import ROLES, BoxFormat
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
    "width": ("width", "imagewidth"),
    "height": ("height", "imageheight"),
}
_CORNERS = (("xmin", "ymin", "xmax", "ymax"), ("x1", "y1", "x2", "y2"), ("left", "top", "right", "bottom"))


@dataclass(frozen=True)
class Keys:
    """Attributes:
    of: The key for each role that has one, apart from the boxes.
    boxes: One key that holds boxes, or four that each hold a number of one box.
    box_format: What the names of those four say.
    """

    of: Mapping[str, str]
    boxes: tuple[str, ...]
    box_format: BoxFormat | None

    @property
    def taken(self) -> set[str]:
        return {*self.of.values(), *self.boxes}


def plainly_boxes(names: Collection[str]) -> bool:
    """Whether these keys mean detection data without being told so."""
    plain = _by_plain_name(names)
    roles = {role for role, usual in _USUAL.items() if plain.keys() & usual}
    return "image_path" in roles and (
        "gt_boxes" in roles or ("class_ids" in roles and bool(_corner_keys(plain)))
    )


def keys_of(names: Collection[str], settings: SourceSettings, path: str) -> Keys:
    given = ({"class_ids": settings.source.label} if settings.source.label else {}) | dict(
        settings.detection.annotation_keys
    )
    boxes = given.pop("gt_boxes", None)
    named = () if boxes is None else (boxes,) if boxes in names else tuple(map(str.strip, boxes.split(",")))
    for key in (*given.values(), *named):
        if key not in names:
            raise UsageError(f'{path} has no key "{key}".{nearest(key, names)} It has {", ".join(names)}.')
    if len(named) not in (0, 1, 4):
        raise UsageError(f"gt_boxes takes one key, or four with a number each, not {len(named)}.")
    plain = _by_plain_name([name for name in names if name not in (*given.values(), *named)])
    found = {
        role: plain[usual]
        for role in ROLES
        for usual in reversed(_USUAL.get(role, (role.replace("_", ""),)))
        if usual in plain
    } | given
    listed = found.pop("gt_boxes", None)
    corners = () if named or listed else _corner_keys(plain)
    keys = Keys(found, named or ((listed,) if listed else corners), "xyxy" if corners else None)
    for role in ("image_path", "gt_boxes", "class_ids"):
        if not (keys.boxes if role == "gt_boxes" else role in found):
            raise UsageError(
                f"{path} has no {role}; it has {', '.join(names)}. "
                f'Say which it is with --annotation-keys {role}=KEY, or annotation_keys={{"{role}": "KEY"}}.'
            )
    return keys


def _by_plain_name(names: Collection[str]) -> dict[str, str]:
    return {re.sub(r"[\W_]", "", name.lower()): name for name in reversed(list(names))}


def _corner_keys(plain: Mapping[str, str]) -> tuple[str, ...]:
    return next((tuple(plain[name] for name in four) for four in _CORNERS if plain.keys() >= set(four)), ())
