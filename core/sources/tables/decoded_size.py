"""How large Parquet and Arrow rows are once decoded, which their stored size does not tell.

Everything here depends on the data alone, so batches are cut alike on every runner.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.records.nested import is_list

# The most that a Parquet reader is asked for at once, even if each row is as large as the largest.
_MOST_BYTES = 32_000_000
# Columns whose rows may be of any size are measured this many rows at a time.
_MEASURED_ROWS = 32
# Ordinary text and numbers shrink less than this, and are not worth reading twice.
_PACKED = 8
_WIDTHS = {"BOOLEAN": 1, "INT32": 4, "FLOAT": 4, "BYTE_ARRAY": 4}


def decoded_bytes(rows: pa.Table | pa.RecordBatch) -> int:
    """Their size with every dictionary, run and view written out, found without doing so."""
    return sum(
        sum(int(_value_bytes(chunk).sum()) for chunk in getattr(column, "chunks", [column]))
        if _shares_values(column.type)
        else column.nbytes
        for column in rows.columns
    )


def cut(table: pa.Table, size: int) -> Iterator[tuple[pa.Table, int]]:
    """Slices of about `size` decoded bytes, each with its own. Only a single row exceeds twice that."""
    total = decoded_bytes(table)
    if total <= 2 * size or len(table) <= 1:
        yield table, total
        return
    step = max(1, size * len(table) // total)
    for start in range(0, len(table), step):
        yield from cut(table.slice(start, step), size)


def regrouped(batches: Iterable[pa.RecordBatch], size: int, rows: int) -> Iterator[pa.Table]:
    """Joins batches until they have `size` decoded bytes or `rows` rows, and cuts what is far larger."""
    held: list[pa.RecordBatch] = []
    total = count = 0
    for batch in batches:
        held.append(batch)
        total, count = total + decoded_bytes(batch), count + len(batch)
        if total >= size or count >= rows:
            table = pa.Table.from_batches(held)
            yield from (part for part, _ in cut(table, size)) if total > 2 * size else [table]
            held, total, count = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


class RowGroup:
    """Some columns of a Parquet row group. `reopen` gives its file, with the named columns as dictionaries."""

    def __init__(
        self, parquet: Any, number: int, names: Sequence[str] | None, reopen: Callable[..., Any]
    ) -> None:
        self._parquet, self._number, self._reopen = parquet, number, reopen
        group, wanted = parquet.metadata.row_group(number), set(names or ())
        self._rows = max(1, group.num_rows)
        self._chunks = {
            at: group.column(at)
            for at, path in enumerate(parquet.reader.column_paths)
            if names is None or path[0] in wanted
        }

    def usual_rows(self, size: int) -> int:
        """How many rows make `size` bytes, as far as the footer tells."""
        return max(1, size * self._rows // max(1, sum(map(self._stated_bytes, self._chunks))))

    def safe_rows(self, wanted: int, length: int) -> int:
        """How many of its first `length` rows can be read at once, up to `wanted`."""
        longest, schema = self._longest_entries(wanted), self._parquet.schema
        row_bytes, unknown = 0, []
        for at, chunk in self._chunks.items():
            repeated, entry = schema.column(at).max_repetition_level, longest.get(at, 0)
            most = self._stated_bytes(at) + entry * chunk.num_values
            if "DELTA_BYTE_ARRAY" in chunk.encodings:
                # Each value may repeat all of the one before it.
                most *= chunk.num_values
            elif not repeated:
                row_bytes += entry
                most = chunk.total_uncompressed_size if chunk.physical_type == "BYTE_ARRAY" else 0
            if most > max(_MOST_BYTES // len(self._chunks), _PACKED * chunk.total_compressed_size):
                unknown.append((at, most))
        if sum(most for _, most in unknown) > _MOST_BYTES:
            step = min(_MEASURED_ROWS, wanted, max(1, _MOST_BYTES // max(1, row_bytes)))
            row_bytes += self._measured([at for at, _ in unknown], step, length)
        return max(1, min(wanted, _MOST_BYTES // max(1, row_bytes)))

    def _stated_bytes(self, at: int) -> int:
        chunk = self._chunks[at]
        width = self._parquet.schema.column(at).length or _WIDTHS.get(chunk.physical_type, 8)
        return max(chunk.total_uncompressed_size, chunk.num_values * width)

    def _longest_entries(self, rows: int) -> dict[int, int]:
        """For each column of text or bytes that has a dictionary, a length that no entry exceeds."""
        longest = {
            at: chunk.total_uncompressed_size
            for at, chunk in self._chunks.items()
            if chunk.physical_type == "BYTE_ARRAY"
            and any("DICTIONARY" in each for each in chunk.encodings)
            and "DELTA_BYTE_ARRAY" not in chunk.encodings
        }
        if sum(longest.values()) * rows <= _MOST_BYTES:
            return longest
        reader = self._reopen(list(longest)).reader
        return {at: self._longest_entry(reader, at, bound) for at, bound in longest.items()}

    def _longest_entry(self, reader: Any, at: int, bound: int) -> int:
        """The first value that is not null brings the whole dictionary with it."""
        for step in (1, 1024):
            for batch in reader.iter_batches(step, [self._number], [at], False):
                entries = _dictionary_in(batch.column(0))
                if entries is None:
                    return bound
                if len(entries):
                    return int(_value_bytes(entries).max())
                if step == 1:
                    break
        return 0

    def _measured(self, columns: list[int], step: int, length: int) -> int:
        """The bytes of a row, where these columns are at their largest."""
        most = 0
        batches = self._parquet.reader.iter_batches(step, [self._number], columns, False)
        for _, batch in zip(range(0, length, step), batches, strict=False):
            most = max(most, batch.get_total_buffer_size())
        return most // step


def _dictionary_in(array: pa.Array) -> pa.Array | None:
    """The dictionary of a column that has one leaf."""
    if isinstance(array, pa.ExtensionArray):
        return _dictionary_in(array.storage)
    if pa.types.is_struct(array.type):
        return _dictionary_in(array.field(0))
    return _dictionary_in(array.values) if is_list(array.type) else getattr(array, "dictionary", None)


def _shares_values(kind: pa.DataType) -> bool:
    if isinstance(kind, pa.BaseExtensionType):
        return _shares_values(kind.storage_type)
    return (
        isinstance(kind, pa.DictionaryType | pa.RunEndEncodedType | pa.ListViewType | pa.LargeListViewType)
        or _is_text_view(kind)
        or any(_shares_values(kind.field(at).type) for at in range(kind.num_fields))
    )


def _is_text_view(kind: pa.DataType) -> bool:
    return pa.types.is_string_view(kind) or pa.types.is_binary_view(kind)


def _value_bytes(array: pa.Array) -> NDArray[np.int64]:
    kind, count = array.type, len(array)
    if not count:
        return np.zeros(0, np.int64)
    if isinstance(kind, pa.BaseExtensionType):
        return _value_bytes(array.storage)
    if pa.types.is_dictionary(kind):
        sizes = pa.array(_value_bytes(array.dictionary))
        return sizes.take(array.indices).fill_null(4).to_numpy()
    if pa.types.is_run_end_encoded(kind):
        first, runs = array.find_physical_offset(), array.find_physical_length()
        ends = np.minimum(array.run_ends.slice(first, runs).to_numpy(), np.int64(array.offset + count))
        return np.repeat(_value_bytes(array.values.slice(first, runs)), np.diff(ends, prepend=array.offset))
    if pa.types.is_struct(kind):
        return sum((_value_bytes(array.field(at)) for at in range(kind.num_fields)), np.ones(count, np.int64))
    if is_list(kind):
        return _list_bytes(array)
    if _is_text_view(kind):
        # A view is 16 bytes, and starts with its length.
        lengths = np.frombuffer(array.buffers()[1], np.int32, 4 * (array.offset + count))[
            4 * array.offset :: 4
        ]
        return np.where(array.is_valid().to_numpy(zero_copy_only=False), lengths, 0) + np.int64(4)
    if kind in (pa.string(), pa.binary(), pa.large_string(), pa.large_binary()):
        return pc.binary_length(array).fill_null(0).to_numpy().astype(np.int64) + 4
    return np.full(count, -(-array.nbytes // count), np.int64)


def _list_bytes(array: pa.Array) -> NDArray[np.int64]:
    if isinstance(array.type, pa.FixedSizeListType):
        starts = (np.arange(len(array)) + array.offset) * array.type.list_size
        stops = starts + array.type.list_size
    else:
        offsets = array.offsets.to_numpy().astype(np.int64)
        starts = offsets[: len(array)]
        stops = starts + array.sizes.to_numpy() if hasattr(array, "sizes") else offsets[1:]
    first = starts.min()
    ends = np.concatenate([[0], np.cumsum(_value_bytes(array.values[first : stops.max()]))])
    return ends[stops - first] - ends[starts - first] + 4
