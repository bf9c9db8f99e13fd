"""One worker process, as its parent sees it."""

import contextlib
import json
import os
import pickle
import signal
import socket
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from tfshard.core.base.errors import DataError
from tfshard.core.steps.processes.channel import Failure, receive, receive_files, send
from tfshard.core.steps.processes.worker import PROTOCOL

# A new interpreter, because fork is unsafe beside TensorFlow's threads, and multiprocessing's spawn would
# run the user's script again.
_START = (
    "import json, sys; sys.path[:] = json.loads(sys.argv.pop()); "
    "from tfshard.core.steps.processes.worker import main; main(int(sys.argv.pop()), int(sys.argv.pop()))"
)
# Sets iterate alike in every worker, and each worker keeps to one core. The user's own settings win.
_ENVIRONMENT = {"PYTHONHASHSEED": "0", "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
HUNG = "it made no progress, twice; --decoder-timeout allows more time"
_STDERR = 2
_SECONDS_TO_EXIT = 5


class Died(Exception):
    """The worker ended in the middle of a parcel. The message says how."""


class Child:
    """Linux kills the process when the thread that made it ends, so that thread must outlive it."""

    def __init__(self, descriptors: Sequence[int] = ()) -> None:
        """It gets these open files too, under the same numbers."""
        self._channel, theirs = socket.socketpair()
        # socket.setdefaulttimeout would otherwise limit how long a function may take.
        self._channel.settimeout(None)
        with theirs:
            theirs.settimeout(None)
            arguments = [str(os.getpid()), str(theirs.fileno()), json.dumps([str(p) for p in sys.path])]
            # What the function prints must not mix with a command's result. A program that was started with no
            # stderr has given that number to some file of its own.
            messages = _STDERR if sys.__stderr__ else subprocess.DEVNULL
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-u", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=messages,
                stderr=messages,
                pass_fds=[theirs.fileno(), *descriptors],
                env=_ENVIRONMENT | dict(os.environ),
            )

    def load(self, function: bytes) -> None:
        self.begin_loading(function)
        self.finish_loading()

    def begin_loading(self, function: bytes) -> None:
        # If it has died, that shows when its answer is awaited.
        with contextlib.suppress(ConnectionError):
            send(self._channel, function)

    def finish_loading(self) -> None:
        try:
            failure: Failure | Died | None = self._ask(None)
        except Died as died:
            failure = died
        if failure:
            raise DataError(
                f"a worker process could not load the function: {failure}. "
                "Its module must import without error in a new Python process."
            )

    def apply(self, items: list[Any]) -> list[Any]:
        return self._ask(pickle.dumps(items, PROTOCOL))

    def kill(self) -> None:
        self._process.kill()

    def close(self) -> None:
        """Lets the worker exit by itself, so that the files that the function wrote are flushed."""
        with contextlib.suppress(OSError):
            self._channel.shutdown(socket.SHUT_RDWR)
        self._channel.close()
        try:
            self._process.wait(_SECONDS_TO_EXIT)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def _ask(self, message: bytes | None) -> Any:
        try:
            if message is not None:
                send(self._channel, message)
            answer = pickle.loads(receive(self._channel))
            receive_files(self._channel, answer if isinstance(answer, list) else ())
        except (EOFError, ConnectionError):
            self.close()
            raise _ending(self._process.returncode) from None
        return answer


def _ending(code: int) -> Exception:
    if -code in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Somebody stopped the job, and the item in hand is not to blame.
        return DataError(f"a worker process was stopped by {signal.Signals(-code).name}. Run again to go on.")
    if -code == signal.SIGALRM:
        return Died(HUNG)
    if -code == signal.SIGKILL:
        return Died("the worker was killed, most likely for lack of memory")
    if code < 0:
        return Died(f"the worker died of signal {-code} ({signal.strsignal(-code)})")
    return Died(f"the worker exited with code {code}")
