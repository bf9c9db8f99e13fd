"""Chunks of refs, and the numbered loads that flow through a pipeline for each."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, TypeVar

from tfshard.core.base.hashing import Hashes, digest
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.tally import Tally
from tfshard.core.records.batch import Assignment, Ref
from tfshard.core.records.framing import Framed

T = TypeVar("T")

# A tenth of a second of work or more, beside which a staged file costs nothing.
_LARGEST_CHUNK = 8_000_000
# A small source is still cut finely enough to keep every core busy to the end.
_SMALLEST_CHUNK = 256_000
_LEAST_CHUNKS = 64
_MOST_REFS = 512


@dataclass(frozen=True)
class Chunk:
    """Attributes:
    branch: Which of the job's feeds it belongs to.
    last: It ends its branch, which is how a missing chunk would be noticed.
    id: Names what it will give, so that a rerun can skip it; None when that cannot be known.
    segments: Its records are staged for a shuffle, in this many segments; 0 for no shuffle.
    """

    branch: int
    number: int
    last: bool
    id: str | None
    refs: Sequence[Ref] = ()
    segments: int = 0

    @property
    def size(self) -> int:
        return sum(ref.size for ref in self.refs)

    @property
    def copied(self) -> Piece | None:
        """The piece that it stands for, if its blocks go into the new shards as they are."""
        return self.refs[0].detail if self.refs and isinstance(self.refs[0].detail, Piece) else None


@dataclass(frozen=True)
class ChunkBatch(Generic[T]):
    """One batch of a chunk. After a chunk's batches comes one load with no value."""

    chunk: Chunk
    number: int
    value: T | None

    def map(self, change: Callable[[T], Any]) -> "ChunkBatch[Any]":
        return self if self.value is None else replace(self, value=change(self.value))


@dataclass(frozen=True)
class Encoded:
    """A batch as framed records, with the split of each and, for a ledger, the id of each one's ref."""

    records: Framed
    splits: Assignment
    tally: Tally = field(default_factory=Tally)
    ids: Hashes | None = None

    @classmethod
    def of(cls, tally: Tally) -> "Encoded":
        """A batch with no record, which only brings its tally to the manifest."""
        return cls(Framed.join([]), Assignment.of([]), tally)


@dataclass(frozen=True)
class Plan:
    """The refs of one branch. It may be large, so it reaches a cluster through a file and not the job graph.

    Attributes:
        identity: Hashes all that shapes the records besides the refs; None if nothing may be reused.
        size: The sum of the refs' sizes.
    """

    refs: Callable[[], Iterable[Ref]]
    size: int
    identity: str | None
    branch: int = 0
    segments: int = 0
    smallest_chunk: int = _SMALLEST_CHUNK

    def chunks(self) -> Iterator[Chunk]:
        """At least one. The cut depends on the refs alone."""
        groups = self._groups()
        refs: list[Ref] | None = next(groups, [])
        number = 0
        while refs is not None:
            following = next(groups, None)
            chunk = Chunk(self.branch, number, following is None, None, refs, self.segments)
            names = [(ref.key, ref.part, ref.fingerprint, ref.file) for ref in refs]
            place = self.branch, number, chunk.last, self.segments
            yield replace(chunk, id=self.identity and digest(self.identity, place, names))
            refs, number = following, number + 1

    def _groups(self) -> Iterator[list[Ref]]:
        largest = _LARGEST_CHUNK * (2 if self.segments else 1)
        target = min(max(self.size // _LEAST_CHUNKS, self.smallest_chunk), largest)
        group: list[Ref] = []
        size = 0
        for ref in self.refs():
            alone = isinstance(ref.detail, Piece)
            if group and (alone or size + ref.size // 2 > target):
                yield group
                group, size = [], 0
            group.append(ref)
            size += ref.size
            # Text that the planner inflated may be a thousand times its size in the source.
            held = (
                sum(getattr(each.detail, "held_bytes", 0) for each in group)
                if getattr(ref.detail, "held_bytes", 0)
                else 0
            )
            if alone or size >= target or held >= largest or len(group) == _MOST_REFS:
                yield group
                group, size = [], 0
        if group:
            yield group


def loads(chunk: Chunk, values: Iterable[T]) -> Iterator[ChunkBatch[T]]:
    """Numbers a chunk's batches, and marks their end."""
    light = replace(chunk, refs=[replace(ref, detail=None) for ref in chunk.refs])
    count = 0
    for count, value in enumerate(values, 1):
        yield ChunkBatch(light, count - 1, value)
    yield ChunkBatch(light, count, None)
