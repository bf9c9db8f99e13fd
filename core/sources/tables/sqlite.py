"""A table of a SQLite file, or a query on it. The file is opened read-only, and a query can only read."""

import contextlib
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.sources.tables.columnar import Columnar, sliced
from tfshard.core.sources.tables.in_memory import column_of
from tfshard.core.sources.tables.names import listed
from tfshard.core.sources.tables.rows import Run
from tfshard.core.storage import File

_BATCH_BYTES = 2_000_000
_MOST_ROWS = 16_384
_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_TABLES = "SELECT name, type FROM sqlite_master WHERE type IN ('table', 'view') AND name NOT GLOB 'sqlite_*' ORDER BY 1"


class Sqlite(Columnar):
    def runs(self, file: File) -> Iterator[Run]:
        try:
            with _connection(file) as connection:
                query = self.options.query or self._whole_table(connection, file)
                cursor = _executed(connection, query) if self.options.query else connection.execute(query)
                names = [each[0] for each in cursor.description]
                yield from sliced(
                    file, _tables(cursor, names), pa.schema([(name, pa.null()) for name in names])
                )
        except sqlite3.Error as error:
            raise DataError(
                f"{file.path} cannot be read as SQLite: {error}. Check that it is whole."
            ) from None
        storage.check_unchanged(file)

    def _whole_table(self, connection: sqlite3.Connection, file: File) -> str:
        kinds, name = dict(connection.execute(_TABLES).fetchall()), self.options.table
        tables = [each for each, kind in kinds.items() if kind == "table"]
        if name is None and len(tables) != 1:
            found = f"the tables {listed(list(kinds), 40)}" if kinds else "no table"
            raise UsageError(f"{file.path} has {found}. Name one with --table, or give --query.")
        if name is not None and name.lower() not in map(str.lower, kinds):
            raise UsageError(
                f'{file.path} has no table "{name}".{nearest(name, kinds)} It has {listed(list(kinds), 40)}.'
            )
        return 'SELECT * FROM "{}"'.format((name or tables[0]).replace('"', '""'))


def _executed(connection: sqlite3.Connection, query: str) -> sqlite3.Cursor:
    def allowed(action: int, first: str | None, second: str | None, *_: object) -> int:
        by_chance = action == sqlite3.SQLITE_FUNCTION and str(second).startswith("random")
        return sqlite3.SQLITE_OK if action in _READING and not by_chance else sqlite3.SQLITE_DENY

    connection.set_authorizer(allowed)
    try:
        if (cursor := connection.execute(query)).description:
            return cursor
        cause = "it gives no rows"
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorcode", None) in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
            raise
        cause = str(error).rstrip(".")
    raise UsageError(f"--query fails: {cause}. It must be one SELECT, which gives the same rows every time.")


def _tables(cursor: sqlite3.Cursor, names: list[str]) -> Iterator[tuple[pa.Table, int]]:
    count, size = 256, 0
    while rows := cursor.fetchmany(count):
        columns = [
            column_of(name, list(values)) for name, values in zip(names, zip(*rows, strict=True), strict=True)
        ]
        table = pa.Table.from_arrays(columns, names)
        size += table.nbytes
        count = max(1, min(_BATCH_BYTES * len(rows) // max(1, table.nbytes), 8 * count, _MOST_ROWS))
        yield table, size


@contextlib.contextmanager
def _connection(file: File) -> Iterator[sqlite3.Connection]:
    with contextlib.ExitStack() as stack:
        path = file.path
        if not storage.is_on_disk(file) or storage.compression_in(file):
            copy = stack.enter_context(tempfile.NamedTemporaryFile())
            shutil.copyfileobj(stack.enter_context(storage.open_seekable(file)), copy)
            copy.flush()
            path = copy.name
        elif (log := storage.stat(f"{os.path.realpath(path)}-wal")) and log.size:
            raise DataError(
                f"{path} has changes that are still in its -wal file, where a later run would not notice more. "
                "Close the program that writes it, or run PRAGMA wal_checkpoint(TRUNCATE) there."
            )
        # Even a reader makes files beside a database with a write-ahead log, unless told that nothing changes.
        logged = _header(path, file)[18:19] == b"\2"
        address = f"{Path(path).as_uri()}?mode=ro{'&immutable=1' * logged}"
        yield stack.enter_context(
            contextlib.closing(sqlite3.connect(address, uri=True, check_same_thread=False))
        )


def _header(path: str, file: File) -> bytes:
    """SQLite reads the end of a page that is cut short as zeros, and so as other rows."""
    header = storage.read(path, 0, 100)
    page = int.from_bytes(header[16:18], "big")
    if header.startswith(b"SQLite") and os.path.getsize(path) % (page if page > 1 else 1 << 16):
        raise DataError(f"{file.path} is cut short, in the middle of a page. Copy it again.")
    return header
