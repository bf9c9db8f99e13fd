"""Which split each image belongs to."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from tfshard.core.base.errors import Rejected, UsageError, nearest
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.units import counted
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, assign, group_in
from tfshard.core.records.batch import Assignment
from tfshard.core.sources.images.contents import content_hashes
from tfshard.core.sources.images.inventory import Entry, Inventory
from tfshard.core.sources.images.names import file_name

_ENOUGH_NAMES = 1000
"""With fewer distinct names than this, repeated names make the shares noticeably rough."""


def group_by_pattern(inventory: Inventory, pattern: str) -> None:
    """The group is what the expression captures or, with no brackets, matches."""
    hint = nearest(pattern, inventory.columns)
    try:
        expression = re.compile(pattern)
    except re.error as error:
        raise UsageError(
            f"--group-by {pattern} is neither a column nor a regular expression: {error}."
        ) from None
    entries = [entry for entry in inventory.entries if not entry.problem]
    for entry in entries:
        if (group := group_in(entry.name or "", expression)) is not None:
            entry.group = group
        else:
            entry.problem = Rejected("no group", f"--group-by {pattern} does not match its name")
    groups = {entry.group for entry in entries if not entry.problem}
    if entries and (not groups or (len(groups) == 1 and len(entries) > 2 and pattern in groups)):
        raise UsageError(
            f"--group-by {pattern} is not a column, and as a regular expression it finds no groups in names "
            f"such as {file_name(entries[0].name or entries[0].key)}.{hint} "
            r"To make 10_left and 10_right one group, give '^(\d+)_'."
        )


def divide(entries: Sequence[Entry], options: SplitOptions, warnings: list[str]) -> list[str]:
    if options.stratify and not any(entry.label is not None for entry in entries):
        raise UsageError("--stratify needs classes, and these images have none. Leave it out, or label them.")
    free = [entry for entry in entries if options.divides(entry.split)]
    if len(options.shares) > 1 and not free:
        named = ", ".join(sorted({str(entry.split) for entry in entries}))
        raise UsageError(f"--split and --folds divide the split train, and the source has only {named}.")
    keys = labels = None
    if free:
        texts = _keys(entries, options)
        keys = hash_texts(texts)
        warnings += _rough_shares(free, options)
    if options.stratify:
        # Several labels are stratified by their combination.
        labels = np.array([repr(sorted(e.label) if isinstance(e.label, tuple) else e.label) for e in entries])
    named_splits = Assignment.of([entry.split or DEFAULT_SPLIT for entry in entries])
    assignment = assign(options, len(entries), keys, named_splits, labels)
    splits = [assignment.names[code] for code in assignment.codes.tolist()]
    if options.group_by:
        warnings += _divided_groups(entries, splits)
    return splits


def _keys(entries: Sequence[Entry], options: SplitOptions) -> list[str]:
    # cat/1.jpg and dog/1.jpg would move together, and --stratify promises exact shares instead of stability.
    keys = [
        entry.group
        if entry.group is not None
        else entry.name and (entry.name if options.stratify else file_name(entry.name))
        for entry in entries
    ]
    nameless = [
        at
        for at, key in enumerate(keys)
        if key is None and entries[at].files and options.divides(entries[at].split)
    ]
    for at, found in zip(nameless, content_hashes([entries[at].files[0] for at in nameless]), strict=True):
        keys[at] = found
    return [entry.key if key is None else key for entry, key in zip(entries, keys, strict=True)]


def _rough_shares(free: Sequence[Entry], options: SplitOptions) -> list[str]:
    if options.stratify or options.key or options.group_by:
        return []
    paths = {entry.name for entry in free if entry.name}
    distinct = len(set(map(file_name, paths)))
    if distinct * 4 > len(paths) or distinct >= _ENOUGH_NAMES or not paths:
        return []
    return [
        f"a file's name decides its split, and {len(paths):,} images have only {counted(distinct, 'name')}, so the "
        "shares are rough. To split by the whole path, give --group-by '.*/.*'."
    ]


def _divided_groups(entries: Sequence[Entry], splits: Sequence[str]) -> list[str]:
    splits_of = defaultdict(set)
    for entry, split in zip(entries, splits, strict=True):
        if entry.group is not None and not entry.problem:
            splits_of[entry.group].add(split)
    divided = sorted(group for group, found in splits_of.items() if len(found) > 1)
    if not divided:
        return []
    return [
        f"the source itself puts {counted(len(divided), 'group')} in more than one split, such as {divided[0]} "
        f"({', '.join(sorted(splits_of[divided[0]]))}). --group-by moves nothing out of a named split."
    ]
