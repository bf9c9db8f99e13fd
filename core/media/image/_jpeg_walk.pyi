from typing import Any

from numpy.typing import NDArray

def frame_and_exif(data: bytes) -> tuple[tuple[int, int, int, int, int] | None, bytes]: ...
def is_flawless(data: bytes) -> bool:
    """True for a baseline JPEG in which every code is sound. False says nothing: only a decoder can tell."""

def reduce_into(data: bytes, pixels: NDArray[Any], reduction: int, portable: bool = False) -> bool:
    """Decodes a flawless JPEG at a quarter or an eighth of its size, and says whether it could."""

def plain_sizes(data: NDArray[Any], offsets: NDArray[Any], sizes: NDArray[Any]) -> bool:
    """Whether each file between two offsets is flawless and has no EXIF block. Fills in height, width and channels."""
