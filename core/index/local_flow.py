"""Flows on one machine: threads for workers, and a nameless temporary file for what does not fit in memory."""

import functools
import itertools
import pickle
import tempfile
import threading
import weakref
from array import array
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.index import grouping
from tfshard.core.index.flow import LISTENER, Flow, More, Summary, T, U

Task = Callable[[], Iterable[T]]
"""What one worker takes at a time."""

_HELD_BYTES = 8_000_000
_GROUP_BYTES = 8_000_000
_COMBINED_AT_ONCE = 8


@dataclass
class Workers:
    """Attributes:
    folder: Where to spill; None for the system's temporary folder.
    progress: What has been reported, in the order that each began.
    """

    count: int = 1
    folder: str | None = None
    progress: Counter[str] = field(default_factory=Counter)

    def known(self, value: T) -> "LocalSummary[T]":
        """What every flow starts from."""
        return LocalSummary(self, value)

    def run(self, tasks: Iterator[Task[T]], take: Callable[[T], None]) -> None:
        """Hands every item to `take`, from several threads, this one among them."""
        first = list(itertools.islice(tasks, self.count))
        tasks, lock, counting = itertools.chain(first, tasks), threading.Lock(), threading.Lock()
        errors: list[BaseException] = []

        def count(what: str, more: int) -> None:
            with counting:
                self.progress[what] += more

        def work() -> None:
            listening = LISTENER.set(count)
            try:
                while not errors:
                    with lock:
                        task = next(tasks, None)
                    if task is None:
                        return
                    for item in task():
                        take(item)
                        if errors:
                            return
            except BaseException as error:
                errors.append(error)
            finally:
                LISTENER.reset(listening)

        threads = [threading.Thread(target=work, daemon=True) for _ in first[1:]]
        for thread in threads:
            thread.start()
        work()
        for thread in threads:
            thread.join()
        if errors:
            raise errors[0]


@dataclass(frozen=True)
class LocalSummary(Summary[T]):
    workers: Workers
    value: T

    def map(self, function: Callable[..., U], *others: Any) -> "LocalSummary[U]":
        return LocalSummary(self.workers, function(self.value, *(each.value for each in others)))

    def flow(self, function: Callable[..., Iterable[U]], *others: Any) -> "LocalFlow[U]":
        values = self.value, *(each.value for each in others)
        return LocalFlow(
            self.workers, lambda: (functools.partial(_alone, each) for each in function(*values))
        )


@dataclass(frozen=True)
class LocalFlow(Flow[T]):
    """Nothing runs until it is kept, grouped, summed up or iterated over."""

    workers: Workers
    tasks: Callable[[], Iterator[Task[T]]]

    def map(self, function: Callable[..., Iterable[U]], *summaries: Any) -> "LocalFlow[U]":
        values = [each.value for each in summaries]

        def mapped(task: Task[T]) -> Iterator[U]:
            return (made for item in task() for made in function(item, *values))

        return LocalFlow(self.workers, lambda: (functools.partial(mapped, task) for task in self.tasks()))

    def expand(self, function: Callable[[T], Iterable[Any]]) -> "LocalFlow[Any]":
        done, waiting = _Spill(self.workers.folder), self.kept()
        while True:
            more = _Spill(self.workers.folder)

            def take(made: Any, more: _Spill = more) -> None:
                more.add(made.item) if isinstance(made, More) else done.add(made)

            self.workers.run(waiting.map(function).tasks(), take)
            if not len(more):
                return LocalFlow(self.workers, done.tasks)
            waiting = LocalFlow(self.workers, more.tasks)

    def spread(self) -> "LocalFlow[T]":
        return self.kept()

    def kept(self) -> "LocalFlow[T]":
        if isinstance(getattr(self.tasks, "__self__", None), _Spill):
            return self
        spill = _Spill(self.workers.folder)
        self.workers.run(self.tasks(), spill.add)
        return LocalFlow(self.workers, spill.tasks)

    def plus(self, *others: Any) -> "LocalFlow[T]":
        return LocalFlow(self.workers, lambda: (task for flow in (self, *others) for task in flow.tasks()))

    def grouped(self) -> "LocalFlow[pa.Table]":
        runs = SortedRuns(self.workers.folder)
        self.workers.run(self.tasks(), runs.add)
        return LocalFlow(self.workers, runs.tasks)

    def summary(self, combine: Callable[[list[T]], T]) -> LocalSummary[T]:
        held: list[T] = []
        lock = threading.Lock()

        def take(item: T) -> None:
            with lock:
                held.append(item)
                if len(held) > _COMBINED_AT_ONCE:
                    held[:] = [combine(held[:])]

        self.workers.run(self.tasks(), take)
        return LocalSummary(self.workers, combine(held))


