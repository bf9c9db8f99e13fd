"""Runs decoders, and the `read` of a user's source, in worker processes.

It happens while a chunk is read, and not in a step, so that batches can be cut by what the files have become.
"""

import atexit
import contextlib
import threading
from collections import Counter, deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.run_options import usable_cores
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Record
from tfshard.core.steps.decode_call import DecodeCall
from tfshard.core.steps.decoded import Decoded, bytes_of
from tfshard.core.steps.extensions import Extension
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.processes import worker
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.child import HUNG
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


class BuiltIn(Protocol):
    """tfshard's own decoders, as one function. Its copies share their `identity`."""

    @property
    def identity(self) -> str: ...

    def __call__(self, argument: Any, /) -> Decoded | Exception: ...


class Task(NamedTuple):
    """For a user's code, `argument` is what `DecodeCall` takes."""

    decoder: Extension | BuiltIn
    argument: Any


Outcome = Record | Decoded | Rejected


@dataclass(frozen=True)
class Decoding:
    """Attributes:
    pictures: The recipe starts with something that only pictures have, so an array under "image" is one.
    """

    options: PictureOptions
    pictures: bool = False
    workers: int | None = None
    timeout: float | None = None

    @classmethod
    def of(
        cls,
        steps: Sequence[Step],
        options: PictureOptions,
        workers: int | None = None,
        timeout: float | None = None,
    ) -> "Decoding":
        return cls(
            options, isinstance(steps[0], PictureStep) if steps else bool(options.given()), workers, timeout
        )

    def call(self, decoder: Extension | BuiltIn) -> Callable[[Any], Any]:
        if isinstance(decoder, Extension):
            return DecodeCall(decoder, self.options, self.pictures, self.timeout)
        return decoder

    def __call__(self, tasks: Iterable[Task | Outcome]) -> Generator[Outcome, None, None]:
        """The outcome of each task, in order. What is an outcome already passes through."""
        # A local worker that has a process to itself is one of several.
        workers, crashes, largest = 1 if worker.siblings > 1 else self.workers or usable_cores(), 0, 0
        ahead: deque[Any] = deque()

        def first() -> Outcome:
            nonlocal crashes, largest
            if not isinstance(waiting := ahead.popleft(), Task):
                return waiting
            (result,) = waiting.argument.result()
            if isinstance(result, Exception) and not isinstance(result, Rejected):
                raise result
            crashes = crashes + 1 if isinstance(result, Failure) and result.kind == CRASH else 0
            if crashes >= MOST_CRASHES:
                raise DataError(
                    f"{waiting.decoder} keeps crashing: {result.message}. Call it on one input to find the cause."
                )
            outcome = rejection(result, waiting.decoder) if isinstance(result, Failure) else result
            largest = max(largest, 1 if isinstance(outcome, Rejected) else 1 + bytes_of(outcome))
            return outcome

        with contextlib.ExitStack() as stack:
            pools: dict[str, Pool] = {}
            for task in tasks:
                if isinstance(task, Task):
                    decoder, key = task.decoder, task.decoder.identity
                    if key not in pools:
                        pools[key] = stack.enter_context(_pool(key, self.call(decoder), workers))
                    future: Future[Any] = pools[key].submit([task.argument])
                    task = Task(decoder, future)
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


def rejection(failure: Failure, decoder: Extension | BuiltIn) -> Rejected:
    who = "the source" if isinstance(decoder, Extension) and hasattr(decoder.own, "scan") else "the decoder"
    if failure.kind == CRASH:
        return Rejected(
            f"{who} {'hung' if failure.message == HUNG else 'crashed'}", f"{decoder}: {failure.message}"
        )
    return Rejected(
        f"{who} raised {failure.kind}", failure.message + f" ({failure.place})" * bool(failure.place)
    )


@contextlib.contextmanager
def _pool(key: str, call: Callable[[Any], Any], workers: int) -> Iterator[Pool]:
    """The one that all threads share, and that the next chunk will find still running."""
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
