"""NumPy's .npy and .npz files, memory-mapped where they are local and not compressed."""

import contextlib
import functools
import io
import math
import pickle
import struct
import zipfile
from dataclasses import dataclass
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.sources.images import names
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part
from tfshard.core.storage.reader_cache import cursor
from tfshard.core.storage.streams import Stream, reporting_damage

_NAME_AND_EXTRA = struct.Struct("<26xHH")
_CHECK_BYTES = 4 << 20


@dataclass(frozen=True)
class StoredArray:
    """Attributes:
    start: Where its values begin in the stream.
    mapped_at: Where they begin in the file, if it can be memory-mapped.
    """

    stream: Stream
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    fortran: bool
    start: int
    mapped_at: int | None

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def whole(self) -> NDArray[Any]:
        order: Any = "F" if self.fortran else "C"
        if self.mapped_at is not None and all(self.shape):
            return np.memmap(self.stream.file.path, self.dtype, "r", self.mapped_at, self.shape, order)
        data = self.stream.read(self.start, math.prod(self.shape) * self.dtype.itemsize)
        return np.frombuffer(data, self.dtype).reshape(self.shape, order=order)

    def mapped(self) -> NDArray[Any]:
        """Like `whole`, but this worker keeps it for the next call."""
        return cursor(self, lambda _: True, lambda _: np.asarray(self.whole()))

    def rows(self, start: int, stop: int) -> NDArray[Any]:
        if self.mapped_at is not None or self.fortran:
            return np.array(self.mapped()[start:stop])
        size = math.prod(self.shape[1:]) * self.dtype.itemsize
        data = self.stream.read(self.start + start * size, (stop - start) * size)
        return np.frombuffer(data, self.dtype).reshape(stop - start, *self.shape[1:])

    @functools.cached_property
    def _pickled(self) -> bytes:
        return pickle.dumps((self.stream, self.shape, self.dtype, self.fortran, self.start, self.mapped_at))

    def __reduce__(self) -> tuple[Any, ...]:
        # Each row of the index holds its array, which would be most of the work of reading that row.
        return _unpickled, (self._pickled,)


@functools.lru_cache(64)
def _unpickled(data: bytes) -> StoredArray:
    return StoredArray(*pickle.loads(data))


class ArrayRow(Part, frozen=True):
    array: StoredArray
    row: int
    channels_first: bool

    @property
    def position(self) -> int | None:
        return self.row if self.array.mapped_at is None else None

    def read(self) -> NDArray[Any]:
        pixels = self.array.rows(self.row, self.row + 1)[0]
        return np.moveaxis(pixels, 0, -1) if self.channels_first else pixels


def is_array_file(file: File) -> bool:
    return (
        names.extension(file.name) == "npz"
        or names.extension(storage.without_compression_suffix(file.name)) == "npy"
    )


def arrays_in(file: File) -> dict[str, StoredArray]:
    """By name. A .npy file's one array has the name of the file."""
    with reporting_damage(file, ValueError, SyntaxError), contextlib.ExitStack() as stack:
        compression, name = storage.compression_in(file), storage.without_compression_suffix(file.name)
        local = storage.is_on_disk(file)
        if compression != "zip" or (names.extension(name) == "npy" and file.path.lower().endswith(".zip")):
            content = stack.enter_context(storage.open_inflated(file))
            # Reading a compressed file to its end also checks its checksum.
            size = content.seek(0, io.SEEK_END)
            content.seek(0)
            stem = names.file_name(name).rpartition(".")[0] or file.name
            return {stem: _described(content, Stream(file), size, 0 if local and not compression else None)}
        zipped = stack.enter_context(zipfile.ZipFile(stack.enter_context(storage.open_listed(file))))
        arrays = {}
        for info in zipped.infolist():
            if not info.filename.endswith(".npy"):
                continue
            offset = None
            if local and info.compress_type == zipfile.ZIP_STORED:
                header = storage.read(file.path, info.header_offset, _NAME_AND_EXTRA.size)
                offset = info.header_offset + _NAME_AND_EXTRA.size + sum(_NAME_AND_EXTRA.unpack(header))
            with zipped.open(info) as member:
                stream = Stream(file, member=info.filename)
                arrays[info.filename.removesuffix(".npy")] = _described(
                    member, stream, info.file_size, offset
                )
                # A memory map passes the checksum by, so it is checked here.
                while offset is not None and member.read(_CHECK_BYTES):
                    pass
        return arrays


def _described(opened: IO[bytes], stream: Stream, size: int, offset: int | None) -> StoredArray:
    read_header = npy.read_array_header_1_0 if npy.read_magic(opened) == (1, 0) else npy.read_array_header_2_0
    shape, fortran, dtype = read_header(opened)
    if dtype.hasobject:
        raise DataError(
            f"{stream.file.path} holds pickled Python objects, which could run any code if loaded. "
            "Save arrays of numbers or text, or load it yourself and pass it to tfshard.convert."
        )
    start = opened.tell()
    if size < start + math.prod(shape) * dtype.itemsize:
        raise EOFError(f"it is too short for {dtype} of shape {shape}")
    return StoredArray(stream, shape, dtype, fortran, start, None if offset is None else offset + start)
