"""Writes one shard from blocks. Only a block that a boundary cuts, or a tiny one, is packed again."""

import contextlib

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.dataset import joining, ledger, moving
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.index import BlockIndex, Entry, entry_of
from tfshard.core.dataset.layout import ShardPlan
from tfshard.core.dataset.manifest import Shard
from tfshard.core.dataset.taking import shard_blocks
from tfshard.core.records.framing import crc32c

_READ_BYTES = 4 << 20


def assemble(plan: ShardPlan, folder: str, context: JobContext) -> Shard:
    """Writes the shard, its ledger and its index into `folder`, unless an earlier attempt has."""
    names = Shard(context.scratch.signed(plan.name), 0, 0, "")
    path, index_path = storage.join(folder, names.path), storage.join(folder, names.index_path)
    needed = [path, index_path, *([storage.join(folder, names.ledger_path)] if context.ledger else [])]
    if all(map(storage.stat, needed)):
        shard = Shard(plan.name, *BlockIndex.from_bytes(storage.read(index_path), index_path).totals())
        if not storage.is_local(path) or _checksum(path) == shard.crc32c:
            return shard
    index = BlockIndex.of(_write(plan, path, context))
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


def _write(plan: ShardPlan, path: str, context: JobContext) -> list[Entry]:
    if moving.can_move(path, context):
        return moving.write_moving(path, shard_blocks(plan.takes, context), plan.takes, context.scratch)
    # Not every store that speaks S3 copies parts, or takes parts of unequal sizes.
    with contextlib.suppress(storage.StoreError):
        if joined := joining.write_joined(path, plan.takes, context):
            return joined
    entries = []
    with storage.writing(path) as stream:
        for block in shard_blocks(plan.takes, context):
            stream.write(block.data)
            entries.append(entry_of(block))
    return entries


def _checksum(path: str) -> str:
    checksum = 0
    with storage.open_file(path) as stream:
        while data := stream.read(_READ_BYTES):
            checksum = crc32c(data, checksum)
    return f"{checksum:08x}"
