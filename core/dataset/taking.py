"""The blocks of a shard, read from the pieces that it takes its records from."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.moving import staged_bytes
from tfshard.core.dataset.pieces import Take
from tfshard.core.records.blocks import BLOCK_BYTES, Block, Codec
from tfshard.core.records.framing import Framed

# Below deflate's window, a block compresses badly. Small splits and repeated re-sharding both make such.
TINY_BLOCK = 32 * 1024


def shard_blocks(takes: Sequence[Take], context: JobContext) -> Iterator[Block]:
    """Each has been checked. Runs of tiny blocks are joined."""
    taken = storage.concurrently(
        takes[0].piece.data.path, lambda take: _taken(take, context), takes, lambda t: t.piece.data.length
    )
    return _without_tiny((block for blocks in taken for block in blocks), context.sharding.codec)


def _taken(take: Take, context: JobContext) -> list[Block]:
    index, codec = take.piece.read_index(), context.sharding.codec
    first, last = index.block_of(take.start), index.block_of(take.stop - 1)
    piece, own_index = take.piece.part(index, first, last + 1)
    blocks = piece.blocks_in(staged_bytes(piece.data, context), own_index, codec.compression)
    for number in {first, last}:
        block, base = blocks[number - first], int(index.record_starts[number])
        start, stop = max(take.start - base, 0), min(take.stop - base, block.records)
        if stop - start < block.records:
            blocks[number - first] = codec.block(codec.unpack(block.data).slice(start, stop))
    return blocks


def _without_tiny(blocks: Iterable[Block], codec: Codec) -> Iterator[Block]:
    run: list[Block] = []
    size = 0

    def joined() -> list[Block]:
        return run if len(run) < 2 else [codec.block(Framed.join([codec.unpack(each.data) for each in run]))]

    for block in blocks:
        if block.raw_bytes >= TINY_BLOCK or size >= BLOCK_BYTES:
            yield from joined()
            run, size = [], 0
        if block.raw_bytes >= TINY_BLOCK:
            yield block
        else:
            run.append(replace(block, data=bytes(block.data)))
            size += block.raw_bytes
    yield from joined()
