"""The second pass over the index: the order of its rows, --limit, and each row's split."""

import heapq
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.hashing import hash_texts, salted
from tfshard.core.base.units import counted
from tfshard.core.index.census import Census, Keying
from tfshard.core.index.copies import leak_warnings
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import HASH, Flow, Summary, joined
from tfshard.core.index.grouping import hashes_of, keyed, values_by_hash
from tfshard.core.index.items import items_in, with_columns
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, Splitter
from tfshard.core.records.batch import Assignment


@dataclass(frozen=True)
class Arrangement:
    """Of the rows that --limit leaves."""

    size: int
    splits: tuple[str, ...]
    warnings: tuple[str, ...]


def arrange(
    rows: Flow[pa.Table],
    census: Summary[Census],
    shuffle: Summary[bool],
    options: SplitOptions,
    limit: int | None,
    keying: Keying,
    fit: Callable[[SplitOptions, Summary[Any], Flow[pa.Table]], Summary[Splitter]],
) -> tuple[Flow[pa.Table], Summary[Arrangement]]:
    """The rows with their final `order` and `split`, as a kept flow."""
    rows = rows.map(lambda table, on: [_shuffled(table, options.seed) if on else table], shuffle)
    if limit:
        # Cut after the shuffle, so that a trial run sees every class.
        first = rows.map(lambda table: [table["order"].to_pylist()])
        last = first.summary(lambda parts: heapq.nsmallest(limit, joined(parts))).map(lambda few: few[-1:])
        rows = rows.map(lambda table, last: [table.filter(pc.less_equal(table["order"], last[0]))], last)
    rows = rows.map(lambda table, census: [_in_sequence(table, census)] * bool(len(table)), census)
    if options.stratify and keying.objects:
        labels = rows.map(_labels).summary(Counts.sum)
        rows = rows.map(_by_rarest_label, labels).kept()
    splitter = fit(options, census, rows.map(lambda table: _divided(table, options)))
    named, rows = rows, rows.map(_assigned, splitter).kept()

    totals = rows.map(_totals).summary(Counts.sum)
    warnings = leak_warnings(rows, totals)
    if options.group_by:
        groups = named.map(_named_groups, splitter, census).grouped().map(_parted).summary(Counts.sum)
        warnings = groups.map(lambda counts, leaks: _parted_warnings(counts) + leaks, warnings)
    return rows, totals.map(
        lambda counts, fitted, lines: Arrangement(
            counts["bytes"], tuple(sorted(counts.of("split"))), (*fitted.warnings, *lines)
        ),
        splitter,
        warnings,
    )


def _shuffled(rows: pa.Table, seed: int) -> pa.Table:
    """By a hash of the key, so that adding an input does not reorder the others."""
    keys = pa.py_buffer(salted(hashes_of(rows), "order", seed).astype(">u8"))
    return with_columns(
        rows, order=pa.Array.from_buffers(pa.binary(8), len(rows), [None, keys]).cast(pa.binary())
    )


def _in_sequence(rows: pa.Table, census: Census) -> pa.Table:
    """What can only be read from front to back is read so. The records are then shuffled instead."""
    if not census.counts["sequential"]:
        return rows
    places = rows["sequence"].fill_null(b"\0")
    return with_columns(rows, order=pc.binary_join_element_wise(places, rows["order"], b"").combine_chunks())


def _labels(rows: pa.Table) -> Iterator[Counts]:
    counts = Counts()
    counts.numbers.update(label for item in items_in(rows) for label in item.labels)
    yield counts


def _by_rarest_label(rows: pa.Table, images: Counts) -> Iterator[pa.Table]:
    """An image counts for its rarest class, which is the one that a random split would treat worst."""
    rarest = (min(item.labels, key=lambda each: (images[each], each), default="") for item in items_in(rows))
    yield with_columns(rows, stratum=hash_texts(rarest))


def _named(rows: pa.Table) -> Assignment:
    coded = rows["split"].fill_null(DEFAULT_SPLIT).combine_chunks().dictionary_encode()
    return Assignment(tuple(coded.dictionary.to_pylist()), coded.indices.to_numpy())


def _divided(rows: pa.Table, options: SplitOptions) -> Iterator[pa.Table]:
    free = rows.filter(options.divides_each(_named(rows)))
    yield pa.table({HASH: free["group"], "stratum": free["stratum"], "order": free["order"]})


def _assigned(rows: pa.Table, splitter: Splitter) -> Iterator[pa.Table]:
    splits = splitter(_named(rows), hashes_of(rows, "group"), hashes_of(rows, "stratum"))
    yield with_columns(rows, split=pa.array(splits.names, pa.string()).take(splits.codes))


def _totals(rows: pa.Table) -> Iterator[Counts]:
    counts = Counts()
    counts.add("rows", len(rows))
    counts.add("bytes", int(np.sum(rows["size"].to_numpy())))
    for split in rows["split"].unique().to_pylist():
        counts.add(("split", split))
    yield counts


def _named_groups(rows: pa.Table, splitter: Splitter, census: Census) -> Iterator[pa.Table]:
    if set(census.counts.of("split")) - {None, DEFAULT_SPLIT}:
        items = items_in(next(_assigned(rows, splitter)))
        pairs = {(item.group, item.split) for item in items if item.group is not None and not item.problem}
        yield keyed(hash_texts(group for group, _ in pairs), pairs)


def _parted(table: pa.Table) -> Iterator[Counts]:
    counts = Counts()
    found: Any = ((pairs[0][0], sorted({split for _, split in pairs})) for pairs in values_by_hash(table))
    counts.add_each("parted", (each for each in found if len(each[1]) > 1))
    yield counts


def _parted_warnings(counts: Counts) -> list[str]:
    if not counts["parted"]:
        return []
    group, splits = counts.first("parted")
    return [
        f"the source itself puts {counted(counts['parted'], 'group')} in more than one split, such as {group} "
        f"({', '.join(splits)}). --group-by moves nothing out of a named split."
    ]
