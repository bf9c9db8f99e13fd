"""Refines a rough circle: finds the step along each of many rays, and fits a circle to those that agree."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfshard.core.media.image.geometry import Circle, Floats, Pixels, size_of
from tfshard.core.media.image.opencv import opencv

# Each ray is the mean of a few thinner ones, which brings a faint rim out of the noise.
_RAYS, _STRANDS = 180, 4
_ANGLES = (np.arange(_RAYS * _STRANDS) + 0.5) * (2 * np.pi / (_RAYS * _STRANDS))
_STRAND_WAYS = np.array([np.cos(_ANGLES), np.sin(_ANGLES)], np.float32)
_RAY_ANGLES = _ANGLES.reshape(_RAYS, _STRANDS).mean(axis=1)
# How a ray's step moves with the circle's x, y and radius.
_MODEL = np.column_stack([np.cos(_RAY_ANGLES), np.sin(_RAY_ANGLES), np.ones(_RAYS)])
# As shares of the radius: how far a ray looks to each side, and how far a real aperture is out of round.
_REACH, _OUT_OF_ROUND = 0.045, 0.008
_SAMPLES = 33
_SLOPE_FILTER = np.array([[-1, -4, -5, 0, 5, 4, 1]], np.float32) / 10
_FAINTEST_STEP = 1.2
# A step counts beside its ray's highest from this share of it.
_RIVAL_STEP = 0.25


@dataclass(frozen=True)
class Rim:
    """
    Attributes:
        visible_degrees: How much of the circle lies in the picture.
        found_degrees: How much of it has a step.
        doubt: The standard error of the fit, as a share of the radius.
    """

    circle: Circle
    visible_degrees: float
    found_degrees: float
    doubt: float


def fit_rim(pixels: Pixels, circle: Circle) -> Rim | None:
    rim = None
    # A circle guessed from one arc is far off on the other side, which comes within reach after a fit.
    for _ in range(4):
        rim = _fit(pixels, circle)
        if rim is None or np.abs(np.subtract(rim.circle, circle)).sum() < circle.radius * 0.01:
            break
        circle = rim.circle
    return rim


def _fit(pixels: Pixels, circle: Circle) -> Rim | None:
    offsets, strengths, visible = _steps(pixels, circle)
    tolerance = max(circle.radius * _OUT_OF_ROUND, 0.7)
    trust, errors = np.minimum(strengths / 10, 1), offsets
    # Tukey's weights, ever narrower, shed the rays that met a notch, a letter or a vessel.
    for width in (4, 3, 2, 1.5, 1, 1):
        weights = trust * np.maximum(1 - (errors / (tolerance * width)) ** 2, 0) ** 2
        if np.count_nonzero(weights) < 6:
            return None
        weighted = _MODEL.T * weights
        inverse = np.linalg.inv(weighted @ _MODEL + 1e-9 * np.eye(3))
        change = inverse @ (weighted @ offsets)
        errors = offsets - _MODEL @ change
    fitted = Circle(*(circle + change).tolist())
    if not 0.5 < fitted.radius / circle.radius < 2:
        return None
    found = (strengths > 0) & (np.abs(errors) < tolerance)
    variance = (weights * errors**2).sum() / (np.count_nonzero(weights) - 3)
    doubt = float(variance * inverse.diagonal().max()) ** 0.5 / fitted.radius
    return Rim(fitted, visible * 360 / _RAYS, np.count_nonzero(found) * 360 / _RAYS, doubt)


def _steps(pixels: Pixels, circle: Circle) -> tuple[Floats, Floats, int]:
    """For each ray, how far outside the circle its step is and how high (0 for none); and the rays in view."""
    cv2 = opencv()
    pitch = max(2 * _REACH * circle.radius / (_SAMPLES - 1), 0.6)
    radii = (circle.radius + (np.arange(_SAMPLES) - _SAMPLES // 2) * pitch).astype(np.float32)
    x, y = _STRAND_WAYS[:, :, None] * radii + np.array(circle[:2], np.float32)[:, None, None] - 0.5
    strands = cv2.remap(pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    rays = cv2.resize(strands.astype(np.float32), (_SAMPLES, _RAYS), interpolation=cv2.INTER_AREA)
    slopes = np.atleast_3d(cv2.filter2D(rays, -1, _SLOPE_FILTER, borderType=cv2.BORDER_REPLICATE))
    slopes = np.sqrt(np.einsum("rsc,rsc->rs", slopes, slopes))

    usual = np.sort(slopes)[:, _SAMPLES // 3]
    each, peaks = np.arange(_RAYS), _outer_peaks(slopes, usual)
    before, peak, after = (slopes[each, peaks + shift] for shift in (-1, 0, 1))
    between = (after - before) / np.maximum(2 * (2 * peak - before - after), 1e-6)
    offsets = (peaks + between.clip(-1, 1) - _SAMPLES // 2).astype(np.float64) * pitch
    # Shading and noise also have a steepest point, but it does not stand out from the rest of the ray.
    is_step = (peak > 2.5 * usual + _FAINTEST_STEP) & (peak >= np.maximum(before, after))

    size = np.array(size_of(pixels))
    in_view = [
        (np.abs(circle[:2] + _MODEL[:, :2] * radius - size / 2) < size / 2 - 2).all(axis=1)
        for radius in (circle.radius, circle.radius + offsets[:, None])
    ]
    strengths = np.where(is_step & in_view[0] & in_view[1], peak - usual, 0).astype(np.float64)
    return offsets, strengths, int(np.count_nonzero(in_view[0]))


def _outer_peaks(slopes: Pixels, usual: Pixels) -> NDArray[np.intp]:
    """A bright rim has two steps, and the disc ends at the outer one, though the inner may be higher."""
    inner = slopes[:, 1:-1]
    strongest = inner.max(axis=1)
    least = np.minimum(np.maximum(_RIVAL_STEP * strongest, 4 * usual + _FAINTEST_STEP), strongest)
    peaks = (inner >= least[:, None]) & (inner >= slopes[:, :-2]) & (inner >= slopes[:, 2:])
    return _SAMPLES - 2 - peaks[:, ::-1].argmax(axis=1)
