"""Images in the cells of a Parquet file, as Hugging Face keeps them, read a few rows at a time."""

import bisect
import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import pyarrow as pa
import pyarrow.parquet as pq

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.records.arrow_types import class_names, usable
from tfshard.core.sources.images import names
from tfshard.core.sources.images.image_table import ImageTable
from tfshard.core.sources.images.memory import columns_of
from tfshard.core.sources.tables import whole
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part
from tfshard.core.storage.reader_cache import cursor
from tfshard.core.storage.streams import reporting_damage

_BATCH_BYTES = 4 << 20
_BUFFER_BYTES = 1 << 20
_SNIFFED_ROWS = 8
# Row groups are read together up to this, because each reader parses the whole footer.
_ROWS_TO_A_TASK = 20_000


@dataclass
class _Cursor:
    """`cells` are the rows from `start` on, and `batches` end with their row group, at `end`."""

    file: pq.ParquetFile
    starts: list[int]
    batches: Iterator[pa.RecordBatch]
    cells: pa.Array
    start: int = 0
    end: int = 0


class ParquetCell(Part, frozen=True):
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
        return _Cursor(file, _starts(file), iter(()), pa.nulls(0))


def is_parquet(file: File) -> bool:
    return names.extension(storage.without_compression_suffix(file.name)) in ("parquet", "parq", "pq")


def row_groups(file: File) -> list[list[int]]:
    """Those that have rows, in runs that one worker reads. There is at least one run."""
    with reporting_damage(file, pa.ArrowException), contextlib.ExitStack() as stack:
        starts = _starts(_opened(file, stack))
    groups = (at for at in range(len(starts) - 1) if starts[at] < starts[at + 1])
    return [list(run) for _, run in itertools.groupby(groups, lambda at: starts[at] // _ROWS_TO_A_TASK)] or [
        []
    ]


def parquet_batches(
    head: ImageTable, file: File, groups: Sequence[int], most: int = whole.BATCH_ROWS
) -> Iterator[ImageTable]:
    """Reads everything but the images' bytes. An image is a part, or a path where the file holds only that."""
    with reporting_damage(file, pa.ArrowException), contextlib.ExitStack() as stack:
        parquet = _opened(file, stack)
        schema, starts = parquet.schema_arrow, _starts(parquet)
        head = replace(head, class_names=class_names(schema))
        held = {
            f.name: pa.types.is_struct(f.type) for f in schema if _holds_images(parquet, f, head.any_files)
        }
        read = [f"{name}.path" if name in held else name for name in schema.names if held.get(name, True)]
        if not groups:
            yield replace(head, columns={name: [] for name in schema.names})
        for at in groups:
            group, start = parquet.metadata.row_group(at), starts[at]
            chunks = {chunk.path_in_schema: chunk for chunk in map(group.column, range(group.num_columns))}
            images = {name: chunks.pop(f"{name}.bytes" if held[name] else name, None) for name in held}
            size = sum(chunk.total_uncompressed_size for chunk in chunks.values())
            step = min(max(_BATCH_BYTES * group.num_rows // max(size, 1), 1), most)
            for batch in parquet.iter_batches(step, [at], read, use_threads=False):
                rows, table = range(start, start + len(batch)), usable(pa.Table.from_batches([batch]))
                columns = columns_of(table.select([name for name in table.column_names if name not in held]))
                for name, chunk in images.items():
                    paths = (
                        [cell and cell["path"] for cell in table[name].to_pylist()] if held[name] else None
                    )
                    columns[name] = _cells(file, name, rows, paths, chunk, group.num_rows)
                ordered, start = {name: columns[name] for name in schema.names}, rows.stop
                yield replace(head, columns=ordered, numbers=range(rows.start + 1, rows.stop + 1))


def _opened(file: File, stack: contextlib.ExitStack) -> pq.ParquetFile:
    stream = stack.enter_context(storage.open_seekable(file))
    return pq.ParquetFile(
        stream, buffer_size=_BUFFER_BYTES, pre_buffer=False, page_checksum_verification=True
    )


def _starts(parquet: pq.ParquetFile) -> list[int]:
    """The rows before each row group, and then all of them."""
    groups = map(parquet.metadata.row_group, range(parquet.num_row_groups))
    return [0, *itertools.accumulate(group.num_rows for group in groups)]


def _is_binary(kind: pa.DataType) -> bool:
    return pa.types.is_binary(kind) or pa.types.is_large_binary(kind) or pa.types.is_binary_view(kind)


def _holds_images(parquet: pq.ParquetFile, field: pa.Field, any_files: bool) -> bool:
    """By their first bytes, because Hugging Face keeps sound and video in the same kind of cell."""
    kind = field.type
    paired = pa.types.is_struct(kind) and {inner.name for inner in kind} == {"bytes", "path"}
    if not (paired or _is_binary(kind)) or (paired and any_files):
        return paired
    first = next(parquet.iter_batches(_SNIFFED_ROWS, columns=[field.name], use_threads=False), None)
    cells: list[Any] = first.column(0).to_pylist() if first else []
    pairs = [(cell["bytes"], cell["path"]) if paired else (cell, None) for cell in cells if cell]
    return any(
        names.starts_like_image(data or b"") or names.has_image_name(path or "") for data, path in pairs
    )


def _cells(
    file: File, column: str, rows: range, paths: list[Any] | None, chunk: Any, count: int
) -> list[Any]:
    """`chunk` describes the images' bytes in a row group of `count` rows."""
    if paths and (not chunk or (chunk.statistics and chunk.statistics.null_count == count)):
        return paths
    size = max(chunk.total_compressed_size // count, 1) if chunk else 1
    texts = (path or "" for path in paths or [""] * len(rows))
    called = (names.file_name(path) if path.startswith("/") or "://" in path else path for path in texts)
    return [
        ParquetCell(f"{file.path}, row {row + 1}", name, size, file.stamp, file, column, row)
        for row, name in zip(rows, called, strict=True)
    ]
