"""Avro container files. A run is some whole blocks, which a worker decodes behind a copy of the file's header."""

import contextlib
import io
import uuid
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, TfshardError
from tfshard.core.records.arrow_types import usable
from tfshard.core.sources.tables.columnar import Columnar, rows_of
from tfshard.core.sources.tables.in_memory import column_of
from tfshard.core.sources.tables.rows import Rows, Run, Wanted
from tfshard.core.storage import File

# Decoded rows are Python objects, which take some twenty times this.
_RUN_BYTES = 1_000_000


class Avro(Columnar):
    """A run's `layout` is the header, and its count of rows."""

    def runs(self, file: File) -> Iterator[Run]:
        import fastavro

        with _reading(file), storage.open_seekable(file) as stream:
            blocks: Any = fastavro.block_reader(stream)
            start = end = stream.tell()
            size = stream.seek(0, io.SEEK_END)
            stream.seek(0)
            header, number, rows, held, shared = stream.read(start), 1, 0, 0, 0
            for block in blocks:
                end, rows = block.offset + block.size, rows + block.num_records
                if (
                    held := held + max(block.size, block.bytes_.getbuffer().nbytes)
                ) >= _RUN_BYTES and end < size:
                    reached = file.size * end // size
                    yield Run(file, start, end - start, number, reached - shared, (header, rows))
                    start, number, rows, held, shared = end, number + rows, 0, 0, reached
            if end < size:
                raise EOFError("it ends in the middle of a block")
            yield Run(file, start, end - start, number, file.size - shared, (header, rows))

    def probes(self, file: File, size: int) -> Iterator[Run]:
        run = next(self.runs(file))
        yield replace(run, data=_table(run))

    def count(self, run: Run) -> int:
        return run.layout[1]

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        yield rows_of(_table(run) if run.data is None else run.data, run.number, wanted)


def _table(run: Run) -> pa.Table:
    import fastavro

    with _reading(run.file), storage.open_seekable(run.file) as stream:
        stream.seek(run.start)
        reader = fastavro.reader(io.BytesIO(run.layout[0] + stream.read(run.length)))
        rows: list[Any] = list(reader)
    storage.check_unchanged(run.file)
    schema = reader.writer_schema
    if not (isinstance(schema, dict) and schema["type"] == "record"):
        return usable(pa.table({"value": column_of("value", rows)}))
    columns = {field["name"]: [row[field["name"]] for row in rows] for field in schema["fields"]}
    return usable(pa.table({name: column_of(name, _plain(values)) for name, values in columns.items()}))


def _plain(values: list[Any]) -> list[Any]:
    return [value and str(value) for value in values] if uuid.UUID in map(type, values) else values


@contextlib.contextmanager
def _reading(file: File) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Damage shows as whatever error the schema's parser or a codec has.
        if isinstance(error, TfshardError) or getattr(error, "errno", None):
            raise
        cause = str(error).rstrip(".") or type(error).__name__
        raise DataError(f"{file.path} cannot be read as Avro: {cause}. Check that it is whole.") from None
