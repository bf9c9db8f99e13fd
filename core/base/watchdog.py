"""Ends a worker process whose decoder makes no progress. The kernel does it, so native code is no obstacle."""

import contextlib
import signal
from collections.abc import Iterator

_seconds = 0.0


@contextlib.contextmanager
def watching(seconds: float | None) -> Iterator[None]:
    """Only for the main thread of a worker process. With None, nothing is watched."""
    global _seconds
    if not seconds:
        yield
        return
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    _seconds = seconds
    try:
        progress()
        yield
    finally:
        _seconds = 0.0
        signal.setitimer(signal.ITIMER_REAL, 0)


def progress() -> None:
    """Starts the time afresh, so that a long file may take as long as it needs."""
    if _seconds:
        signal.setitimer(signal.ITIMER_REAL, _seconds)
