"""The tasks of one stage, which a machine's workers take in turn."""

import pickle
import threading
from collections import deque
from collections.abc import Iterator

import cloudpickle

from tfshard.core.index.stage import Task

# Each message to a process costs the one core that deals them out some tenths of a millisecond.
_MOST_AT_ONCE = 8
# Most tasks only say where their items lie. Those that carry them must not pile up.
_WAITING_BYTES = 1_000_000


class TaskQueue:
    """Each task comes with its number. Once there is none left, the list is empty."""

    def __init__(self, tasks: Iterator[Task], workers: int) -> None:
        self._tasks, self._workers, self._lock = enumerate(tasks), workers, threading.Lock()
        self._waiting: deque[tuple[int, Task, bytes]] = deque()
        self._bytes = 0

    def for_thread(self) -> list[tuple[int, Task]]:
        with self._lock:
            task = self._popped()[:2] if self._waiting else next(self._tasks, None)
        return [task] if task else []

    def for_process(self) -> list[tuple[int, bytes]]:
        """Several while many are left, and single ones at the end, so that all workers finish together."""
        reserve = 2 * self._workers
        with self._lock:
            while len(self._waiting) < reserve * _MOST_AT_ONCE and self._bytes < _WAITING_BYTES:
                if not (task := next(self._tasks, None)):
                    break
                self._waiting.append((*task, cloudpickle.dumps(task[1], pickle.HIGHEST_PROTOCOL)))
                self._bytes += len(self._waiting[-1][2])
            count = len(self._waiting) and max(1, len(self._waiting) // reserve)
            return [self._popped()[::2] for _ in range(count)]

    def _popped(self) -> tuple[int, Task, bytes]:
        self._bytes -= len(self._waiting[0][2])
        return self._waiting.popleft()
