"""Zip and tar archives, listed like folders and read without unpacking."""

import contextlib
import io
import posixpath
import re
import struct
import tarfile
import zipfile
from typing import IO, Any, BinaryIO, NamedTuple, Self, cast

from msgspec import structs

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.storage.compression import DAMAGE, check_readable
from tfshard.core.storage.file import File
from tfshard.core.storage.parts import Part
from tfshard.core.storage.stores import store_of
from tfshard.core.storage.streams import (
    Stream,
    compression_in,
    forwards,
    open_inflated,
    open_listed,
    reporting_damage,
)

_UTF8 = 0x800
_FIRST_MEMBERS, _FIRST_BYTES = 32, 16_000_000
_LOCAL_HEADER = struct.Struct("<4s22xHH")
_HEADER_ALLOWANCE = 512
"""Read beyond a member's data, so that one request nearly always covers its name and extra fields too."""


class ZipMember(Part, frozen=True):
    offset: int
    stored_size: int
    method: int
    crc: int

    def read(self) -> bytes:
        stored = io.BytesIO(self._stored())
        try:
            return self._inflating(stored).read(self.size + 1)
        except DAMAGE as error:
            raise Rejected("damaged in the archive", str(error)) from None

    def open(self) -> BinaryIO:
        def opener(stack: contextlib.ExitStack) -> IO[bytes]:
            assert self.container
            raw = stack.enter_context(open_listed(self.container))
            raw.seek(self.offset)
            if (start := _data_start(raw.read(_LOCAL_HEADER.size))) is None:
                raise zipfile.BadZipFile("its header is missing")
            raw.seek(self.offset + start)
            return self._inflating(raw)

        return forwards(self, opener, "zip", self.size)

    def _inflating(self, stored: Any) -> IO[bytes]:
        info = zipfile.ZipInfo(self.name)
        info.compress_type, info.compress_size = self.method, self.stored_size
        info.file_size, info.CRC = self.size, self.crc
        return cast(IO[bytes], zipfile.ZipExtFile(stored, "r", info))

    def _stored(self) -> bytes:
        assert self.container
        data = _read(self.container, self.offset, self.stored_size + _HEADER_ALLOWANCE)
        if (start := _data_start(data)) is None:
            raise Rejected("damaged in the archive", "its header is missing")
        if start > _HEADER_ALLOWANCE:
            return _read(self.container, self.offset + start, self.stored_size)
        return data[start : start + self.stored_size]


class TarMember(Part, frozen=True):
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
            return Stream(self.container).read(self.offset, self.size)
        return _read(self.container, self.offset, self.size)

    def open(self) -> BinaryIO | None:
        def opener(stack: contextlib.ExitStack) -> IO[bytes]:
            assert self.container
            stream = stack.enter_context(open_inflated(self.container))
            stream.seek(self.offset or 0)
            return stream

        return None if self.offset is None else forwards(self, opener, size=self.size)


class Members(NamedTuple):
    """The files in an archive, in name order.

    Of several with one name the last counts, as in unpacking, and the others are `shadowed`.
    """

    files: list[File]
    shadowed: list[File]


def members(archive: File) -> Members:
    compression = compression_in(archive)
    if compression == "zip" or archive.name.lower().endswith(".zip"):
        found = _zip_members(archive)
    else:
        found = _tar_members(archive, compression)
    found.sort(key=lambda member: member.name)
    last = {member.name: member for member in found}
    return Members(list(last.values()), [member for member in found if last[member.name] is not member])


def first_members(archive: File, head_bytes: int) -> list[tuple[str, bytes]]:
    """The names and the starts of a few files, at little cost. Any damage is left to show when it is listed."""
    found: list[tuple[str, bytes]] = []
    with (
        contextlib.suppress(*DAMAGE, tarfile.TarError, DataError, RuntimeError),
        contextlib.ExitStack() as stack,
    ):
        if compression_in(archive) == "zip":
            zipped = stack.enter_context(zipfile.ZipFile(stack.enter_context(open_listed(archive))))
            infos = [info for info in zipped.infolist() if not info.is_dir()]
            for info in infos[:: max(len(infos) // _FIRST_MEMBERS, 1) | 1]:
                # A name with an ending of letters says enough, and each look may cost a request.
                named = re.search(r"\.[A-Za-z]\w{2,3}$", info.filename)
                found.append(
                    (info.filename, b"" if named else stack.enter_context(zipped.open(info)).read(head_bytes))
                )
            return found
        tar = stack.enter_context(
            tarfile.open(fileobj=stack.enter_context(open_inflated(archive)), mode="r:")
        )
        while len(found) < _FIRST_MEMBERS and (member := tar.next()):
            if member.isreg() and (stream := tar.extractfile(member)):
                found.append((_tidy(member.name), stream.read(head_bytes)))
            if member.offset_data + member.size > _FIRST_BYTES:
                break
    return found


def _read(archive: File, start: int, length: int) -> bytes:
    return store_of(archive.path).read(archive.path, start, length)


def _data_start(header: bytes) -> int | None:
    signature, name, extra = _LOCAL_HEADER.unpack_from(header.ljust(_LOCAL_HEADER.size))
    return _LOCAL_HEADER.size + name + extra if signature == b"PK\3\4" else None


def _tidy(name: str) -> str:
    return re.sub(r"^(?:\.\.?/|/)+", "", posixpath.normpath(name))


def _zip_members(archive: File) -> list[File]:
    with (
        reporting_damage(archive),
        open_listed(archive) as stream,
        zipfile.ZipFile(stream) as zipped,
    ):
        infos = zipped.infolist()
        for info in infos:
            check_readable(info)
    found: list[File] = []
    for info in infos:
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


def _tar_members(archive: File, compression: str | None) -> list[File]:
    with reporting_damage(archive, tarfile.TarError), contextlib.ExitStack() as stack:
        stream = stack.enter_context(open_inflated(archive))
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
            member = structs.replace(target, path=member.path, name=name)
        if not info.isdir():
            found[name] = member
            every.append(member)
    return every
