"""Gives freed memory back to the system."""

import ctypes
import functools
from collections.abc import Callable

import pyarrow as pa


def release() -> None:
    """Arrow and the C library each keep what was freed for their own next use, and neither can use the other's."""
    pa.default_memory_pool().release_unused()
    if trim := _malloc_trim():
        trim(0)


@functools.cache
def _malloc_trim() -> Callable[[int], int] | None:
    """Only glibc has it."""
    return getattr(ctypes.CDLL(None), "malloc_trim", None)
