"""Finds the disc that a round aperture leaves on a sensor.

A threshold cannot do it, because one side of the disc may be as dark as its surroundings. What holds on
every camera is that some arc of the rim is a sharp step, and that beyond the rim there is next to nothing.
"""

import numpy as np

from tfshard.core.media.image.colour import as_levels
from tfshard.core.media.image.geometry import Box, Circle, Pixels, Size, size_of
from tfshard.core.media.image.hough import Edges, find_edges, likely_circles
from tfshard.core.media.image.resample import resample
from tfshard.core.media.image.rim import Rim, fit_rim

# Geometric means of the two sides. The rim is refined on the larger picture.
_THUMBNAIL_SIDE, _DETAIL_SIDE = 208, 800
# A rim needs this many degrees, or fewer if they are nearly all that the frame shows of it.
_CLEAR_ARC, _CORNER_ARC, _NEARLY_ALL = 60, 16, 0.7
# In any textured scene, up to a quarter of the rays meet a step on some circle by chance.
_LEAST_SHARE_OF_RIM, _MOST_OF_RIM = 0.3, 0.5
_MOST_DOUBT = 0.01
# Burnt-in text and notches lie beyond the rim, but they do not fill the space as a scene does.
_MOST_CLUTTER = 0.45
# Where less than half of the rim shows, only empty surroundings tell it from a curve in a scene.
_MOST_CLUTTER_BESIDE_AN_ARC = 0.04
# One word fills the corners that a large disc leaves, so less than this share of the picture says little.
_TELLING_AREA = 0.06


def find_disc(pixels: Pixels, smallest: float, largest: float) -> Circle | None:
    """The disc with a radius in this range, whose centre is in the picture."""
    detail, detail_step = _reduced(pixels, _DETAIL_SIDE)
    detail = np.ascontiguousarray(as_levels(detail))
    thumbnail, thumbnail_step = _reduced(detail, _THUMBNAIL_SIDE)
    if min(size_of(thumbnail)) < 16:
        return None
    step = detail_step * thumbnail_step
    edges = find_edges(thumbnail)
    for guess in likely_circles(edges, smallest / step, largest / step):
        rim = fit_rim(detail, _scaled(guess, thumbnail_step))
        if rim is None or not _is_convincing(rim):
            continue
        circle = _scaled(rim.circle, detail_step)
        in_range = smallest <= circle.radius <= largest
        mostly_seen = rim.found_degrees >= _MOST_OF_RIM * rim.visible_degrees
        allowed = _MOST_CLUTTER if mostly_seen else _MOST_CLUTTER_BESIDE_AN_ARC
        if in_range and _clutter(edges, _scaled(circle, 1 / step)) <= allowed:
            return circle
    return None


def _reduced(pixels: Pixels, side: int) -> tuple[Pixels, float]:
    """By one factor on both axes, so that circles stay round."""
    width, height = size_of(pixels)
    step = (width * height) ** 0.5 / side
    if step < 1.25 or min(width, height) < step:
        return pixels, 1
    size = Size(int(width / step), int(height / step))
    return resample(pixels, Box(0, 0, size.width * step, size.height * step), size), step


def _scaled(circle: Circle, factor: float) -> Circle:
    return Circle(*(value * factor for value in circle))


def _is_convincing(rim: Rim) -> bool:
    share = rim.found_degrees / rim.visible_degrees
    long_enough = rim.found_degrees >= (_CORNER_ARC if share >= _NEARLY_ALL else _CLEAR_ARC)
    return long_enough and share >= _LEAST_SHARE_OF_RIM and rim.doubt <= _MOST_DOUBT


def _clutter(edges: Edges, circle: Circle) -> float:
    """The share of the picture beyond the circle that is not flat."""
    height, width = edges.busy.shape
    across, down = np.arange(0.5, width) - circle.x, np.arange(0.5, height) - circle.y
    beyond = across**2 > ((circle.radius * 1.02 + 3) ** 2 - down**2)[:, None]
    return np.count_nonzero(edges.busy & beyond) / max(np.count_nonzero(beyond), _TELLING_AREA * beyond.size)
