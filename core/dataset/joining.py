"""Has a bucket's server put a shard together from staged objects, so that they need not be downloaded.

Only this job's own objects stay on the server: the store checked them as they were uploaded. The blocks of an
older dataset are still read and checked.
"""

import itertools
import uuid
from collections.abc import Iterator, Sequence

import numpy as np

from tfshard.core import storage
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.index import BlockIndex, Entry, entry_of
from tfshard.core.dataset.pieces import Take
from tfshard.core.dataset.taking import TINY_BLOCK, shard_blocks


def write_joined(path: str, takes: Sequence[Take], context: JobContext) -> list[Entry] | None:
    """The entries of the shard's blocks. None, with nothing written, if the server would spare no download."""
    scratch = context.scratch
    least = storage.least_part(path, scratch.staging, sum(take.piece.data.length for take in takes))
    if least is None:
        return None
    candidates = [_is_candidate(take, least, context) for take in takes]
    if not any(candidates):
        return None
    indexes = list(storage.concurrently(path, lambda take: take.piece.read_index(), takes))
    kept = [all(both) for both in zip(candidates, _unjoined(takes, indexes), strict=True)]
    if not any(kept):
        return None
    entries: list[Entry] = []
    with storage.assembling(path, lambda: scratch.staged(f"part-{uuid.uuid4().hex}")) as shard:

        def download(some: Sequence[Take]) -> None:
            for block in shard_blocks(some, context):
                shard.write(block.data)
                entries.append(entry_of(block))

        for keep, run in itertools.groupby(range(len(takes)), kept.__getitem__):
            if not keep:
                download([takes[at] for at in run])
                continue
            for at in run:
                piece, index = takes[at].piece, indexes[at]
                # What was written before must make a part that is large enough, so it borrows some blocks.
                borrowed = int(np.searchsorted(index.byte_starts, shard.shortfall))
                if borrowed >= len(index) or piece.data.length - index.byte_starts[borrowed] < least:
                    download([takes[at]])
                    continue
                if borrowed:
                    download([Take(piece, 0, int(index.record_starts[borrowed]))])
                rest, own = piece.part(index, borrowed, len(index))
                shard.copy(*rest.data)
                entries += own.entries.tolist()
        shard.publish(int(BlockIndex.of(entries).totals()[2], 16))
    return entries


def _is_candidate(take: Take, least: int, context: JobContext) -> bool:
    piece = take.piece
    whole = take.is_whole and piece.records >= piece.ledger_records
    return whole and piece.data.length >= least and context.scratch.is_staged(piece.data.path)


def _unjoined(takes: Sequence[Take], indexes: Sequence[BlockIndex]) -> Iterator[bool]:
    """For each take, whether assembly is sure to leave its blocks as they are: no tiny one is beside another."""
    # A block that is cut may turn out tiny.
    tiny = [
        (index.entries["raw_bytes"] < TINY_BLOCK).tolist() if take.is_whole else [True]
        for take, index in zip(takes, indexes, strict=True)
    ]
    for before, own, after in zip([[], *tiny], tiny, [*tiny[1:], []], strict=False):
        yield not any(map(all, itertools.pairwise([*before[-1:], *own, *after[:1]])))
