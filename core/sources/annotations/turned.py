"""Boxes that are turned: the upright box that holds each, and its angle."""

import math

import numpy as np
from numpy.typing import NDArray

TURNED = "turned box replaced by the upright box that holds it"
# Tools round their corners, and those of a polygon that someone drew are much further off.
_SLACK = 0.02


def upright(box: NDArray[np.float64], degrees: float) -> NDArray[np.float64]:
    """Around the box (x1, y1, x2, y2) once it has been turned around its centre."""
    cos, sin = abs(math.cos(math.radians(degrees))), abs(math.sin(math.radians(degrees)))
    centre, (width, height) = (box[:2] + box[2:]) / 2, np.abs(box[2:] - box[:2])
    half = np.array([width * cos + height * sin, width * sin + height * cos]) / 2
    return np.concatenate([centre - half, centre + half])


def angle_of(corners: NDArray[np.float64]) -> float:
    """Clockwise in degrees, of the side from the first corner to the second."""
    across, down = corners[1] - corners[0]
    return round(math.degrees(math.atan2(down, across)), 4) % 360


def is_box(values: list[float]) -> bool:
    """Whether a polygon is four corners with parallel sides, as a turned box has in any unit."""
    if len(values) != 8:
        return False
    x1, y1, x2, y2, x3, y3, x4, y4 = values
    return math.hypot(x1 + x3 - x2 - x4, y1 + y3 - y2 - y4) <= _SLACK * math.hypot(x3 - x1, y3 - y1)
