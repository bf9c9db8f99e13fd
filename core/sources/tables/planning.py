"""Cuts the files of a table source into refs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from tfshard.core.dataset.chunks import Guesses, Uncut
from tfshard.core.records.batch import Ref
from tfshard.core.sources.range_source import is_read_whole, rough_size
from tfshard.core.sources.tables.in_memory import InMemory
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.reader import Task
from tfshard.core.sources.tables.rows import Format, Run, Wanted
from tfshard.core.storage.compression import SUFFIXES

_WHOLE = -1
# A shorter row group takes one worker less than a second.
_LARGE_RUN = 4_000_000


@dataclass(frozen=True)
class Stop:
    """Where --limit ends the source: in which input and run, after how many of its rows, and bytes in all."""

    key: str
    start: int
    take: int
    size: int


@dataclass(frozen=True)
class Planner:
    format: Format
    inputs: Sequence[Input]
    stop: Stop | None = None

    @property
    def size(self) -> int:
        return self.stop.size if self.stop else sum(input.file.size for input in self.inputs)

    def limited(self, limit: int) -> "Planner":
        size = 0
        for input, run in self.runs():
            count = self.format.count(run)
            if count >= limit:
                return replace(
                    self, stop=Stop(input.key, run.start, limit, size + run.share * limit // count)
                )
            limit, size = limit - count, size + run.share
        return self

    def runs(self) -> Iterator[tuple[Input, Run]]:
        for input in self.inputs:
            for run in self.format.runs(input.file):
                yield input, run
                if self.stop and (self.stop.key, self.stop.start) == (input.key, run.start):
                    return

    def refs(self, wanted: Wanted, inputs: Iterable[Input] | None = None) -> Iterator[Ref]:
        format, stop, size, total = self.format, self.stop, 0, self.size
        # With three row groups or more, each worker is better off decoding its own.
        large = max(rough_size(total) // 2, _LARGE_RUN)
        for input in self.inputs if inputs is None else inputs:
            file, compressed = input.file, input.file.name.endswith(SUFFIXES)
            if stop and stop.key == input.key:
                for run in format.runs(file):
                    if run.start == stop.start:
                        yield _ref(input, total - size, Task(input, run, stop.take), run.start)
                        return
                    yield _ref(input, run.share, Task(input, run), run.start)
                    size += run.share
            elif isinstance(format, InMemory):
                yield from _refs(format, input, wanted, large, {})
            elif is_read_whole(file.size, compressed, total):
                yield origin_of(input)
            else:
                guess = partial(format.guess, file) if format.enterable and not compressed else None
                yield _ref(
                    input, file.size, Uncut(partial(_refs, format, input, wanted, large), guess), _WHOLE
                )
            size += file.size


def origin_of(input: Input) -> Ref:
    return _ref(input, input.file.size, Task(input), _WHOLE)


def _refs(format: Format, input: Input, wanted: Wanted, large: int, guesses: Guesses) -> Iterator[Ref]:
    for run in format.chained(input.file, guesses):
        for part in format.parts(run, wanted) if run.share > large else [run]:
            # Parts count down from the whole, so that none is taken for a row group.
            yield _ref(
                input, part.share, Task(input, part), run.start if part is run else _WHOLE - part.number
            )


def _ref(input: Input, size: int, detail: Task | Uncut, part: int) -> Ref:
    return Ref(input.key, f"{input.file.fingerprint}:{input.split}", size, input.key, detail, part)
