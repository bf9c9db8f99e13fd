"""What a Python program hands over that is read from front to back, as pieces of a few megabytes."""

import itertools
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.nested import decoded, whole
from tfshard.core.records.spool import Rows
from tfshard.core.records.widening import concatenated
from tfshard.core.sources.tables.decoded_size import cut
from tfshard.core.sources.tables.in_memory import CLASSES_ARE_LABEL, as_table, column_of

PIECE_BYTES = 8_000_000
"""Of memory, roughly. A stream that ends within one piece is never written to a file."""

# What Python spends on a value in a dict or a list, and Arrow on a column of a batch, beside their content.
_VALUE_BYTES, _COLUMN_BYTES = 64, 500
_SINGLE = frozenset({bool, int, float, str, bytes, type(None)})
# Nothing tells how large rows are before they are fetched. Each request to DuckDB or Hugging Face is costly.
_FEW_ROWS, _MANY_ROWS = 64, 2048

_Item = TypeVar("_Item")


def is_stream(value: Any) -> bool:
    """False for paths, and for what is read where it lies: lists, arrays, DataFrames and Arrow tables."""
    if isinstance(value, list) and value and _is_table(value[0]):
        return True
    if isinstance(value, Sequence | Mapping | pa.Table | pa.RecordBatch) or hasattr(value, "iloc"):
        return False
    if any(hasattr(value, name) for name in ("__arrow_c_stream__", "fetchmany", "collect_batches")):
        return True
    return isinstance(value, Iterable) and not hasattr(value, "__array__")


def pieces_of(stream: Any) -> Iterator[Rows]:
    """At least one. All are lists of dicts, or all are tables."""
    items = _items(stream)
    head = list(itertools.islice(items, 1))
    items = itertools.chain(head, items)
    if head and hasattr(head[0], "iloc") and _holds_pictures(head[0]):
        items = (row for frame in items for row in _dicts_in(frame))
    elif head and _is_table(head[0]):
        return map(concatenated, _grouped(_tables(items)))
    elif head and _is_picture(head[0]):
        items = ({"images": item} for item in items)
    elif head and _is_pair(head[0]) and _is_picture(head[0][0]):
        items = ({"images": item[0], "label": item[1]} if _is_pair(item) else item for item in items)
    return _of_dicts(_grouped(map(_sized_row, items)))


def _of_dicts(pieces: Iterator[list[Any]]) -> Iterator[list[Any]]:
    """A stray item is left to the source, which may reject that one alone."""
    first = next(pieces)
    if first and not any(isinstance(row, dict) for row in first):
        raise UsageError(
            f"the source gives items of type {type(first[0]).__name__}. Give dicts, images, (image, label) pairs, "
            "DataFrames or Arrow batches. Paths go in a list."
        )
    yield first
    del first
    yield from pieces


def _is_picture(value: Any) -> bool:
    return is_pillow(value) or getattr(value, "ndim", 0) > 1


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple) and len(value) == 2


def _grouped(sized: Iterable[tuple[_Item, int]]) -> Iterator[list[_Item]]:
    group: list[_Item] = []
    total = 0
    for item, size in sized:
        if total >= PIECE_BYTES:
            yield group
            group, total = [], 0
        group.append(item)
        total += size
    yield group


def _items(stream: Any) -> Iterator[Any]:
    """Dicts or tables."""
    datasets = sys.modules.get("datasets")
    if isinstance(stream, (getattr(datasets, "Dataset", ()), getattr(datasets, "IterableDataset", ()))):
        return _from_hugging_face(stream)
    if isinstance(stream, pa.RecordBatchReader):
        return itertools.chain([pa.Table.from_batches([], stream.schema)], stream)
    if hasattr(stream, "__arrow_c_stream__"):
        if hasattr(stream, "to_arrow_reader"):  # DuckDB, whose batches would have a million rows
            return _from_reader(stream, lambda: stream.to_arrow_reader(_MANY_ROWS))
        return _from_reader(stream, lambda: pa.RecordBatchReader.from_stream(stream))
    # ADBC. A cursor of DuckDB has `to_arrow_reader` too, but that copies its whole result first.
    if hasattr(stream, "fetch_record_batch") and _column_names(stream):
        return _from_reader(stream, stream.fetch_record_batch)
    if hasattr(stream, "collect_batches"):  # a lazy frame of polars
        return iter(stream.collect_batches())
    return _from_cursor(stream) if hasattr(stream, "fetchmany") else iter(stream)


def _from_reader(stream: Any, opening: Callable[[], pa.RecordBatchReader]) -> Iterator[Any]:
    name, rows = type(stream).__name__, 0
    try:
        reader = opening()
    except (pa.ArrowException, TypeError) as error:
        raise UsageError(f"the {name} cannot be read as a table: {error}. Give it columns.") from None
    yield pa.Table.from_batches([], reader.schema)
    try:
        for batch in reader:
            rows += len(batch)
            yield batch
    except (pa.ArrowException, OSError) as error:
        cause = str(error).strip().rstrip(".")
        raise DataError(f"the {name} failed after {rows:,} rows: {cause}. Nothing was written.") from None


