"""What the worker threads of a local job share with the thread that started it.

Beam copies each DoFn and reports nothing until the end, so the copies find this by its name.
"""

import contextlib
import threading
import uuid
from collections.abc import Iterator
from typing import Any

from tfshard.core.dataset.plan import Plan
from tfshard.core.dataset.staging import Staged
from tfshard.core.index.stage import Stage, Task
from tfshard.core.index.workers import Workers

_monitors: dict[str, "Monitor"] = {}


class Stopped(Exception):
    """Another worker failed, or the user interrupted the job."""


class Monitor:
    """`done` is the share of the source's size that is staged, and `reused` that which took no work."""

    def __init__(self, plan: Plan, workers: Workers) -> None:
        self.plan, self._workers = plan, workers
        self._stop = threading.Event()
        self.name = uuid.uuid4().hex
        self.error: BaseException | None = None
        self.done = self.reused = self.records = 0
        self._feeds: dict[Any, tuple[Iterator[Any], threading.Lock]] = {}
        self._lock = threading.Lock()

    def fail(self, error: BaseException) -> None:
        with self._lock:
            self.error = self.error or error
        self._stop.set()

    def check(self) -> None:
        if self.error:
            raise Stopped

    def count(self, staged: Staged, *, reused: bool = False) -> None:
        self.advance(staged.size, staged.tally.records, reused=reused)

    def advance(self, size: int, records: int, *, reused: bool = False) -> None:
        with self._lock:
            self.done += size
            self.reused += size * reused
            self.records += records

    def offer(self, feed: Any, items: Iterator[Any]) -> None:
        """The first offer under a name stands."""
        with self._lock:
            self._feeds.setdefault(feed, (items, threading.Lock()))

    def take(self, feed: Any) -> Iterator[Any]:
        """This worker's share of a feed: whichever item is next each time that it is free."""
        items, lock = self._feeds[feed]
        while True:
            self.check()
            with lock:
                item = next(items, None)
            if item is None:
                return
            yield item

    def deal(self, feed: str, stage: Stage, tasks: Iterator[Task]) -> None:
        """Offers tasks that the workers do in their processes, if they have any."""
        self.offer(feed, iter(self._workers.shares(stage, tasks, self._stop)))

    def results(self, feed: str) -> Iterator[Any]:
        """Does this worker's share of what was dealt. Each task gives a list."""
        for share in self.take(feed):
            for _, made in share:
                self.check()
                yield from made or ()


@contextlib.contextmanager
def monitoring(plan: Plan, workers: Workers) -> Iterator[Monitor]:
    monitor = Monitor(plan, workers)
    _monitors[monitor.name] = monitor
    try:
        yield monitor
    finally:
        del _monitors[monitor.name]


def monitor_named(name: str) -> Monitor:
    if name not in _monitors:
        raise Stopped
    return _monitors[name]
