"""Content that can only be made from front to back, kept in a temporary file so that any range can be read."""

import io
import tempfile
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import IO

_IN_MEMORY_BYTES = 4 << 20


def spooled(blocks: Iterable[bytes]) -> IO[bytes]:
    """A file with no name, which is gone when the process is."""
    file = tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
    for block in blocks:
        file.write(block)
    file.seek(0)
    return file


class Spool:
    """It is filled by the first thread that needs it."""

    def __init__(self, fill: Callable[[], IO[bytes]]) -> None:
        self._fill = fill
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def read(self, span: range | None) -> tuple[bytes, int]:
        """The bytes in `span`, or all, and the size of the whole."""
        with self._lock:
            self._file = self._file or self._fill()
            size = self._file.seek(0, io.SEEK_END)
            span = range(size) if span is None else span
            self._file.seek(min(span.start, size))
            return self._file.read(min(len(span), size)), size

    def __del__(self) -> None:
        if self._file:
            self._file.close()


class Spools:
    """Keeps the last few."""

    def __init__(self, most: int) -> None:
        self._most = most
        self._kept: OrderedDict[tuple[str, Hashable], Spool] = OrderedDict()
        self._lock = threading.Lock()

    def has(self, path: str) -> bool:
        with self._lock:
            return any(path == kept for kept, _ in self._kept)

    def of(self, path: str, version: Hashable, fill: Callable[[], IO[bytes]]) -> Spool:
        with self._lock:
            spool = self._kept.setdefault((path, version), Spool(fill))
            self._kept.move_to_end((path, version))
            if len(self._kept) > self._most:
                self._kept.popitem(last=False)
            return spool
