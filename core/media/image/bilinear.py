"""The resize of `load`, to the last bit, with no TensorFlow."""

import numpy as np
from numpy.typing import NDArray


def stretched(pixels: NDArray[np.float32], size: tuple[int, int]) -> NDArray[np.float32]:
    """An image, or each of a stack, as (height, width). TensorFlow too blends the columns before the rows."""
    if pixels.shape[-3:-1] == size:
        return pixels
    return _blended(_blended(pixels, -2, size[1]), -3, size[0])


def _blended(pixels: NDArray[np.float32], axis: int, length: int) -> NDArray[np.float32]:
    own, half = pixels.shape[axis], np.float32(0.5)
    centres = (np.arange(length, dtype=np.float32) + half) * (np.float32(own) / np.float32(length)) - half
    low, high = (
        pixels.take(each.astype(np.intp), axis, mode="clip") for each in (np.floor(centres), np.ceil(centres))
    )
    shares = (centres - np.floor(centres)).reshape(-1, *[1] * (-axis - 1))
    return low + (high - low) * shares
