"""How two sets of records differ, whatever their shards and their order.

Each record becomes a hash of its values, and the hashes of both sides are grouped on disk, so memory stays flat.
"""

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.dataset.labels import count_labels
from tfshard.core.index.flow import HASH, report
from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.description import Description, describe, likely_raw_bytes, surveyed
from tfshard.core.reading.parsing import column_form, payloads, table_with, to_arrow
from tfshard.core.reading.portions import Run, numbered_runs
from tfshard.core.records.batch import Assignment
from tfshard.core.records.decoder import Hashed, hash_records
from tfshard.core.records.encoder import encode, hash_rows
from tfshard.core.records.storable import storable_table

OUTCOMES = ("same", "changed", "moved", "only_first", "only_second")
_KEYS = ("image/source_id", "image/filename")
_TASK_BYTES = 64_000_000
_EXAMPLES = 5
_WHOLE = "record"


class Place(NamedTuple):
    """Of a record. `file` counts through the files of both sides."""

    file: int
    record: int


@dataclass
class Totals:
    """By side and name. Each adds up over any records in any order.

    Attributes:
        values: The sum of the hashes of a feature's values.
        labels: By side, split and id.
        examples: By outcome, the first places on each side.
    """

    records: Counter[tuple[int, str]] = field(default_factory=Counter)
    values: Counter[tuple[int, str]] = field(default_factory=Counter)
    types: set[tuple[int, str, str]] = field(default_factory=set)
    labels: Counter[tuple[int, str, int]] = field(default_factory=Counter)
    outcomes: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[tuple[Place, ...]]] = field(default_factory=dict)

    @classmethod
    def sum(cls, parts: list["Totals"]) -> "Totals":
        total = cls()
        for part in parts:
            for name in ("records", "values", "types", "labels", "outcomes"):
                getattr(total, name).update(getattr(part, name))
            for outcome, places in part.examples.items():
                total.examples[outcome] = heapq.nsmallest(
                    _EXAMPLES, [*total.examples.get(outcome, ()), *places]
                )
        return total


class Source(NamedTuple):
    side: int
    split: str
    file: RecordFile


