"""What planning tells the rest of a job. It may be large, so it reaches a cluster through a file."""

import functools
import pickle
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import cloudpickle

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.dataset.chunks import Chunk, ChunkBatch, Encoded, RefChunk, loads
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Outline
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.steps.step import Step


@dataclass(frozen=True)
class Branch:
    """One feed of records.

    Attributes:
        size: The sum of its refs' sizes.
        identity: Hashes all that shapes the records besides the refs; None if nothing may be reused.
        segments: Its records are staged for a shuffle, in this many segments; 0 for no shuffle.
        encoding: For the batches of its reader that are not encoded yet, after the `closing_steps`.
    """

    reader: Callable[[Sequence[Ref]], Iterable[Batch | Encoded]]
    size: int
    identity: str | None
    segments: int = 0
    closing_steps: Sequence[Step] = ()
    encoding: Callable[[Batch, Sequence[Ref]], Encoded] | None = None


@dataclass(frozen=True)
class Plan:
    """With no branch, there is nothing to write."""

    branches: Mapping[int, Branch]
    outline: Outline

    @property
    def size(self) -> int:
        return sum(branch.size for branch in self.branches.values())

    @property
    def shuffled(self) -> list[int]:
        return sorted(number for number, branch in self.branches.items() if branch.segments)

    @property
    def assembled(self) -> list[int]:
        """The branches that reach the lay-out. A shuffle makes one of all those that it takes."""
        return sorted(self.branches.keys() - self.shuffled[1:])

    def chunks(self, cut: RefChunk, number: int) -> Iterator[Chunk]:
        if branch := self.branches.get(number):
            yield Chunk.of(cut, number, branch.identity, branch.segments)

    def read(self, chunk: Chunk) -> Iterator[ChunkBatch[Any]]:
        return loads(chunk, self.branches[chunk.branch].reader(chunk.refs) if chunk.refs else ())


def hand_over(context: JobContext, name: str, values: Iterable[Any]) -> None:
    """Leaves values for this run's workers, outside the job graph."""
    with storage.writing(_path(context, name)) as stream:
        for value in values:
            stream.write(cloudpickle.dumps(value))


def handed_over(context: JobContext, name: str) -> Iterator[Any]:
    return _values(_path(context, name))


def stored_plan(context: JobContext) -> Plan:
    return _plan_at(_path(context, "plan"))


@functools.lru_cache(maxsize=1)
def _plan_at(path: str) -> Plan:
    (plan,) = _values(path)
    return plan


def _values(path: str) -> Iterator[Any]:
    if (file := storage.stat(path)) is None:
        raise DataError(
            f"a worker cannot see {path}. Use a bucket, or a disk that every machine has at the same path."
        )
    with storage.open_file(path) as stream:
        while stream.tell() < file.size:
            yield pickle.load(stream)


def _path(context: JobContext, name: str) -> str:
    return context.scratch.staged(f"{name}-{context.attempt}")
