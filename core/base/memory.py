"""When freed memory goes back to the system. Only glibc can be told; elsewhere the defaults stand."""

import ctypes
import functools
from collections.abc import Callable

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# About what one batch takes on its way, and its largest buffer.
_KEPT_BYTES, _LARGEST_KEPT = 48 << 20, 16 << 20


def keep_for_next_batch() -> None:
    """Otherwise each batch gets new pages, and the system's clearing them takes a sixth of the time for text."""
    if tune := _glibc("mallopt"):
        tune(_M_TRIM_THRESHOLD, _KEPT_BYTES)
        tune(_M_MMAP_THRESHOLD, _LARGEST_KEPT)


def release() -> None:
    """Arrow and the C library each keep what was freed for their own next use, and neither can use the other's."""
    import pyarrow as pa

    pa.default_memory_pool().release_unused()
    if trim := _glibc("malloc_trim"):
        trim(0)


@functools.cache
def _glibc(name: str) -> Callable[..., int] | None:
    library = ctypes.CDLL(None)
    return getattr(library, name) if hasattr(library, "gnu_get_libc_version") else None
