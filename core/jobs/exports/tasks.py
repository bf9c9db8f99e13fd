"""The records of a collection in tasks of a useful size. A task becomes one file, where a format has large files."""

from collections.abc import Iterator
from dataclasses import dataclass

from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.description import likely_raw_bytes
from tfshard.core.reading.portions import Run, numbered_runs

TASK_BYTES = 128_000_000
_MOST_FILES = 1000


@dataclass(frozen=True)
class Task:
    """Whole files, or the `part` of `parts` of one shard.

    Attributes:
        number: Among all tasks.
        place: Among the `count` tasks of its split.
    """

    number: int
    split: str
    place: int
    count: int
    files: tuple[RecordFile, ...]
    part: int = 0
    parts: int = 1

    @property
    def size(self) -> int:
        return sum(file.size for file in self.files) // self.parts

    @property
    def series(self) -> str:
        return f"{self.place:05d}-of-{self.count:05d}"

    def share_of(self, records: int) -> int:
        """How much of `size` so many records are, or 0 if that is not known."""
        total = sum(file.shard.records for file in self.files if file.shard)
        return sum(file.size for file in self.files if file.shard) * records // max(total, 1)

    def runs(self) -> Iterator[Run]:
        return (run for file in self.files for run in numbered_runs(file, self.part, self.parts))


def tasks_of(collection: Collection) -> list[Task]:
    tasks: list[Task] = []
    for split, files in collection.splits.items():
        groups = list(_groups([file for file in files if file.size]))
        tasks += [Task(len(tasks) + at, split, at, len(groups), *group) for at, group in enumerate(groups)]
    return tasks


def _groups(files: list[RecordFile]) -> Iterator[tuple[tuple[RecordFile, ...], int, int]]:
    small: list[RecordFile] = []
    held = 0
    for file in files:
        size = likely_raw_bytes(file)
        if small and (held + size > TASK_BYTES or len(small) == _MOST_FILES):
            yield tuple(small), 0, 1
            small, held = [], 0
        if size > TASK_BYTES and file.index_path and file.shard:
            parts = min(-(-size // TASK_BYTES), file.shard.records)
            yield from (((file,), part, parts) for part in range(parts))
        else:
            small, held = [*small, file], held + size
    if small:
        yield tuple(small), 0, 1
