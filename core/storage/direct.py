"""Writes a large file past the page cache, where the system allows that.

A shard is synced at once, so caching it first only costs a page of memory, and a copy, for each that is written.
"""

import errno
import fcntl
import io
import mmap
import os
from typing import Any

_STRETCH = 4 << 20
_DIRECT = getattr(os, "O_DIRECT", 0)


class DirectWriter(io.BufferedIOBase):
    """Whole stretches go straight to the disk; what is left at `flush` ends the file, and goes the usual way.

    Attributes:
        passed_on: How many bytes the system has been given, which outlast this process.
    """

    def __init__(self, file: io.FileIO) -> None:
        self._file = file
        # A mapping starts on a page, as direct writes must.
        self._buffer = memoryview(mmap.mmap(-1, _STRETCH))
        self._filled = self.passed_on = 0
        self._direct = bool(_DIRECT)

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        rest = whole = memoryview(data).cast("B")
        while rest:
            part, rest = rest[: _STRETCH - self._filled], rest[_STRETCH - self._filled :]
            self._buffer[self._filled : self._filled + len(part)] = part
            self._filled += len(part)
            if self._filled == _STRETCH:
                self._drain()
        return len(whole)

    def flush(self) -> None:
        if self._filled and not self._file.closed:
            self._direct = False
            self._drain()

    def _drain(self) -> None:
        rest, self._filled = self._buffer[: self._filled], 0
        while rest:
            try:
                flags = fcntl.fcntl(self._file, fcntl.F_GETFL) & ~_DIRECT
                fcntl.fcntl(self._file, fcntl.F_SETFL, flags | _DIRECT * self._direct)
                written = self._file.write(rest)
                rest, self.passed_on = rest[written:], self.passed_on + written
            except OSError as error:
                # The file system has no direct writes, or a short write left the rest off a boundary.
                if error.errno != errno.EINVAL or not self._direct:
                    raise
                self._direct = False
