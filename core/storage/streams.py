"""The content of a listed file, which may be compressed, or a member of an archive, or both."""

import contextlib
import io
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, BinaryIO

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.storage.compression import (
    DAMAGE,
    SIGNATURE_BYTES,
    Compression,
    UnreadableZip,
    compression_of,
    inflating,
)
from tfshard.core.storage.file import File
from tfshard.core.storage.parts import Part, check_unchanged
from tfshard.core.storage.reader_cache import cursor
from tfshard.core.storage.spool import Spool, Spools, spooled
from tfshard.core.storage.stores import store_of

_STEP = 1 << 20
_SMALL_PART = 4 << 20
"""Such a part is read whole, which shares a compressed container's stream with the parts around it."""

_spools = Spools(4)


def open_listed(file: File) -> BinaryIO:
    """Its bytes as they are. A large member of an archive seeks by reading."""
    if not isinstance(file, Part):
        return store_of(file.path).open_file(file.path)
    if file.size > _SMALL_PART and (stream := file.open()):
        return stream
    try:
        content = file.read()
    except Rejected as why:
        raise DataError(f"{file.path} cannot be read: {why}.") from None
    assert isinstance(content, bytes)
    return io.BytesIO(content)


def read_listed(file: File, start: int = 0, length: int | None = None) -> bytes:
    """Up to `length` bytes from `start`. It stops the job if the file is no longer what the listing saw."""
    if not isinstance(file, Part):
        return store_of(file.path).read_listed(file, start, length)
    with open_listed(file) as stream:
        stream.seek(start)
        data = stream.read(-1 if length is None else length)
    check_unchanged(file)
    return data


def compression_in(file: File) -> Compression | None:
    return compression_of(read_listed(file, 0, SIGNATURE_BYTES))


def open_inflated(file: File) -> BinaryIO:
    """Its content, whatever its compression. A compressed file seeks by reading, and damage is a DataError."""
    with contextlib.ExitStack() as stack:
        raw = stack.enter_context(open_listed(file))
        compression = compression_of(raw.read(SIGNATURE_BYTES))
        if not compression:
            raw.seek(0)
            stack.pop_all()
            return raw
    return forwards(file, lambda stack: _inflated(file, compression, stack)[0], compression)


def read_inflated(file: File, length: int | None = None) -> bytes:
    """The start of its content, or all of it."""
    with open_inflated(file) as stream:
        data = stream.read(-1 if length is None else length)
    check_unchanged(file)
    return data


def inflated_blocks(file: File, compression: Compression | None, size: int) -> Iterator[tuple[bytes, int]]:
    """Each block of its content, and how far into the file it reaches."""
    with contextlib.ExitStack() as stack, reporting_damage(file, compression=compression):
        stream, raw = _inflated(file, compression, stack)
        while block := stream.read(size):
            yield block, raw.tell()
    check_unchanged(file)


def open_seekable(file: File) -> BinaryIO:
    """Its content, for a format that jumps about. What cannot do that is inflated to a temporary file."""
    if not isinstance(file, Part) and not compression_in(file):
        return open_listed(file)

    def fill() -> IO[bytes]:
        return spooled(block for block, _ in inflated_blocks(file, compression_in(file), _STEP))

    check_unchanged(file)
    return io.BufferedReader(_Spooled(_spools.of(file.path, file.fingerprint, fill)))


def forwards(
    file: File,
    opener: Callable[[contextlib.ExitStack], IO[bytes]],
    compression: str | None = None,
    size: int | None = None,
) -> BinaryIO:
    """A whole stream from one that can only `read`, and that has `size` bytes to give, if that is known."""
    return io.BufferedReader(_Forwards(file, opener, compression, size), 64 << 10)


@contextlib.contextmanager
def reporting_damage(file: File, *also: type[Exception], compression: str | None = None) -> Iterator[None]:
    kinds = DAMAGE + also
    try:
        yield
    except UnreadableZip as why:
        raise DataError(f"{file.path} {why}. Unpack it, and convert the folder.") from None
    except kinds as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        check_unchanged(file)
        cause = f"{compression}: {error}" if compression else error
        raise DataError(f"{file.path} is damaged or cut short ({cause}). Fetch or make it again.") from None


def _inflated(
    file: File, compression: Compression | None, stack: contextlib.ExitStack
) -> tuple[IO[bytes], IO[bytes]]:
    """The content, and the stream beneath it."""
    raw = stack.enter_context(open_listed(file))
    return stack.enter_context(inflating(raw, compression)) if compression else raw, raw


class _Seekable(io.RawIOBase):
    """Keeps a position, for subclasses that can fetch the bytes at one."""

    _position = 0

    def _fetch(self, length: int) -> bytes:
        raise NotImplementedError

    def _size(self) -> int:
        raise NotImplementedError

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (self._size() if whence == io.SEEK_END else self._position * whence)
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = self._fetch(len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def readall(self) -> bytes:
        blocks = []
        while block := self._fetch(_STEP):
            blocks.append(block)
            self._position += len(block)
        return b"".join(blocks)


class _Spooled(_Seekable):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def _fetch(self, length: int) -> bytes:
        return self._spool.read(range(self._position, self._position + length))[0]

    def _size(self) -> int:
        return self._spool.read(range(0))[1]


class _Forwards(_Seekable):
    """Skips by reading, and starts again to go back."""

    def __init__(
        self,
        file: File,
        opener: Callable[[contextlib.ExitStack], IO[bytes]],
        compression: str | None,
        size: int | None,
    ) -> None:
        self._file, self._opener, self._compression, self._known = file, opener, compression, size
        self._stack = contextlib.ExitStack()
        self._stream: IO[bytes] | None = None
        self._done = 0

    def close(self) -> None:
        self._stack.close()
        super().close()

    def _fetch(self, length: int) -> bytes:
        if self._position < self._done:
            self._stack.close()
            self._stream, self._done = None, 0
        while self._done < self._position:
            if not self._next(min(self._position - self._done, _STEP)):
                return b""
        return self._next(length)

    def _size(self) -> int:
        while self._known is None and self._next(_STEP):
            pass
        return self._done if self._known is None else self._known

    def _next(self, length: int) -> bytes:
        length = length if self._known is None else min(length, self._known - self._done)
        with reporting_damage(self._file, compression=self._compression):
            if self._stream is None:
                self._stream = self._opener(self._stack)
            data = self._stream.read(length)
            if length and not data and self._known is not None:
                raise EOFError("it ends early")
        self._done += len(data)
        return data


@dataclass
class _Cursor:
    stream: IO[bytes]
    start: int = 0
    last: bytes = b""


@dataclass(frozen=True)
class Stream:
    """Ranges of a file's content, or of a member of the zip that it holds."""

    file: File
    member: str | None = None

    def read(self, start: int, length: int) -> bytes:
        """Quick when each call starts at or after the end of this thread's last one, or repeats it."""
        with reporting_damage(self.file):
            at = cursor(self, lambda _: True, lambda stack: _Cursor(self._open(stack)))
            if (at.start, len(at.last)) != (start, length):
                at.stream.seek(start)
                at.start, at.last = start, at.stream.read(length)
            if len(at.last) != length:
                raise EOFError("it ends early")
            return at.last

    def _open(self, stack: contextlib.ExitStack) -> IO[bytes]:
        if (member := self.member) is None:
            return stack.enter_context(open_inflated(self.file))
        zipped = stack.enter_context(zipfile.ZipFile(stack.enter_context(open_listed(self.file))))
        return stack.enter_context(
            forwards(self.file, lambda stack: stack.enter_context(zipped.open(member)))
        )
