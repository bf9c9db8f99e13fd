"""Chunks of refs, and the numbered loads that flow through a pipeline for each."""

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tfshard.core.base.hashing import Hashes, digest, hash_texts
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.chunks import chunk_bytes, starts_chunk
from tfshard.core.records.batch import Assignment, Ref
from tfshard.core.records.framing import Framed

T = TypeVar("T")

Guesses = dict[int, tuple[int, int]]
"""By its offset in a file, the bytes and the lines or records that a run would have if one began there."""

_MOST_REFS = 4096
_MOST_HELD_BYTES = 8_000_000


class RefChunk(NamedTuple):
    """A chunk as a source cuts it. `context` names what other chunks have decided about its records."""

    number: int
    last: bool
    refs: Sequence[Ref]
    context: str = ""


@dataclass(frozen=True)
class Uncut:
    """The detail of a ref that stands for a large file, until a worker has cut that into refs of its own.

    Attributes:
        refs: The same whatever the guesses are. They only spare it from reading the file.
        guess: Finds those between two offsets, if the file can be entered in the middle.
    """

    refs: Callable[[Guesses], Iterator[Ref]]
    guess: Callable[[int, int], Guesses] | None = None


class Section(NamedTuple):
    """The refs of one chunk, or one uncut file whose chunks are to have `target` bytes."""

    number: int
    refs: list[Ref]
    target: int

    @property
    def uncut(self) -> Uncut | None:
        return self.refs[0].detail if self.refs and isinstance(self.refs[0].detail, Uncut) else None

    def chunks(self, guesses: Mapping[str, Guesses]) -> Iterator[list[Ref]]:
        if self.uncut is None:
            return iter([self.refs])
        return _parts_of_one_file(self.uncut.refs(guesses.get(self.refs[0].key, {})), self.target)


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

    @classmethod
    def of(cls, cut: RefChunk, branch: int, identity: str | None, segments: int) -> "Chunk":
        """`identity` hashes all that shapes the records besides the refs; None if nothing may be reused."""
        names = [(ref.key, ref.part, ref.fingerprint, ref.file) for ref in cut.refs]
        name = identity and digest(identity, branch, segments, names, *filter(None, [cut.context]))
        return cls(branch, cut.number, cut.last, name, cut.refs, segments)

    @functools.cached_property
    def seed(self) -> str:
        """For its shuffle keys. It is free of paths and times, and of the chunks before it."""
        return digest([(ref.key, ref.part, ref.size) for ref in self.refs] or self.number, self.branch)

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


def sections_of(refs: Iterable[Ref], size: int) -> Iterator[Section]:
    """At least one. Adding a file to the refs changes at most one section of the others."""
    target = chunk_bytes(size)
    groups = _groups(refs, target)
    return (
        Section(at, group, target) for at, group in enumerate(itertools.chain([next(groups, [])], groups))
    )


def numbered(groups: Iterable[list[Ref]]) -> Iterator[RefChunk]:
    for number, (group, following) in enumerate(itertools.pairwise(itertools.chain(groups, [None]))):
        yield RefChunk(number, following is None, group or [])


def chunks_in_order(refs: Iterable[Ref], size: int) -> Iterator[RefChunk]:
    """Cuts each file only when its turn has come."""
    return numbered(group for section in sections_of(refs, size) for group in section.chunks({}))


def _groups(refs: Iterable[Ref], target: int) -> Iterator[list[Ref]]:
    small: list[Ref] = []
    for key, own in itertools.groupby(refs, lambda ref: ref.key):
        first = list(itertools.islice(own, 2))
        whole = len(first) == 1 and not _goes_alone(first[0]) and not _held_bytes(first[0])
        starts = starts_chunk(hash_texts([key]), np.array(first[0].size), target)
        if small and (not whole or starts or len(small) == _MOST_REFS):
            yield small
            small = []
        if whole:
            small += first
        else:
            yield from _parts_of_one_file(itertools.chain(first, own), target)  # noqa: B031
    if small:
        yield small


def _parts_of_one_file(refs: Iterable[Ref], target: int) -> Iterator[list[Ref]]:
    group: list[Ref] = []
    size = held = 0
    for ref in refs:
        if group and (_goes_alone(ref) or size + ref.size // 2 > target):
            yield group
            group, size, held = [], 0, 0
        group.append(ref)
        size, held = size + ref.size, held + _held_bytes(ref)
        if _goes_alone(ref) or size >= target or held >= _MOST_HELD_BYTES:
            yield group
            group, size, held = [], 0, 0
    if group:
        yield group


def _goes_alone(ref: Ref) -> bool:
    return isinstance(ref.detail, Piece | Tally | Uncut)


def _held_bytes(ref: Ref) -> int:
    """Text that was inflated to be cut may be a thousand times its size in the source."""
    return getattr(ref.detail, "held_bytes", 0)


def loads(chunk: Chunk, values: Iterable[T]) -> Iterator[ChunkBatch[T]]:
    """Numbers a chunk's batches, and marks their end."""
    light = replace(chunk, refs=[ref.with_detail(None) for ref in chunk.refs])
    count = 0
    for count, value in enumerate(values, 1):
        yield ChunkBatch(light, count - 1, value)
    yield ChunkBatch(light, count, None)
