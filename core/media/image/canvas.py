"""Pixels that are worked out only when asked for, and only at the size asked for.

A crop or a change of channels is noted and not carried out, so a resize that follows it still reaches the
file and can decode at a reduced scale.
"""

import numpy as np

from tfshard.core.media.image.colour import with_channels
from tfshard.core.media.image.geometry import Box, Circle, Pixels, Size, centres, size_of
from tfshard.core.media.image.resample import resample


class Canvas:
    """Not an ABC, which would make each `isinstance` of every picture slow."""

    size: Size
    channels: int
    itemsize: int

    def render(self, box: Box, size: Size) -> Pixels:
        """`box` at `size`, black outside the canvas. The result may be shared, so do not write to it."""
        raise NotImplementedError

    def sketch(self, shorter_side: int) -> tuple[Pixels, float]:
        """The whole canvas at whatever size is cheapest and not smaller than this, and the reduction.

        The last row and column may reach beyond the canvas by less than a pixel.
        """
        return self.render(Box(0, 0, *self.size), self.size), 1


class ArrayCanvas(Canvas):
    def __init__(self, pixels: Pixels) -> None:
        self.pixels = pixels
        self.size, self.channels, self.itemsize = size_of(pixels), pixels.shape[2], pixels.itemsize

    def render(self, box: Box, size: Size) -> Pixels:
        return resample(self.pixels, box, size)


class Recoloured(Canvas):
    """Another canvas as grey or as RGB."""

    def __init__(self, inner: Canvas, channels: int) -> None:
        self.inner = inner
        self.size, self.channels, self.itemsize = inner.size, channels, inner.itemsize

    def render(self, box: Box, size: Size) -> Pixels:
        return with_channels(self.inner.render(box, size), self.channels)

    def sketch(self, shorter_side: int) -> tuple[Pixels, float]:
        pixels, reduction = self.inner.sketch(shorter_side)
        return with_channels(pixels, self.channels), reduction


class Banded(Canvas):
    """Some bands of another canvas, by their places."""

    def __init__(self, inner: Canvas, places: tuple[int, ...]) -> None:
        self.inner, self.places = inner, list(places)
        self.size, self.channels, self.itemsize = inner.size, len(places), inner.itemsize

    def render(self, box: Box, size: Size) -> Pixels:
        return np.take(self.inner.render(box, size), self.places, axis=2)


class Cropped(Canvas):
    """A part of another canvas, blacked out beyond `disc` (in that canvas's coordinates) if there is one."""

    def __init__(self, inner: Canvas, left: int, top: int, size: Size, disc: Circle | None) -> None:
        self.inner, self.left, self.top, self.disc = inner, left, top, disc
        self.size, self.channels, self.itemsize = size, inner.channels, inner.itemsize

    def render(self, box: Box, size: Size) -> Pixels:
        pixels = self.inner.render(box._replace(left=box.left + self.left, top=box.top + self.top), size)
        x, y = centres(box.left, box.width, size.width), centres(box.top, box.height, size.height)
        spare_columns, spare_rows = (x < 0) | (x >= self.size.width), (y < 0) | (y >= self.size.height)
        if self.disc is None and not spare_columns.any() and not spare_rows.any():
            return pixels
        pixels = pixels.copy()
        pixels[spare_rows] = 0
        pixels[:, spare_columns] = 0
        if self.disc is not None:
            across = np.square(x + self.left - self.disc.x)
            room = self.disc.radius**2 - np.square(y + self.top - self.disc.y)
            pixels[across > room[:, None]] = 0
        return pixels
