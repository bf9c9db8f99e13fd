"""The operations that planning is written in, as Beam transforms. Summaries are side inputs."""

import itertools
import secrets
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import apache_beam as beam
import pyarrow as pa
from apache_beam.metrics import Metrics
from apache_beam.transforms.window import GlobalWindows

from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.plan import hand_over, handed_over
from tfshard.core.index import grouping
from tfshard.core.index.flow import LISTENER, Flow, More, Summary, T, U
from tfshard.core.index.sorting import SortedRuns
from tfshard.core.index.spill import SpillFile
from tfshard.transforms.base import NAMESPACE, Each, JobFn, Spread

# How often what `expand` finds is dealt out again. After that, each worker finishes what it has.
_ROUNDS = 3
_COMBINED_AT_ONCE = 8


@dataclass(frozen=True)
class BeamWorkers:
    begin: Any
    context: JobContext
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    def known(self, value: T) -> "BeamSummary[T]":
        context, name = self.context, f"start{next(self._numbers)}"
        hand_over(context, name, [value])
        start = self.apply(self.begin, "Start", beam.Impulse())
        return BeamSummary(self, self.each(start, lambda _: handed_over(context, name), (), "Read"))

    def apply(self, given: Any, name: str, transform: beam.PTransform) -> Any:
        return given | f"{next(self._numbers)} {name}" >> transform

    def each(
        self, items: beam.PCollection, function: Callable[..., Iterable[Any]], sides: Iterable[Any], name: str
    ) -> beam.PCollection:
        values = [beam.pvalue.AsSingleton(side.items) for side in sides]
        return self.apply(items, name, beam.ParDo(_Each(self.context, function), *values))


@dataclass(frozen=True)
class BeamSummary(Summary[T]):
    workers: BeamWorkers
    items: beam.PCollection

    def map(self, function: Callable[..., U], *others: Any) -> "BeamSummary[U]":
        one = self.workers.each(self.items, lambda *values: [function(*values)], others, _name(function))
        return BeamSummary(self.workers, one)

    def flow(self, function: Callable[..., Iterable[U]], *others: Any) -> "BeamFlow[U]":
        return BeamFlow(self.workers, self.items).map(function, *others)


@dataclass(frozen=True)
class BeamFlow(Flow[T]):
    workers: BeamWorkers
    items: beam.PCollection

    def map(self, function: Callable[..., Iterable[U]], *summaries: Any) -> "BeamFlow[U]":
        return BeamFlow(self.workers, self.workers.each(self.items, function, summaries, _name(function)))

    def only_if(self, wanted: Any) -> "BeamFlow[T]":
        return self.map(lambda item, value: [item] if value else [], wanted)

    def expand(self, function: Callable[[T], Iterable[Any]]) -> "BeamFlow[Any]":
        def to_the_end(item: T) -> Iterator[Any]:
            for made in function(item):
                yield from to_the_end(made.item) if isinstance(made, More) else [made]

        waiting, done = self, []
        for _ in range(_ROUNDS):
            made = waiting.spread().map(function)
            done.append(made.map(lambda each: [] if isinstance(each, More) else [each]))
            waiting = made.map(lambda each: [each.item] if isinstance(each, More) else [])
        return waiting.spread().map(to_the_end).plus(*done)

    def spread(self) -> "BeamFlow[T]":
        # Not Reshuffle: Flink drops each one that follows another, and leaves all the items with one worker.
        keyed = self._then("Key", beam.ParDo(Each(_under_any_key)).with_output_types(tuple[int, Any]))
        return keyed._then("Spread", Spread())

    def kept(self) -> "BeamFlow[T]":
        return self

    def plus(self, *others: Any) -> "BeamFlow[T]":
        flows = [self.items, *(other.items for other in others)]
        return BeamFlow(self.workers, self.workers.apply(flows, "Flatten", beam.Flatten()))

    def grouped(self) -> "BeamFlow[pa.Table]":
        cut = beam.ParDo(_Segments(self.workers.context)).with_output_types(tuple[int, bytes])
        return self._then("Cut", cut)._then("Group", beam.GroupByKey()).map(_sorted)

    def summary(self, combine: Callable[[list[T]], T]) -> BeamSummary[T]:
        combined = self._then("Summarise", beam.CombineGlobally(_Combine(combine)))
        return BeamSummary(self.workers, combined.items)

    def _then(self, name: str, transform: beam.PTransform) -> "BeamFlow[Any]":
        return BeamFlow(self.workers, self.workers.apply(self.items, name, transform))


class _Each(JobFn):
    def __init__(self, context: JobContext, function: Callable[..., Iterable[Any]]) -> None:
        super().__init__(context)
        self._function = function

    def process(self, element, *values):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN002, ANN202 (Beam would read the hints)
        LISTENER.set(_count)
        with self.watching():
            yield from self._function(element, *values)


class _Segments(JobFn):
    def start_bundle(self) -> None:
        self._held: list[pa.Table] = []
        self._size = 0

    def handle(self, table: pa.Table) -> Iterator[tuple[int, bytes]]:
        self._held += [table] if len(table) else []
        self._size += table.nbytes
        if self._size >= grouping.RUN_BYTES and self._held:
            yield from grouping.segments(self._held)
            self.start_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        return map(GlobalWindows.windowed_value, grouping.segments(self._held) if self._held else ())


class _Combine(beam.CombineFn):
    def __init__(self, combine: Callable[[list[Any]], Any]) -> None:
        super().__init__()
        self._combine = combine

    def create_accumulator(self):  # type: ignore[no-untyped-def]  # noqa: ANN202
        return []

    def add_input(self, held, item):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return self.compact([*held, item]) if len(held) >= _COMBINED_AT_ONCE else [*held, item]

    def merge_accumulators(self, parts):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        held: list[Any] = []
        for item in itertools.chain.from_iterable(parts):
            held = self.add_input(held, item)
        return held

    def compact(self, held):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return [self._combine(held)]

    def extract_output(self, held):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN202
        return self._combine(held)


def _under_any_key(item: Any) -> list[tuple[int, Any]]:
    return [(secrets.randbits(62), item)]


def _sorted(group: tuple[int, Iterable[bytes]]) -> Iterator[pa.Table]:
    runs = SortedRuns(SpillFile(None), grouping.SEGMENT_BITS)
    for segment in group[1]:
        runs.add(grouping.table_in(segment))
    return runs.tables()


def _count(what: str, count: int) -> None:
    Metrics.counter(NAMESPACE, what.replace(" ", "_")).inc(count)


def _name(function: Callable[..., Any]) -> str:
    return getattr(function, "__name__", "Map").strip("_<>")
