"""Writes one shard by copying blocks. Only a block that a boundary cuts, or a tiny one, is packed again."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.dataset import ledger
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.index import BlockIndex, entry_of
from tfshard.core.dataset.layout import ShardPlan, Take
from tfshard.core.dataset.manifest import Shard
from tfshard.core.records.blocks import BLOCK_BYTES, Block, Codec
from tfshard.core.records.framing import Framed

# Below deflate's window, a block compresses badly. Small splits and repeated re-sharding both make such.
_TINY_BLOCK = 32 * 1024


def assemble(plan: ShardPlan, folder: str, context: JobContext) -> Shard:
    """Writes the shard, its ledger and its index into `folder`, unless an earlier attempt has."""
    names = Shard(context.scratch.signed(plan.name), 0, 0, "")
    path, index_path = storage.join(folder, names.path), storage.join(folder, names.index_path)
    needed = [path, index_path, *([storage.join(folder, names.ledger_path)] if context.ledger else [])]
    if all(map(storage.stat, needed)):
        return Shard(plan.name, *BlockIndex.from_bytes(storage.read(index_path), index_path).totals())
    entries = []
    with storage.writing(path) as stream:
        for block in _without_tiny(_blocks(plan.takes, context.sharding.codec), context.sharding.codec):
            stream.write(block.data)
            entries.append(entry_of(block))
    index = BlockIndex.of(entries)
    shard = Shard(plan.name, *index.totals())
    if shard.records != plan.records:
        raise DataError(f"{path} got {shard.records:,} of its {plan.records:,} records. Run the job again.")
    if context.ledger:
        ids = (take.piece.read_ids()[take.start : take.stop] for take in plan.takes)
        with storage.writing(storage.join(folder, names.ledger_path)) as stream:
            for data in ledger.pack_ids(ids):
                stream.write(data)
    storage.write(index_path, index.to_bytes())
    return shard


def _blocks(takes: tuple[Take, ...], codec: Codec) -> Iterator[Block]:
    near = takes[0].piece.data.path
    for blocks in storage.concurrently(
        near, lambda t: _taken(t, codec), takes, lambda t: t.piece.data.length
    ):
        yield from blocks


def _taken(take: Take, codec: Codec) -> list[Block]:
    index = take.piece.read_index()
    first, last = index.block_of(take.start), index.block_of(take.stop - 1)
    piece, own_index = take.piece.part(index, first, last + 1)
    blocks = piece.read_blocks(own_index, codec.compression)
    for number in {first, last}:
        block, base = blocks[number - first], int(index.record_starts[number])
        start, stop = max(take.start - base, 0), min(take.stop - base, block.records)
        if stop - start < block.records:
            blocks[number - first] = codec.block(codec.unpack(block.data).slice(start, stop))
    return blocks


def _without_tiny(blocks: Iterable[Block], codec: Codec) -> Iterator[Block]:
    """Joins runs of tiny blocks."""
    run: list[Block] = []
    size = 0

    def joined() -> list[Block]:
        return run if len(run) < 2 else [codec.block(Framed.join([codec.unpack(each.data) for each in run]))]

    for block in blocks:
        if block.raw_bytes >= _TINY_BLOCK or size >= BLOCK_BYTES:
            yield from joined()
            run, size = [], 0
        if block.raw_bytes >= _TINY_BLOCK:
            yield block
        else:
            run.append(replace(block, data=bytes(block.data)))
            size += block.raw_bytes
    yield from joined()
