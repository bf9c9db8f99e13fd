"""Images in the cells of a Parquet file, as Hugging Face keeps them, read a few rows at a time."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.records.arrow_types import usable
from tfshard.core.sources.images import names
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part
from tfshard.core.storage.reader_cache import cursor
from tfshard.core.storage.streams import reporting_damage

_BATCH_BYTES = 4 << 20
_BUFFER_BYTES = 1 << 20
_SNIFFED_ROWS = 8


@dataclass
class _Cursor:
    """`cells` are the rows from `start` on, and `batches` end with their row group, at `end`."""

    file: pq.ParquetFile
    starts: list[int]
    batches: Iterator[pa.RecordBatch]
    cells: pa.Array
    start: int = 0
    end: int = 0


@dataclass(frozen=True, slots=True)
class ParquetCell(Part):
    """Its `size` is the mean of its row group."""

    column: str
    row: int

    has_exact_size: ClassVar[bool] = False

    @property
    def position(self) -> int:
        return self.row

    def read(self) -> bytes:
        assert self.container
        with reporting_damage(self.container, pa.ArrowException):
            at = cursor((self.container, self.column), lambda _: True, self._open)
            if not at.start <= self.row < at.end:
                group = bisect.bisect_right(at.starts, self.row) - 1
                rows = min(max(_BATCH_BYTES // max(self.size, 1), 1), 1024)
                at.batches = at.file.iter_batches(rows, [group], [self.column], use_threads=False)
                at.cells, at.start, at.end = pa.nulls(0), at.starts[group], at.starts[group + 1]
            while self.row >= at.start + len(at.cells):
                at.start += len(at.cells)
                at.cells = next(at.batches).column(0)
        cell = at.cells[self.row - at.start].as_py()
        data = cell["bytes"] if isinstance(cell, dict) else cell
        if data is None:
            raise Rejected("no image", f'the column "{self.column}" holds no bytes')
        return data

    def _open(self, stack: contextlib.ExitStack) -> _Cursor:
        assert self.container
        file = _opened(self.container, stack)
        return _Cursor(
            file, [0, *itertools.accumulate(rows for rows, _ in _groups(file, ""))], iter(()), pa.nulls(0)
        )


@dataclass(frozen=True)
class Parquet:
    """Attributes:
    table: Every column but those of images.
    images: For each of those, its cells: a part, or a path where the file holds only that.
    order: All the columns' names.
    """

    table: pa.Table
    images: dict[str, list[Part | str | None]]
    order: list[str]


def is_parquet(file: File) -> bool:
    return names.extension(storage.without_compression_suffix(file.name)) in ("parquet", "parq", "pq")


def read_parquet(file: File, limit: int | None = None) -> Parquet:
    """Reads everything but the images' bytes."""
    with reporting_damage(file, pa.ArrowException), contextlib.ExitStack() as stack:
        parquet = _opened(file, stack)
        schema = parquet.schema_arrow
        held = [field.name for field in schema if _holds_images(parquet, field)]
        table = _columns(parquet, [name for name in schema.names if name not in held], limit)
        images = {name: _cells(parquet, file, schema.field(name), limit) for name in held}
        return Parquet(table.replace_schema_metadata(schema.metadata), images, schema.names)


def _opened(file: File, stack: contextlib.ExitStack) -> pq.ParquetFile:
    stream = stack.enter_context(storage.open_seekable(file))
    return pq.ParquetFile(
        stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _columns(parquet: pq.ParquetFile, columns: list[str], limit: int | None) -> pa.Table:
    if limit and (first := next(parquet.iter_batches(limit, columns=columns, use_threads=False), None)):
        return usable(pa.Table.from_batches([first]))
    return usable(parquet.read(columns, use_threads=False))


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _holds_images(parquet: pq.ParquetFile, field: pa.Field) -> bool:
    """By their first bytes, because Hugging Face keeps sound and video in the same kind of cell."""
    kind = field.type
    paired = pa.types.is_struct(kind) and {inner.name for inner in kind} == {"bytes", "path"}
    if not (paired or _is_binary(kind)):
        return False
    cells: list[Any] = _columns(parquet, [field.name], _SNIFFED_ROWS).column(0).to_pylist()
    pairs = [(cell["bytes"], cell["path"]) if paired else (cell, None) for cell in cells if cell]
    return any(
        names.starts_like_image(data or b"") or names.has_image_name(path or "") for data, path in pairs
    )


def _groups(parquet: pq.ParquetFile, leaf: str) -> Iterator[tuple[int, Any]]:
    """The rows of each row group, and what it says of one column."""
    for group in map(parquet.metadata.row_group, range(parquet.num_row_groups)):
        chunks = map(group.column, range(group.num_columns))
        yield group.num_rows, next((chunk for chunk in chunks if chunk.path_in_schema == leaf), None)


def _cells(
    parquet: pq.ParquetFile, file: File, field: pa.Field, limit: int | None
) -> list[Part | str | None]:
    column, paired = field.name, pa.types.is_struct(field.type)
    paths: Iterator[Any] = itertools.repeat(None)
    if paired:
        paths = (
            cell and cell["path"]
            for cell in _columns(parquet, [f"{column}.path"], None).column(0).to_pylist()
        )
    cells: list[Part | str | None] = []
    for rows, chunk in _groups(parquet, f"{column}.bytes" if paired else column):
        size = max(chunk.total_compressed_size // max(rows, 1), 1) if chunk else 1
        only_paths = paired and (not chunk or (chunk.statistics and chunk.statistics.null_count == rows))
        for row, path in zip(range(len(cells), len(cells) + rows)[:limit], paths, strict=False):
            name = (
                names.file_name(path or "") if (path or "").startswith("/") or "://" in (path or "") else path
            )
            place = f"{file.path}, row {row + 1}"
            cells.append(
                path if only_paths else ParquetCell(place, name or "", size, file.stamp, file, column, row)
            )
        if limit and cells:
            break
    return cells
