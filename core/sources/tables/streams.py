"""A file's bytes, inflated if they are compressed, and as UTF-8 if they are text."""

import bz2
import codecs
import contextlib
import lzma
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

import pyarrow as pa
from isal import igzip, isal_zlib

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.storage import File

Blocks = Iterator[tuple[bytes, int]]
"""Each block, and how far into the file it reaches."""

COMPRESSED_SUFFIXES = (".gz", ".gzip", ".bz2", ".zst", ".zstd", ".xz")

_OPENERS: dict[str, Callable[[BinaryIO], Any]] = {
    "gzip": lambda raw: igzip.IGzipFile(fileobj=raw),
    "bzip2": bz2.BZ2File,
    "zstd": lambda raw: pa.CompressedInputStream(raw, "zstd"),
    "xz": lzma.LZMAFile,
}
_DAMAGED: tuple[Any, ...] = (
    EOFError,
    OSError,
    zlib.error,
    isal_zlib.error,
    lzma.LZMAError,
    pa.ArrowException,
)
_INVALID = "tfshard-invalid"

# Half a surrogate pair becomes bytes that are not UTF-8, so that the row which holds them is rejected.
codecs.register_error(_INVALID, lambda error: ("\udcff", getattr(error, "end", 0)))


def compression_of(head: bytes) -> str | None:
    if head.startswith(b"\x1f\x8b"):
        return "gzip"
    if head.startswith(b"BZh") and head[4:10] in (b"1AY&SY", b"\x17rE8P\x90"):
        return "bzip2"
    # pzstd starts with a frame that is to be skipped.
    if head.startswith((b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")):
        return "zstd"
    return "xz" if head.startswith(b"\xfd7zXZ\0") else None


def inflated(file: File, compression: str | None, size: int) -> Blocks:
    with storage.open_file(file.path) as raw, contextlib.ExitStack() as stack:
        stream = stack.enter_context(_OPENERS[compression](raw)) if compression else raw
        while True:
            try:
                block = stream.read(size)
            except _DAMAGED as error:
                if not compression or getattr(error, "errno", None):
                    raise
                raise DataError(
                    f"{file.path} is damaged or cut short ({compression}: {error}). Fetch it again."
                ) from None
            if not block:
                break
            yield block, raw.tell()
    storage.check_unchanged(file)


def as_utf8(blocks: Blocks, encoding: str) -> Blocks:
    """Without a byte order mark. Whatever is not valid in `encoding` is not valid in the result either."""
    decoder = codecs.getincrementaldecoder(encoding)(_INVALID)
    mark, reached = codecs.BOM_UTF8, 0
    for block, reached in blocks:
        text = block if encoding == "utf-8" else decoder.decode(block).encode("utf-8", "surrogatepass")
        yield text.removeprefix(mark), reached
        mark = b""
    yield decoder.decode(b"", final=True).encode("utf-8", "surrogatepass"), reached
