"""An external sort of tables by their hashes."""

import functools
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from tfshard.core.index import grouping
from tfshard.core.index.spill import Spilled, SpillFile

# What one task sorts, unless a single segment is larger.
_TASK_BYTES = 4_000_000
_FIELDS = len(Spilled._fields)


class Runs(NamedTuple):
    """By segment, where its parts were spilled, in an array because they are many; and the rows that were not."""

    segments: dict[int, array]  # type: ignore[type-arg]
    held: list[pa.Table]


class SortedRuns:
    """Tables are added, and then come back grouped. All rows share their first `used_bits` of hash."""

    def __init__(self, spill: SpillFile, used_bits: int = 0) -> None:
        self._spill, self._used_bits = spill, used_bits
        self._runs, self._size = Runs({}, []), 0

    def add(self, table: pa.Table) -> None:
        if len(table):
            self._runs.held.append(table)
            self._size += table.nbytes
        if self._size >= grouping.RUN_BYTES:
            self._write()

    def handed_over(self) -> Runs:
        """For the one that merges the runs of all workers."""
        if self._runs.segments or self._size > _TASK_BYTES:
            self._write()
        return self._runs

    def merge(self, runs: Runs) -> None:
        for number, places in runs.segments.items():
            self._runs.segments.setdefault(number, array("q")).extend(places)
        for table in runs.held:
            self.add(table)

    def tables(self) -> Iterator[pa.Table]:
        for task in self.tasks():
            yield from task()

    def tasks(self) -> Iterator[Callable[[], Iterable[pa.Table]]]:
        """In the order of the hashes. Each pickles."""
        if self._runs.segments:
            self._write()
        if self._runs.held:
            yield from (functools.partial(list, [table]) for table in grouping.groups(self._runs.held))
        read = functools.partial(_grouped, self._spill.folder, self._used_bits + grouping.SEGMENT_BITS)
        places = array("q")
        for _, own in sorted(self._runs.segments.items()):
            if places and _size_of(places) + _size_of(own) > _TASK_BYTES:
                yield functools.partial(read, places)
                places = array("q")
            places += own
        if places:
            yield functools.partial(read, places)

    def _write(self) -> None:
        segments, held = self._runs
        for number, segment in grouping.segments(held, self._used_bits) if held else ():
            segments.setdefault(number, array("q")).extend(self._spill.write(segment))
        self._runs, self._size = Runs(segments, []), 0


def _size_of(places: "array[int]") -> int:
    return sum(places[_FIELDS - 1 :: _FIELDS])


def _grouped(folder: str | None, used_bits: int, places: "array[int]") -> Iterator[pa.Table]:
    spilled = (Spilled(*places[at : at + _FIELDS]) for at in range(0, len(places), _FIELDS))
    tables = (grouping.table_in(each.read()) for each in spilled)
    if _size_of(places) <= 2 * grouping.RUN_BYTES or used_bits >= 4 * grouping.SEGMENT_BITS:
        return grouping.groups(list(tables))
    finer = SortedRuns(SpillFile(folder), used_bits)
    for table in tables:
        finer.add(table)
    return finer.tables()
