"""Byte ranges of a file that may be compressed, or may be a member of a zip."""

import bz2
import contextlib
import lzma
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any

from isal import igzip, isal_zlib

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.storage import File
from tfshard.core.storage.reader_cache import cursor

DAMAGE: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_OPENERS: dict[str, Any] = {"gzip": igzip.open, "bzip2": bz2.open, "xz": lzma.open}
_SIGNATURES = {b"\x1f\x8b": "gzip", b"BZh": "bzip2", b"\xfd7zXZ": "xz"}
_SKIP_BYTES = 1 << 20


def compression_of(file: File) -> str | None:
    head = storage.read(file.path, 0, 8)
    return next((name for signature, name in _SIGNATURES.items() if head.startswith(signature)), None)


@contextlib.contextmanager
def reporting_damage(file: File, *also: type[Exception]) -> Iterator[None]:
    kinds = DAMAGE + also
    try:
        yield
    except kinds as error:
        # gzip and bz2 report bad data as an OSError with no number.
        if isinstance(error, OSError) and error.errno is not None:
            raise
        storage.check_unchanged(file)
        raise DataError(f"{file.path} is damaged or cut short ({error}). Fetch or make it again.") from None


@dataclass
class _Cursor:
    stream: IO[bytes]
    offset: int = 0
    last: bytes = b""


@dataclass(frozen=True)
class Stream:
    file: File
    compression: str | None = None
    member: str | None = None

    def open(self, stack: contextlib.ExitStack) -> IO[bytes]:
        raw = stack.enter_context(storage.open_file(self.file.path))
        if self.member:
            return stack.enter_context(stack.enter_context(zipfile.ZipFile(raw)).open(self.member))
        return stack.enter_context(_OPENERS[self.compression](raw)) if self.compression else raw

    def read(self, start: int, length: int) -> bytes:
        """Quick when each call starts at or after the end of this thread's last one, or repeats it."""
        forwards_only = bool(self.compression or self.member)

        def repeats(at: _Cursor) -> bool:
            return (at.offset - len(at.last), len(at.last)) == (start, length)

        with reporting_damage(self.file):
            at = cursor(
                self,
                lambda at: at.offset <= start or repeats(at) or not forwards_only,
                lambda stack: _Cursor(self.open(stack)),
            )
            if repeats(at):
                return at.last
            if not forwards_only:
                at.offset = at.stream.seek(start)
            while at.offset < start and (skipped := at.stream.read(min(start - at.offset, _SKIP_BYTES))):
                at.offset += len(skipped)
            at.last = at.stream.read(length)
            at.offset += len(at.last)
            if at.offset != start + length:
                raise EOFError("it ends early")
            return at.last
