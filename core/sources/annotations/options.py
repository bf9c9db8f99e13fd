"""The options of detection sources."""

from dataclasses import dataclass
from typing import Literal

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.settings import Pairs, Settings, option

BoxFormat = Literal[
    "xyxy", "yxyx", "xywh", "center_xywh", "rel_xyxy", "rel_yxyx", "rel_xywh", "rel_center_xywh"
]
"""Keras's names. `rel_` means from 0 to 1; the others are in pixels."""

BoxFrame = Literal["upright", "stored"]

ROLES = (
    "image_path",
    "gt_boxes",
    "class_ids",
    "keypoints",
    "angle",
    "radians",
    "width",
    "height",
    "source_id",
)
"""The keys of a dict that mean something to a detection source."""


@dataclass(frozen=True)
class DetectionOptions(Settings):
    """Detection"""

    box_format: BoxFormat | None = option(
        None,
        "How the source writes a box: in pixels, or with rel_ from 0 to 1.",
        unset="that of COCO, VOC, YOLO or the CSV's header; dicts must state it",
    )
    box_frame: BoxFrame | None = option(
        None,
        "Whether the boxes of an EXIF-rotated image were drawn on it upright, or as it is stored.",
        unset="as the stated size tells, else upright",
    )
    annotation_keys: Pairs = option(
        (),
        f"Your keys or columns for {', '.join(ROLES)}, such as image_path=file,gt_boxes=bbox. "
        "none turns a role off.",
        metavar="ROLE=KEY,...",
        unset="those names",
    )
    label_map: str | None = option(
        None,
        "The classes and their ids: a label_map.pbtxt, a data.yaml, or one name a line.",
        metavar="FILE",
        unset="from the annotations",
        recorded=False,
    )
    masks: bool = option(False, "Store a mask for each object, from its polygons or run lengths.")

    def check(self) -> None:
        for role, _ in self.annotation_keys:
            if role not in ROLES:
                raise UsageError(
                    f"--annotation-keys has no role {role!r}.{nearest(role, ROLES)} "
                    f"The roles are {', '.join(ROLES)}."
                )
