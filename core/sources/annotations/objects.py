"""From an entry's annotations, as they were written, to the objects of its picture."""

import difflib
import posixpath
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import Rejected
from tfshard.core.index.numbering import Numbering
from tfshard.core.media.image.objects import Objects
from tfshard.core.sources.annotations.boxes import Boxes, in_wrong_unit, is_relative, repair, to_corners
from tfshard.core.sources.annotations.entries import BAD_ANNOTATION, Annotation, Entry
from tfshard.core.sources.annotations.masks import box_around, mask_of, outline_of
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.core.sources.annotations.turned import TURNED, angle_of, upright

UNKNOWN_LABEL = "label not in the label map"
WRONG_UNIT = "boxes in another unit"
EMPTY_MASK = "object with no mask given an empty one"

Size = tuple[int, int]


@dataclass(frozen=True)
class ObjectMaker:
    """Attributes:
    format: The source's. COCO has crowd flags and areas, and its shapes are in pixels whatever its boxes are.
    keypoints: How many each object gets; those that it lacks are not visible.
        points: The names of those that follow them.
        turned: Some boxes are turned, so each gets an angle. With `quads`, every polygon of four corners is one.
    """

    format: str
    box_format: BoxFormat
    numbering: Numbering
    keypoints: int
    masks: bool
    points: tuple[str, ...] = ()
    turned: bool = False
    quads: bool = False

    def objects(self, entry: Entry, size: Size, repairs: Counter[str]) -> Objects:
        try:
            return self._objects(entry, size, repairs)
        except Rejected as why:
            if entry.number is not None:
                raise
            # The reject will name the image, and the fault is in another file.
            raise Rejected(why.reason, f"{why.detail} (in {posixpath.basename(entry.origin)})") from None

    def _objects(self, entry: Entry, size: Size, repairs: Counter[str]) -> Objects:
        annotations = entry.annotations()
        for each in annotations:
            if (box := each.bbox) and len(box) == 8:
                each.bbox, each.segmentation, each.cornered = None, each.segmentation or [box], True
        names = [self._class_of(each.label) for each in annotations]
        scale = size if is_relative(self.box_format) and self.format != "coco" else (1, 1)
        corners = self._corners(annotations, size, scale)
        angles = self._set_upright(annotations, corners, scale, repairs) if self.turned else None
        boxes, kept = repair(corners, size, repairs)
        columns: dict[str, NDArray[Any]] = {
            "class/label": np.array([self.numbering.classes.id_of[name] for name in names], np.int64),
            "class/text": np.array(names, object),
        }
        if angles is not None:
            columns["angle"] = angles
        if self.format == "coco":
            areas = np.array([each.area for each in annotations], np.float64)
            columns["area"] = np.where(np.isnan(areas), (boxes[:, 2:] - boxes[:, :2]).prod(axis=1), areas)
            columns["is_crowd"] = np.array([bool(each.iscrowd) for each in annotations], np.int64)
        annotations = [each for each, keep in zip(annotations, kept, strict=True) if keep]
        return Objects(
            boxes[kept],
            {name: column[kept] for name, column in (entry.unpacked_extras()[1] | columns).items()},
            self._keypoints(annotations, scale) if self.keypoints or self.points else None,
            _masks(annotations, size, scale, repairs) if self.masks else None,
        )

    def _class_of(self, label: str) -> str:
        class_of = self.numbering.class_of
        if label not in class_of:
            folded = {name.casefold(): name for name in class_of}
            closest = difflib.get_close_matches(label.casefold(), folded, n=1, cutoff=0)
            ids = self.numbering.classes.ids
            hint = f'the nearest is "{folded[closest[0]]}"' if closest else "it has no classes"
            if label.isdecimal() and ids:
                hint = f"its ids run from {ids[0]} to {ids[-1]}"
            raise Rejected(UNKNOWN_LABEL, f'"{label}" is not in the label map; {hint}')
        return class_of[label]

    def _corners(self, annotations: Sequence[Annotation], size: Size, scale: Size) -> Boxes:
        boxed = np.array([bool(each.bbox) for each in annotations], bool)
        if any(len(each.bbox) != 4 if each.bbox else not each.segmentation for each in annotations):
            if any(len(each.bbox or ()) == 5 for each in annotations):
                raise Rejected(
                    BAD_ANNOTATION, "a box has five numbers; give a turned one by its four corners"
                )
            raise Rejected(BAD_ANNOTATION, "an object has neither a box of four numbers nor a polygon")
        values = np.array([each.bbox for each in annotations if each.bbox], np.float64).reshape(-1, 4)
        if not np.isfinite(values).all():
            raise Rejected(BAD_ANNOTATION, "a box has a coordinate that is not a number")
        if len(values) and in_wrong_unit(values, self.box_format).all():
            unit = "in pixels" if is_relative(self.box_format) else "from 0 to 1"
            raise Rejected(
                WRONG_UNIT, f"{values[0].tolist()} looks {unit}, and the source's are {self.box_format}"
            )
        corners = np.empty((len(annotations), 4))
        corners[boxed] = to_corners(values, self.box_format, size)
        for at in np.flatnonzero(~boxed).tolist():
            corners[at] = box_around(outline_of(annotations[at].segmentation or [], scale), size)
        return corners

    def _set_upright(
        self, annotations: Sequence[Annotation], corners: Boxes, scale: Size, repairs: Counter[str]
    ) -> NDArray[np.float64]:
        """Widens `corners`, and gives the angles."""
        angles = np.zeros(len(annotations))
        for at, each in enumerate(annotations):
            if each.angle:
                angles[at], corners[at] = each.angle % 360, upright(corners[at], each.angle)
            elif (each.cornered or self.quads) and each.segmentation:
                outline = outline_of(each.segmentation, scale)
                angles[at] = angle_of(outline[0]) if isinstance(outline, list) and len(outline[0]) == 4 else 0
        repairs.update([TURNED] * int(np.count_nonzero(angles % 90)))
        return angles

    def _keypoints(self, annotations: Sequence[Annotation], scale: Size) -> NDArray[np.float64]:
        points = np.zeros((len(annotations), self.keypoints + len(self.points), 3))
        for row, each in zip(points, annotations, strict=True):
            flat = np.array(each.keypoints or (), np.float64)
            if len(flat) % 3 or not np.isfinite(flat).all():
                raise Rejected(BAD_ANNOTATION, "an object's keypoints are not x, y and visibility for each")
            row[: len(flat) // 3] = flat.reshape(-1, 3)
            for name, place in (each.named_points or {}).items():
                row[self.keypoints + self.points.index(name)] = *place, 2
        # Many tools mark a point that is absent with negative numbers.
        points[(points[..., :2] < 0).all(axis=2) | (points[..., 2] < 0)] = 0
        return points * (*scale, 1)


def _masks(
    annotations: Sequence[Annotation], size: Size, scale: Size, repairs: Counter[str]
) -> NDArray[np.uint8]:
    masks = np.zeros((len(annotations), size[1], size[0]), np.uint8)
    for mask, each in zip(masks, annotations, strict=True):
        if each.segmentation:
            mask[:] = mask_of(outline_of(each.segmentation, scale), size)
        else:
            repairs[EMPTY_MASK] += 1
    return masks
