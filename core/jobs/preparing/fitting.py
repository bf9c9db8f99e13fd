"""Fits every transform in one pass over train.

Each batch gives sums, counts of values and counts of numbers. They are grouped on disk, and added up exactly, so no
result depends on the workers.
"""

import contextlib
import math
import pickle
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import hash_text, salted
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.grouping import hashes_of, keyed, run_spans, values_by_hash
from tfshard.core.index.ranks import Histogram, Histograms, values_at
from tfshard.core.index.splits import DEFAULT_SPLIT, is_training
from tfshard.core.jobs.preparing.applying import numbers_of, present
from tfshard.core.jobs.preparing.fitted import Fit, Fits, Fitted, VocabularyFile
from tfshard.core.jobs.preparing.names import stored_names
from tfshard.core.jobs.preparing.vocabulary import most_frequent, texts_of, to_file
from tfshard.core.records.batch import Batch
from tfshard.core.records.dictionary import counted_parts, merged_counts
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import decoded, is_list, whole
from tfshard.core.sources.preparing import FitOptions
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables.names import no_column

Wishes = dict[str, dict[str, str]]
"""By column, each flag that names it, with its value."""

# The values of one column from this much of a source are added up in one place.
_PART_BYTES = 32_000_000
_REPLACING = ("--vocabulary", "--standardize", "--quantile-buckets")
_PICKLED = "\0"


