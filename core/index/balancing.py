"""--stratify with --group-by: deals out whole groups so that each split has its share of every class.

scikit-learn's StratifiedGroupKFold gives each group in turn to the fold that leaves the classes most even. That
deal sets the marks here, for the classes and for the sizes. Moves and swaps then improve on it and on other deals.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.index.grouping import run_starts
from tfshard.core.index.splits import Placed, SplitOptions

# Beyond either of these, groups whose places begin alike are dealt out together, as one bucket.
_MAX_BUCKETS = 16_384
_MAX_COUNTS = 250_000
# Places are spread evenly, so that dropping fewer bits would join hardly any groups.
_MIN_LOW_BITS, _MAX_LOW_BITS = 44, 54
# Few groups are hard to balance and quick to deal, so they are dealt several times.
_DEALT_GROUPS = 2000
_MAX_DEALS = 8
# The swaps between two splits are weighed all at once, for this many groups of each, or fewer of many classes.
_SWAPPED_GROUPS = 48
_WEIGHED_AT_ONCE = 100_000
_MAX_STEPS = 600
# Smaller differences are rounding errors.
_TINY = 1e-7

_Codes = NDArray[np.int32]
_Floats = NDArray[np.float64]


@dataclass(frozen=True)
class GroupCounts:
    """How many inputs each bucket has of each class, sorted. While groups are few, each is a bucket."""

    buckets: Hashes
    strata: Hashes
    sizes: NDArray[np.int64]
    low_bits: int = 0

    @classmethod
    def of(cls, places: Hashes, strata: Hashes) -> "GroupCounts":
        return cls.sum([cls(places, strata, np.ones(len(places), np.int64))])

    @classmethod
    def sum(cls, parts: "list[GroupCounts]") -> "GroupCounts":
        """The buckets are the finest that the limits allow, whichever way the inputs were batched."""
        parts = parts or [cls(np.empty(0, np.uint64), np.empty(0, np.uint64), np.empty(0, np.int64))]
        bits = max(part.low_bits for part in parts)
        buckets = np.concatenate([part.buckets >> np.uint64(bits - part.low_bits) for part in parts])
        strata = np.concatenate([part.strata for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        distinct, classes = (each[run_starts(each)] for each in map(np.sort, (buckets, strata)))
        ranks = np.searchsorted(classes, strata).astype(np.uint64)
        while True:
            if len(distinct) <= _MAX_BUCKETS:
                owners = np.searchsorted(distinct, buckets).astype(np.uint64) if bits == 0 else buckets
                cells = owners * np.uint64(len(classes)) + ranks
                order = np.argsort(cells)
                starts = run_starts(cells[order])
                if len(starts) <= _MAX_COUNTS or bits >= _MAX_LOW_BITS:
                    first = order[starts]
                    return cls(buckets[first], strata[first], np.add.reduceat(sizes[order], starts), bits)
            step = max(1, _MIN_LOW_BITS - bits)
            buckets, distinct, bits = buckets >> np.uint64(step), distinct >> np.uint64(step), bits + step
            distinct = distinct[run_starts(distinct)]


def balanced(counts: GroupCounts, options: SplitOptions) -> Placed:
    if not len(counts.sizes):
        return Placed()
    groups = _Groups(counts, np.array([share for _, share in options.shares]), options.seed)
    turns = range(min(_MAX_DEALS, max(1, _DEALT_GROUPS // groups.count)))
    deals = [groups.dealt(groups.by_spread(turn), turn) for turn in turns]
    marks = np.min([groups.unevenness(groups.held(codes)) for codes in deals], axis=0)
    # The usual deal is nearly the same for every seed. These are not, and they win a tie.
    deals[:0] = [groups.dealt(groups.shuffled(groups.count, "deal", turn), turn) for turn in turns]
    best, least = deals[0], math.inf
    for turn, codes in enumerate(deals):
        if (cost := groups.improve(codes, marks, turn)) < least - _TINY:
            best, least = codes, cost
    return Placed(counts.buckets[groups.starts[:-1]], best, counts.low_bits)


class _Groups:
    """Each group as the part that it has of every class and, in a last column, of all inputs."""

    def __init__(self, counts: GroupCounts, shares: _Floats, seed: int) -> None:
        self.shares, self.seed, self.sizes = shares, seed, counts.sizes
        self.starts = np.append(run_starts(counts.buckets), len(counts.buckets))
        self.count = len(self.starts) - 1
        self.owners = np.repeat(np.arange(self.count), np.diff(self.starts))
        _, self.classes = np.unique(counts.strata, return_inverse=True)
        totals = np.bincount(self.classes, counts.sizes)
        self.width = len(totals) + 1
        self.parts = counts.sizes / totals[self.classes]
        self.wholes = np.bincount(self.owners, counts.sizes) / totals.sum()

    def shuffled(self, count: int, purpose: str, turn: int) -> NDArray[np.intp]:
        return np.argsort(salted(np.arange(count), f"{purpose} {turn}", self.seed))

    def by_spread(self, turn: int) -> NDArray[np.intp]:
        """Those first whose classes are most unlike in size."""
        sums, squares = (np.bincount(self.owners, self.sizes.astype(float) ** power) for power in (1, 2))
        order = self.shuffled(self.count, "ties", turn)
        return order[np.argsort((sums**2 - squares * (self.width - 1))[order], kind="stable")]

    def dealt(self, order: NDArray[np.intp], turn: int) -> _Codes:
        splits = self.shuffled(len(self.shares), "splits", turn)
        shares = self.shares[splits, None]
        held, filled = np.zeros((len(shares), self.width - 1)), np.zeros(len(shares))
        codes = np.empty(self.count, np.int32)
        for group in order.tolist():
            own = slice(self.starts[group], self.starts[group + 1])
            classes, parts = self.classes[own], self.parts[own]
            now = held[:, classes]
            rest = (now * now / shares).sum(0) - (now.sum(0) + parts) ** 2
            costs = np.sqrt(np.abs(rest + (2 * now + parts) * parts / shares)).sum(1)
            split = np.where(costs <= costs.min() + _TINY, filled, np.inf).argmin()
            held[split, classes] += parts
            filled[split] += self.wholes[group] / shares[split, 0]
            codes[group] = splits[split]
        for empty in np.setdiff1d(splits, codes):
            if len(spare := np.flatnonzero(np.bincount(codes)[codes] > 1)):
                codes[spare[self.wholes[spare].argmin()]] = empty
        return codes

    def held(self, codes: _Codes) -> _Floats:
        """How much more than its share each split has of each column."""
        held = np.zeros((len(self.shares), self.width))
        np.add.at(held, (codes[self.owners], self.classes), self.parts)
        held[:, -1] = np.bincount(codes, self.wholes, len(self.shares))
        return held - self.shares[:, None]

    def unevenness(self, held: _Floats) -> tuple[Any, Any]:
        return _unevenness(self._variances(held))

    def improve(self, codes: _Codes, marks: _Floats, turn: int) -> float:
        """Makes the best move or swap between each two splits, until none helps. Gives the cost that is left."""
        held = self.held(codes)
        cost = float(_cost(self._variances(held), marks))
        most = max(1, min(_SWAPPED_GROUPS, math.isqrt(_WEIGHED_AT_ONCE // self.width)))
        pairs = list(itertools.combinations(range(len(self.shares)), 2))
        # Where only a sample of the groups is weighed, the next sample may still help.
        patience, idle = len(pairs) * (1 if np.bincount(codes).max() <= most else 8), 0
        for step, (a, b) in zip(range(max(_MAX_STEPS, len(pairs))), itertools.cycle(pairs), strict=False):
            ours, theirs = (self._sample(codes, split, most, f"{turn} {step}") for split in (a, b))
            given = self._rows(ours)[:, None] - self._rows(theirs)
            change = (given - 2 * held[a]) / self.shares[a] + (given + 2 * held[b]) / self.shares[b]
            costs = _cost(self._variances(held) + given * change, marks)
            # No split gives away its last group.
            if len(ours) == 1:
                costs[0, -1] = np.inf
            if len(theirs) == 1:
                costs[-1, 0] = np.inf
            i, j = np.unravel_index(np.argmax(costs <= costs.min() + _TINY / 2), costs.shape)
            if costs[i, j] < cost - _TINY:
                codes[ours[i : i + 1]], codes[theirs[j : j + 1]] = b, a
                held[a] -= given[i, j]
                held[b] += given[i, j]
                cost, idle = float(costs[i, j]), 0
            elif (idle := idle + 1) >= patience or cost < _TINY:
                break
        return cost

    def _variances(self, held: _Floats) -> _Floats:
        return (held * held / self.shares[:, None]).sum(0)

    def _sample(self, codes: _Codes, split: int, most: int, purpose: str) -> NDArray[np.intp]:
        own = np.flatnonzero(codes == split)
        return own if len(own) <= most else own[self.shuffled(len(own), purpose, split)[: max(2, most)]]

    def _rows(self, groups: NDArray[np.intp]) -> _Floats:
        """With a last row of zeros: to swap a group for that is to move it."""
        rows = np.zeros((len(groups) + 1, self.width))
        lengths = self.starts[groups + 1] - self.starts[groups]
        at = np.arange(lengths.sum()) + np.repeat(self.starts[groups + 1] - np.cumsum(lengths), lengths)
        rows[np.repeat(np.arange(len(groups)), lengths), self.classes[at]] = self.parts[at]
        rows[:-1, -1] = self.wholes[groups]
        return rows


def _unevenness(variances: _Floats) -> tuple[Any, Any]:
    """Of the classes on average, and of the sizes."""
    deviations = np.sqrt(np.abs(variances))
    return deviations[..., :-1].mean(-1), deviations[..., -1]


def _cost(variances: _Floats, marks: _Floats) -> Any:
    """To miss a mark outweighs any gain, and that of the classes comes first."""
    classes, sizes = _unevenness(variances)
    missed = (
        np.maximum(classes - marks[0] - _TINY, 0) * 10_000 + np.maximum(sizes - marks[1] - _TINY, 0) * 100
    )
    return missed + classes + sizes / 4
