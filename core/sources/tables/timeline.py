"""Times as numbers that sort, and the splits that --split-by-time cuts at them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import UsageError
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.ranks import Histogram, Histograms, values_at
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions
from tfshard.core.records.batch import Assignment
from tfshard.core.records.nested import decoded
from tfshard.core.records.storable import as_float64, storable_table
from tfshard.core.sources.preparing import TimeOptions
from tfshard.core.sources.tables.column_types import kind_of_array, words_for
from tfshard.core.sources.tables.declaring import WORDS, parse_times
from tfshard.core.sources.tables.rows import shown

NO_TIME = "no time"
_DAY = 86_400e6
# A count since 1970 tells its unit by its size, if it is from 1973 to 5138.
_UNITS_FROM = np.array([1e8, 1e11, 1e14, 1e17])
_MICROSECONDS = np.array([1e6, 1e3, 1, 1e-3])


def times_of(column: pa.Array, name: str) -> tuple[NDArray[np.float64], bool]:
    """NaN where there is none. With whether they are dates, in microseconds since 1970, and not plain numbers."""
    column = decoded(column)
    kind = kind_of_array(column)
    if kind == "text":
        column, kind = parse_times(column, "timestamp")[0], "timestamp"
    if kind not in ("empty", "int", "float", "date", "timestamp", "time", "duration"):
        raise UsageError(
            f'"{name}" holds {words_for(kind)}, which has no order in time. Name another column.'
        )
    if kind not in ("empty", "int", "float"):
        column = storable_table(pa.table({name: column}))[name]
    numbers = as_float64(column).to_numpy(zero_copy_only=False)
    return numbers * _DAY if kind == "date" else numbers, kind in ("date", "timestamp")


def why_no_time(column: pa.Array, name: str, at: int) -> tuple[str, str]:
    value = column[at].as_py()
    cause = "it is empty" if value is None else f"{shown(value)} is not {WORDS['timestamp']}"
    return NO_TIME, f'column "{name}": {cause}'


@dataclass(frozen=True)
class Timeline:
    """Attributes:
    names: The splits, from the earliest.
    starts: When each but the first begins. They are still to be found if there are `shares`.
    dated: Whether given `starts` are dates.
    """

    column: str
    names: tuple[str, ...]
    starts: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()
    dated: bool | None = None

    @classmethod
    def of(cls, times: TimeOptions, splits: SplitOptions) -> "Timeline | None":
        if not (column := times.split_by_time):
            return None
        if others := [
            flag
            for flag in splits.given()
            if flag not in ("--split", "--split-column", "--shuffle", "--seed")
        ]:
            raise UsageError(f"--split-by-time and {others[0]} both decide the split. Give one of them.")
        if bool(times.split_at) == (len(splits.split) > 1):
            raise UsageError(
                "--split-by-time needs either shares, as in --split train=0.9,test=0.1, "
                "or times, as in --split-at test=2024-07-01."
            )
        if not times.split_at:
            names, shares = zip(*sorted(splits.split, key=lambda pair: pair[0] != DEFAULT_SPLIT), strict=True)
            return cls(column, names, shares=shares)
        cuts = sorted((*_cut_off(text), name) for name, text in times.split_at)
        starts, dated, names = zip(*cuts, strict=True)
        if len(set(dated)) > 1 or len(set(starts)) < len(starts):
            raise UsageError("--split-at needs another time for each split: all dates, or all numbers.")
        return cls(column, (DEFAULT_SPLIT, *names), starts, dated=dated[0])

    def times(self, column: pa.Array) -> NDArray[np.float64]:
        """In the unit of `starts`."""
        times, dated = times_of(column, self.column)
        if self.dated in (None, dated) or np.isnan(times).all():
            return times
        if dated:
            raise UsageError(f'"{self.column}" holds dates. Give --split-at dates too, such as 2024-07-01.')
        if (least := np.nanmin(times)) < _UNITS_FROM[0]:
            raise UsageError(
                f'"{self.column}" holds {least:.15g}, which does not look like a time since 1970. '
                "Give --split-at numbers like the column's own."
            )
        return times * _MICROSECONDS[np.searchsorted(_UNITS_FROM, times, "right") - 1]

    def divided(self, named: Assignment, times: NDArray[np.float64]) -> Assignment:
        names = tuple(dict.fromkeys([*self.names, *(name for name in named.names if name != DEFAULT_SPLIT)]))
        codes = np.array([-1 if n == DEFAULT_SPLIT else names.index(n) for n in named.names], np.int32)[
            named.codes
        ]
        return Assignment(
            names, np.where(codes < 0, np.searchsorted(self.starts, times, "right"), codes).astype(np.int32)
        )

    def fitted(self, start: Summary[Any], inputs: Flow[pa.Table]) -> Summary["Timeline"]:
        """Rows of one time stay together, so a share may be off by that many."""
        found = values_at(inputs.map(_histogram).kept(), start.map(lambda _: partial(_ranks, self.shares)))
        return found.map(lambda each: replace(self, starts=tuple(each.get("time", ()))))

    def note(self, dated: bool) -> str:
        def spelled(time: float) -> str:
            return f"{datetime.fromtimestamp(time / 1e6, UTC):%Y-%m-%dT%H:%M:%S}" if dated else f"{time:.15g}"

        starts = (
            f"{name} from {spelled(time)}" for name, time in zip(self.names[1:], self.starts, strict=False)
        )
        return f'split by "{self.column}": {", ".join(starts)}'


def _cut_off(text: str) -> tuple[float, bool]:
    try:
        time, dated = float(text), False
    except ValueError:
        time, dated = float(times_of(pa.array([text]), "")[0][0]), True
    if not math.isfinite(time):
        raise UsageError(f'--split-at has "{text}", which is neither a number nor {WORDS["date"]}.')
    return time, dated


def _histogram(inputs: pa.Table) -> Iterator[Histograms]:
    yield {"time": Histogram.of(inputs["time"].to_numpy())}


def _ranks(shares: Sequence[float], name: str, count: int) -> list[int]:
    return [min(round(edge * count), count - 1) for edge in np.cumsum(shares)[:-1]]
