"""The second half of a shuffle: staged segments are brought together in groups that fit in memory, and sorted.

Segments reach their group from the staged files on one machine, and through GroupByKey on a cluster. The
groups and the sort are the same, and so are the records that come out.
"""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tfshard.core import storage
from tfshard.core.base.hashing import digest
from tfshard.core.dataset import rejects, segments
from tfshard.core.dataset.chunks import Chunk, ChunkBatch, Encoded, loads
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.gathering import gather
from tfshard.core.dataset.index import ENTRY, BlockIndex
from tfshard.core.dataset.pieces import Piece, Span
from tfshard.core.dataset.staging import Place, Staged
from tfshard.core.records.batch import Assignment
from tfshard.core.records.blocks import Block

# The framed records that one worker sorts at a time.
GROUP_BYTES = 96_000_000
_SMALLEST_GROUP = 4_000_000
_BATCH_BYTES = 4_000_000
# Rows grow about this much when they are framed with their column names.
_GROWTH = 3
_MOST_SEGMENTS = 1024


def segment_count(source_size: int) -> int:
    """Enough that a segment of every staged file will probably make one group, and no second spill is needed."""
    # A power of two, so that it stays the same, and staged work stays valid, when a file is added.
    return min(max(16, 1 << (source_size * _GROWTH // GROUP_BYTES).bit_length()), _MOST_SEGMENTS)


@dataclass(frozen=True)
class Grouping:
    """How one split's `segments` become groups: each is cut into `parts`, and `width` parts make a group.

    One of `parts` and `width` is 1. `first` is the chunk that its first group will be.
    """

    split: str
    segments: int
    parts: int
    width: int
    first: Chunk

    @property
    def count(self) -> int:
        return -(-self.segments * self.parts // self.width)

    def chunk(self, group: int) -> Chunk:
        first = self.first
        last = first.last and group == self.count - 1
        return Chunk(first.branch, first.number + group, last, first.id and digest(first.id, group))

    def spans(self) -> Iterator[tuple[range, range]]:
        """Ranges of segments, each with the groups that it holds."""
        for start in range(0, self.segments, self.width):
            group = start * self.parts // self.width
            yield range(start, min(start + self.width, self.segments)), range(group, group + self.parts)


def plan_groups(
    parts: Iterable[Staged], branches: Sequence[int], context: JobContext
) -> tuple[Staged, list[tuple[Grouping, list[Piece]]]]:
    """Chunk 0 of the shuffled branch, which carries the tally, and each split's grouping with its pieces."""
    gathered = gather(parts, branches)
    rejects.check_limit(context, gathered.tally.rejects, None)
    by_split: dict[str, list[Piece]] = {}
    for _, piece in gathered.pieces:
        by_split.setdefault(piece.split, []).append(piece)
    groupings, number = [], 1
    for split, pieces in sorted(by_split.items()):
        raw_bytes, count = sum(piece.raw_bytes for piece in pieces), pieces[0].index.length // ENTRY.itemsize
        wanted = max(1, -(-raw_bytes // min(max(raw_bytes // 8, _SMALLEST_GROUP), GROUP_BYTES)))
        last = split == max(by_split)
        name = digest(split, number, last, repr(context.sharding.codec), [piece.data for piece in pieces])
        first = Chunk(min(branches), number, last, name)
        grouping = Grouping(split, count, -(-wanted // count), max(1, count // wanted), first)
        groupings.append((grouping, pieces))
        number += grouping.count
    return Staged(Place(min(branches), 0, 0, 1, True, not groupings), (), gathered.tally), groupings


class SegmentFiles:
    """The segments of some pieces. Each index is read once, as every group needs a part of every piece."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._indexed = [(piece.data, piece.read_index()) for piece in pieces]

    def read(self, span: range) -> Iterator[Block]:
        def blocks(indexed: tuple[Span, BlockIndex]) -> list[Block]:
            whole, index = indexed
            starts = index.byte_starts[span.start : span.stop + 1].tolist()
            data = memoryview(whole.part(starts[0], starts[-1]).read() if starts[-1] > starts[0] else b"")
            entries = index.entries[span.start : span.stop].tolist()
            return [
                Block(data[start - starts[0] :][:size], records, raw_bytes, crc)
                for start, (size, raw_bytes, records, crc) in zip(starts, entries, strict=False)
                if records
            ]

        for found in storage.concurrently(self._indexed[0][0].path, blocks, self._indexed):
            yield from found


def by_group(blocks: Sequence[Block], grouping: Grouping, context: JobContext) -> dict[int, Block]:
    """Some segments' records, as one segment for each group that they fall in."""
    if not blocks:
        return {}
    keyed = segments.unpack(blocks, with_ids=context.ledger)
    return segments.divide(
        keyed, segments.range_of(keyed.keys, grouping.segments * grouping.parts) // grouping.width
    )


def local_groups(
    grouping: Grouping, files: SegmentFiles, span: range, groups: range, context: JobContext
) -> Iterator[tuple[int, list[Block]]]:
    """The segments of each of `groups`. A span of several groups is spilled once more, to divide it."""
    if len(groups) == 1:
        yield groups[0], list(files.read(span))
        return
    places: dict[int, list[Block]] = {group: [] for group in groups}
    staging = context.scratch.staging
    with tempfile.TemporaryFile(dir=staging if storage.is_local(staging) else None) as spill:
        for blocks in _in_runs(files.read(span)):
            for group, block in by_group(blocks, grouping, context).items():
                places[group].append(replace(block, data=(len(block.data), spill.tell())))
                spill.write(block.data)
        spill.flush()
        for group, placed in places.items():
            yield group, [replace(block, data=os.pread(spill.fileno(), *block.data)) for block in placed]


def sorted_loads(
    grouping: Grouping, group: int, blocks: list[Block], context: JobContext
) -> Iterator[ChunkBatch[Encoded]]:
    """A group's records in the order of their keys. Equal keys keep the order of `blocks`, which is emptied."""
    keyed = segments.unpack(blocks, with_ids=context.ledger)
    blocks.clear()
    order = np.argsort(keyed.keys, kind="stable")
    ends = np.cumsum(np.diff(keyed.records.offsets)[order])
    cuts = np.unique(np.searchsorted(ends, np.arange(_BATCH_BYTES, len(keyed.records.data), _BATCH_BYTES)))

    def batch(chosen: np.ndarray) -> Encoded:
        splits = Assignment((grouping.split,), np.zeros(len(chosen), np.int32))
        # They were counted before the shuffle, and the staged pieces must come to that same number.
        return Encoded(
            keyed.records.take(chosen), splits, ids=None if keyed.ids is None else keyed.ids[chosen]
        )

    yield from loads(
        grouping.chunk(group), (batch(chosen) for chosen in np.split(order, cuts) if len(chosen))
    )


def _in_runs(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    run: list[Block] = []
    size = 0
    for block in blocks:
        run.append(block)
        size += block.raw_bytes
        if size >= GROUP_BYTES // 2:
            yield run
            run, size = [], 0
    yield run
