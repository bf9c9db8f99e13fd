"""Parquet and Arrow files, whose columns come with their types."""

import contextlib
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.nested import decoded, true_at, whole
from tfshard.core.sources.tables.byte_ranges import RUN_BYTES
from tfshard.core.sources.tables.column_types import array_as, kind_of_array, wider
from tfshard.core.sources.tables.names import distinct
from tfshard.core.sources.tables.rows import Format, Rows, Run, Wanted, Widening
from tfshard.core.storage import File

# Dictionaries can make a row far larger than its file says, so a batch is bounded in rows too.
_MOST_ROWS = 16_384
_PROBED_ROWS = 2_000


class Columnar(Format):
    """A format whose runs hold their rows as an Arrow table."""

    typed: ClassVar[bool] = True

    @property
    def unit(self) -> str:
        return "row"

    def probes(self, file: File, size: int) -> Iterator[Run]:
        yield next(self.runs(file))

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        yield rows_of(run.data, run.number, wanted)


class Parquet(Columnar):
    def runs(self, file: File) -> Iterator[Run]:
        with _parquet(file) as parquet:
            metadata = parquet.metadata
        count, number, shared = max(1, metadata.num_row_groups), 1, 0
        for group in range(count):
            rows = metadata.row_group(group).num_rows if metadata.num_row_groups else 0
            reached = (
                file.size
                if group == count - 1
                else file.size * (number + rows - 1) // max(1, metadata.num_rows)
            )
            yield Run(file, group, rows, number, reached - shared)
            number, shared = number + rows, reached

    def probes(self, file: File, size: int) -> Iterator[Run]:
        runs = list(self.runs(file))
        for run in runs[:: max(1, len(runs) // 3)] if size >= RUN_BYTES else runs[:1]:
            yield Run(file, run.start, min(run.length, _PROBED_ROWS), run.number, 0)

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        with _parquet(run.file) as parquet:
            schema = parquet.schema_arrow
            if not run.length:
                yield rows_of(_empty(schema), run.number, wanted)
                return
            group = parquet.metadata.row_group(run.start)
            size = RUN_BYTES * group.num_rows // max(1, group.total_byte_size)
            names = [name for name in schema.names if wanted.kind(name) is not None] or schema.names[:1]
            # Columns are chosen by prefix, and with a dot between a struct and its field.
            plain = len(set(schema.names)) == len(schema) and all(
                name and "." not in name for name in schema.names
            )
            done = 0
            for batch in parquet.iter_batches(
                min(max(size, 1), _MOST_ROWS, run.length),
                [run.start],
                names if plain else None,
                False,
            ):
                yield rows_of(usable(pa.table(batch)), run.number + done, wanted)
                if (done := done + batch.num_rows) >= run.length:
                    break
        storage.check_unchanged(run.file)


class ArrowFile(Columnar):
    """Arrow's file format, which is also Feather's, and its stream format."""

    def runs(self, file: File) -> Iterator[Run]:
        with _opened(file, "Arrow") as stream:
            if stream.read(6) == b"ARROW1":
                reader = pa.ipc.open_file(stream)
                count = reader.num_record_batches
                batches = ((reader.get_batch(at), file.size * (at + 1) // count) for at in range(count))
            else:
                stream.seek(0)
                reader = pa.ipc.open_stream(stream)
                batches = ((batch, stream.tell()) for batch in reader)
            yield from sliced(file, ((usable(pa.table(batch)), end) for batch, end in batches), reader.schema)
        storage.check_unchanged(file)


def sliced(file: File, tables: Iterable[tuple[pa.Table, int]], schema: pa.Schema) -> Iterator[Run]:
    """Runs of tables, each of which comes with how far into the file it reaches."""
    done = shared = 0
    for table, end in tables:
        begun, step = shared, max(1, RUN_BYTES * len(table) // max(1, table.nbytes))
        for start in range(0, len(table), step):
            part = table.slice(start, step)
            reached = begun + (end - begun) * (start + len(part)) // len(table)
            yield Run(file, done, part.nbytes, done + 1, reached - shared, None, part, False)
            done, shared = done + len(part), reached
    if shared < file.size or not done:
        yield Run(file, done, 0, done + 1, file.size - shared, None, _empty(schema), False)


def _empty(schema: pa.Schema) -> pa.Table:
    return usable(pa.Table.from_batches([], schema))


def rows_of(table: pa.Table, number: int, wanted: Wanted) -> Rows:
    names, warnings = distinct(table.schema.names)
    rows = Rows({}, np.arange(table.num_rows) + number, warnings=tuple(warnings))
    for name, column in zip(names, table.columns, strict=True):
        if (kind := wanted.kind(name)) is None:
            continue
        array = decoded(whole(column))
        if name not in wanted.loose:
            own = kind_of_array(array)
            if (needed := wider(kind, own)) != kind:
                at = int(next(iter(true_at(array.is_valid())), 0))
                rows.widenings[name] = Widening(needed, number + at, None)
            if needed != own or "uint64" in str(array.type):
                array = array_as(array, needed)
        rows.columns[name] = array
    return rows


@contextlib.contextmanager
def _opened(file: File, format: str) -> Iterator[Any]:
    try:
        with pa.OSFile(file.path) if storage.is_local(file.path) else storage.open_file(file.path) as stream:
            yield stream
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).strip().rstrip(".")
        raise DataError(f"{file.path} cannot be read as {format}: {cause}. Check that it is whole.") from None


@contextlib.contextmanager
def _parquet(file: File) -> Iterator[Any]:
    import pyarrow.parquet

    with _opened(file, "Parquet") as stream:
        # Old timestamps would wrap round as nanoseconds, before 1677 and after 2262.
        yield pyarrow.parquet.ParquetFile(
            stream,
            buffer_size=1 << 18,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
        )
