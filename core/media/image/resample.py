"""A box of an array at a new size. Whatever lies outside the array is zero."""

import numpy as np

from tfshard.core.media.image._resample import resample_into
from tfshard.core.media.image.geometry import Box, Pixels, Size, centres, size_of, whole


def resample(pixels: Pixels, box: Box, size: Size) -> Pixels:
    """Anti-aliased bilinear: the filter of Pillow's BILINEAR and of `tf.image.resize(antialias=True)`."""
    if box[2:] == size and box.left % 1 == box.top % 1 == 0:
        return _cut(pixels, int(box.left), int(box.top), size)
    native = pixels.dtype in (np.uint8, np.uint16, np.float32)
    source = np.ascontiguousarray(pixels, None if native else np.float32)
    target = np.empty((size.height, size.width, pixels.shape[2]), source.dtype)
    resample_into(source, target, *box)
    if native or pixels.dtype.kind == "f":
        return target.astype(pixels.dtype, copy=False)
    if pixels.dtype.kind == "b":
        return target >= 0.5
    # float32 may round the largest value of a wide type up, out of its range.
    limits = np.iinfo(pixels.dtype)
    highest = np.nextafter(float(limits.max), 0) if pixels.itemsize == 8 else limits.max
    return np.rint(target, dtype=np.float64).clip(limits.min, highest).astype(pixels.dtype)


def nearest(pixels: Pixels, box: Box, size: Size) -> Pixels:
    """For masks, whose values must not be blended. Axes after the first two are carried along."""
    rows = np.floor(centres(box.top, box.height, size.height)).astype(np.intp)
    columns = np.floor(centres(box.left, box.width, size.width)).astype(np.intp)
    result = pixels[rows.clip(0, pixels.shape[0] - 1)][:, columns.clip(0, pixels.shape[1] - 1)]
    result[(rows < 0) | (rows >= pixels.shape[0])] = 0
    result[:, (columns < 0) | (columns >= pixels.shape[1])] = 0
    return result


def _cut(pixels: Pixels, left: int, top: int, size: Size) -> Pixels:
    if Box(left, top, *size) == whole(size_of(pixels)):
        return pixels
    result = np.zeros((size.height, size.width, pixels.shape[2]), pixels.dtype)
    part = pixels[max(top, 0) : max(top + size.height, 0), max(left, 0) : max(left + size.width, 0)]
    result[max(-top, 0) :, max(-left, 0) :][: part.shape[0], : part.shape[1]] = part
    return result
