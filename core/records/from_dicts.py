"""Records as dicts, turned into Arrow columns."""

import itertools
from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.records.batch import Batch, Record

_UNFIT = (pa.ArrowException, OverflowError, UnicodeError, TypeError, ValueError)
_PLAIN = {bytes, str, int, float, bool, type(None)}


def to_arrow(batch: Batch) -> Batch:
    """Rejects a record with a value that no feature can hold."""
    if not isinstance(batch.data, list):
        return batch
    try:
        return batch.with_data(table_of(batch.data))
    except DataError:
        batch = batch.map_records(_checked)
        return batch.with_data(table_of(batch.records()))


def table_of(records: Sequence[Record], shaped: Container[str] = ()) -> pa.Table:
    """None is a missing value. An array of two or more dimensions is flattened, beside its `NAME/shape`.

    The names in `shaped` get a shape whatever they hold.
    """
    columns: dict[str, pa.Array] = {}
    for name, values in _by_name(records):
        if not isinstance(name, str):
            raise DataError(f"a feature's name must be text, not {name!r}.")
        if name in shaped or not _PLAIN.issuperset(map(type, values)):
            values = [_plain(value) for value in values]
            if name in shaped or any(isinstance(value, np.ndarray) and value.ndim > 1 for value in values):
                arrays = [None if value is None else np.asarray(value) for value in values]
                shapes = [None if array is None else array.shape for array in arrays]
                columns.setdefault(f"{name}/shape", pa.array(shapes, pa.list_(pa.int64())))
                values = [None if array is None else array.ravel() for array in arrays]
        columns[name] = _column(name, values)
    # A column of nulls keeps the row count of records that hold nothing.
    return pa.table(columns or {"": pa.nulls(len(records))})


def _by_name(records: Sequence[Record]) -> Iterator[tuple[Any, list[Any]]]:
    dicts = [record if type(record) is dict else dict(record) for record in records]
    orders = dict.fromkeys(map(tuple, dicts))
    if len(orders) == 1:
        # One pass over each record is kinder to the cache than one for each name.
        return zip(dicts[0], map(list, zip(*map(dict.values, dicts), strict=True)), strict=True)
    names = dict.fromkeys(itertools.chain.from_iterable(orders))
    return ((name, list(map(dict.get, dicts, itertools.repeat(name)))) for name in names)


def _plain(value: Any) -> Any:
    if isinstance(value, pa.Array):
        return pa.scalar(value, pa.list_(value.type))
    if hasattr(value, "__array__") and not isinstance(value, np.generic):
        value = np.asarray(value)
        if value.dtype.byteorder == ">":
            value = value.astype(value.dtype.newbyteorder("="))
        return value if value.ndim else value[()]
    return value


def _joined(values: list[bytes]) -> pa.Array | None:
    """Arrow would copy large values several times, as its buffer doubles."""
    offsets = np.cumsum([0, *map(len, values)])
    if offsets[-1] > np.iinfo(np.int32).max:
        return None
    buffers = [None, pa.py_buffer(offsets.astype(np.int32)), pa.py_buffer(b"".join(values))]
    return pa.Array.from_buffers(pa.binary(), len(values), buffers)


def _column(name: str, values: list[Any]) -> pa.Array:
    only_bytes = bool(values) and all(type(value) is bytes for value in values)
    if only_bytes and (joined := _joined(values)) is not None:
        return joined
    try:
        return pa.array(values)
    except _UNFIT:
        pass
    try:
        try:
            return pa.array(_alike(values))
        except _UNFIT:
            return pa.array(list(map(with_map_entries, values)))
    except _UNFIT as error:
        kinds = " and ".join(sorted({type(value).__name__ for value in values if value is not None}))
        raise DataError(
            f'feature "{name}" holds {kinds}, which one feature cannot store ({error}). '
            "Give it numbers, text, bytes, or lists of one of those."
        ) from None


def with_map_entries(value: Any) -> Any:
    """Arrow gives a map to Python as a list of pairs, and does not take that back. Pairs become `key` and `value`."""
    if isinstance(value, dict):
        return {name: with_map_entries(each) for name, each in value.items()}
    if not isinstance(value, list):
        return value
    pairs = all(type(each) is tuple and len(each) == 2 for each in value)
    return [with_map_entries({"key": each[0], "value": each[1]} if pairs else each) for each in value]


def _alike(values: list[Any]) -> list[Any]:
    """Python's own types throughout, and lists throughout if there is one."""

    def python(value: Any) -> Any:
        if isinstance(value, pa.Scalar):
            value = value.as_py()
        elif isinstance(value, np.ndarray | np.generic):
            value = value.tolist()
        if isinstance(value, list | tuple):
            return [python(item) for item in value]
        if isinstance(value, str) and not value.isascii():
            # A file name that is not UTF-8 keeps its bytes.
            data = value.encode("utf-8", "surrogateescape")
            return value if data.decode("utf-8", "replace") == value else data
        return int(value) if isinstance(value, bool) else value

    values = [python(value) for value in values]
    if any(isinstance(value, list) for value in values):
        return [value if value is None or isinstance(value, list) else [value] for value in values]
    return values


def _checked(record: Record) -> Record:
    try:
        table_of([record])
    except DataError as error:
        raise Rejected("a value cannot be stored", str(error)) from None
    return record
