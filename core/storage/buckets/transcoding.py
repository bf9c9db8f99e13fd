"""Objects that Cloud Storage keeps with `Content-Encoding: gzip`, as the files that were uploaded.

The store knows only their compressed size, and has no ranges of the original. So each is inflated whole, into a
temporary file if it is large, and the last few are kept.
"""

import gzip
import io
import tempfile
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import IO, Any

from isal import igzip, isal_zlib

from tfshard.core.base.errors import DataError

_DAMAGE: tuple[Any, ...] = (EOFError, zlib.error, isal_zlib.error, gzip.BadGzipFile)
_MAGIC = b"\x1f\x8b"
_IN_MEMORY_BYTES = 4 << 20
_KEPT = 16
_STEP = 1 << 20


class Original:
    """One version of an object. It is fetched by the first thread that needs it."""

    def __init__(self, url: str, stored: Callable[[], Iterable[bytes]]) -> None:
        self._url, self._stored = url, stored
        self._file: IO[bytes] | None = None
        self._lock = threading.Lock()

    def read(self, span: range | None) -> tuple[bytes, int]:
        """The bytes in `span`, or all, and the size of the whole."""
        with self._lock:
            self._file = self._file or self._fetched()
            size = self._file.seek(0, io.SEEK_END)
            span = range(size) if span is None else span
            self._file.seek(min(span.start, size))
            return self._file.read(min(len(span), size)), size

    def _fetched(self) -> IO[bytes]:
        packed, plain = (tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) for _ in range(2))  # noqa: SIM115
        for data in self._stored():
            packed.write(data)
        packed.seek(0)
        if packed.read(2) != _MAGIC:
            return packed
        packed.seek(0)
        try:
            stream = igzip.open(packed)
            data = stream.read(_STEP)
            # A .gz file is often labelled so without being compressed again. Then it is the original itself.
            if self._url.lower().endswith((".gz", ".tgz")) and not data.startswith(_MAGIC):
                return packed
            while data:
                plain.write(data)
                data = stream.read(_STEP)
        except _DAMAGE as error:
            raise DataError(
                f"{self._url} is stored with Content-Encoding: gzip, and does not inflate ({error}). Upload it again."
            ) from None
        packed.close()
        return plain


class Originals:
    """Those of one bucket."""

    def __init__(self) -> None:
        self._kept: OrderedDict[tuple[str, str], Original] = OrderedDict()
        self._lock = threading.Lock()

    def has(self, url: str) -> bool:
        with self._lock:
            return any(url == kept for kept, _ in self._kept)

    def of(self, url: str, version: str, stored: Callable[[], Iterable[bytes]]) -> Original:
        with self._lock:
            original = self._kept.setdefault((url, version), Original(url, stored))
            self._kept.move_to_end((url, version))
            if len(self._kept) > _KEPT:
                self._kept.popitem(last=False)
            return original
