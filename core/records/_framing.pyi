from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

def scan(data: Any, payloads: bool = True) -> tuple[NDArray[np.int64], Literal["length", "payload"] | None]:
    """The n + 1 offsets around the sound, whole records that `data` starts with, and which CRC stopped it.

    With no fault, whatever follows the last offset is an unfinished record.
    """

def gather(
    data: Any, starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The byte ranges joined, and the n + 1 offsets around them."""

def crc32c_joined(crcs: NDArray[np.uint32], sizes: NDArray[np.uint64]) -> int:
    """The CRC32C of some buffers end to end, from the CRC32C and size of each."""

def frame(data: Any, offsets: NDArray[np.int64]) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """The records whose payloads these are, and the n + 1 offsets around them."""
