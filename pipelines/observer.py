"""Whoever watches a job."""

import contextlib
import logging
import threading
from collections.abc import Iterator, Mapping

from tfshard.core.index.workers import Workers

_POLL_SECONDS = 0.2


class Observer:
    """Logs to the logger `tfshard`. The command line shows a progress bar instead."""

    def note(self, text: str) -> None:
        logging.getLogger("tfshard").info("tfshard: %s", text)

    def warn(self, text: str) -> None:
        logging.getLogger("tfshard").warning("tfshard: %s", text)

    def planning(self, counts: Mapping[str, int]) -> None:
        """Called several times a second while a source is scanned, with counts such as `files listed`."""

    def progress(self, done: int, total: int, records: int) -> None:
        """Called several times a second during a local job. `done` and `total` are bytes of the source."""

    def end(self) -> None:
        """The job has ended, well or badly."""


@contextlib.contextmanager
def showing_progress(workers: Workers, observer: Observer) -> Iterator[None]:
    """Of the passes that these workers make meanwhile."""
    ended = threading.Event()

    def show() -> None:
        while not ended.wait(_POLL_SECONDS):
            observer.planning(dict(workers.progress))

    thread = threading.Thread(target=show, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        observer.end()