def _from_cursor(cursor: Any) -> Iterator[Any]:
    """DB-API's rows are tuples, unless the cursor was asked for dicts."""
    rows = (row for some in iter(lambda: list(cursor.fetchmany(_FEW_ROWS)), []) for row in some)
    head = list(itertools.islice(rows, 1))
    if head and isinstance(head[0], Mapping):
        yield from itertools.chain(head, rows)
        return
    # A cursor that lives on the server describes itself only once it has fetched.
    names = _column_names(cursor)
    for group in _grouped((row, _size(row)) for row in itertools.chain(head, rows)):
        columns = [column_of(name, [row[at] for row in group]) for at, name in enumerate(names)]
        yield pa.Table.from_arrays(columns, names)


def _column_names(cursor: Any) -> list[str]:
    if not hasattr(cursor, "description"):  # SQLAlchemy's results
        return list(cursor.keys())
    if not cursor.description:
        raise UsageError("the cursor has no rows to fetch. Execute a query on it first.")
    return [column[0] for column in cursor.description]


def _from_hugging_face(dataset: Any) -> Iterator[Any]:
    form = getattr(dataset, "format", {})
    if dataset.features is None or form.get("type") == "custom":
        # Only the dicts show what the user's function makes of a row.
        yield from dataset if form else dataset.with_format(None)
        return
    schema = dataset.features.arrow_schema
    metadata = (schema.metadata or {}) | {CLASSES_ARE_LABEL: b""}
    names = schema.names if form.get("output_all_columns", True) else form["columns"] or schema.names
    yield pa.Table.from_batches([], pa.schema(map(schema.field, names), metadata))
    files = any("binary" in str(schema.field(name).type) for name in names)
    for table in dataset.with_format("arrow").iter(_FEW_ROWS if files else _MANY_ROWS):
        yield table.select([name for name in table.column_names if name in names or name not in schema.names])


def _is_table(value: Any) -> bool:
    """A Series is more likely one row."""
    if hasattr(value, "iloc"):
        return value.ndim == 2
    return isinstance(value, pa.RecordBatch) or hasattr(value, "__arrow_c_stream__")


def _tables(items: Iterable[Any]) -> Iterator[tuple[pa.Table, int]]:
    for number, item in enumerate(items, 1):
        if not _is_table(item):
            raise UsageError(
                f"item {number:,} of the source is of type {type(item).__name__}, and the first was a table. "
                "Give tables only, or dicts only."
            )
        for part, size in cut(as_table(item), PIECE_BYTES // 2):
            yield _without_dictionaries(usable(part)), size + _COLUMN_BYTES * part.num_columns


def _without_dictionaries(table: pa.Table) -> pa.Table:
    """Every piece would repeat the whole dictionary."""
    for at, field in enumerate(table.schema):
        if pa.types.is_dictionary(field.type):
            table = table.set_column(at, field.name, decoded(whole(table.column(at))))
    return table


def _holds_pictures(frame: Any) -> bool:
    return frame.ndim == 2 and any(map(_is_picture, frame.head(_FEW_ROWS).to_numpy(object).flat))


def _dicts_in(frame: Any) -> list[dict[str, Any]]:
    return frame.rename(columns=str).astype(object).where(frame.notna().to_numpy(), None).to_dict("records")


def _sized_row(row: Any) -> tuple[Any, int]:
    """A copy, since a generator may fill the same dict, or the same array, again."""
    if type(row) is dict and _SINGLE.issuperset(map(type, row.values())):
        return row.copy(), _VALUE_BYTES * (len(row) + 1) + sum(map(operator.length_hint, row.values()))
    if isinstance(row, Mapping):
        row = {name: _copied(value) for name, value in row.items()}
    return row, _size([row])


def _copied(value: Any) -> Any:
    if type(value) in _SINGLE or isinstance(value, np.generic | pa.Array):
        return value
    if is_pillow(value):
        return pillow_file(value)
    if type(value) is list:
        return value.copy()
    if not hasattr(value, "__array__"):
        return value
    # A tensor would take its library to the workers, and perhaps all of the storage that it is a view of.
    array = np.asarray(value).copy()
    return array if array.ndim or isinstance(value, np.ndarray) else array[()]


def _size(values: Any) -> int:
    size = _VALUE_BYTES * len(values)
    if _SINGLE.issuperset(map(type, values)):
        return size + sum(map(operator.length_hint, values))
    for value in values:
        if isinstance(value, list | tuple | dict):
            size += _size(value.values() if isinstance(value, dict) else value)
        elif is_pillow(value):
            size += 4 * value.width * value.height
        else:
            size += getattr(value, "nbytes", None) or sys.getsizeof(value)
    return size
