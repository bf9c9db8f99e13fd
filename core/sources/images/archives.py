"""Zip and tar archives, listed like folders and read without unpacking."""

import contextlib
import io
import posixpath
import re
import struct
import tarfile
import zipfile
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.sources.images.parts import Part
from tfshard.core.sources.images.streams import DAMAGE, Stream, compression_of, reporting_damage
from tfshard.core.storage import File

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED, _UTF8 = 0x1, 0x800
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_HEADER_ALLOWANCE = 512
"""Read beyond a member's data, so that one request nearly always covers its name and extra fields too."""


@dataclass(frozen=True, slots=True)
class ZipMember(Part):
    offset: int
    stored_size: int
    method: int
    crc: int

    def read(self) -> bytes:
        info = zipfile.ZipInfo(self.name)
        info.compress_type, info.compress_size = self.method, self.stored_size
        info.file_size, info.CRC = self.size, self.crc
        stored = io.BytesIO(self._stored())
        try:
            return zipfile.ZipExtFile(stored, "r", info).read(self.size + 1)
        except DAMAGE as error:
            raise Rejected("damaged in the archive", str(error)) from None

    def _stored(self) -> bytes:
        assert self.container
        data = storage.read(self.container.path, self.offset, self.stored_size + _HEADER_ALLOWANCE)
        signature, name, extra = _LOCAL_HEADER.unpack_from(data.ljust(_LOCAL_HEADER.size))
        if signature != b"PK\3\4":
            raise Rejected("damaged in the archive", "its header is missing")
        start = _LOCAL_HEADER.size + name + extra
        if start > _HEADER_ALLOWANCE:
            return storage.read(self.container.path, self.offset + start, self.stored_size)
        return data[start : start + self.stored_size]


@dataclass(frozen=True, slots=True)
class TarMember(Part):
    """`offset` is None for a link to nowhere, or a sparse file."""

    offset: int | None
    compression: str | None

    @property
    def position(self) -> int | None:
        return (self.offset or 0) if self.compression else None

    def read(self) -> bytes:
        assert self.container
        if self.offset is None:
            raise Rejected("unreadable file", "the archive does not hold its content as a plain file")
        if self.compression:
            return Stream(self.container, self.compression).read(self.offset, self.size)
        return storage.read(self.container.path, self.offset, self.size)


class Members(NamedTuple):
    """The files in an archive, in name order.

    Of several with one name the last counts, as in unpacking, and the others are `shadowed`.
    """

    files: list[File]
    shadowed: list[File]


def members(archive: File) -> Members:
    if storage.read(archive.path, 0, 4) in (b"PK\3\4", b"PK\5\6") or archive.name.lower().endswith(".zip"):
        found = _zip_members(archive)
    else:
        found = _tar_members(archive)
    found.sort(key=lambda member: member.name)
    last = {member.name: member for member in found}
    return Members(list(last.values()), [member for member in found if last[member.name] is not member])


def _tidy(name: str) -> str:
    return re.sub(r"^(?:\.\.?/|/)+", "", posixpath.normpath(name))


def _zip_members(archive: File) -> list[File]:
    with (
        reporting_damage(archive),
        storage.open_file(archive.path) as stream,
        zipfile.ZipFile(stream) as zipped,
    ):
        infos = zipped.infolist()
    found: list[File] = []
    for info in infos:
        if info.flag_bits & _ENCRYPTED or info.compress_type not in _ZIP_METHODS:
            why = "encrypted" if info.flag_bits & _ENCRYPTED else "compressed by a method that Python lacks"
            raise DataError(f"{archive.path} is {why}. Unpack it, and convert the folder.")
        name = info.filename.replace("\\", "/")
        if not info.flag_bits & _UTF8:
            # macOS and Linux write UTF-8 without saying so.
            with contextlib.suppress(UnicodeError):
                name = name.encode("cp437").decode()
        if not name.endswith("/"):
            name = _tidy(name)
            stored = (info.header_offset, info.compress_size, info.compress_type, info.CRC)
            found.append(
                ZipMember(f"{archive.path}/{name}", name, info.file_size, f"{info.CRC:x}", archive, *stored)
            )
    return found


class _StrictHeader(tarfile.TarInfo):
    """tarfile takes a bad or missing header for the end of the archive, and would lose the rest in silence."""

    @classmethod
    def fromtarfile(cls, archive: Any) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":
                raise
            raise tarfile.ReadError(str(error)) from None


def _tar_members(archive: File) -> list[File]:
    compression = compression_of(archive)
    with reporting_damage(archive, tarfile.TarError), contextlib.ExitStack() as stack:
        stream = Stream(archive, compression).open(stack)
        # With ignore_zeros, archives that were joined by cat would be read too, but a cut could not be seen.
        infos = stack.enter_context(
            tarfile.open(fileobj=stream, mode="r:", tarinfo=_StrictHeader)
        ).getmembers()
        # Reading to the end also checks a compressed stream's checksum.
        while rest := stream.read(1 << 20):
            if rest.strip(b"\0"):
                raise tarfile.ReadError("there is more data after its end marker")
    found: dict[str, TarMember] = {}
    every: list[File] = []
    for info in sorted(infos, key=tarfile.TarInfo.issym):
        name = _tidy(info.name)
        offset = info.offset_data if info.isreg() and not info.issparse() else None
        member = TarMember(
            f"{archive.path}/{name}", name, info.size, archive.stamp, archive, offset, compression
        )
        link = posixpath.join(posixpath.dirname(name), info.linkname) if info.issym() else info.linkname
        if link and (target := found.get(_tidy(link))):
            member = replace(target, path=member.path, name=name)
        if not info.isdir():
            found[name] = member
            every.append(member)
    return every
