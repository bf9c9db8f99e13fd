"""Rows that could be read only once, kept in a file so that any worker can read any piece of them again.

A piece is an Arrow stream with a schema of its own. Dicts that Arrow would not give back as they were, such as those
with arrays or with mixed types, are pickled instead, because images, boxes and tables each read such values their own
way. A piece is used only if it has the hash that it was written with, so nobody else's pickle is ever loaded.
"""

import bisect
import hashlib
import itertools
import pickle
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, TypeAlias

import cloudpickle
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.records.from_dicts import table_of
from tfshard.core.records.widening import CommonSchema, conformed

Rows: TypeAlias = list[Any] | pa.Table
"""What a program could have handed over whole: dicts, or a table."""

_KEPT_BY_ARROW: tuple[set[type], ...] = ({bool}, {int}, {float}, {str}, {bytes}, set())
_NONE = {type(None)}


@dataclass(frozen=True)
class StandardInput:
    """The source `-`. Once it has been read, `path` is its copy, which is shown as `NAME`.

    `suffix` is the one that such a file would have, as sources tell lists of images and boxes by their names.
    """

    NAME: ClassVar[str] = "standard input"
    FILE: ClassVar[str] = "tfshard-standard-input"

    path: str | None = None
    suffix: str = ""

    def __str__(self) -> str:
        return self.NAME

    @classmethod
    def shown(cls, text: str, path: str) -> str:
        """`text` with `NAME` in place of `path`, if that is such a copy."""
        if not (path.rpartition("/")[2].startswith(cls.FILE) or path.startswith(cls.NAME)):
            return text
        return re.sub(rf"{re.escape(path)}|{cls.NAME}\.[a-z]+", cls.NAME, text)


@dataclass(frozen=True, slots=True)
class Piece:
    """A few megabytes of rows. `first` rows come before them, and `start` and `size` are bytes of the file."""

    first: int
    rows: int
    start: int
    size: int
    digest: bytes
    pickled: bool


@dataclass(frozen=True)
class Spool:
    """Stands for the list of dicts, or the table, that the stream would have made. Never show its `path`.

    Attributes:
        schema: Holds every piece, and has the metadata of the first.
        shaped: The keys that have an array of two or more dimensions in some dict.
        problem: Why its dicts are no table, though they may well be images or boxes.
    """

    path: str = field(repr=False)
    pieces: Sequence[Piece] = field(repr=False)
    of_dicts: bool
    schema: pa.Schema = field(repr=False)
    shaped: frozenset[str] = frozenset()
    problem: str | None = None

    def __len__(self) -> int:
        return self.pieces[-1].first + self.pieces[-1].rows

    @property
    def size(self) -> int:
        return self.pieces[-1].start + self.pieces[-1].size

    def for_reading(self) -> "Spool":
        """Without the list of pieces, for a reader that is told which to read."""
        return replace(self, pieces=self.pieces[-1:])

    def rows(self, piece: Piece) -> Rows:
        """The piece as it was given."""
        if not self.of_dicts:
            return self.table(piece)
        stored = self._stored(piece)
        return stored if isinstance(stored, list) else stored.to_pylist()

    def table(self, piece: Piece) -> pa.Table:
        """The piece in `schema`."""
        if self.problem:
            raise DataError(self.problem)
        return conformed(self._table(piece), self.schema)

    def head(self, count: int | None = None) -> Rows:
        """The first `count` rows as they were given, or all of them."""
        end = None if count is None else max(1, bisect.bisect_left(self.pieces, count, key=lambda p: p.first))
        parts = map(self.rows, self.pieces[:end])
        return (list(itertools.chain.from_iterable(parts)) if self.of_dicts else pa.concat_tables(parts))[
            :count
        ]

    def _table(self, piece: Piece) -> pa.Table:
        stored = self._stored(piece)
        if isinstance(stored, pa.Table) and self.shaped.isdisjoint(stored.column_names):
            return stored
        return table_of_dicts(
            stored if isinstance(stored, list) else stored.to_pylist(), piece.first, self.shaped
        )

    def _stored(self, piece: Piece) -> Rows:
        try:
            data = storage.read(self.path, piece.start, piece.size)
        except FileNotFoundError:
            data = b""
        if hashlib.sha256(data).digest() != piece.digest:
            raise DataError(
                "the job's copy of the source has been changed or deleted, or a worker cannot see it. "
                "Check that all machines share the output and --temp-dir, and run it again."
            )
        return pickle.loads(data) if piece.pickled else pa.ipc.open_stream(data).read_all()


