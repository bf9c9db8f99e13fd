"""The workers of one machine. They are threads, which get a process each once a source proves to be large."""

import itertools
import math
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from tfshard.core.index.flow import listening
from tfshard.core.index.spill import SpillFile
from tfshard.core.index.stage import Share, Stage, Task
from tfshard.core.index.task_queue import TaskQueue
from tfshard.core.index.worker_processes import WorkerProcesses

# Starting the processes takes half a second, which is what this many small files take on one core.
MANY_INPUTS = 10_000


class Workers:
    """Attributes:
    may_use_processes: Nothing that they will be given needs this process.
    progress: What has been reported, in the order that each began.
    """

    def __init__(self, count: int = 1, folder: str | None = None, *, may_use_processes: bool = False) -> None:
        self.count, self.spill = count, SpillFile(folder)
        self.may_use_processes = may_use_processes and count > 1
        self.progress: Counter[str] = Counter()
        self._processes = WorkerProcesses(count, self.spill)
        self._large = False
        self._lock = threading.Lock()

    @property
    def use_processes(self) -> bool:
        return self.may_use_processes and self._large

    def expect_much(self, modules: Sequence[str] = ()) -> None:
        """Starts the processes, if there may be any, and has them import these modules."""
        self._large = True
        if self.may_use_processes:
            self._processes.start(modules)

    def keep_to_threads(self) -> None:
        self.may_use_processes = False
        self.close()

    def close(self) -> None:
        """Ends the processes. What they have spilled stays, and later work starts new ones."""
        self._processes.close()

    def run(self, stage: Stage, tasks: Iterator[Task]) -> list[Any]:
        """The results that are not None, in the order of their tasks, and then those of finishing."""
        first = list(itertools.islice(tasks, self.count))
        results: list[tuple[float, Any]] = []
        errors: list[BaseException] = []
        stop = threading.Event()

        def work(share: Iterator[tuple[float, Any]]) -> None:
            try:
                results.extend([each for each in share if each[1] is not None])
            except BaseException as error:
                errors.append(error)
                stop.set()
                self._processes.kill()

        # A task that is alone gains nothing from a process, and might have to wait for that to start.
        shares = self.shares(stage, itertools.chain(first, tasks), stop, in_threads=len(first) < 2)
        own, *others = shares[: max(len(first), 1)]
        threads = [threading.Thread(target=work, args=(share,), daemon=True) for share in others]
        for thread in threads:
            thread.start()
        try:
            work(own)
            for thread in threads:
                thread.join()
        finally:
            stop.set()
        if errors:
            self.close()
            raise errors[0]
        return [result for _, result in sorted(results, key=lambda each: each[0])]

    def shares(
        self, stage: Stage, tasks: Iterator[Task], stop: threading.Event, *, in_threads: bool = False
    ) -> list[Iterator[tuple[float, Any]]]:
        """For each worker, the number and the result of whichever task is next each time that it is asked."""
        queue = TaskQueue(tasks, self.count)

        def share(worker: int) -> Iterator[tuple[float, Any]]:
            here, apart = Share(stage, self.spill, self._count, stop), None
            while not stop.is_set():
                if self.use_processes and not (apart or in_threads):
                    apart = self._processes.share(worker, stage, self._count)
                    self.may_use_processes &= apart is not None
                with listening(self._count):
                    taken: list[tuple[int, Any]] = queue.for_process() if apart else queue.for_thread()
                if not taken:
                    yield from ((math.inf, each.finish()) for each in (here, apart) if each)
                    return
                numbers, own = zip(*taken, strict=True)
                yield from zip(numbers, apart.do(own) if apart else map(here.do, own), strict=True)

        return list(map(share, range(self.count)))

    def _count(self, what: str, more: int) -> None:
        with self._lock:
            self.progress[what] += more
            self._large = self._large or self.progress[what] >= MANY_INPUTS
