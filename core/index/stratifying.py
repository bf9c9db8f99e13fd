"""--stratify, in memory that grows with the classes and not with the inputs.

The keys of each class are sorted by their places, and each split gets its share of them. No worker sorts a
whole class: the inputs are counted in cells, each a class and a range of places, and only the cells in which a
share ends are looked into.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.index.balancing import GroupCounts, balanced
from tfshard.core.index.flow import HASH, Flow, Summary, joined
from tfshard.core.index.grouping import hashes_of, run_starts
from tfshard.core.index.items import with_columns
from tfshard.core.index.splits import Hashing, Placed, SplitOptions, Splitter, find_sorted

# A cell holds a 256th of a class, which one worker sorts. More would make the counts of many classes large.
_RANGE_BITS = np.uint64(8)
_WITHIN_BITS = np.uint64(64) - _RANGE_BITS
# A batch in which no key has more inputs than this is not worth merging.
_FEW_REPEATS = 8

_Counted = tuple[Hashes, NDArray[np.int64]]
"""Sorted cells, and how many inputs each has."""


def fit_splitter(
    options: SplitOptions, start: Summary[Any], inputs: Flow[pa.Table], hashing: Hashing = "text"
) -> Summary[Splitter]:
    """Only --stratify runs `inputs`, and once.

    Args:
        inputs: Those that may be divided: the `hash` of each one's group, its `stratum`, and its `order`.
    """
    plain = Splitter(options, hashing)
    if not options.stratify:
        return start.map(lambda _: plain)
    keys = inputs.map(functools.partial(_with_places, plain))
    if options.group_by:
        counts = keys.map(lambda table: [GroupCounts.of(hashes_of(table), hashes_of(table, "stratum"))])
        return counts.summary(GroupCounts.sum).map(
            lambda each: replace(plain, placed=balanced(each, options))
        )
    if not plain.keys_have_one_class:
        keys = keys.map(lambda table: [_merged(table)]).grouped().map(_in_first_class)
    keys = keys.kept()
    cuts = keys.map(_counted).summary(_sum).map(lambda counted: _Cuts.of(counted, plain.edges))
    found = keys.map(_in_cut_cells, cuts).grouped().map(_thresholds, cuts).summary(joined)
    splitter = found.map(lambda thresholds: _with_thresholds(plain, thresholds))
    if plain.keys_have_one_class:
        return splitter
    return splitter.map(_with_exceptions, keys.map(_exceptions, splitter).summary(joined))


def _with_places(splitter: Splitter, inputs: pa.Table) -> Iterator[pa.Table]:
    if len(inputs):
        strata = hashes_of(inputs, "stratum")
        keys = pa.table({HASH: splitter.places(hashes_of(inputs), strata), "stratum": strata})
        if not splitter.keys_have_one_class:
            keys = keys.append_column("order", inputs["order"])
            keys = keys.append_column("size", pa.array(np.ones(len(keys), np.int64)))
        yield keys


def _sizes(keys: pa.Table) -> NDArray[np.int64]:
    return keys["size"].to_numpy() if "size" in keys.column_names else np.ones(len(keys), np.int64)


def _merged(keys: pa.Table) -> pa.Table:
    """One row for each key and class, so that a key with very many inputs does not swamp a worker."""
    places = np.sort(hashes_of(keys))
    if not (places[_FEW_REPEATS:] == places[:-_FEW_REPEATS]).any():
        return keys
    keys = keys.sort_by([(name, "ascending") for name in (HASH, "stratum", "order")])
    starts = np.union1d(run_starts(places), run_starts(hashes_of(keys, "stratum")))
    return with_columns(keys.take(starts), size=np.diff(starts, append=len(keys)))


def _in_first_class(keys: pa.Table) -> Iterator[pa.Table]:
    """All inputs of a key count for the `stratum` of its first. `own` is the one that each will come with."""
    starts = run_starts(hashes_of(keys))
    if len(starts) < len(keys):
        keys = keys.sort_by([(HASH, "ascending"), ("order", "ascending")])
    own = hashes_of(keys, "stratum")
    first = np.repeat(own[starts], np.diff(starts, append=len(keys)))
    yield pa.table({HASH: keys[HASH], "stratum": first, "size": keys["size"], "own": own})


def _cells(keys: pa.Table) -> Hashes:
    classes = salted(hashes_of(keys, "stratum"), "cell", 0) >> _RANGE_BITS
    return classes << _RANGE_BITS | hashes_of(keys) >> _WITHIN_BITS


def _counted(keys: pa.Table) -> Iterator[_Counted]:
    yield _sum([(_cells(keys), _sizes(keys))])


def _sum(parts: list[_Counted]) -> _Counted:
    if not parts:
        return np.empty(0, np.uint64), np.empty(0, np.int64)
    cells, sizes = map(np.concatenate, zip(*parts, strict=True))
    # Counts are sorted already, and a stable sort merges such runs quickly.
    order = np.argsort(cells, kind="stable" if len(parts) > 1 else None)
    starts = run_starts(cells[order])
    return cells[order[starts]], np.add.reduceat(sizes[order], starts)


@dataclass(frozen=True)
class _Cuts:
    """The cells in which a share ends, sorted, each once for every share that does.

    Attributes:
        shares: Which share that is. It ends at `edges[share]`.
        before: How many inputs of the class precede the cell, of `totals` in all.
    """

    cells: Hashes
    shares: NDArray[np.intp]
    before: NDArray[np.int64]
    totals: NDArray[np.int64]
    edges: NDArray[np.float64]

    @classmethod
    def of(cls, counted: _Counted, edges: NDArray[np.float64]) -> "_Cuts":
        cells, sizes = counted
        running = np.concatenate([[0], np.cumsum(sizes)])
        bounds = running[np.append(run_starts(cells >> _RANGE_BITS), len(cells))]
        firsts, totals = (np.repeat(each, len(edges)) for each in (bounds[:-1], np.diff(bounds)))
        shares = np.arange(len(totals)) % len(edges)
        ranks = np.minimum((edges[shares] * totals).astype(np.int64), totals - 1)
        at = np.searchsorted(running, firsts + ranks, "right") - 1
        return cls(cells[at], shares, running[at] - firsts, totals, edges)


def _in_cut_cells(keys: pa.Table, cuts: _Cuts) -> Iterator[pa.Table]:
    cells = _cells(keys)
    found, _ = find_sorted(cuts.cells, cells)
    if found.any():
        columns = cells, hashes_of(keys), hashes_of(keys, "stratum"), _sizes(keys)
        yield pa.table([column[found] for column in columns], [HASH, "place", "stratum", "size"])


def _thresholds(keys: pa.Table, cuts: _Cuts) -> Iterator[list[tuple[int, int, int]]]:
    """For each cut in these cells: its class, its share, and the first place that lies beyond that share."""
    cells, places, strata, sizes = (column.to_numpy() for column in keys.columns)
    starts, found = run_starts(cells), []
    for start, stop in zip(starts, [*starts[1:], len(cells)], strict=True):
        own, counts = _sum([(places[start:stop], sizes[start:stop])])
        middles = np.cumsum(counts) - counts / 2
        last_of_range = int(own[0]) | (1 << int(_WITHIN_BITS)) - 1
        for cut in range(*(np.searchsorted(cuts.cells, cells[start], side) for side in ("left", "right"))):
            share = int(cuts.shares[cut])
            at = np.searchsorted((cuts.before[cut] + middles) / cuts.totals[cut], cuts.edges[share])
            found.append((int(strata[start]), share, int(own[at]) if at < len(own) else last_of_range))
    yield found


def _with_thresholds(splitter: Splitter, found: list[tuple[int, int, int]]) -> Splitter:
    table = np.array(sorted(found), np.uint64).reshape(-1, len(splitter.edges), 3)
    return replace(splitter, strata=table[:, 0, 0].copy(), thresholds=table[:, :, 2].copy())


def _exceptions(keys: pa.Table, splitter: Splitter) -> Iterator[list[tuple[int, int]]]:
    """The keys that the thresholds of their several classes would part. Thresholds lie close, so they are few."""
    places, first, own = (hashes_of(keys, name) for name in (HASH, "stratum", "own"))
    if (mixed := first != own).any():
        places = places[mixed]
        codes = splitter.by_shares(places, first[mixed])
        parted = codes != splitter.by_shares(places, own[mixed])
        yield list(zip(places[parted].tolist(), codes[parted].tolist(), strict=True))


def _with_exceptions(splitter: Splitter, exceptions: list[tuple[int, int]]) -> Splitter:
    places, codes = np.array(sorted(set(exceptions)), np.uint64).reshape(-1, 2).T
    return replace(splitter, placed=Placed(places.copy(), codes.astype(np.int32)))