@dataclass(frozen=True)
class Comparison:
    """`key` pairs a record with its changed self."""

    descriptions: tuple[Description, Description]
    sources: Sequence[Source]
    key: str | None
    ignored: frozenset[str]

    @classmethod
    def of(
        cls, first: Collection, second: Collection, key: str | None, ignore: Sequence[str]
    ) -> "Comparison":
        one, other = map(_described, (first, second))
        shared, known = one.features.keys() & other.features.keys(), {*one.features, *other.features}
        for flag, name, among in (("--key", key, shared), *(("--ignore", name, known) for name in ignore)):
            if name is not None and name not in among and not (one.sampled or other.sampled):
                both = "both sides" if flag == "--key" else "either side"
                raise UsageError(
                    f'{flag} names "{name}", which is no feature of {both}.{nearest(name, among)}'
                )
        sources = [
            Source(side, split, file)
            for side, collection in enumerate((first, second))
            for split, files in collection.splits.items()
            for file in files
        ]
        key = key or next((name for name in _KEYS if name in shared and name not in ignore), None)
        return cls((one, other), sources, key, frozenset(ignore))

    def totals(self, workers: Workers) -> Totals:
        found = start_on(workers)(self).flow(Comparison._tasks).map(self._hashed).kept()
        rows = found.map(lambda pair: [pair[0]]).grouped().map(self._matched)
        return value_of(rows.plus(found.map(lambda pair: [pair[1]])).summary(Totals.sum))

    def columns(self, run: Run) -> pa.Table:
        """A record that is not an Example is one value."""
        try:
            table = to_arrow(run.records)
        except DataError as error:
            if all(each.kind != "other" for each in self.descriptions):
                raise DataError(
                    f"{run.file.path}, from record {run.first:,} on: {str(error).rstrip('.')}."
                ) from None
        if any(each.kind == "other" for each in self.descriptions):
            return pa.table(
                {
                    _WHOLE: pa.array(
                        [[each] for each in payloads(run.records)], pa.large_list(pa.large_binary())
                    )
                }
            )
        return table.select(
            [n for n in table.column_names if column_form(table[n].type)[0] and n not in self.ignored]
        )

    def _tasks(self) -> Iterator[tuple[int, int, int]]:
        for at, (_, _, file) in enumerate(self.sources):
            parts = max(-(-likely_raw_bytes(file) // _TASK_BYTES), 1) if file.index_path else 1
            yield from ((at, part, parts) for part in range(parts))

    def _hashed(self, task: tuple[int, int, int]) -> Iterator[tuple[pa.Table, Totals]]:
        at, part, parts = task
        side, split, file = self.sources[at]
        described = self.descriptions[side]
        for run in numbered_runs(file, part, parts):
            content, features, table = self._hashes(run, {self.key, described.label} - {None})
            count = len(run.records)
            totals = Totals(Counter({(side, split): count}))
            for name, (kind, total) in features.items():
                totals.values[side, name] = total
                totals.types.add((side, name, kind))
            keyed = self.key in features and self.key in table.column_names
            key = hash_rows(storable_table(table.select([self.key]))) if keyed else None
            one = Assignment((split,), np.zeros(count, np.int32))
            for number, times in (
                count_labels(table, described.label, one, described.classes).get(split, {}).items()
            ):
                totals.labels[side, split, number] = times
            # A record that lacks the key can only be paired with its equal.
            keys = content if key is None else np.where(key == 0, content, key)
            report("records read", count)
            rows = {HASH: salted(keys, "diff", 0), "content": content, "file": np.full(count, at, np.int32)}
            yield pa.table(rows | {"record": np.arange(run.first, run.first + count)}), totals

    def _hashes(self, run: Run, names: Set[Any]) -> tuple[Hashes, dict[str, tuple[str, int]], pa.Table]:
        """Those of the records, each feature's type and sum of hashes, and at least the columns `names`."""
        count, plain = len(run.records), all(each.kind != "other" for each in self.descriptions)
        if plain and (found := hash_records(run.records, names | self.ignored)):
            table, ignored = table_with(found.columns, count), self.ignored & found.features.keys()
            content = found.records - sum((_of_feature(table, name) for name in ignored), np.uint64(0))
            return (
                content,
                {name: each for name, each in found.features.items() if name not in ignored},
                table,
            )
        table, content = self.columns(run), np.zeros(count, np.uint64)
        features = dict[str, tuple[str, int]]()
        for name in table.column_names:
            kind, sequence = column_form(table[name].type)
            hashes = _of_feature(table, name)
            content += hashes
            features[name] = f"{kind}{' steps' * sequence}", int(hashes.sum())
        return content, features, table

    def _matched(self, rows: pa.Table) -> Iterator[Totals]:
        """Pairs the records of the two sides: equal ones in one split first, then in any, then by their key."""
        names = sorted({source.split for source in self.sources})
        files, records = rows["file"].to_numpy(), rows["record"].to_numpy()
        sides = np.array([source.side for source in self.sources], bool)[files]
        splits = np.array([names.index(source.split) for source in self.sources])[files]
        keys = [rows[HASH].to_numpy(), rows["content"].to_numpy(), splits]
        totals, left = Totals(), np.lexsort((records, files))

        def places(*chosen: Any) -> list[tuple[Place, ...]]:
            first = np.lexsort((records[chosen[0]], files[chosen[0]]))[:_EXAMPLES]
            return [
                tuple(Place(int(files[each[at]]), int(records[each[at]])) for each in chosen) for at in first
            ]

        for outcome, used in (("same", 3), ("moved", 2), ("changed", 1)):
            one, other, left = _paired(left, [key[left] for key in keys[:used]], sides[left])
            totals.outcomes[outcome] = len(one)
            totals.examples[outcome] = places(one, other) if outcome != "same" else []
        for outcome, own in (("only_first", left[~sides[left]]), ("only_second", left[sides[left]])):
            totals.outcomes[outcome], totals.examples[outcome] = len(own), places(own)
        yield totals


def _described(collection: Collection) -> Description:
    collection.check()
    found = describe(collection)
    return surveyed(collection, None) if found.classes_sampled else found


def _of_feature(table: pa.Table, name: str) -> Hashes:
    column, (kind, sequence) = table.select([name]), column_form(table[name].type)
    if sequence:
        return hash_rows(storable_table(column.rename_columns([f"{name}\0{kind}"])))
    return cast(Hashed, hash_records(encode(column))).records


def _paired(rows: Any, keys: list[Any], sides: Any) -> tuple[Any, Any, Any]:
    """The rows of the first side and of the second that make pairs with equal keys, and those that are left."""
    order = np.lexsort((sides, *reversed(keys)))
    rows, sides = rows[order], sides[order]
    new = np.ones(len(rows), bool)
    new[1:] = np.any([key[order][1:] != key[order][:-1] for key in keys], axis=0)
    group, starts = np.cumsum(new) - 1, np.flatnonzero(new)
    seconds = np.bincount(group, sides, len(starts)).astype(np.int64)
    firsts = np.diff(starts, append=len(rows)) - seconds
    rank = np.arange(len(rows)) - starts[group] - firsts[group] * sides
    paired = rank < np.minimum(firsts, seconds)[group]
    return rows[paired & ~sides], rows[paired & sides], rows[~paired]
