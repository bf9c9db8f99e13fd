"""--fill, --log1p, --hash-buckets and --rename, in that order, a column at a time."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import UsageError
from tfshard.core.base.features import Features
from tfshard.core.records.nested import over_values
from tfshard.core.records.storable import FLOAT64, as_float64
from tfshard.core.sources.tables import _farmhash, cells
from tfshard.core.sources.tables.column_types import Kind, arrow_type, as_text, leaf_of, words_for
from tfshard.core.sources.tables.columns import Columns
from tfshard.core.sources.tables.declaring import WORDS, declare
from tfshard.core.sources.tables.rows import Rows
from tfshard.core.sources.tables.schema import Schema


@dataclass(frozen=True)
class Shaping:
    """Attributes:
    fill: Each fill as a value of its column's kind.
    absent: The type of each column, for a file that lacks it.
    """

    columns: Columns
    fill: dict[str, pa.Scalar]
    absent: dict[str, pa.DataType]
    declared: Features

    @classmethod
    def of(cls, schema: Schema) -> "Shaping":
        columns = schema.columns
        kinds = {name: schema.kind_of(name) for name in columns.kept}
        fill = {
            name: _fill(name, text, "text" if name in columns.buckets else leaf_of(kinds[name]))
            for name, text in columns.fill.items()
            if name in kinds
        }
        for name, kind in kinds.items():
            leaf = leaf_of(kind)
            if name in columns.buckets and (name in columns.log1p or leaf not in ("text", "int", "bytes")):
                raise UsageError(
                    f'--hash-buckets hashes the text of "{name}". Give it no --log1p and no --type.'
                )
            if name in columns.log1p and leaf not in ("int", "float", "float64", "bool", "empty"):
                raise UsageError(
                    f'--log1p needs numbers, and "{name}" holds {words_for(leaf)}. '
                    f"To reject the rows that have no number there, add --type {name}=float."
                )
        exact = {
            columns.stored_as(name): FLOAT64 for name, kind in columns.declared.items() if kind == "float64"
        }
        return cls(columns, fill, {name: arrow_type(kind) for name, kind in kinds.items()}, exact)

    def __call__(self, rows: Rows) -> pa.Table:
        columns, shaped = self.columns, {}
        for name in columns.kept:
            array = rows.columns.get(name)
            array = pa.nulls(len(rows.numbers), self.absent[name]) if array is None else array
            if name in self.fill or name in columns.log1p or name in columns.buckets:
                array = over_values(array, functools.partial(self._changed, name))
            shaped[columns.stored_as(name)] = array
        return pa.table(shaped)

    def _changed(self, name: str, values: pa.Array) -> pa.Array:
        columns = self.columns
        if name in columns.buckets and not _is_bytes(values):
            values = as_text(values)
        if name in self.fill:
            values = _filled(values, self.fill[name])
        if name in columns.log1p:
            values = _log1p(values, columns.declared.get(name))
        return buckets(values, int(columns.buckets[name])) if name in columns.buckets else values


def buckets(values: pa.Array, count: int) -> pa.Array:
    """As `tf.strings.to_hash_bucket_fast` gives them. A missing value stays missing."""
    values = values if values.type in (pa.string(), pa.binary()) else values.cast(pa.binary())
    return _with_nulls(_farmhash.buckets(*cells.buffers_of(values), count), values)


def fill_kind(text: str) -> Kind:
    return cells.widened(pa.array([text]), "empty", cells.Style())[0]


def _fill(name: str, text: str, kind: Kind) -> pa.Scalar:
    if kind in ("text", "marker", "bytes", "empty"):
        return pa.scalar(text)
    if kind in ("float", "float64") and text.lower() == "nan":
        return pa.scalar(float("nan"))
    rows = Rows({name: pa.array([text])}, np.ones(1, np.int64))
    if not isinstance(kind, str) or kind not in WORDS:
        raise UsageError(f'--fill cannot fill "{name}", which holds {words_for(kind)}. Leave it out.')
    if declare(rows, name, "float64" if kind == "float" else kind) or rows.columns[name].null_count:
        raise UsageError(
            f'--fill gives "{name}" the value "{text}", which is not {WORDS[kind]}. '
            f"Give one that is, or read the column with --type {name}=text."
        )
    return rows.columns[name][0]


def _filled(values: pa.Array, fill: pa.Scalar) -> pa.Array:
    if pa.types.is_null(values.type):
        return pa.repeat(fill, len(values))
    if pa.types.is_floating(fill.type) and values.type != pa.float32():
        values = as_float64(values)
    elif pa.types.is_integer(fill.type):
        values = values.cast(pa.int64())
    return values.fill_null(fill.cast(values.type, safe=False)) if values.null_count else values


def _log1p(values: pa.Array, declared: str | None) -> pa.Array:
    numbers = as_float64(values)
    plain = (numbers.fill_null(0) if numbers.null_count else numbers).to_numpy()
    result = np.copysign(np.log1p(np.abs(plain)), plain)
    return _with_nulls(result if declared == "float64" else result.astype(np.float32), values)


def _is_bytes(values: pa.Array) -> bool:
    return values.type in (pa.string(), pa.binary(), pa.large_binary())


def _with_nulls(numbers: Any, like: pa.Array) -> pa.Array:
    valid = pc.is_valid(like).buffers()[1] if like.null_count else None
    return pa.Array.from_buffers(
        pa.from_numpy_dtype(numbers.dtype), len(numbers), [valid, pa.py_buffer(numbers)]
    )
