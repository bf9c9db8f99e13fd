"""What the splitter needs to know of rows: the hashes of their keys and classes, and the splits that they name."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes
from tfshard.core.index.flow import HASH
from tfshard.core.index.splits import DEFAULT_SPLIT, SPLIT_NAME, Splitter
from tfshard.core.records.batch import Assignment
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.nested import true_at
from tfshard.core.records.storable import as_float64, storable_table
from tfshard.core.sources.tables.column_types import as_text
from tfshard.core.sources.tables.columns import Columns
from tfshard.core.sources.tables.rows import Rows, shown
from tfshard.core.sources.tables.timeline import Timeline, why_no_time


@dataclass(frozen=True)
class Divider:
    splitter: Splitter
    columns: Columns
    timeline: Timeline | None = None

    def __call__(self, rows: Rows, split: str | None) -> Assignment:
        """Rejects the rows whose --split-column names no split."""
        options, named = self.splitter.options, self._named(rows, split)
        if self.timeline:
            return self.timeline.divided(*self._timed(rows, named, self.timeline))
        if not any(map(options.divides, named.names)):
            return named
        return self.splitter(named, self._keys(rows), self._strata(rows) if options.stratify else None)

    def inputs(self, rows: Rows, split: str | None, place: bytes) -> pa.Table:
        """What a splitter is fitted to. `place` sorts these rows among the source's others."""
        if self.timeline:
            named, times = self._timed(rows, self._named(rows, split), self.timeline)
            return pa.table({"time": times[_in_train(named)]})
        free = self.splitter.options.divides_each(self._named(rows, split))
        inputs = {HASH: self._keys(rows), "stratum": self._strata(rows)}
        # The order would be most of what a pass keeps on disk.
        if not (self.splitter.options.stratify and self.splitter.keys_have_one_class):
            numbers = pa.py_buffer(np.arange(len(free), dtype=">u8"))
            within = pa.Array.from_buffers(pa.binary(8), len(free), [None, numbers]).cast(pa.binary())
            inputs["order"] = pc.binary_join_element_wise(place, within, b"")
        return pa.table(inputs).filter(free)

    def _timed(
        self, rows: Rows, named: Assignment, timeline: Timeline
    ) -> tuple[Assignment, NDArray[np.float64]]:
        column = rows.columns.get(self.columns.time or "", pa.nulls(len(rows.numbers)))
        times = timeline.times(column)
        lost = np.isnan(times) & _in_train(named)
        rows.reject({at: why_no_time(column, timeline.column, at) for at in np.flatnonzero(lost).tolist()})
        return Assignment(named.names, named.codes[~lost]), times[~lost]

    def _strata(self, rows: Rows) -> Hashes:
        return hash_rows(storable_table(pa.table({"key": _as_key(rows, self.columns.label)})))

    def _keys(self, rows: Rows) -> Hashes:
        """Without a key, the row's content less its label, with 1 and 1.0 alike, so that little can move it."""
        if self.columns.key:
            return self.splitter.hashes(_as_key(rows, self.columns.key))
        names = [name for name in rows.columns if name not in (self.columns.label, self.columns.split)]
        content = {
            name: _canonical(rows.hashed_as.get(name, rows.columns[name])) for name in names or rows.columns
        }
        return hash_rows(storable_table(pa.table(content) if content else rows.table))

    def _named(self, rows: Rows, split: str | None) -> Assignment:
        name = self.columns.split
        if name is None or (split and name not in rows.columns):
            return Assignment((split or DEFAULT_SPLIT,), np.zeros(len(rows.numbers), np.int32))
        texts = pc.utf8_trim(_texts(rows, name), " ").fill_null(split or "")
        unfit = pc.invert(pc.match_substring_regex(texts, f"^{SPLIT_NAME.pattern}$"))
        rows.reject(
            {int(at): ("no split", f"{shown(texts[at].as_py())} cannot name one") for at in true_at(unfit)}
        )
        coded = texts.filter(pc.invert(unfit)).dictionary_encode()
        return Assignment(tuple(coded.dictionary.to_pylist()), coded.indices.to_numpy())


def _in_train(named: Assignment) -> NDArray[np.bool_]:
    return named.matching(lambda name: name == DEFAULT_SPLIT)


def _texts(rows: Rows, name: str | None) -> pa.Array:
    column = rows.columns.get(name or "")
    return pa.nulls(len(rows.numbers), pa.string()) if column is None else as_text(column)


def _as_key(rows: Rows, name: str | None) -> pa.Array:
    """The column as text, so that a group is the same in every format and under any name."""
    rows = replace(rows, columns=rows.columns | rows.hashed_as)
    column = rows.columns.get(name or "")
    binary = column is not None and "binary" in str(column.type)
    return column if binary else _texts(rows, name)


def _canonical(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return as_float64(column).view(pa.int64())
    return column