def table_of_dicts(rows: Sequence[Any], first: int = 0, shaped: frozenset[str] = frozenset()) -> pa.Table:
    if not {dict}.issuperset(map(type, rows)):
        for number, row in enumerate(rows, first + 1):
            if not isinstance(row, Mapping):
                raise UsageError(
                    f"row {number} of the source is of type {type(row).__name__}. Give dicts only."
                )
    table = table_of(rows, shaped)
    return table.rename_columns([name or "column1" for name in table.column_names])


def write_spool(path: str, parts: Iterable[Rows]) -> Spool:
    """`parts` are one or more lists, or one or more tables. What they raise reaches the caller untouched."""
    pieces: list[Piece] = []
    dicts, tables = _Dicts(), CommonSchema(mixed_as_text=True)
    first = start = 0
    try:
        with storage.writing(path, sync=False) as stream:
            for part in _carrying_errors(parts):
                if of_dicts := isinstance(part, list):
                    table = dicts.add(part, first)
                else:
                    tables.add(table := part)
                data = _pickled(part, first) if table is None else _as_stream(table)
                stream.write(data)
                digest = hashlib.sha256(data).digest()
                pieces.append(Piece(first, len(part), start, len(data), digest, table is None))
                first, start = first + len(part), start + len(data)
    except _Carried as carried:
        error = carried.args[0]
    else:
        spool = Spool(path, tuple(pieces), of_dicts, tables.schema)
        return dicts.describe(spool) if of_dicts else spool
    raise error


class _Carried(Exception):
    """Takes an error past a store, which would put the name of its own file in it."""


def _carrying_errors(parts: Iterable[Rows]) -> Iterable[Rows]:
    try:
        yield from parts
    except Exception as error:
        raise _Carried(error) from None


class _Dicts:
    """Learns the table that all the dicts would make together."""

    def __init__(self) -> None:
        self._common = CommonSchema(mixed_as_text=False)
        self._shaped: set[str] = set()
        self._flat: set[str] = set()
        self._problem: str | None = None

    def add(self, rows: list[Any], first: int) -> pa.Table | None:
        """The rows as a table, if that loses nothing of them."""
        if self._problem:
            return None
        try:
            table = table_of_dicts(rows, first)
            self._common.add(table)
        except (DataError, ValueError) as error:
            self._problem = str(error)
            return None
        lossless = True
        for name, column in zip(table.column_names, table.columns, strict=True):
            values = list(map(dict.get, rows, itertools.repeat(name)))
            lossless = lossless and _is_kept(values, column)
            if f"{name}/shape" in table.column_names and any(getattr(each, "ndim", 0) > 1 for each in values):
                self._shaped.add(name)
            elif column.null_count < len(column):
                self._flat.add(name)
        return table if lossless and "column1" not in table.column_names else None

    def describe(self, spool: Spool) -> Spool:
        spool = replace(spool, shaped=frozenset(self._shaped))
        if self._shaped & self._flat and not self._problem:
            # One array gives every value of its key a shape, also in the pieces that had none.
            self._common = CommonSchema(mixed_as_text=False)
            try:
                for piece in spool.pieces:
                    self._common.add(spool._table(piece))
            except (DataError, ValueError) as error:
                self._problem = str(error)
        return replace(spool, schema=self._common.schema, problem=self._problem)


def _is_kept(values: list[Any], column: pa.ChunkedArray) -> bool:
    types, kind = set(map(type, values)) - _NONE, column.type
    if types == {list} and pa.types.is_list(kind):
        types = set(map(type, itertools.chain.from_iterable(filter(None, values)))) - _NONE
        kind = kind.value_type
    # Text that is not UTF-8 has become bytes.
    return types in _KEPT_BY_ARROW and (types == {str}) == pa.types.is_string(kind)


def _as_stream(table: pa.Table) -> pa.Buffer:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _pickled(rows: list[Any], first: int) -> bytes:
    try:
        return cloudpickle.dumps(rows)
    except (pickle.PicklingError, TypeError) as error:
        raise DataError(
            f"rows {first + 1:,} to {first + len(rows):,} of the source hold a value that cannot be stored "
            f"({error}). Give numbers, text, bytes, arrays, images, or lists of those."
        ) from None
