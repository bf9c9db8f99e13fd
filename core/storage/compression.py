"""Every kind of compression that a source may have, told by content."""

import bz2
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Sequence
from typing import IO, Any, Literal

from isal import igzip, isal_zlib

from tfshard.core.storage.file import File

Compression = Literal["gzip", "bzip2", "xz", "zstd", "zip"]

SUFFIXES = (".gz", ".gzip", ".bz2", ".xz", ".zst", ".zstd", ".zip")
SIGNATURE_BYTES = 10

DAMAGE: tuple[Any, ...] = (OSError, EOFError, zlib.error, isal_zlib.error, lzma.LZMAError, zipfile.BadZipFile)
"""What bad data raises. An OSError with a number is the system's, and not the data's."""

_SIGNATURES: dict[Compression, bytes] = {
    "gzip": rb"\x1f\x8b",
    "bzip2": rb"BZh.(1AY&SY|\x17rE8P\x90)",
    "xz": rb"\xfd7zXZ\0",
    # pzstd starts with a frame that is to be skipped.
    "zstd": rb"\x28\xb5\x2f\xfd|\x50\x2a\x4d\x18",
    "zip": rb"PK\x03\x04|PK\x05\x06",
}
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED = 0x1
_SYSTEM_NAMES = re.compile(r"/(?:\.[^/]+|__MACOSX|Thumbs\.db|desktop\.ini)(?:/|$)", re.IGNORECASE)


class UnreadableZip(Exception):
    """A sound zip that cannot be read here. Its text follows the file's name in a sentence."""


def compression_of(head: bytes) -> Compression | None:
    """From the first `SIGNATURE_BYTES`."""
    return next((name for name, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def without_compression_suffix(name: str) -> str:
    return name.rpartition(".")[0] if name.lower().endswith(SUFFIXES) else name


def without_twins(files: Sequence[File], suffixes: tuple[str, ...] = SUFFIXES) -> list[File]:
    """Leaves out a compressed file that was unpacked beside itself."""
    names = {file.name for file in files}
    return [
        file
        for file in files
        if not (file.name.lower().endswith(suffixes) and without_compression_suffix(file.name) in names)
    ]


def is_hidden(name: str) -> bool:
    """Whether a relative path is, or lies in, something that an operating system or an editor left."""
    return _SYSTEM_NAMES.search("/" + name.removeprefix("./")) is not None


def inflating(raw: IO[bytes], compression: Compression) -> IO[bytes]:
    """It may have no more than `read` and `close`, and closing it may close `raw`."""
    return _OPENERS[compression](raw)


def check_readable(info: zipfile.ZipInfo) -> None:
    if info.flag_bits & _ENCRYPTED:
        raise UnreadableZip("is encrypted")
    if info.compress_type not in _ZIP_METHODS:
        raise UnreadableZip("is compressed by a method that Python lacks")


def _only_member(raw: IO[bytes]) -> IO[bytes]:
    with zipfile.ZipFile(raw) as zipped:
        infos = [info for info in zipped.infolist() if not info.is_dir() and not is_hidden(info.filename)]
        if len(infos) != 1:
            raise UnreadableZip(f"is a zip of {len(infos):,} files, where one is needed")
        check_readable(infos[0])
        return zipped.open(infos[0])


def _zstd(raw: IO[bytes]) -> IO[bytes]:
    import pyarrow as pa

    return pa.CompressedInputStream(raw, "zstd")


_OPENERS: dict[Compression, Callable[[Any], Any]] = {
    "gzip": lambda raw: igzip.IGzipFile(fileobj=raw, mode="rb"),
    "bzip2": bz2.BZ2File,
    "xz": lzma.LZMAFile,
    "zstd": _zstd,
    "zip": _only_member,
}
