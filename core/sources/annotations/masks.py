"""An object's mask, from polygons or run lengths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import Rejected
from tfshard.core.sources.annotations.entries import BAD_ANNOTATION, RunLengths

Mask = NDArray[np.uint8]
Outline = list[NDArray[np.float64]] | RunLengths
"""Polygons, each as rows of x and y in pixels, or run lengths."""

# The rasteriser allocates by a polygon's perimeter, so a wild coordinate must not reach it.
_MOST_IMAGES_AWAY = 10


def outline_of(segmentation: list[Any] | RunLengths, scale: tuple[int, int]) -> Outline:
    if isinstance(segmentation, RunLengths):
        return segmentation
    polygons = segmentation if all(isinstance(part, list) for part in segmentation) else [segmentation]
    try:
        points = [np.array(polygon, np.float64).reshape(-1, 2) * scale for polygon in polygons if polygon]
    except ValueError:
        raise Rejected(BAD_ANNOTATION, "a polygon is not a list of x, y pairs") from None
    if not all(np.isfinite(polygon).all() for polygon in points):
        raise Rejected(BAD_ANNOTATION, "a polygon has a coordinate that is not a number")
    return points


def box_around(outline: Outline, size: tuple[int, int]) -> list[float]:
    """x1, y1, x2, y2 in pixels; all 0 when the outline is empty."""
    if isinstance(outline, RunLengths):
        rows, columns = np.nonzero(mask_of(outline, size))
        return [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1] if len(rows) else [0] * 4
    points = np.concatenate(outline or [np.zeros((1, 2))])
    return [*points.min(axis=0), *points.max(axis=0)]


def mask_of(outline: Outline, size: tuple[int, int]) -> Mask:
    width, height = size
    if isinstance(outline, RunLengths):
        return _from_runs(outline, width, height)
    from pycocotools import mask as coco_mask

    if any(np.abs(polygon).max() > _MOST_IMAGES_AWAY * max(size) for polygon in outline):
        raise Rejected(BAD_ANNOTATION, "a polygon reaches far outside the image")
    polygons = [polygon.ravel().tolist() for polygon in outline if len(polygon) >= 3]
    if not polygons:
        return np.zeros((height, width), np.uint8)
    merged = coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    return _from_runs(RunLengths(merged["counts"].decode(), (height, width)), width, height)


def _from_runs(runs: RunLengths, width: int, height: int) -> Mask:
    """pycocotools would leave the pixels uninitialised where the runs fall short."""
    if runs.size != (height, width):
        sizes = f"{runs.size[1]}x{runs.size[0]}, and the image is {width}x{height}"
        raise Rejected(BAD_ANNOTATION, f"a mask is {sizes}")
    counts = _uncompressed(runs.counts) if isinstance(runs.counts, str) else runs.counts
    if sum(counts) != width * height or min(counts) < 0:
        raise Rejected(BAD_ANNOTATION, "a mask's run lengths do not add up to its size")
    values = (np.arange(len(counts)) % 2).astype(np.uint8)
    return np.repeat(values, counts).reshape(width, height).T


def _uncompressed(text: str) -> list[int]:
    """Five bits a character, the sixth saying that more follow; from the fourth on, runs are differences."""
    counts: list[int] = []
    value = shift = 0
    for character in text:
        code = ord(character) - 48
        value |= (code & 0x1F) << shift
        shift += 5
        if not code & 0x20:
            value -= 1 << shift if code & 0x10 else 0
            counts.append(value + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts
