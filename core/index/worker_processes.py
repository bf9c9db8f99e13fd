"""A process for each local worker, because Python's threads would take turns at the work on each input."""

import contextlib
import importlib
import pickle
import signal
import threading
import traceback
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from tfshard.core.base import memory, startup
from tfshard.core.base.errors import DataError, TfshardError
from tfshard.core.index.spill import SpillFile
from tfshard.core.index.stage import Report, Share, Stage
from tfshard.core.steps.processes import worker as process
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.child import Child, Died
from tfshard.core.storage.reader_cache import close_cursors


class WorkerProcesses:
    """Each starts when it is first needed. It spills to a file of its own, and can read all the others."""

    def __init__(self, count: int, shared: SpillFile) -> None:
        self._spills = [*(SpillFile(shared.folder) for _ in range(count)), shared]
        self._children: dict[int, Child] = {}
        self._loading: set[int] = set()
        # A process dies with the thread that has started it, and a worker's thread ends with each stage.
        self._starter: ThreadPoolExecutor | None = None
        self._lock = threading.Lock()

    def share(self, worker: int, stage: Stage, report: Report) -> "_RemoteShare | None":
        """None where no process can be started, as when Python is embedded in another program."""
        try:
            child = self._started(worker)
            if worker in self._loading:
                self._loading.remove(worker)
                child.finish_loading()
        except (OSError, RuntimeError, DataError):
            self.end(worker)
            return None
        return _RemoteShare(child, stage, report)

    def start(self, modules: Sequence[str]) -> None:
        """Has them all import these modules now, while this process goes on."""
        with contextlib.suppress(OSError, RuntimeError):
            for worker in range(len(self._spills) - 1):
                self._started(worker, modules)

    def _started(self, worker: int, modules: Sequence[str] = ()) -> Child:
        descriptors = [spill.descriptor() for spill in self._spills]
        with self._lock:
            if worker not in self._children:
                self._starter = self._starter or ThreadPoolExecutor(1)
                child = self._children[worker] = self._starter.submit(Child, descriptors).result()
                child.begin_loading(
                    pickle.dumps(
                        _Start(
                            self._spills[worker].folder, descriptors[worker], modules, len(self._spills) - 1
                        )
                    )
                )
                self._loading.add(worker)
            return self._children[worker]

    def kill(self) -> None:
        """From any thread, to cut short the tasks that are under way."""
        with self._lock:
            for child in self._children.values():
                child.kill()

    def end(self, worker: int) -> None:
        with self._lock:
            child = self._children.pop(worker, None)
        if child:
            # It has nothing left to write, and Python takes its time over an orderly exit.
            child.kill()
            child.close()

    def close(self) -> None:
        self.kill()
        for worker in list(self._children):
            self.end(worker)
        with self._lock:
            if self._starter:
                self._starter.shutdown()
                self._starter = None


class _RemoteShare:
    def __init__(self, child: Child, stage: Stage, report: Report) -> None:
        self._child, self._report = child, report
        self._ask("begin", stage.packed)

    def do(self, tasks: Sequence[bytes]) -> list[Any]:
        return self._ask("do", tasks)

    def finish(self) -> Any:
        return self._ask("finish", None)

    def _ask(self, what: str, argument: Any) -> Any:
        try:
            (answer,) = self._child.apply([(what, argument)])
        except Died as died:
            raise DataError(
                f"{died}. The same command continues the job; --workers 1 needs less memory."
            ) from None
        if isinstance(answer, Failure):
            raise RuntimeError(f"a worker process could not answer: {answer}")
        result, error, progress = answer
        if error:
            raise error
        for name, count in progress.items():
            self._report(name, count)
        return result


class _Start:
    """Becomes a `_Server` when a worker process loads it."""

    def __init__(self, *arguments: Any) -> None:
        self._arguments = arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return _Server, self._arguments


class _Server:
    def __init__(self, folder: str | None, descriptor: int, modules: Sequence[str], count: int) -> None:
        startup.own_process()
        process.siblings = count
        # These reach the whole process group. The job takes them as a request to stop, and ends its workers.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, signal.SIG_IGN)
        for module in modules:
            importlib.import_module(module)
        self._spill, self._progress = SpillFile(folder, descriptor), Counter[str]()

    def __call__(self, message: tuple[str, Any]) -> tuple[Any, Exception | None, Counter[str]]:
        self._progress.clear()
        try:
            return getattr(self, message[0])(message[1]), None, self._progress
        except Exception as error:
            if not isinstance(error, TfshardError):
                error.add_note("In a worker process:\n" + "".join(traceback.format_tb(error.__traceback__)))
            return None, error, self._progress

    def begin(self, stage: bytes) -> None:
        self._share = Share(pickle.loads(stage), self._spill, self._count, threading.Event())

    def do(self, tasks: Sequence[bytes]) -> list[Any]:
        return [self._share.do(pickle.loads(task)) for task in tasks]

    def finish(self, _: None) -> Any:
        result = self._share.finish()
        del self._share
        close_cursors()
        memory.release()
        return result

    def _count(self, what: str, more: int) -> None:
        self._progress[what] += more
