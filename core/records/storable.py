"""The one mapping from Arrow's types to the three that an Example holds."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.features import Feature, Features, LogicalType
from tfshard.core.records import _encoder
from tfshard.core.records.batch import Batch
from tfshard.core.records.nested import Lists, leaves, true_at, whole, without_nulls

FLOAT64 = Feature("bytes", content="array", dtype="float64", dims=())
"""Declare a column as this, and its doubles are stored as their own bytes."""

# By id, as Arrow makes a string of a type to hash it.
_AS_THEY_ARE = frozenset(
    kind.id
    for kind in (pa.int64(), pa.float32(), pa.string(), pa.large_string(), pa.binary(), pa.large_binary())
)
_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}
_NAMED_IN_WARNINGS = 5
_LARGEST = 2**63 - 1


def to_storable(batch: Batch) -> Batch:
    """Makes the columns of a batch of Arrow data ones that the encoder takes. Every batch passes here."""
    table: pa.Table = batch.data
    if all(kind.id in _AS_THEY_ARE for kind in table.schema.types):
        return batch
    mapping = _Mapping(batch.declared)
    stored = mapping.table(table)
    batch = batch.noting(mapping.repairs, mapping.warnings, mapping.declared)
    return batch.with_data(stored, failures=mapping.failures)


def storable_table(table: pa.Table) -> pa.Table:
    """The same columns with nothing reported, for hashing."""
    return _Mapping({}).table(table)


class _Mapping:
    def __init__(self, declared: Features) -> None:
        self.declared = dict(declared)
        self.repairs: Counter[str] = Counter()
        self.warnings: set[str] = set()
        self.failures: dict[int, Rejected] = {}
        self._rounded = 0

    def table(self, table: pa.Table) -> pa.Table:
        columns: dict[str, pa.Array] = {}
        for source, column in zip(table.column_names, table.columns, strict=True):
            plain = column.type.id in _AS_THEY_ARE
            for name, array in [(source, column)] if plain else self._columns(source, whole(column)):
                if name in columns:
                    raise DataError(f'two columns would both be stored as "{name}". Rename or drop one.')
                columns[name] = array
        # The encoder passes over a column of no type, which keeps the count of rows that hold nothing.
        return pa.table(columns or {"": pa.nulls(table.num_rows)})

    def _columns(self, source: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        for name, values, lists in leaves(source, array):
            if pa.types.is_null(values.type):
                continue
            exact = self.declared.get(source) == FLOAT64 and values.type == pa.float64()
            if logical := _logical_type(values.type):
                self.declared[name] = Feature(
                    "int64", self.declared.get(name, FLOAT64).shape, logical_type=logical
                )
            values = values if exact else self._values(name, values, lists)
            if lists and values.null_count:
                self.repairs["nulls left out of lists"] += values.null_count
                self.warnings.add(
                    f'lists in "{name}" hold nulls, which an Example cannot. They are left out, and '
                    f'"{name}/nulls" has their positions. --fill gives them a value instead.'
                )
                values, positions = without_nulls(values, lists)
                yield f"{name}/nulls", positions
            elif lists:
                values = lists.around(values)
            if exact:
                self.declared[name] = Feature("bytes", (), False, "array", "float64", (None,) * bool(lists))
            yield name, _as_bytes(values) if exact else values

    def _values(self, name: str, values: pa.Array, lists: Lists | None) -> pa.Array:
        kind = values.type
        if kind.id in _AS_THEY_ARE:
            return values
        if kind == pa.uint64():
            numbers = values.view(pa.int64())
            self._refuse(name, np.flatnonzero(numbers.fill_null(0).to_numpy() < 0), lists)
            return numbers
        if pa.types.is_integer(kind) or pa.types.is_boolean(kind) or is_whole_decimal(kind):
            return values.cast(pa.int64())
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
            return self._float32(name, as_float64(values))
        if pa.types.is_date(kind):
            return values.cast(pa.date32(), safe=False).view(pa.int32()).cast(pa.int64())
        if pa.types.is_timestamp(kind) or pa.types.is_time(kind) or pa.types.is_duration(kind):
            return self._microseconds(name, values, lists)
        if pa.types.is_fixed_size_binary(kind):
            return values.cast(pa.large_binary())
        raise DataError(f'column "{name}" holds {kind}, which no feature can. Leave it out with --drop.')

    def _float32(self, name: str, values: pa.Array) -> pa.Array:
        # Pixel coordinates and the like are float32 by convention, and no option would change that.
        checked = name not in self.declared and not name.startswith("image/")
        if checked and self._rounded <= _NAMED_IN_WARNINGS and len(values):
            present = values.fill_null(0) if values.null_count else values
            if _encoder.loses_digits(present.to_numpy()):
                self._rounded += 1
                self.warnings.add(
                    f'"{name}" has values that float32 cannot hold, and they were rounded. '
                    f"Keep them exact with --type {name}=float64, or accept it with --type {name}=float."
                    if self._rounded <= _NAMED_IN_WARNINGS
                    else "more columns than those named were rounded to float32."
                )
        return values.cast(pa.float32(), safe=False)

    def _microseconds(self, name: str, values: pa.Array, lists: Lists | None) -> pa.Array:
        ticks = ticks_of(values)
        numbers = ticks.fill_null(0).to_numpy()
        missing = ticks.is_null().to_numpy(zero_copy_only=False)
        if values.type.unit == "ns":
            if (numbers % 1000).any():
                self.warnings.add(
                    f'"{name}" has nanoseconds, and was cut to microseconds. Keep them with --type {name}=int.'
                )
            return pa.array(numbers // 1000, mask=missing)
        factor = _MICROSECONDS[values.type.unit]
        self._refuse(name, true_at(pa.array(np.abs(numbers) > _LARGEST // factor)), lists)
        return pa.array(numbers * factor, mask=missing)

    def _refuse(self, name: str, positions: np.ndarray, lists: Lists | None) -> None:
        for row in (lists.rows_of(positions) if lists else positions).tolist():
            self.failures[row] = Rejected("a value cannot be stored", f'"{name}" does not fit in an int64')


def _logical_type(kind: pa.DataType) -> LogicalType | None:
    if pa.types.is_timestamp(kind):
        return "timestamp_utc" if kind.tz else "timestamp"
    names: tuple[LogicalType, ...] = "bool", "date", "time", "duration"
    return next((name for name in names if str(kind).startswith(name)), None)


def is_whole_decimal(kind: pa.DataType) -> bool:
    return pa.types.is_decimal(kind) and kind.scale == 0 and kind.precision <= 18


def as_float64(values: pa.Array) -> pa.Array:
    """Arrow's own cast of a decimal can miss the nearest double, and its cast of the digits does not."""
    digits = values.cast(pa.string()) if pa.types.is_decimal(values.type) else values
    return digits.cast(pa.float64(), safe=False)


def ticks_of(values: pa.Array) -> pa.Array:
    """Dates, times and durations in their own unit."""
    return values.view(pa.int32() if values.type.bit_width == 32 else pa.int64()).cast(pa.int64())


def _as_bytes(array: pa.Array) -> pa.Array:
    if array.type == pa.float64():
        return array.view(pa.binary(8)).cast(pa.large_binary())
    lists, values = Lists.open(array)
    valid = array.is_valid().buffers()[1] if array.null_count else None
    buffers = [valid, pa.py_buffer(lists.offsets * 8), pa.py_buffer(values.to_numpy())]
    return pa.Array.from_buffers(pa.large_binary(), len(array), buffers)
