from typing import Any

import numpy as np
from numpy.typing import NDArray

MOST_VALUES: int

_Buffers = tuple[NDArray[np.int64], Any, Any, int]
"""A column's offsets, its bytes, its validity bits or None, and the first of those bits."""

def count(buffers: _Buffers, parts: int) -> tuple[NDArray[np.int64], NDArray[np.uint8]]:
    """Each distinct string that is not empty, with its count, as entries that its hash deals out to some parts."""

def merge(entries: Any) -> tuple[NDArray[np.int64], NDArray[np.uint8], NDArray[np.int64]]:
    """The offsets, the bytes and the total counts of the distinct strings among some entries."""

class Dictionary:
    def __init__(self, buffers: _Buffers) -> None: ...
    def find(self, buffers: _Buffers, otherwise: int) -> tuple[NDArray[np.int64], int, int]:
        """The position of each string, how many were not found, and how many more were missing or empty."""
