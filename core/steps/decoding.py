"""Runs a user's decoder, or the `read` of their source, in worker processes.

It happens while a chunk is read, and not in a step, so that batches can be cut by what the files have become.
"""

import atexit
import contextlib
import threading
from collections import Counter, deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.run_options import usable_cores
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Record
from tfshard.core.steps.decode_call import DecodeCall
from tfshard.core.steps.extensions import Extension
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.pool import CRASH, MOST_CRASHES, Pool
from tfshard.core.steps.step import Step

# A reading thread has at most this many inputs under way, and fewer once they prove to be large.
_MOST_AHEAD = 8
_BYTES_AHEAD = 16 << 20
# Nothing tells a reader that its last chunk has come, so its processes end when none has for this long.
_IDLE_SECONDS = 2.0

_lock = threading.Lock()
_pools: dict[str, Pool] = {}
_users: Counter[str] = Counter()
_timers: dict[str, threading.Timer] = {}


class Task(NamedTuple):
    """`argument` is what `DecodeCall` takes."""

    extension: Extension
    argument: Any


@dataclass(frozen=True)
class Decoding:
    """Attributes:
    pictures: The recipe starts with something that only pictures have, so an array under "image" is one.
    """

    options: PictureOptions
    pictures: bool = False
    workers: int | None = None

    @classmethod
    def of(cls, steps: Sequence[Step], options: PictureOptions, workers: int | None = None) -> "Decoding":
        return cls(options, isinstance(steps[0], PictureStep) if steps else bool(options.given()), workers)

    def call(self, extension: Extension) -> DecodeCall:
        return DecodeCall(extension, self.options, self.pictures)

    def __call__(self, tasks: Iterable[Task | Record | Rejected]) -> Generator[Record | Rejected, None, None]:
        """The outcome of each task, in order. What is an outcome already passes through."""
        workers, crashes, largest = self.workers or usable_cores(), 0, 0
        ahead: deque[Any] = deque()

        def first() -> Record | Rejected:
            nonlocal crashes, largest
            if not isinstance(waiting := ahead.popleft(), Task):
                return waiting
            (result,) = waiting.argument.result()
            crashes = crashes + 1 if isinstance(result, Failure) and result.kind == CRASH else 0
            if crashes >= MOST_CRASHES:
                raise DataError(
                    f"{waiting.extension} keeps crashing: {result.message}. Call it on one input to find the cause."
                )
            outcome = rejection(result, waiting.extension) if isinstance(result, Failure) else result
            largest = max(largest, 1 if isinstance(outcome, Rejected) else 1 + bytes_of(outcome))
            return outcome

        with contextlib.ExitStack() as stack:
            pools: dict[str, Pool] = {}
            for task in tasks:
                if isinstance(task, Task):
                    extension = task.extension
                    if extension.identity not in pools:
                        pools[extension.identity] = stack.enter_context(_pool(self.call(extension), workers))
                    future: Future[Any] = pools[extension.identity].submit([task.argument])
                    task = Task(extension, future)
                    del future
                ahead.append(task)
                del task
                while ahead and (
                    not isinstance(ahead[0], Task)
                    or len(ahead) > min(2 * workers, _MOST_AHEAD, _BYTES_AHEAD // largest if largest else 1)
                ):
                    yield first()
            while ahead:
                yield first()


def rejection(failure: Failure, extension: Extension) -> Rejected:
    who = "the source" if hasattr(extension.own, "scan") else "the decoder"
    if failure.kind == CRASH:
        return Rejected(f"{who} crashed", f"{extension}: {failure.message}")
    return Rejected(
        f"{who} raised {failure.kind}", failure.message + f" ({failure.place})" * bool(failure.place)
    )


def bytes_of(value: Any) -> int:
    """Roughly what a record or one of its values holds in memory."""
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(bytes_of, value.values()))
    if isinstance(value, list | tuple):
        # A number in a list is an object of about 32 bytes.
        return 32 * len(value) + (
            0 if not value or isinstance(value[0], int | float) else sum(map(bytes_of, value))
        )
    return getattr(value, "decoded_bytes", None) or getattr(value, "nbytes", 0)


@contextlib.contextmanager
def _pool(call: DecodeCall, workers: int) -> Iterator[Pool]:
    """The one that all threads share, and that the next chunk will find still running."""
    key = call.extension.identity
    with _lock:
        if timer := _timers.pop(key, None):
            timer.cancel()
        if key not in _pools:
            _pools[key] = Pool(call, workers)
        _users[key] += 1
    try:
        yield _pools[key]
    finally:
        with _lock:
            _users[key] -= 1
            if not _users[key]:
                timer = _timers[key] = threading.Timer(_IDLE_SECONDS, _close_idle, [key])
                timer.daemon = True
                timer.start()


def _close_idle(key: str) -> None:
    with _lock:
        if _users[key]:
            return
        del _users[key]
        _timers.pop(key, None)
        pool = _pools.pop(key, None)
    if pool:
        pool.close()


@atexit.register
def _close_all() -> None:
    for key in list(_pools):
        _close_idle(key)
