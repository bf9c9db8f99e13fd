"""The framed bytes of a file, whatever its compression."""

import zlib
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import BinaryIO

from isal import igzip_lib

from tfshard.core import storage
from tfshard.core.reading import array_records
from tfshard.core.reading.collection import FileCompression
from tfshard.core.records.framing import HEADER, scan
from tfshard.core.storage.compression import DAMAGE, Compression, UnreadableZip, compression_of, inflating

_GZIP_MAGIC = b"\x1f\x8b\x08"
_WINDOW_BITS = {"gzip": 31, "zlib": 15}
_ISAL_FLAGS = {"gzip": igzip_lib.DECOMP_GZIP, "zlib": igzip_lib.DECOMP_ZLIB}
# Room for a gzip header that holds a file name, and for the first deflate block's tables.
_SNIFF_BYTES = 4096
_READ_BYTES = 256 * 1024
# An inflater that fails returns nothing from that call, so near damage it is fed this little at a time.
_SIP_BYTES = 32


@dataclass(frozen=True)
class Break:
    """The compressed data is damaged here. What follows, if anything, does not join on to what came before."""

    cause: str


def starts_record(head: bytes | memoryview) -> bool:
    return len(head) >= HEADER and scan(head[:HEADER])[1] is None


def sniff(path: str) -> tuple[FileCompression, bool]:
    """A file's compression, and whether it starts with a record or holds nothing at all."""
    head = storage.read(path, 0, _SNIFF_BYTES)
    # A record's length may look like either magic number, so its CRC has the first word.
    if not head or starts_record(head):
        return "none", True
    if head.startswith(array_records.SIGNATURE):
        return "arrayrecord", True
    compression: FileCompression | None = compression_of(head)
    if compression and compression != "gzip":
        with storage.open_file(path) as raw:
            first = next(pieces(raw, compression, HEADER), b"")
        return compression, isinstance(first, bytes) and (not first or starts_record(first))
    if head.startswith(_GZIP_MAGIC):
        compression = "gzip"
    elif head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
        compression = "zlib"
    else:
        return "none", False
    start = b""
    try:
        while head and len(start) < HEADER:
            inflater = zlib.decompressobj(_WINDOW_BITS[compression])
            start += inflater.decompress(head, HEADER - len(start))
            head = inflater.unused_data
    except zlib.error:
        return compression, False
    return compression, starts_record(start) if start else inflater.eof


def pieces(stream: BinaryIO, compression: FileCompression, size: int) -> Iterator[bytes | Break]:
    """The inflated bytes, at most `size` at a time. After damage, it goes on at the next gzip member."""
    if compression == "none":
        yield from iter(lambda: stream.read(size), b"")
        return
    assert compression != "arrayrecord"
    if compression != "gzip" and compression != "zlib":
        yield from _up_to_break(stream, compression, size)
        return
    start: int | None = 0
    while start is not None:
        stream.seek(start)
        start = yield from _members(stream, compression, size)


def array_record_pieces(path: str, size: int) -> Iterator[bytes | Break]:
    try:
        yield from array_records.framed_pieces(path, size)
    except RuntimeError:
        yield Break("the ArrayRecord file is damaged or cut short")


def _up_to_break(stream: BinaryIO, compression: Compression, size: int) -> Iterator[bytes | Break]:
    try:
        with inflating(stream, compression) as inflated:
            yield from iter(lambda: inflated.read(size), b"")
    except UnreadableZip as why:
        yield Break(f"it {why}")
    except DAMAGE as error:
        if getattr(error, "errno", None):
            raise
        yield Break(f"the {compression} data is damaged or cut short")


def _members(
    stream: BinaryIO, compression: FileCompression, size: int
) -> Generator[bytes | Break, None, int | None]:
    """Inflates up to the end or the first damage, and returns where to go on."""
    unused = b""
    while unused := unused or stream.read(_READ_BYTES):
        start, given = stream.tell() - len(unused), 0
        inflater = igzip_lib.IgzipDecompressor(_ISAL_FLAGS[compression])
        try:
            while not inflater.eof:
                if inflater.needs_input and not (unused := unused or stream.read(_READ_BYTES)):
                    raise EOFError
                piece, unused = inflater.decompress(unused, size), b""
                given += len(piece)
                yield piece
        except (EOFError, igzip_lib.IsalError) as error:  # type: ignore[misc]
            yield from _up_to_damage(stream, compression, start, given)
            cause = "cut short" if isinstance(error, EOFError) else "damaged"
            yield Break(f"the {compression} data is {cause}")
            return _next_member(stream, start + 1) if compression == "gzip" else None
        unused = inflater.unused_data
    return None


def _up_to_damage(stream: BinaryIO, compression: FileCompression, start: int, given: int) -> Iterator[bytes]:
    """What the member at `start` still holds after its first `given` bytes."""
    stream.seek(start)
    inflater = zlib.decompressobj(_WINDOW_BITS[compression])
    # Deflate expands at most 1,032 times, so a feed of this size cannot pass what was given.
    while not inflater.eof and (data := stream.read(min(max(_SIP_BYTES, given // 2048), 4096))):
        try:
            piece = inflater.decompress(data)
        except zlib.error:
            return
        if len(piece) > given:
            yield piece[given:]
        given = max(0, given - len(piece))


def _next_member(stream: BinaryIO, start: int) -> int | None:
    while True:
        stream.seek(start)
        data = stream.read(_READ_BYTES)
        if (found := data.find(_GZIP_MAGIC)) >= 0:
            return start + found
        if len(data) < _READ_BYTES:
            return None
        start += len(data) - len(_GZIP_MAGIC) + 1
