"""One job at a time in a local folder."""

import contextlib
import fcntl
import os
from collections.abc import Iterator

from tfshard.core.storage import local
from tfshard.core.storage.errors import Busy
from tfshard.core.storage.stores import is_local

_held: set[int] = set()


@contextlib.contextmanager
def locked(folder: str) -> Iterator[None]:
    """Holds `folder`, which it creates, until the block or the process ends. Does nothing in a bucket.

    Raises:
        Busy: Another job holds it.
    """
    if not is_local(folder):
        yield
        return
    folder = local.DISK.absolute(folder)
    os.makedirs(folder, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    _held.add(descriptor)
    try:
        if not local.lock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB):
            raise Busy(f"another job is writing to {folder}. Wait for it to end, or choose another output.")
        yield
    finally:
        if descriptor in _held:
            _held.remove(descriptor)
            # Closing is not enough: a child that is just being started has a copy for a moment.
            local.lock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def _close_in_child() -> None:
    """A forked worker that outlived a killed job would keep the job's folder locked."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_close_in_child)
