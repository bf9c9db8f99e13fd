"""Changes of channels and of bit depth."""

from collections.abc import Sequence

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.opencv import opencv

_LUMA = np.array([0.299, 0.587, 0.114])
_NO_DATA = 1e30


def with_channels(pixels: Pixels, channels: int) -> Pixels:
    """Grey as RGB, or RGB as grey with the weights of ITU-R 601."""
    if pixels.shape[2] == channels:
        return pixels
    if pixels.shape[2] == 1:
        return np.repeat(pixels, channels, axis=2)
    if pixels.shape[2] != 3:
        raise Rejected(
            "neither grey nor RGB", f"it has {pixels.shape[2]} channels; choose among them with --bands"
        )
    if pixels.dtype in (np.uint8, np.uint16, np.float32):
        cv2 = opencv()
        return cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)[..., None]
    grey = (pixels * _LUMA).sum(axis=2, keepdims=True)
    return (grey if pixels.dtype.kind == "f" else np.rint(grey)).astype(pixels.dtype)


def with_depth(pixels: Pixels, bits: int) -> Pixels:
    """Scales uint8 or uint16 so that white stays white."""
    if pixels.itemsize * 8 == bits:
        return pixels
    if bits == 16:
        return np.multiply(pixels, 257, dtype=np.uint16)
    return ((np.minimum(pixels, 65535 - 128) + 128) // 257).astype(np.uint8)


def composed(pixels: Pixels, background: Sequence[int]) -> Pixels:
    """Pixels whose last channel is alpha, over an 8-bit RGB colour."""
    full = np.iinfo(pixels.dtype).max
    colour, alpha = pixels[..., :-1], pixels[..., -1:]
    if alpha.min() == full:
        return colour
    behind = with_channels(np.array([[background]], np.uint8), colour.shape[2]).astype(np.uint32)
    weight = alpha.astype(np.uint32)
    blend = colour * weight + behind * (full // 255) * (full - weight)
    return ((blend + full // 2) // full).astype(pixels.dtype)


def as_integers(pixels: Pixels, user: str) -> Pixels:
    """Grey decimals from 0 to 1 become 8 bits. Any other pixels must be fit for `user` as they are."""
    if pixels.dtype.kind == "f" and pixels.shape[2] == 1 and 0 <= pixels.min() <= pixels.max() <= 1:
        return with_depth(np.rint(pixels * 65535).astype(np.uint16), 8)
    if pixels.dtype not in (np.uint8, np.uint16) or pixels.shape[2] not in (1, 3):
        raise Rejected(
            f"{user} needs grey or RGB pixels of 8 or 16 bits",
            f"these are {pixels.dtype} with {pixels.shape[2]} channels",
        )
    return pixels


def with_type(values: Pixels, dtype: str | None) -> tuple[Pixels, tuple[str, ...]]:
    """With a repair if decimals were rounded. Raises Rejected for values that integers of this type cannot hold."""
    if dtype is None or values.dtype == dtype:
        return values, ()
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
    if np.can_cast(values.dtype, dtype) or np.array_equal(cast, values, equal_nan=True):
        return cast, ()
    if cast.dtype.kind == "f" and np.array_equal(np.isinf(cast), np.isinf(values)):
        return cast, (f"values rounded to {dtype}",)
    raise Rejected(
        f"values that {dtype} cannot hold",
        f"they are {values.dtype}, from {values.min():g} to {values.max():g}",
    )


def as_levels(pixels: Pixels) -> Pixels:
    """Any pixels as grey or RGB of uint8, for looking at. Types other than uint8 are stretched to fill it."""
    pixels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1]
    if pixels.dtype == np.uint8:
        return pixels
    values = pixels.astype(np.float64)
    # Rasters mark what is missing with NaN, or with the extreme of their type.
    known = np.abs(values) < _NO_DATA
    low, high = values.min(where=known, initial=0), values.max(where=known, initial=0)
    return np.rint(np.where(known, values - low, 0) * (255 / (high - low or 1))).astype(np.uint8)
