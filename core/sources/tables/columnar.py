"""Parquet, Arrow and ORC files, whose columns come with their types."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.nested import decoded, true_at, whole
from tfshard.core.sources.tables.byte_ranges import RUN_BYTES
from tfshard.core.sources.tables.column_types import array_as, kind_of_array, wider
from tfshard.core.sources.tables.decoded_size import RowGroup, cut, decoded_bytes, regrouped
from tfshard.core.sources.tables.names import distinct
from tfshard.core.sources.tables.rows import Format, Rows, Run, Wanted, Widening
from tfshard.core.storage import File

# A record repeats its columns' names, so narrow rows are bounded in number too.
_MOST_ROWS = 16_384
# Measuring rows takes memory for each of them, however little they take in a run-end encoding.
_MOST_SLICED_ROWS = 1 << 20
_PROBED_ROWS = 2_000
# Samples are held all together, so a probe's rows end at this many times the bytes that it was asked for.
_PROBE_GROWTH = 16


class Columnar(Format):
    """A format whose runs hold their rows as an Arrow table."""

    typed: ClassVar[bool] = True

    @property
    def unit(self) -> str:
        return "row"

    def probes(self, file: File, size: int) -> Iterator[Run]:
        run = next(self.runs(file))
        rows, length = next(cut(run.data, size * _PROBE_GROWTH))
        # A slice would keep all of its record batch, and so would this thread's share of the memory pool.
        run = replace(run, length=length, data=_copied(rows))
        del rows
        pa.default_memory_pool().release_unused()
        yield run

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        yield rows_of(run.data, run.number, wanted)


class Parquet(Columnar):
    """A run is a row group, or holds a part of one. The `layout` of a probe is the decoded bytes at which it ends."""

    def runs(self, file: File) -> Iterator[Run]:
        with _opened(file, "Parquet") as stream:
            metadata = _parquet(stream).metadata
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
            yield Run(file, run.start, min(run.length, _PROBED_ROWS), run.number, 0, size * _PROBE_GROWTH)

    def schema_of(self, file: File) -> pa.Schema:
        with _opened(file, "Parquet") as stream:
            return _parquet(stream).schema_arrow

    def count(self, run: Run) -> int:
        return run.length

    def parts(self, run: Run, wanted: Wanted) -> Iterator[Run]:
        """Arrow can reach a row only by decoding all before it, so one worker does that for the others."""
        shared = 0
        for number, table in self._tables(run, wanted):
            reached = (
                run.share * (number - run.number + len(table)) // run.length if run.length else run.share
            )
            size = max(1, decoded_bytes(table))
            yield Run(run.file, run.start, size, number, reached - shared, None, table, False)
            shared = reached

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        tables = self._tables(run, wanted) if run.data is None else [(run.number, run.data)]
        return (rows_of(table, number, wanted) for number, table in tables)

    def _tables(self, run: Run, wanted: Wanted) -> Iterator[tuple[int, pa.Table]]:
        """Each with the number of its first row."""
        with _opened(run.file, "Parquet") as stream:
            parquet = _parquet(stream)
            schema = parquet.schema_arrow
            if not run.length:
                yield run.number, _empty(schema)
                return
            names = [name for name in schema.names if wanted.kind(name) is not None] or schema.names[:1]
            # Columns are chosen by prefix, and with a dot between a struct and its field.
            plain = len(set(schema.names)) == len(schema) and all(
                name and "." not in name for name in schema.names
            )
            columns, size = names if plain else None, min(run.layout or RUN_BYTES, RUN_BYTES)
            group = RowGroup(parquet, run.start, columns, partial(_parquet, stream, parquet.metadata))
            usual = min(group.usual_rows(size), _MOST_ROWS, run.length)
            batches = parquet.iter_batches(group.safe_rows(usual, run.length), [run.start], columns, False)
            done = held = 0
            for table in regrouped(batches, size, usual):
                # A probe is kept, and a slice would keep all that was read with it.
                yield run.number + done, _copied(table) if run.layout else usable(table)
                done, held = done + len(table), held + (decoded_bytes(table) if run.layout else 0)
                if done >= run.length or (run.layout and held >= run.layout):
                    break
        storage.check_unchanged(run.file)


class ArrowFile(Columnar):
    """Arrow's file format, which is also Feather's, and its stream format."""

    def schema_of(self, file: File) -> pa.Schema:
        with _opened(file, "Arrow") as stream:
            if stream.read(6) == b"ARROW1":
                return pa.ipc.open_file(stream).schema
            stream.seek(0)
            return pa.ipc.open_stream(stream).schema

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
            yield from sliced(file, ((pa.table(batch), end) for batch, end in batches), reader.schema)
        storage.check_unchanged(file)


class Orc(Columnar):
    """One stripe is in memory at a time."""

    def runs(self, file: File) -> Iterator[Run]:
        import pyarrow.orc

        with _opened(file, "ORC") as stream:
            orc = pyarrow.orc.ORCFile(stream)
            count = orc.nstripes
            stripes = ((pa.table(orc.read_stripe(at)), file.size * (at + 1) // count) for at in range(count))
            yield from sliced(file, stripes, orc.schema)
        storage.check_unchanged(file)


def sliced(file: File, tables: Iterable[tuple[pa.Table, int]], schema: pa.Schema) -> Iterator[Run]:
    """Runs of tables, each of which comes with how far into the file it reaches."""
    done = shared = 0
    for table, inflated_end in tables:
        end = min(inflated_end, file.size)
        begun, first = shared, done
        step = min(max(1, RUN_BYTES * len(table) // max(1, table.nbytes)), _MOST_SLICED_ROWS)
        for start in range(0, len(table), step):
            for part, size in cut(table.slice(start, step), RUN_BYTES):
                reached = begun + (end - begun) * (done - first + len(part)) // len(table)
                yield Run(file, done, size, done + 1, reached - shared, None, usable(part), False)
                done, shared = done + len(part), reached
    if shared < file.size or not done:
        yield Run(file, done, 0, done + 1, file.size - shared, None, _empty(schema), False)


def _copied(table: pa.Table) -> pa.Table:
    return usable(table).take(np.arange(len(table)))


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
        plain = storage.is_on_disk(file) and not storage.compression_in(file)
        with pa.OSFile(file.path) if plain else storage.open_seekable(file) as stream:
            yield stream
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        cause = str(error).strip().rstrip(".")
        raise DataError(f"{file.path} cannot be read as {format}: {cause}. Check that it is whole.") from None


def _parquet(stream: Any, metadata: Any = None, dictionaries: list[int] | None = None) -> Any:
    import pyarrow.parquet

    # Old timestamps would wrap round as nanoseconds, before 1677 and after 2262.
    return pyarrow.parquet.ParquetFile(
        stream,
        metadata=metadata,
        read_dictionary=dictionaries,
        buffer_size=1 << 18,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",
        page_checksum_verification=True,
    )
