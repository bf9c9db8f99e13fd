"""The objects in a picture: boxes, and whatever else is known of each."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.media.image import png
from tfshard.core.media.image.geometry import Box, Floats, Size, Turn, moved_points
from tfshard.core.media.image.resample import nearest


@dataclass(frozen=True, eq=False)
class Objects:
    """Geometric steps move all of this together, and drop an object from all of it at once.

    Attributes:
        boxes: N x 4: left, top, right and bottom in pixels.
        columns: One value for each object, by the name that follows `image/object/`. `area` is in pixels.
        keypoints: N x K x 3: x and y in pixels, and COCO's visibility (0 is not labelled).
        masks: N x height x width, of 0 and 1.
    """

    boxes: Floats
    columns: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    keypoints: Floats | None = None
    masks: NDArray[np.uint8] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "boxes", np.asarray(self.boxes, np.float64).reshape(-1, 4))

    def __len__(self) -> int:
        return len(self.boxes)

    def taken(self, kept: NDArray[np.bool_]) -> "Objects":
        if kept.all():
            return self
        return Objects(
            self.boxes[kept],
            {name: values[kept] for name, values in self.columns.items()},
            None if self.keypoints is None else self.keypoints[kept],
            None if self.masks is None else self.masks[kept],
        )

    def without_masks(self) -> "Objects":
        return replace(self, masks=None)

    def upright(self, turn: Turn, size: Size) -> "Objects":
        """From the stored frame of a picture whose upright size is `size`."""
        corners = np.sort(turn.upright_points(self.boxes.reshape(-1, 2, 2), size), axis=1)
        keypoints, masks = self.keypoints, self.masks
        if keypoints is not None:
            keypoints = _placed(keypoints, turn.upright_points(keypoints[..., :2], size), True)
        if masks is not None:
            masks = turn.upright(masks.transpose(1, 2, 0)).transpose(2, 0, 1)
        return replace(self, boxes=corners, keypoints=keypoints, masks=masks)

    def reframed(self, box: Box, size: Size) -> "Objects":
        """Once `box` has become a picture of `size`. Objects are clipped to it, or dropped."""
        corners = moved_points(self.boxes.reshape(-1, 2, 2), box, size).clip(0, size)
        sides = corners[:, 1] - corners[:, 0]
        columns, keypoints, masks = dict(self.columns), self.keypoints, self.masks
        if "area" in columns:
            before = (self.boxes[:, 2:] - self.boxes[:, :2]).prod(axis=1)
            columns["area"] = (columns["area"] * sides.prod(axis=1) / before.clip(1e-12)).astype(np.float32)
        if keypoints is not None:
            points = moved_points(keypoints[..., :2], box, size)
            # The slack keeps a point on the very edge from being rounded out of the picture.
            inside = (np.abs(points - points.clip(0, size)) < 1e-6).all(axis=-1)
            keypoints = _placed(keypoints, points.clip(0, size), inside)
        if masks is not None:
            moved = [nearest(mask, box, size) for mask in masks]
            masks = np.array(moved, np.uint8).reshape(len(self), size.height, size.width)
        return Objects(corners, columns, keypoints, masks).taken((sides > 0).all(axis=1))

    def features(self, size: Size) -> dict[str, Any]:
        """In the layout of the TensorFlow Object Detection API, by the name that follows `image/object/`."""
        boxes = (self.boxes / (*size, *size)).astype(np.float32)
        features = {f"bbox/{name}": boxes[:, at] for at, name in enumerate(("xmin", "ymin", "xmax", "ymax"))}
        features |= {name: _storable(values) for name, values in self.columns.items()}
        if self.keypoints is not None:
            x, y, visibility = self.keypoints.reshape(-1, 3).T
            features |= {
                "keypoint/x": (x / size.width).astype(np.float32),
                "keypoint/y": (y / size.height).astype(np.float32),
                "keypoint/visibility": visibility.astype(np.int64),
                "keypoint/num": (self.keypoints[..., 2] > 0).sum(axis=1, dtype=np.int64),
            }
        if self.masks is not None:
            features["mask"] = pa.array([png.encode(mask[..., None]) for mask in self.masks], pa.binary())
        return features


def _placed(keypoints: Floats, points: Floats, inside: Any) -> Floats:
    """As in COCO, a point that is not labelled is all zeros."""
    labelled = (keypoints[..., 2] > 0) & inside
    return np.where(labelled[..., None], np.concatenate([points, keypoints[..., 2:]], axis=-1), 0.0)


def _storable(values: NDArray[Any]) -> Any:
    if values.dtype.kind in "OU":
        # An empty list of text must still say that it is text.
        return pa.array(values.ravel().tolist(), None if values.size else pa.string())
    return values.ravel().astype(np.float32) if values.dtype.kind == "f" else values.ravel()
