"""One pass over a flow on one machine, and a worker's share of it."""

import functools
import gc
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import cloudpickle

from tfshard.core.index.flow import listening
from tfshard.core.index.spill import SpillFile

Chain = tuple[tuple[Callable[..., Iterable[Any]], Sequence[Any]], ...]
"""The functions that items go through, each with the values of its summaries."""

Report = Callable[[str, int], None]


class Task(NamedTuple):
    """What one worker takes at a time: some items, and which of the stage's chains is theirs."""

    chain: int
    items: Callable[[], Iterable[Any]]


class Sink(Protocol):
    """Where one worker's items end. Its results pickle."""

    def take(self, items: Iterator[Any]) -> Any:
        """Those of one task."""

    def finish(self) -> Any:
        return None


@dataclass(frozen=True)
class Stage:
    chains: Sequence[Chain]
    sink: Callable[[SpillFile], Sink]

    @functools.cached_property
    def packed(self) -> bytes:
        return cloudpickle.dumps(Stage(self.chains, self.sink), pickle.HIGHEST_PROTOCOL)


def one_by_one(sink: Callable[[], Sink], items: Iterable[Any]) -> tuple[Stage, Iterator[Task]]:
    """A stage in which each item is a task, and goes straight to the sink."""
    return Stage([()], lambda _: sink()), (Task(0, functools.partial(list, [item])) for item in items)


class Share:
    """It leaves a task unfinished once `stopped` is set."""

    def __init__(self, stage: Stage, spill: SpillFile, report: Report, stopped: threading.Event) -> None:
        self._chains, self._sink, self._report, self._stopped = (
            stage.chains,
            stage.sink(spill),
            report,
            stopped,
        )

    def do(self, task: Task) -> Any:
        with listening(self._report):
            result = self._sink.take(self._until_stopped(through(self._chains[task.chain], task.items())))
        # The collector goes by the count of objects, and a few in a cycle can hold a whole batch.
        if gc.isenabled():
            gc.collect(0)
        return result

    def finish(self) -> Any:
        return self._sink.finish()

    def _until_stopped(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            yield item
            if self._stopped.is_set():
                return


def through(chain: Chain, items: Iterable[Any]) -> Iterable[Any]:
    if not chain:
        return items
    function, values = chain[0]
    return through(chain[1:], (made for item in items for made in function(item, *values)))
