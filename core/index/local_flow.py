"""Flows on one machine: its workers take tasks in turn, and spill what does not fit in memory."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tfshard.core.index.flow import Flow, More, Summary, T, U
from tfshard.core.index.sorting import Runs, SortedRuns
from tfshard.core.index.spill import Spilled, SpillFile
from tfshard.core.index.stage import Chain, Sink, Stage, Task, through
from tfshard.core.index.workers import Workers

_Feed = Callable[[], Iterator[Callable[[], Iterable[Any]]]]
"""Gives the items of each task anew, in a form that pickles."""

_COMBINED_AT_ONCE = 8


@dataclass(frozen=True)
class LocalSummary(Summary[T]):
    workers: Workers
    value: T

    def map(self, function: Callable[..., U], *others: Any) -> "LocalSummary[U]":
        return LocalSummary(self.workers, function(self.value, *(each.value for each in others)))

    def flow(self, function: Callable[..., Iterable[U]], *others: Any) -> "LocalFlow[U]":
        values = self.value, *(each.value for each in others)
        return LocalFlow.of(self.workers, lambda: (functools.partial(list, [i]) for i in function(*values)))


@dataclass(frozen=True)
class LocalFlow(Flow[T]):
    """Nothing runs until it is kept, grouped, summed up or iterated over."""

    workers: Workers
    parts: Sequence[tuple[_Feed, Chain]]
    is_kept: bool = False

    @staticmethod
    def of(workers: Workers, feed: _Feed, is_kept: bool = False) -> "LocalFlow[Any]":
        return LocalFlow(workers, [(feed, ())], is_kept)

    def map(self, function: Callable[..., Iterable[U]], *summaries: Any) -> "LocalFlow[U]":
        step = function, [each.value for each in summaries]
        return LocalFlow(self.workers, [(feed, (*chain, step)) for feed, chain in self.parts])

    def only_if(self, wanted: Any) -> "LocalFlow[T]":
        return self if wanted.value else LocalFlow(self.workers, [], True)

    def expand(self, function: Callable[[T], Iterable[Any]]) -> "LocalFlow[Any]":
        done: list[bytes | Spilled] = []
        waiting = self.kept()
        while True:
            made = [pair for pairs in waiting.map(function)._run(_Keep) for pair in pairs]
            done += [item for item, is_more in made if not is_more]
            if not (more := [item for item, is_more in made if is_more]):
                return self._of_kept(done)
            waiting = self._of_kept(more)

    def spread(self) -> "LocalFlow[T]":
        return self.kept()

    def kept(self) -> "LocalFlow[T]":
        """In the same order."""
        return self if self.is_kept else self._of_kept([item for own in self._run(_Keep) for item, _ in own])

    def plus(self, *others: Any) -> "LocalFlow[T]":
        flows = self, *others
        parts = [part for flow in flows for part in flow.parts]
        return LocalFlow(self.workers, parts, all(flow.is_kept for flow in flows))

    def grouped(self) -> "LocalFlow[pa.Table]":
        merged = SortedRuns(self.workers.spill)
        for runs in self._run(_Sort):
            merged.merge(runs)
        return LocalFlow.of(self.workers, merged.tasks)

    def summary(self, combine: Callable[[list[T]], T]) -> LocalSummary[T]:
        combined = self._run(functools.partial(_Combine, combine))
        return LocalSummary(self.workers, combine([item for held in combined for item in held]))

    def stage(self, sink: Callable[[SpillFile], Sink]) -> tuple[Stage, Iterator[Task]]:
        tasks = (Task(at, items) for at, (feed, _) in enumerate(self.parts) for items in feed())
        return Stage([chain for _, chain in self.parts], sink), tasks

    def _run(self, sink: Callable[[SpillFile], Sink]) -> list[Any]:
        return self.workers.run(*self.stage(sink))

    def _of_kept(self, items: list[bytes | Spilled]) -> "LocalFlow[Any]":
        return LocalFlow.of(self.workers, lambda: (functools.partial(_kept, item) for item in items), True)


def start_on(workers: Workers) -> Callable[[T], LocalSummary[T]]:
    """Makes the summary of a known value, which every flow starts from."""
    return functools.partial(LocalSummary, workers)


def value_of(summary: Summary[T]) -> T:
    assert isinstance(summary, LocalSummary)
    return summary.value


def items_of(flow: Flow[T]) -> Iterator[T]:
    """In this thread. A grouped flow comes in the order of its hashes, and that of a summary in its own."""
    assert isinstance(flow, LocalFlow)
    for feed, chain in flow.parts:
        for items in feed():
            yield from through(chain, items())


class _Keep(Sink):
    def __init__(self, spill: SpillFile) -> None:
        self._spill = spill

    def take(self, items: Iterator[Any]) -> list[tuple[bytes | Spilled, bool]]:
        pairs = ((each.item, True) if isinstance(each, More) else (each, False) for each in items)
        return [(self._spill.keep(pickle.dumps(item, pickle.HIGHEST_PROTOCOL)), more) for item, more in pairs]


class _Sort(Sink):
    def __init__(self, spill: SpillFile) -> None:
        self._runs = SortedRuns(spill)

    def take(self, items: Iterator[pa.Table]) -> None:
        for table in items:
            self._runs.add(table)

    def finish(self) -> Runs:
        return self._runs.handed_over()


class _Combine(Sink):
    def __init__(self, combine: Callable[[list[Any]], Any], spill: SpillFile) -> None:
        self._combine, self._held = combine, list[Any]()

    def take(self, items: Iterator[Any]) -> None:
        for item in items:
            self._held.append(item)
            if len(self._held) > _COMBINED_AT_ONCE:
                self._held = [self._combine(self._held)]

    def finish(self) -> list[Any]:
        return self._held if len(self._held) < 2 else [self._combine(self._held)]


def _kept(item: bytes | Spilled) -> tuple[Any]:
    return (pickle.loads(item if isinstance(item, bytes) else item.read()),)
