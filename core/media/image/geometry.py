"""Coordinates, and the eight EXIF orientations.

Coordinates are continuous: the pixel in column i covers i to i + 1, so its centre is at i + 0.5.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
"""Height x width x channels."""

Floats = NDArray[np.float64]


class Size(NamedTuple):
    width: int
    height: int


class Box(NamedTuple):
    """A part of a picture. It may reach beyond the picture's edges."""

    left: float
    top: float
    width: float
    height: float


class Circle(NamedTuple):
    x: float
    y: float
    radius: float


class Turn(NamedTuple):
    """From stored to upright: first swap the axes, then mirror each."""

    swap: bool
    mirror_x: bool
    mirror_y: bool

    def size(self, size: Size) -> Size:
        """The size on the other side of the turn, in either direction."""
        return Size(size.height, size.width) if self.swap else size

    def upright(self, stored: Pixels) -> Pixels:
        return self._mirrored(stored.swapaxes(0, 1) if self.swap else stored)

    def stored(self, upright: Pixels) -> Pixels:
        mirrored = self._mirrored(upright)
        return mirrored.swapaxes(0, 1) if self.swap else mirrored

    def upright_points(self, points: Floats, upright: Size) -> Floats:
        """The last axis of `points` is x, y."""
        swapped = points[..., ::-1] if self.swap else points
        return np.where([self.mirror_x, self.mirror_y], np.array(upright) - swapped, swapped)

    def stored_box(self, box: Box, upright: Size) -> Box:
        left = upright.width - box.left - box.width if self.mirror_x else box.left
        top = upright.height - box.top - box.height if self.mirror_y else box.top
        return Box(top, left, box.height, box.width) if self.swap else Box(left, top, box.width, box.height)

    def _mirrored(self, pixels: Pixels) -> Pixels:
        return pixels[:: -1 if self.mirror_y else 1, :: -1 if self.mirror_x else 1]


TURNS = {
    1: Turn(False, False, False),
    2: Turn(False, True, False),
    3: Turn(False, True, True),
    4: Turn(False, False, True),
    5: Turn(True, False, False),
    6: Turn(True, True, False),
    7: Turn(True, True, True),
    8: Turn(True, False, True),
}


def size_of(pixels: Pixels) -> Size:
    return Size(pixels.shape[1], pixels.shape[0])


def whole(size: Size) -> Box:
    return Box(0, 0, *size)


def moved_points(points: Floats, box: Box, size: Size) -> Floats:
    """Where points (x, y on the last axis) lie once `box` has become a picture of `size`."""
    return (points - (box.left, box.top)) * (size.width / box.width, size.height / box.height)


def centres(start: float, length: float, count: int) -> Floats:
    """Where along one side of the source each of `count` new pixels has its centre."""
    return start + (np.arange(count) + 0.5) * (length / count)
