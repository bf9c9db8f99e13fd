"""Which split a record that is already encoded belongs to."""

import posixpath
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.base.hashing import Hashes
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, Splitter, group_in, key_text
from tfshard.core.records.batch import Assignment
from tfshard.core.records.framing import FOOTER, Framed

FILE_NAME = "image/filename"


@dataclass(frozen=True)
class Divider:
    """By default a picture goes by its file name, as when it was converted, and anything else by its bytes."""

    splitter: Splitter

    def __post_init__(self) -> None:
        if self.options.stratify:
            raise UsageError("--stratify needs the source that the records were made from. Leave it out.")
        if self.options.split_like and not self.options.like:
            raise UsageError("split_like cannot be used here. Write the dataset, then reshard it with that.")

    @property
    def options(self) -> SplitOptions:
        return self.splitter.options

    def moves(self, split: str | None) -> bool:
        return bool(self.options.split_column) or self.options.divides(split)

    def __call__(self, records: Framed, table: pa.Table, split: str | None, path: str) -> Assignment:
        options = self.options
        if options.split_column:
            named = Assignment.of(_texts(table, options.split_column, path))
        else:
            named = Assignment((split or DEFAULT_SPLIT,), np.zeros(len(records), np.int32))
        hashed = self.moves(split) and options.divides(None)
        return self.splitter(named, self.keys(records, table, path) if hashed else None)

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
            f'a record in {path} has no "{name}" to decide its split.{nearest(name, set(table.column_names) - {name})} '
            "Name a feature that every record has."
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
