"""A pool of worker processes for one function."""

import queue
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any, Self

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.steps.processes import worker
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.child import Child, Died
from tfshard.core.steps.processes.shipping import packed

CRASH = "crash"
_PARCELS_A_WORKER = 4
"""More parcels even out items of unequal cost; fewer cost less to send."""
MOST_CRASHES = 10
"""In one call. Each costs a new process, so a function that always crashes must not go on for hours."""

_Job = tuple[list[Any], Future[list[Any]]]


class Pool:
    """Applies a function in processes that open no port and end with their parent, however it ends.

    Any number of threads may use it at once. Workers start when they are first needed.
    """

    def __init__(self, function: Callable[[Any], Any] | bytes, workers: int) -> None:
        """`function` may be one that `shipping.packed` has packed."""
        if worker.loading:
            raise UsageError(
                "the function's module starts a job when it is imported. "
                'Put that call under `if __name__ == "__main__":`.'
            )
        self._function = function if isinstance(function, bytes) else packed(function)
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._busy: set[Child] = set()
        self._closed = False
        self._threads = [threading.Thread(target=self._serve, daemon=True) for _ in range(workers)]
        for thread in self._threads:
            thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def map(self, items: Sequence[Any]) -> list[Any]:
        """The result for each item, in order; a Failure where the call raised or killed its worker."""
        size = max(1, -(-len(items) // (len(self._threads) * _PARCELS_A_WORKER)))
        futures = [self.submit(items[start : start + size]) for start in range(0, len(items), size)]
        try:
            return [result for future in futures for result in future.result()]
        finally:
            for future in futures:
                future.cancel()

    def submit(self, items: Sequence[Any]) -> Future[list[Any]]:
        """Like `map`, but on one worker and without waiting."""
        future: Future[list[Any]] = Future()
        with self._lock:
            self._refuse_if_closed()
            self._jobs.put((list(items), future))
        return future

    def close(self) -> None:
        """Ends the workers, without waiting for calls that are under way."""
        with self._lock:
            self._closed = True
            for child in self._busy:
                child.kill()
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            if thread is not threading.current_thread():
                thread.join()

    def _serve(self) -> None:
        own: list[Child] = []
        while job := self._jobs.get():
            items, future = job
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._results(own, items))
                except Exception as error:
                    future.set_exception(error)
            del job, items, future
        for child in own:
            child.close()

    def _results(self, own: list[Child], items: list[Any]) -> list[Any]:
        try:
            return self._apply(own, items)
        except Died:
            pass
        # Each item runs again alone, which finds the guilty one and forgives a chance kill.
        results = []
        crashes = 0
        for item in items:
            try:
                results += self._apply(own, [item])
            except Died as died:
                crashes += 1
                if crashes >= MOST_CRASHES:
                    raise DataError(
                        f"the function keeps crashing: {died}. Call it on one record to find the cause."
                    ) from None
                results.append(Failure(CRASH, str(died)))
        return results

    def _apply(self, own: list[Child], items: list[Any]) -> list[Any]:
        """Runs items on this thread's worker, which is started if there is none, and dropped on any error."""
        with self._lock:
            self._refuse_if_closed()
            fresh = not own
            child = Child() if fresh else own.pop()
            self._busy.add(child)
        try:
            if fresh:
                child.load(self._function)
            results = child.apply(items)
        except Exception:
            child.close()
            self._refuse_if_closed()
            raise
        finally:
            with self._lock:
                self._busy.discard(child)
        own.append(child)
        return results

    def _refuse_if_closed(self) -> None:
        if self._closed:
            raise DataError("the worker processes were stopped before their work was done.")
