"""Exact medians and quantiles of numbers that are spread over the workers.

Each number has a key of 64 bits that sorts as it does. A few rounds of counting find the bits of the wanted keys from
the top, so nothing is sorted as a whole and no worker holds more than some histograms.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.hashing import Hashes
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.grouping import run_starts

_LOW_BITS = (48, 36, 24, 12, 0)
"""Those that are still unknown after each round."""
_SIGN = np.uint64(1 << 63)


class Histogram(NamedTuple):
    """Distinct keys in order, and how often each occurs."""

    keys: Hashes
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, numbers: NDArray[np.float64]) -> "Histogram":
        bits = (numbers + 0.0).view(np.uint64)
        return cls(*np.unique(np.where(bits >= _SIGN, ~bits, bits | _SIGN), return_counts=True))

    @classmethod
    def added(cls, keys: Hashes, counts: NDArray[np.int64]) -> "Histogram":
        """Of keys that are in order, and may repeat."""
        starts = run_starts(keys)
        return cls(keys[starts], np.add.reduceat(counts, starts) if len(starts) else counts)


Histograms = Mapping[str, Histogram]


class _Search(NamedTuple):
    """The known bits of each wanted key, and its rank among the keys that start so."""

    prefixes: Hashes
    ranks: NDArray[np.int64]


def values_at(
    parts: Flow[Histograms], ranks_of: Summary[Callable[[str, int], Sequence[int]]]
) -> Summary[dict[str, list[float]]]:
    """By name, the numbers at some ranks from 0, which `ranks_of` gives from the name and the count of its numbers.

    `parts` is gone through several times.
    """
    counted: Flow[Histograms] = parts.map(
        lambda each: [{name: _coarser(own, _LOW_BITS[0]) for name, own in each.items()}]
    )
    searches = counted.summary(_sum).map(_begun, ranks_of)
    for known, left in zip(_LOW_BITS, _LOW_BITS[1:], strict=False):  # noqa: RUF007
        counted = parts.map(partial(_within, known, left), searches)
        searches = counted.summary(_sum).map(partial(_narrowed, known - left), searches)
    return searches.map(lambda found: {name: _numbers(each.prefixes) for name, each in found.items()})


def _coarser(histogram: Histogram, bits: int) -> Histogram:
    return Histogram.added(histogram.keys >> np.uint64(bits), histogram.counts)


def _sum(parts: list[Histograms]) -> Histograms:
    total = {}
    for name in sorted({name for part in parts for name in part}):
        keys, counts = map(np.concatenate, zip(*(part[name] for part in parts if name in part), strict=True))
        order = np.argsort(keys, kind="stable")
        total[name] = Histogram.added(keys[order], counts[order])
    return total


def _begun(totals: Histograms, ranks_of: Callable[[str, int], Sequence[int]]) -> dict[str, _Search]:
    counts = {name: int(each.counts.sum()) for name, each in totals.items()}
    return {
        name: _at(totals[name], np.array(ranks_of(name, count), np.int64))
        for name, count in counts.items()
        if count
    }


def _at(histogram: Histogram, ranks: NDArray[Any]) -> _Search:
    ends = np.cumsum(histogram.counts)
    at = np.searchsorted(ends, ranks, "right")
    return _Search(histogram.keys[at], ranks - ends[at] + histogram.counts[at])


def _within(known: int, left: int, part: Histograms, searches: Mapping[str, _Search]) -> Iterator[Histograms]:
    found = {}
    for name in part.keys() & searches.keys():
        keys, counts = part[name]
        chosen = np.isin(keys >> np.uint64(known), searches[name].prefixes)
        found[name] = _coarser(Histogram(keys[chosen], counts[chosen]), left)
    yield found


def _narrowed(bits: int, totals: Histograms, searches: Mapping[str, _Search]) -> dict[str, _Search]:
    narrowed = {}
    for name, (prefixes, ranks) in searches.items():
        keys, counts = totals[name]
        before = np.concatenate([[0], np.cumsum(counts)])[np.searchsorted(keys, prefixes << np.uint64(bits))]
        narrowed[name] = _at(totals[name], before + ranks)
    return narrowed


def _numbers(keys: Hashes) -> list[float]:
    return np.where(keys >= _SIGN, keys ^ _SIGN, ~keys).view(np.float64).tolist()
