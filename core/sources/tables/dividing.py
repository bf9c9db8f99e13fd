"""Puts rows into splits, a run at a time."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.index.splits import DEFAULT_SPLIT, SPLIT_NAME, SplitOptions, assign, ranks_within_class
from tfshard.core.records.batch import Assignment
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.nested import true_at
from tfshard.core.records.storable import as_float64, storable_table
from tfshard.core.sources.tables.column_types import as_text
from tfshard.core.sources.tables.columns import Columns
from tfshard.core.sources.tables.rows import Rows, shown

_CLASS_BITS = np.uint64(24)


@dataclass(frozen=True)
class Divider:
    """For --stratify, rows lie on a line by class and then by key, and `codes[i]` holds from `edges[i]` on."""

    options: SplitOptions
    columns: Columns
    edges: Hashes | None = None
    codes: NDArray[np.int32] | None = None

    def __call__(self, rows: Rows, split: str | None) -> Assignment:
        """Rejects the rows whose --split-column names no split."""
        named = self._named(rows, split)
        if not any(map(self.options.divides, named.names)):
            return named
        if self.edges is None or self.codes is None:
            return assign(self.options, len(rows.numbers), self._keys(rows), named)
        # `assign` lists the shares first, so their codes can be put in its place.
        places = self._places(rows)
        splits = assign(replace(self.options, stratify=False), len(places), places, named)
        free = named.codes == named.names.index(DEFAULT_SPLIT)
        splits.codes[free] = self.codes[np.maximum(np.searchsorted(self.edges, places[free], "right"), 1) - 1]
        return splits

    def stratified(self, everything: Iterable[tuple[Rows, str | None]]) -> "Divider":
        places, labels = [np.empty(0, np.uint64)], [np.empty(0, np.uint64)]
        for rows, split in everything:
            named = self._named(rows, split)
            if DEFAULT_SPLIT in named.names:
                free = named.codes == named.names.index(DEFAULT_SPLIT)
                places.append(self._places(rows)[free])
                labels.append(_hashes(rows, self.columns.label)[free])
        every = np.concatenate(places)
        place, first = np.unique(every, return_index=True)
        points = ranks_within_class(every, np.concatenate(labels))[first]
        shares = np.cumsum([share for _, share in self.options.shares])[:-1]
        codes = np.searchsorted(shares, points, "right").astype(np.int32)
        changes = np.flatnonzero(np.diff(codes, prepend=-1))
        return replace(self, edges=place[changes], codes=codes[changes]) if len(place) else self

    def _places(self, rows: Rows) -> Hashes:
        hashes = salted(self._keys(rows), "split", self.options.seed)
        if self.columns.key:
            return hashes
        return _hashes(rows, self.columns.label) << (np.uint64(64) - _CLASS_BITS) | hashes >> _CLASS_BITS

    def _keys(self, rows: Rows) -> Hashes:
        """Without a key, the row's content less its label, with 1 and 1.0 alike, so that little can move it."""
        if self.columns.key:
            return _hashes(rows, self.columns.key)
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


def _texts(rows: Rows, name: str | None) -> pa.Array:
    column = rows.columns.get(name or "")
    return pa.nulls(len(rows.numbers), pa.string()) if column is None else as_text(column)


def _hashes(rows: Rows, name: str | None) -> Hashes:
    """Of the column as text, so that a group is the same in every format and under any name."""
    rows = replace(rows, columns=rows.columns | rows.hashed_as)
    column = rows.columns.get(name or "")
    binary = column is not None and "binary" in str(column.type)
    return hash_rows(storable_table(pa.table({"key": column if binary else _texts(rows, name)})))


def _canonical(column: pa.Array) -> pa.Array:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return as_float64(column).view(pa.int64())
    return column