@dataclass(frozen=True)
class Request:
    """Attributes:
    open: Names and patterns that the source has no column for, and that a step may make: (flag, name, value).
    parts: How many the counts of a column are cut into.
    """

    options: FitOptions
    known: Wishes
    open: Sequence[tuple[str, str, str]]
    parts: int

    @classmethod
    def of(
        cls, options: FitOptions, info: SourceInfo, rename: Mapping[str, str], *, stepped: bool
    ) -> "Request":
        known: Wishes = {}
        later, columns = [], [name for name in info.columns if name not in info.transient]
        for flag, pairs in options.named.items():
            for item, value in pairs:
                try:
                    for name in stored_names(item, columns, rename, flag):
                        known.setdefault(name, {})[flag] = value
                except UsageError:
                    if not stepped:
                        raise
                    later.append((flag, item, value))
        request = cls(options, known, later, info.size // _PART_BYTES + 1)
        request.wishes(())
        return request

    def wishes(self, columns: Sequence[str]) -> Wishes:
        wishes = {name: dict(flags) for name, flags in self.known.items()}
        for flag, item, value in self.open:
            with contextlib.suppress(UsageError):
                for name in stored_names(item, columns, {}, flag):
                    wishes.setdefault(name, {})[flag] = value
        for name, flags in wishes.items():
            own = [flag for flag in _REPLACING if flag in flags]
            if own == ["--vocabulary"] and flags.get("--impute", "mode") != "mode":
                own.append(f"--impute {name}={flags['--impute']}")
            if len(own) > 1:
                raise UsageError(f'{own[0]} and {own[1]} cannot both replace "{name}". Give it one of them.')
        return wishes

    def limit(self, flags: Mapping[str, str]) -> tuple[int | None, int]:
        """How many of a column's values are kept at most, and how often each must occur."""
        options = self.options
        return (options.vocabulary_size, options.vocabulary_min_count) if "--vocabulary" in flags else (1, 1)


class Sums(NamedTuple):
    """Of a column's numbers, and of their squares."""

    numbers: int = 0
    missing: int = 0
    total: Fraction = Fraction()
    squares: Fraction = Fraction()

    @classmethod
    def of(cls, numbers: NDArray[np.float64], missing: int, name: str) -> "Sums":
        with np.errstate(all="ignore"):
            mean = numbers.mean() if len(numbers) else 0.0
            spread = np.square(numbers - mean).sum()
        if not math.isfinite(spread):
            raise DataError(
                f'"{name}" holds {numbers[np.abs(numbers).argmax()]}, so it has no mean and deviation. '
                "Leave out such rows with --where."
            )
        exact = Fraction(mean)
        return cls(len(numbers), missing, exact * len(numbers), Fraction(spread) + exact**2 * len(numbers))

    def plus(self, other: "Sums") -> "Sums":
        return Sums(*(one + more for one, more in zip(self, other, strict=True)))  # type: ignore[operator]


@dataclass
class Totals:
    """Attributes:
    records: By the name of their split.
    frequencies: By column, how many values have each count.
    """

    records: Counter[str] = field(default_factory=Counter)
    columns: set[str] = field(default_factory=set)
    sums: dict[str, Sums] = field(default_factory=dict)
    frequencies: dict[str, Counter[int]] = field(default_factory=dict)

    @classmethod
    def sum(cls, parts: list["Totals"]) -> "Totals":
        total = cls()
        for part in parts:
            total.records.update(part.records)
            total.columns |= part.columns
            for name, sums in part.sums.items():
                total.sums[name] = sums.plus(total.sums.get(name, Sums()))
            for name, counts in part.frequencies.items():
                total.frequencies.setdefault(name, Counter()).update(counts)
        return total


class Found(NamedTuple):
    """`counts` has, by column, some of its values with their final counts."""

    totals: Totals
    numbers: list[Histograms]
    counts: list[tuple[str, pa.Table]]


def fit_all(
    batches: Flow[Batch], request: Summary[Request], options: FitOptions
) -> Summary[tuple[Fits, str]]:
    """With a note that says what they were fitted on."""
    found = batches.map(_measured, request).grouped().map(_added_up).kept()
    totals = found.map(lambda each: [each.totals]).summary(Totals.sum)
    wishes = totals.map(_checked, request)
    ranked: Summary[dict[str, list[float]]] = wishes.map(lambda _: {})
    if options.quantile_buckets or "median" in dict(options.impute).values():
        ranked = values_at(
            found.map(lambda each: each.numbers).kept(), wishes.map(lambda each: partial(_ranks, each))
        )
    listed: Summary[dict[str, Any]] = wishes.map(lambda _: {})
    if options.vocabulary or "mode" in dict(options.impute).values():
        cut_offs = totals.map(_cut_offs, wishes, request)
        by_column = found.map(_candidates, cut_offs).grouped()
        listed = by_column.map(_listed, wishes, request).summary(
            lambda parts: {k: v for part in parts for k, v in part.items()}
        )
    return totals.map(_fits, wishes, ranked, listed)


def _measured(batch: Batch, request: Request) -> Iterator[pa.Table]:
    splits = batch.inputs.splits
    batch = to_arrow(batch.keeping(np.flatnonzero(splits.matching(is_training)[batch.owners])))
    if not len(batch):
        return
    table: pa.Table = batch.data
    records = np.bincount(splits.codes[batch.owners]).tolist()
    totals, numbers = (
        Totals(+Counter(dict(zip(splits.names, records, strict=False))), set(table.column_names)),
        {},
    )
    names, hashes, blobs = [], [], []
    for name, flags in request.wishes(table.column_names).items():
        values, how = (
            _values(whole(table[name])) if name in totals.columns else pa.nulls(len(table)),
            flags.get("--impute"),
        )
        if "--vocabulary" in flags or how == "mode":
            texts = (
                texts_of(values, name)
                if "--vocabulary" in flags
                else texts_of(present(values), name, "--impute")
            )
            parts = counted_parts(texts, request.parts)
            used = np.flatnonzero(pc.binary_length(parts).to_numpy())
            names += [name] * len(used)
            hashes.append(salted(used, name, 0))
            blobs.append(parts if len(used) == len(parts) else parts.take(used))
        if numeric := [
            flag for flag in flags if flag != "--vocabulary" and (flag, how) != ("--impute", "mode")
        ]:
            own = numbers_of(values, name, numeric[0])
            own = own[~np.isnan(own)]
            if "--standardize" in flags or how == "mean":
                totals.sums[name] = Sums.of(own, len(values) - len(own), name)
            if "--quantile-buckets" in flags or how == "median":
                numbers[name] = Histogram.of(own)
    rest = pickle.dumps((totals, numbers), pickle.HIGHEST_PROTOCOL)
    # Any place will do for these, so long as they spread.
    marks = len(rest), totals.sums, batch.inputs.numbers, *(each.keys[:3] for each in numbers.values())
    hashes.append(np.array([hash_text(repr(marks))], np.uint64))
    blobs.append(pa.array([rest], pa.large_binary()))
    yield pa.table(
        {HASH: np.concatenate(hashes), "column": [*names, _PICKLED], "data": pa.concat_arrays(blobs)}
    )


def _values(column: pa.Array) -> pa.Array:
    column = decoded(column)
    return _values(column.flatten()) if is_list(column.type) else column


def _added_up(rows: pa.Table) -> Iterator[Found]:
    totals, numbers, counts = [], [], []
    # Two columns may share a hash.
    rows = rows.sort_by([(HASH, "ascending"), ("column", "ascending")])
    names, data = rows["column"].to_numpy(zero_copy_only=False), whole(rows["data"])
    for start, stop in run_spans(hashes_of(rows), names):
        if (name := names[start]) == _PICKLED:
            for own, histograms in map(pickle.loads, data[start:stop].to_pylist()):
                totals.append(own)
                numbers += [histograms] * bool(histograms)
            continue
        merged = merged_counts(data[start:stop])
        times, values = np.unique(merged["count"].to_numpy(), return_counts=True)
        totals.append(
            Totals(frequencies={name: Counter(dict(zip(times.tolist(), values.tolist(), strict=True)))})
        )
        counts.append((name, merged))
    yield Found(Totals.sum(totals), numbers, counts)


def _checked(totals: Totals, request: Request) -> Wishes:
    if not totals.records:
        raise DataError(
            f"{next(iter(request.options.named))} is fitted on the split train, and no record is in it. "
            "To use the fits of an earlier dataset, give --fitted-from."
        )
    columns = sorted(totals.columns)
    for flag, item, _ in request.open:
        stored_names(item, columns, {}, flag)
    for name, flags in request.known.items():
        if name not in totals.columns:
            raise no_column(name, columns, next(iter(flags)))
    return request.wishes(columns)


def _ranks(wishes: Wishes, name: str, count: int) -> list[int]:
    """The two in the middle, the least, and then where each bucket begins."""
    buckets = int(wishes[name].get("--quantile-buckets", 1))
    return [(count - 1) // 2, count // 2, *(count * at // buckets for at in range(buckets))]


def _cut_offs(totals: Totals, wishes: Wishes, request: Request) -> dict[str, tuple[int, int | None]]:
    """By column, the least count that a kept value can have, and how many are kept."""
    found = {}
    for name, frequencies in totals.frequencies.items():
        (limit, least), seen = request.limit(wishes[name]), 0
        for times, values in sorted(frequencies.items(), reverse=True) if limit else ():
            if (seen := seen + values) >= (limit or 0):
                least = max(least, times)
                break
        # The mode is wanted even if it is too rare for the vocabulary.
        found[name] = min(least, max(frequencies)), limit
    return found


def _candidates(found: Found, cut_offs: Mapping[str, tuple[int, int | None]]) -> Iterator[pa.Table]:
    for name, counts in found.counts:
        least, limit = cut_offs[name]
        counts = counts.filter(pc.greater_equal(counts["count"], least)) if least > 1 else counts
        counts = most_frequent(counts, limit) if limit and len(counts) > limit else counts
        if len(counts):
            yield keyed([hash_text(name)], [(name, counts)])


def _listed(rows: pa.Table, wishes: Wishes, request: Request) -> Iterator[dict[str, Any]]:
    for parts in values_by_hash(rows):
        for name in {name for name, _ in parts}:
            limit, least = request.limit(wishes[name])
            counts = most_frequent(
                pa.concat_tables(each for own, each in parts if own == name).combine_chunks(), limit
            )
            kept = whole(counts["value"])[: np.count_nonzero(counts["count"].to_numpy() >= least)]
            file = (
                to_file(name, kept, request.options.unknown_buckets)
                if "--vocabulary" in wishes[name]
                else None
            )
            yield {name: (counts["value"][0].as_py(), file)}


def _fits(
    totals: Totals, wishes: Wishes, ranked: Mapping[str, list[float]], listed: Mapping[str, Any]
) -> tuple[Fits, str]:
    columns, files = {}, {}
    for name, flags in sorted(wishes.items()):
        sums, how = totals.sums.get(name, Sums()), flags.get("--impute")
        if not (sums.numbers or name in ranked or name in listed):
            raise DataError(
                f'{next(iter(flags))} cannot be fitted to "{name}", which has no value in train. Leave it out.'
            )
        mode, file = listed.get(name, (None, None))
        impute = how and _imputed(name, how, mode, sums, ranked.get(name, ()))
        vocabulary: VocabularyFile | None = None
        if file:
            vocabulary, files[file[0].file] = file
        mean, deviation = _moments(sums, impute, name) if "--standardize" in flags else (None, 1.0)
        boundaries = _boundaries(ranked[name][2:]) if "--quantile-buckets" in flags else None
        columns[name] = Fit(impute if how else None, mean, deviation, boundaries, vocabulary)
    return Fits(Fitted(columns), files), _note(totals.records)


def _imputed(name: str, how: str, mode: bytes, sums: Sums, ranked: Sequence[float]) -> float | str:
    if how == "mode":
        with contextlib.suppress(UnicodeDecodeError):
            return mode.decode()
    elif math.isfinite(
        value := float(sums.total / sums.numbers) if how == "mean" else ranked[0] / 2 + ranked[1] / 2
    ):
        return value
    raise DataError(f'the {how} of "{name}" is neither text nor a finite number. Leave it out of --impute.')


def _moments(sums: Sums, impute: float | str | None, name: str) -> tuple[float, float]:
    """Of the column as it is once it has been imputed. One that never varies is only shifted."""
    if impute is not None:
        try:
            value = Fraction({"true": "1", "false": "0"}.get(str(impute), impute))
        except ValueError:
            raise UsageError(
                f'the mode of "{name}" is no plain number. Impute its mean or its median.'
            ) from None
        sums = sums.plus(Sums(sums.missing, 0, value * sums.missing, value**2 * sums.missing))
    mean = sums.total / sums.numbers
    deviation = math.sqrt(sums.squares / sums.numbers - mean**2)
    # Rounding leaves a trace of a deviation in a column of one decimal number.
    return float(mean), deviation if deviation > abs(mean) * 1e-15 else 1.0


def _boundaries(starts: Sequence[float]) -> tuple[float, ...]:
    """Equal numbers share a bucket, so there may be fewer than were asked for."""
    return tuple(sorted({each for each in starts if each > starts[0] and math.isfinite(each)}))


def _note(records: Mapping[str, int]) -> str:
    names: Iterable[str] = sorted(records)
    folds = any(name != DEFAULT_SPLIT for name in names)
    return f"fitted on the {sum(records.values()):,} records of {', '.join(names)}" + (
        "; so the fits have seen each round's validation fold too" * folds
    )