def value_of(summary: Summary[T]) -> T:
    assert isinstance(summary, LocalSummary)
    return summary.value


def items_of(flow: Flow[T]) -> Iterator[T]:
    """In this thread. A grouped flow comes in the order of its hashes, and that of a summary in its own."""
    assert isinstance(flow, LocalFlow)
    return (item for task in flow.tasks() for item in task())


class SortedRuns:
    """An external sort by hash. Tables are added, from any thread, and then come back grouped."""

    def __init__(self, folder: str | None, used_bits: int = 0) -> None:
        self._folder, self._used_bits = folder, used_bits
        self._held: list[pa.Table] = []
        self._size = 0
        self._lock = threading.Lock()
        self._spill = _Spill(folder)
        self._segments: dict[int, array[int]] = {}

    def add(self, table: pa.Table) -> None:
        with self._lock:
            self._held += [table] if len(table) else []
            self._size += table.nbytes
            if self._size >= grouping.RUN_BYTES:
                self._write()

    def tables(self) -> Iterator[pa.Table]:
        return (table for task in self.tasks() for table in task())

    def tasks(self) -> Iterator[Task[pa.Table]]:
        if self._segments and self._held:
            self._write()
        if self._held:
            yield from (functools.partial(_alone, table) for table in grouping.groups(self._held))
        places: list[int] = []
        size = 0
        for _, own in sorted(self._segments.items()):
            more = sum(map(self._spill.size_of, own))
            if places and size + more > _GROUP_BYTES:
                yield functools.partial(self._groups, places, size)
                places, size = [], 0
            places, size = [*places, *own], size + more
        if places:
            yield functools.partial(self._groups, places, size)

    def _write(self) -> None:
        for number, segment in grouping.segments(self._held, self._used_bits):
            self._segments.setdefault(number, array("q")).append(self._spill.write(segment))
        self._held, self._size = [], 0

    def _groups(self, places: Sequence[int], size: int) -> Iterator[pa.Table]:
        tables = (grouping.table_in(self._spill.read(place)) for place in places)
        used_bits = self._used_bits + grouping.SEGMENT_BITS
        if size <= 2 * grouping.RUN_BYTES or used_bits >= 4 * grouping.SEGMENT_BITS:
            return grouping.groups(list(tables))
        finer = SortedRuns(self._folder, used_bits)
        for table in tables:
            finer.add(table)
        return finer.tables()


class _Spill:
    """Values in the order that they were added. The file has no name, so not even a crash leaves it behind."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder
        self._file = tempfile.SpooledTemporaryFile(_HELD_BYTES, dir=folder)  # noqa: SIM115
        self._ends = array("q", [0])
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._ends) - 1

    def add(self, value: Any) -> None:
        self.write(pickle.dumps(value, pickle.HIGHEST_PROTOCOL))

    def write(self, data: bytes) -> int:
        with self._lock:
            try:
                self._file.seek(self._ends[-1])
                self._file.write(data)
                self._file.flush()
            except OSError as error:
                raise DataError(
                    f"the source's index cannot be written to {self._folder or tempfile.gettempdir()}: "
                    f"{error.strerror}. Make room there, or name another folder with --temp-dir."
                ) from None
            self._ends.append(self._ends[-1] + len(data))
            return len(self) - 1

    def size_of(self, place: int) -> int:
        return self._ends[place + 1] - self._ends[place]

    def read(self, place: int) -> bytes:
        with self._lock:
            self._file.seek(self._ends[place])
            return self._file.read(self.size_of(place))

    def tasks(self) -> Iterator[Task[Any]]:
        return (functools.partial(self._value, place) for place in range(len(self)))

    def _value(self, place: int) -> tuple[Any]:
        return (pickle.loads(self.read(place)),)


def _alone(item: T) -> tuple[T]:
    return (item,)
