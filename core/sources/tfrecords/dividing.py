"""Which split a record that is already encoded belongs to."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import Hashes
from tfshard.core.index.flow import HASH
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, Splitter, group_in, key_text
from tfshard.core.reading.parsing import column_form
from tfshard.core.records.batch import Assignment
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.framing import FOOTER, Framed
from tfshard.core.records.nested import Lists, whole

FILE_NAME = "image/filename"


@dataclass(frozen=True)
class Divider:
    """By default a picture goes by its file name, as when it was converted, and anything else by its bytes."""

    splitter: Splitter
    label: str | None = None
    rarest_first: tuple[int | bytes, ...] = ()

    def __post_init__(self) -> None:
        if self.options.stratify and not self.label:
            raise UsageError(
                "--stratify needs a label, and the records have none. Name its feature with --label."
            )
        if self.options.split_like and not self.options.like:
            raise UsageError("split_like cannot be used here. Write the dataset, then reshard it with that.")

    @property
    def options(self) -> SplitOptions:
        return self.splitter.options

    def moves(self, split: str | None) -> bool:
        return bool(self.options.split_column) or self.options.divides(split)

    @property
    def names(self) -> set[str]:
        """The features that it may look at."""
        options = self.options
        return set(filter(None, (options.split_column, options.key, options.group_by, FILE_NAME, self.label)))

    def __call__(self, records: Framed, table: pa.Table, split: str | None, path: str) -> Assignment:
        named = self._named(table, len(records), split, path)
        if not (self.moves(split) and self.options.divides(None)):
            return self.splitter(named, None)
        return self.splitter(
            named, self.keys(records, table, path), self._strata(table) if self.options.stratify else None
        )

    def inputs(self, records: Framed, table: pa.Table, split: str | None, path: str) -> pa.Table:
        """What a splitter is fitted to. Of the classes in one group, any may be the first."""
        free = self.options.divides_each(self._named(table, len(records), split, path))
        strata = self._strata(table)
        order = pa.array(strata).view(pa.binary(8)).cast(pa.binary())
        return pa.table({HASH: self.keys(records, table, path), "stratum": strata, "order": order}).filter(
            free
        )

    def _named(self, table: pa.Table, count: int, split: str | None, path: str) -> Assignment:
        if column := self.options.split_column:
            return Assignment.of(_texts(table, column, path))
        return Assignment((split or DEFAULT_SPLIT,), np.zeros(count, np.int32))

    def _strata(self, table: pa.Table) -> Hashes:
        """A record with several labels counts for its rarest, which a random split would treat worst."""
        if self.label not in table.column_names or not column_form(table[self.label].type)[0]:
            return np.zeros(table.num_rows, np.uint64)
        lists, values = Lists.open(whole(table[self.label]))
        hashes, counts = hash_rows(pa.table({"key": values})), np.diff(lists.offsets)
        if counts.max() > 1:
            ranks = pc.index_in(values, pa.array(self.rarest_first, values.type)).fill_null(0).to_numpy()
            hashes = hashes[np.lexsort((hashes, ranks, np.repeat(np.arange(len(counts)), counts)))]
        return np.where(counts > 0, np.append(hashes, np.uint64(0))[lists.offsets[:-1]], np.uint64(0))

    def keys(self, records: Framed, table: pa.Table, path: str) -> Hashes:
        groups = self.groups(table, path)
        if groups is not None:
            return self.splitter.hashes(groups)
        # Each record ends in the CRC of its bytes, which with its length is a hash that costs nothing.
        footers = records.data[records.offsets[1:, None] + np.arange(-FOOTER, 0)].view("<u4")[:, 0]
        return footers.astype(np.uint64) | np.diff(records.offsets).astype(np.uint64) << np.uint64(32)

    def groups(self, table: pa.Table, path: str) -> list[str] | None:
        """None where the records' bytes decide."""
        chosen = self.options.key or self.options.group_by
        has_names = FILE_NAME in table.column_names and not table[FILE_NAME].null_count
        if chosen and has_names and self.options.group_by and chosen not in table.column_names:
            return [_group(chosen, name, path) for name in _texts(table, FILE_NAME, path)]
        if chosen in table.column_names and self.options.like and "float" in str(table[chosen].type):
            # As a table spells them, where ids are decimals if one is missing: 7, not 7.0.
            table = pa.table({chosen: table[chosen].cast(pa.large_list(pa.string()))})
        if chosen:
            return _texts(table, chosen, path)
        return list(map(posixpath.basename, _texts(table, FILE_NAME, path))) if has_names else None


def _texts(table: pa.Table, name: str, path: str) -> list[str]:
    rows: list[Any] = table[name].to_pylist() if name in table.column_names else [None]
    if not all(rows):
        raise DataError(
            f'a record in {path} has no "{name}" to decide its split. Name a feature that every record has.'
        )
    return [",".join(map(key_text, row)) for row in rows]


def _group(pattern: str, name: str, path: str) -> str:
    try:
        group = group_in(name, re.compile(pattern))
    except re.error as error:
        raise UsageError(
            f"--group-by {pattern} is neither a feature nor a regular expression: {error}."
        ) from None
    if group is None:
        raise DataError(
            f"--group-by {pattern} is not a feature, and does not match the name {name} in {path}."
        )
    return group
