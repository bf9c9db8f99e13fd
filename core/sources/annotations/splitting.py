"""Puts annotated images into splits."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import Rejected, UsageError, nearest
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.units import counted
from tfshard.core.index.flow import HASH
from tfshard.core.index.items import position_of
from tfshard.core.index.local_flow import Workers, value_of
from tfshard.core.index.splits import DEFAULT_SPLIT, SPLIT_NAME, SplitOptions, Splitter, group_in
from tfshard.core.records.batch import Assignment
from tfshard.core.sources.annotations.entries import Entry, Remarks
from tfshard.core.sources.splitting import splitter_for


def assign_splits(entries: Sequence[Entry], options: SplitOptions, remarks: Remarks) -> None:
    if options.split_column:
        _name_by_column(entries, options.split_column)
    if options.divides(None) and not any(options.divides(entry.split) for entry in entries):
        found = ", ".join(sorted({str(entry.split) for entry in entries}))
        raise UsageError(f"--split and --folds divide the split train, and the source has only {found}.")
    named = Assignment.of([entry.split or DEFAULT_SPLIT for entry in entries])
    hashed = options.divides(None) or options.key or options.group_by
    keys = Splitter(options).hashes(_keys(entries, options)) if hashed else None
    strata = hash_texts(_rarest_labels(entries)) if options.stratify else None

    def inputs(_: None) -> Any:
        table = pa.table(
            {
                HASH: keys,
                "stratum": keys if strata is None else strata,
                "order": list(map(position_of, range(len(entries)))),
            }
        )
        yield table.filter([options.divides(entry.split) for entry in entries])

    start = Workers().known(None)
    splitter = value_of(splitter_for(options, start, start.flow(inputs)))
    splits = splitter(named, keys, strata)
    remarks.warnings.extend(splitter.warnings)
    for entry, code in zip(entries, splits.codes.tolist(), strict=True):
        entry.split = splits.names[code]
    if len(splits.names) > 1:
        places = {(entry.file.path, entry.split) for entry in entries if entry.file and not entry.problem}
        if shared := sum(count > 1 for count in Counter(path for path, _ in places).values()):
            remarks.warnings.append(f"the source puts {counted(shared, 'image')} in more than one split.")


def _name_by_column(entries: Sequence[Entry], column: str) -> None:
    for entry, value in zip(entries, _values(entries, column), strict=True):
        if value is not None and SPLIT_NAME.fullmatch(str(value)):
            entry.split = str(value)
        elif not entry.problem:
            entry.problem = Rejected("no split", f'"{column}" holds {value!r}, which cannot name one')


def _keys(entries: Sequence[Entry], options: SplitOptions) -> list[str]:
    names = [posixpath.basename(entry.name) for entry in entries]
    column = options.key or options.group_by
    if column is None:
        return names
    if options.key or column in _columns(entries):
        return [
            name if value is None else entry.hashed_as or str(value)
            for entry, name, value in zip(entries, names, _values(entries, column), strict=True)
        ]
    try:
        expression = re.compile(column)
    except re.error as error:
        raise UsageError(f"--group-by {column} is neither a key nor a regular expression: {error}.") from None
    groups = [group_in(entry.name, expression) for entry in entries]
    if all(group is None for group in groups):
        raise UsageError(f"--group-by {column} is not a key, and matches no file name, such as {names[0]}.")
    for entry, group in zip(entries, groups, strict=True):
        if group is None and not entry.problem:
            entry.problem = Rejected("no group", f"--group-by {column} does not match its name")
    return [group or "" for group in groups]


def _columns(entries: Sequence[Entry]) -> set[str]:
    return {name for entry in entries for name in entry.features or ()}


def _values(entries: Sequence[Entry], column: str) -> list[Any]:
    if column not in (columns := _columns(entries)):
        raise UsageError(
            f'the annotations have no extra key "{column}" to split by.{nearest(column, columns)}'
        )
    return [(entry.features or {}).get(column) for entry in entries]


def _rarest_labels(entries: Sequence[Entry]) -> Any:
    """An image counts for its rarest class, which is the one that a random split would treat worst."""
    sets = [entry.labels() for entry in entries]
    images = Counter(label for each in sets for label in each)
    return np.array([min(each, key=lambda label: (images[label], label), default="") for each in sets])
