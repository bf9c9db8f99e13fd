"""Many requests at once, with their results in order."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

REQUESTS = 64
"""At 50 ms each they bring 1,280 objects a second."""

MAX_BYTES = 64 << 20
_MAX_WAITING = 1024


def ahead(
    function: Callable[[Item], Result],
    items: Iterable[Item],
    size: Callable[[Item], int] = lambda item: 0,
    threads: int = REQUESTS,
) -> Iterator[Result]:
    """Like `map`, but works ahead of its consumer, on items whose sizes add up to a fixed limit.

    Each call has its own threads, so calls may nest without waiting for each other.
    """
    waiting: deque[tuple[Future[Result], int]] = deque()
    held = 0
    pool = ThreadPoolExecutor(threads, "tfshard-storage")
    try:
        for item in items:
            weight = size(item)
            while waiting and (held + weight > MAX_BYTES or len(waiting) >= _MAX_WAITING):
                held -= waiting[0][1]
                yield waiting.popleft()[0].result()
            waiting.append((pool.submit(function, item), weight))
            held += weight
        while waiting:
            yield waiting.popleft()[0].result()
    finally:
        # Waiting means that no write of a failed job lands after its error was reported.
        pool.shutdown(cancel_futures=True)
