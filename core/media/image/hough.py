"""A randomised Hough transform for one large circle, on a thumbnail.

OpenCV's transform needs a fixed edge threshold and most of the rim. Here each circle through three edge
points is a candidate, and every other edge point votes, so a faint quarter of a rim is enough.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.hashing import salted
from tfshard.core.media.image.geometry import Circle, Pixels
from tfshard.core.media.image.opencv import opencv

Points = NDArray[np.complex64]
"""x + iy"""

# What the 5 x 5 Sobel filter gives for a step of one grey level.
_GAIN = 48
_FAINTEST_STEP, _PLAIN_SLOPE = 1.5 * _GAIN, 4 * _GAIN
# Corners that are busier than this hold a scene, not a sensor's noise.
_NOISIEST_SLOPE = 12 * _GAIN
_TRIPLES, _CANDIDATES, _VOTERS, _TRIES = 4000, 96, 500, 4
_LONGER_SEARCH = 16
# How far an edge point may lie from a circle, in pixels, and the sine of the angle by which it may be askew.
_NEAR, _ASKEW = 1.3, 0.25


@dataclass(frozen=True)
class Edges:
    """
    Attributes:
        normals: Of length 1. Their sign means nothing, as the background may be the brighter side.
        busy: For each pixel, whether the picture changes there by more than noise and shading would.
    """

    points: Points
    normals: Points
    votes: NDArray[np.float32]
    busy: NDArray[np.bool_]


def find_edges(thumbnail: Pixels) -> Edges:
    """The edges that are met first, or most strongly, on coming in from the frame."""
    cv2 = opencv()
    dx, dy = (
        np.atleast_3d(cv2.Sobel(thumbnail, cv2.CV_16S, *order, ksize=5, borderType=cv2.BORDER_REPLICATE))
        for order in ((1, 0), (0, 1))
    )
    slopes = np.atleast_3d(cv2.magnitude(dx.astype(np.float32), dy.astype(np.float32)))
    slope = functools.reduce(np.maximum, slopes.transpose(2, 0, 1))
    threshold = max(3 * _noise(slope), _FAINTEST_STEP)
    ridges = slope * (cv2.Canny(dx, dy, threshold, threshold, L2gradient=True) > 0)
    chosen = np.zeros(slope.shape, bool)
    for lines, marks in ((ridges, chosen), (ridges.T, chosen.T)):
        _mark_outer(lines, marks)
        _mark_outer(lines[:, ::-1], marks[:, ::-1])
    rows, columns = np.nonzero(chosen & (ridges > 0))
    at = (rows, columns, slopes[rows, columns].argmax(axis=1))
    return Edges(
        (columns + 0.5 + 1j * (rows + 0.5)).astype(np.complex64),
        ((dx[at] + 1j * dy[at]) / slopes[at]).astype(np.complex64),
        np.log1p(slopes[at] / np.float32(threshold)),
        slope > np.clip(threshold, _PLAIN_SLOPE, _NOISIEST_SLOPE),
    )


def likely_circles(edges: Edges, smallest: float, largest: float) -> Iterator[Circle]:
    """A few distinct circles, the one with most votes first."""
    if len(edges.points) < 3:
        return
    # Where the frame shows the rim only in its corners, few triples lie on it, so a miss earns a longer search.
    for effort in (1, _LONGER_SEARCH):
        yield from _most_voted(edges, *_candidates(edges, smallest, largest, effort))


def _most_voted(edges: Edges, centres: Points, radii: NDArray[np.float32]) -> Iterator[Circle]:
    voters = slice(None, None, len(edges.points) // _VOTERS + 1)
    agree = _agreeing(edges.points[voters], edges.normals[voters], centres[:, None], radii[:, None])
    votes = edges.votes[voters].copy()
    for _ in range(min(_TRIES, len(radii))):
        totals = (agree * votes).sum(axis=1)
        best = totals.argmax()
        if not totals[best]:
            return
        yield Circle(float(centres[best].real), float(centres[best].imag), float(radii[best]))
        votes[agree[best]] = 0


def _noise(slope: Pixels) -> float:
    """The usual slope in the corners. Any of them may hold text, or lie inside the disc."""
    side = max(min(slope.shape) // 10, 2)
    ends = (slice(side), slice(-side, None))
    corners = np.array([slope[rows, columns].ravel() for rows in ends for columns in ends])
    return float(np.sort(corners)[:, side * side // 2].min())


def _mark_outer(lines: Pixels, marks: NDArray[np.bool_]) -> None:
    """In each line, marks the first two ridges, and the strongest of the nearer half."""
    each, ridge = np.arange(len(lines)), lines > 0
    for _ in range(2):
        first = ridge.argmax(axis=1)
        marks[each, first], ridge[each, first] = True, False
    marks[each, lines[:, : lines.shape[1] // 2].argmax(axis=1)] = True


@functools.cache
def _draws(effort: int) -> NDArray[np.float64]:
    """The same every time, so that a picture always gives the same circle."""
    return (salted(np.arange(3 * _TRIPLES * effort), "hough", 0) >> np.uint64(32)).reshape(3, -1) / 2**32


def _candidates(
    edges: Edges, smallest: float, largest: float, effort: int
) -> tuple[Points, NDArray[np.float32]]:
    triples = (_draws(effort) * len(edges.points)).astype(np.intp)
    first, second, third = edges.points[triples]
    b, c = second - first, third - first
    area = (b.conj() * c).imag
    offsets = b * c * (b - c).conj() / (2j * np.where(area == 0, np.float32(1e-6), area))
    centres, radii = first + offsets, np.abs(offsets)
    height, width = edges.busy.shape
    inside = (np.abs(centres.real - width / 2) < width / 2) & (np.abs(centres.imag - height / 2) < height / 2)
    kept = np.flatnonzero(inside & (radii > smallest * 0.95) & (radii < largest * 1.05))
    own = triples[:, kept]
    kept = kept[_agreeing(edges.points[own], edges.normals[own], centres[kept], radii[kept]).all(axis=0)]
    kept = kept[: _CANDIDATES * effort]
    return centres[kept], radii[kept]


def _agreeing(
    points: Points, normals: Points, centres: Points, radii: NDArray[np.float32]
) -> NDArray[np.bool_]:
    x, y = points.real - centres.real, points.imag - centres.imag
    near = np.abs(np.sqrt(x * x + y * y) - radii) < _NEAR
    return near & (np.abs(x * normals.imag - y * normals.real) < _ASKEW * radii)
