"""Open readers that each thread keeps between chunks.

A compressed stream can only be read forwards. A worker meets its chunks in order, so with a cursor it reads
the stream once, instead of from the start for every chunk.
"""

import contextlib
import threading
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

_KEPT = 8
"""Enough for the images and masks of a record to come from several columns or arrays."""

_Cursor = TypeVar("_Cursor")
_local = threading.local()


class _Kept:
    """Closes its cursors when its thread ends."""

    def __init__(self) -> None:
        self.cursors: dict[Hashable, tuple[Any, contextlib.ExitStack]] = {}
        weakref.finalize(self, _close_all, self.cursors)


def cursor(
    key: Hashable, usable: Callable[[_Cursor], bool], make: Callable[[contextlib.ExitStack], _Cursor]
) -> _Cursor:
    """This thread's cursor for `key` if it is usable, or a new one. `make` puts what it opens on the stack."""
    if not hasattr(_local, "kept"):
        _local.kept = _Kept()
    cursors = _local.kept.cursors
    if key in cursors:
        if usable(cursors[key][0]):
            cursors[key] = cursors.pop(key)  # the one that was used longest ago is closed first
            return cursors[key][0]
        cursors.pop(key)[1].close()
    if len(cursors) >= _KEPT:
        cursors.pop(next(iter(cursors)))[1].close()
    with contextlib.ExitStack() as stack:
        cursors[key] = make(stack), stack.pop_all()
    return cursors[key][0]


def close_cursors() -> None:
    """For a thread that will live on, and has read what it needs."""
    if hasattr(_local, "kept"):
        _close_all(_local.kept.cursors)


def _close_all(cursors: dict[Hashable, tuple[Any, contextlib.ExitStack]]) -> None:
    while cursors:
        cursors.popitem()[1][1].close()
