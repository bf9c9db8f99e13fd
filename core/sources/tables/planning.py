"""Cuts the files of a table source into refs."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tfshard.core.records.batch import Ref
from tfshard.core.sources.tables.in_memory import InMemory
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.reader import Task
from tfshard.core.sources.tables.rows import Format, Run, Wanted
from tfshard.core.storage.compression import SUFFIXES

_WHOLE = -1
# A file this small is one ref, which costs the planner no read.
_SMALL_FILE = 256_000
# With this many compressed files, each worker inflates its own.
_MANY_FILES = 16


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
            count = sum(rows.count for rows in self.format.read(run, Wanted(closed=True)))
            if count >= limit:
                return replace(
                    self, stop=Stop(input.key, run.start, limit, size + run.share * limit // count)
                )
            limit, size = limit - count, size + run.share
        return self

    def runs(self) -> Iterator[tuple[Input, Run]]:
        for ref in self.refs():
            task: Task = ref.detail
            yield from (
                (task.input, run) for run in ([task.run] if task.run else self.format.runs(task.input.file))
            )

    def refs(self, inputs: Iterable[Input] | None = None) -> Iterator[Ref]:
        stop, size, total = self.stop, 0, self.size
        for input in self.inputs if inputs is None else inputs:
            file, last = input.file, stop is not None and stop.key == input.key
            many = file.name.endswith(SUFFIXES) and file.size * _MANY_FILES <= total
            if (many or file.size <= _SMALL_FILE) and not last and not isinstance(self.format, InMemory):
                yield origin_of(input)
                size += file.size
                continue
            for run in self.format.runs(file):
                if stop and last and run.start == stop.start:
                    yield _ref(input, total - size, Task(input, run, stop.take), run.start)
                    return
                yield _ref(input, run.share, Task(input, run), run.start)
                size += run.share


def origin_of(input: Input) -> Ref:
    return _ref(input, input.file.size, Task(input), _WHOLE)


def _ref(input: Input, size: int, task: Task, part: int) -> Ref:
    return Ref(input.key, f"{input.file.fingerprint}:{input.split}", size, input.key, task, part)
