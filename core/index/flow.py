"""The operations that planning is written in. Threads run them on one machine, and Beam on a cluster.

A function given to one of them must pickle, as must every item, and may be called twice for the same item.
No result may depend on the order of the items, or on how they were batched.
"""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import pyarrow as pa

T = TypeVar("T")
U = TypeVar("U")
T_co = TypeVar("T_co", covariant=True)

HASH = "hash"
"""The uint64 column that tables are grouped by. Its high bits must be evenly spread."""

LISTENER: ContextVar[Callable[[str, int], None] | None] = ContextVar("listener", default=None)


@dataclass(frozen=True)
class More(Generic[T]):
    """Given by the function of `Flow.expand`: another item for any worker to expand."""

    item: T


class Flow(Protocol[T]):
    """Items that are spread over the workers, and never all in one place. Each is a batch of modest size."""

    def map(self, function: Callable[..., Iterable[U]], *summaries: "Summary[Any]") -> "Flow[U]":
        """All that `function(item, *values of the summaries)` gives, on the worker that has the item."""

    def only_if(self, wanted: "Summary[Any]") -> "Flow[T]":
        """No item at all unless the value is true. On one machine that spares a pass over them."""

    def expand(self, function: Callable[[T], Iterable[Any]]) -> "Flow[Any]":
        """Like `map`, but the items are first dealt out, and whatever comes back as `More` is expanded too."""

    def spread(self) -> "Flow[T]":
        """Deals the items out anew, for when one worker has made many. It is kept, and no retry changes it."""

    def kept(self) -> "Flow[T]":
        """A flow that is used twice must be kept first, or its work may be done twice."""

    def plus(self, *others: "Flow[T]") -> "Flow[T]": ...

    def grouped(self: "Flow[pa.Table]") -> "Flow[pa.Table]":
        """The rows of tables of one schema, sorted by `HASH`, in tables that each hold all rows of their hashes."""

    def summary(self, combine: Callable[[list[T]], T]) -> "Summary[T]":
        """One value. `combine` takes any number of items and of its own results, or none, and changes none of them."""


class Summary(Protocol[T_co]):
    """One value, small enough to send to every worker."""

    def map(self, function: Callable[..., U], *others: "Summary[Any]") -> "Summary[U]":
        """`function(value, *values of the others)`, which one worker computes."""

    def flow(self, function: Callable[..., Iterable[U]], *others: "Summary[Any]") -> Flow[U]:
        """All that one worker gets from `function(value, *values of the others)`."""


def joined(lists: list[list[T]]) -> list[T]:
    """For `Flow.summary`, where the items are known to be few."""
    return [item for each in lists for item in each]


@contextlib.contextmanager
def listening(listener: Callable[[str, int], None]) -> Iterator[None]:
    """To what this thread reports."""
    token = LISTENER.set(listener)
    try:
        yield
    finally:
        LISTENER.reset(token)


def report(what: str, count: int) -> None:
    """Called by a function of a flow, to show progress as in "1,200 `what`"."""
    if listener := LISTENER.get():
        listener(what, count)
