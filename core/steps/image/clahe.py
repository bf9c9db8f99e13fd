"""The CLAHE step: contrast-limited adaptive histogram equalisation, by OpenCV."""

import functools
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import option
from tfshard.core.media.image.colour import as_integers, with_channels
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.opencv import opencv
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.step import PictureStep, as_size, parse_sides

# Each tile has a table of its own: 128 kB at 16 bits.
_MOST_TILES = 64
# OpenCV has Lab for 16 bits only by way of floats, which are converted this many pixels at a time.
_STRIP_PIXELS = 1 << 20


def _parse_channel(value: Any) -> str:
    if value not in ("lightness", "green", "gray", "grey"):
        raise ValueError("expected one of lightness, green, gray")
    return "gray" if value == "grey" else value


@functools.cache
def _greys() -> Pixels:
    """The RGB of each lightness that has no colour."""
    cv2 = opencv()
    return cv2.cvtColor(np.array([[(level, 128, 128) for level in range(256)]], np.uint8), cv2.COLOR_Lab2RGB)[
        0
    ]


@dataclass(frozen=True)
class Clahe(PictureStep):
    """Equalises local contrast (CLAHE), by default in lightness only, so that colours keep their hue."""

    name: ClassVar[str] = "clahe"

    clip_limit: float = option(2.0, "The limit on contrast, as in OpenCV; 0 for none.", minimum=0)
    tiles: int | tuple[int, int] = option(
        8,
        "The grid of tiles: one number, or COLUMNSxROWS.",
        metavar="GRID",
        parse=parse_sides,
        takes="int | str | tuple[int, int]",
    )
    channel: Literal["lightness", "green", "gray"] = option(
        "lightness",
        "What to equalise. green and gray give an image of that one channel.",
        parse=_parse_channel,
    )

    def check(self) -> None:
        if max(as_size(self.tiles)) > _MOST_TILES:
            raise UsageError(
                f"clahe takes at most {_MOST_TILES} tiles a side: a count, not a size in pixels."
            )

    def __call__(self, picture: Picture) -> Picture:
        pixels = as_integers(picture.pixels, "clahe")
        if picture.channels == 1 or self.channel == "gray":
            return picture.with_pixels(self._equalised(with_channels(pixels, 1)[..., 0]))
        if self.channel == "green":
            return picture.with_pixels(self._equalised(pixels[..., 1]))
        return picture.with_pixels(
            self._in_lab(pixels) if pixels.itemsize == 1 else self._in_deep_lab(pixels)
        )

    def _equalised(self, plane: Pixels) -> Pixels:
        return opencv().createCLAHE(self.clip_limit, tuple(as_size(self.tiles))).apply(plane)

    def _in_lab(self, pixels: Pixels) -> Pixels:
        cv2 = opencv()
        # Lab costs more than CLAHE itself. The black rows that pad a crop have no colour, so they skip it.
        lit = np.flatnonzero(pixels.reshape(len(pixels), -1).max(axis=1))
        top, bottom = (lit[0], lit[-1] + 1) if len(lit) else (0, 1)
        result = np.empty(pixels.shape, np.uint8)
        lab = cv2.cvtColor(pixels[top:bottom], cv2.COLOR_RGB2Lab, dst=result[top:bottom])
        lightness = cv2.copyMakeBorder(
            cv2.extractChannel(lab, 0), top, len(pixels) - bottom, 0, 0, cv2.BORDER_CONSTANT
        )
        lightness = self._equalised(lightness)
        cv2.insertChannel(lightness[top:bottom], lab, 0)
        cv2.cvtColor(lab, cv2.COLOR_Lab2RGB, dst=lab)
        for rows in (slice(top), slice(bottom, None)):
            _greys().take(lightness[rows], axis=0, out=result[rows], mode="clip")
        return result

    def _in_deep_lab(self, pixels: Pixels) -> Pixels:
        cv2 = opencv()
        rows = max(_STRIP_PIXELS // pixels.shape[1], 1)
        strips = [slice(top, top + rows) for top in range(0, len(pixels), rows)]

        def lab_of(strip: slice) -> Pixels:
            return cv2.cvtColor(pixels[strip] / np.float32(65535), cv2.COLOR_RGB2Lab)

        lightness = np.empty(pixels.shape[:2], np.uint16)
        for strip in strips:
            lightness[strip] = np.rint(lab_of(strip)[..., 0] * 655.35)
        lightness, result = self._equalised(lightness), np.empty_like(pixels)
        for strip in strips:
            lab = lab_of(strip)
            lab[..., 0] = lightness[strip] / 655.35
            result[strip] = np.rint(cv2.cvtColor(lab, cv2.COLOR_Lab2RGB).clip(0, 1) * 65535)
        return result
