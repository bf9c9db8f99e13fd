"""Moves staged blocks into shards, so that one disk never holds both in full.

A staged file is deleted as soon as shards hold all of its records. A note first says where they went, so a rerun
can still have the file's very bytes, whichever shards it wants.
"""

import bisect
import itertools
import posixpath
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.index import ENTRY, BlockIndex, Entry, entry_of
from tfshard.core.dataset.pieces import Piece, Span, Take
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.records.blocks import Block, Codec, read_header
from tfshard.core.records.framing import Framed, crc32c
from tfshard.core.storage.local import growing


class _Move(NamedTuple):
    """The records from `start` to `stop` of a staged file lie in a shard. Paths are relative, as folders may move.

    Attributes:
        entries: The index entries of the staged blocks that held them.
        shard: Its names once it is complete and until then.
        offset: Where the shard's blocks that hold them start, and `length` those blocks' size.
        skip: How many other records come first in those blocks.
    """

    start: int
    stop: int
    entries: Span
    shard: tuple[str, str]
    offset: int
    length: int
    skip: int


def can_move(path: str, context: JobContext) -> bool:
    """On a cluster two attempts at one shard may run at once, and its disks are not ours to spare."""
    return bool(context.monitor) and storage.is_local(path) and storage.is_local(context.scratch.staging)


def write_moving(path: str, blocks: Iterable[Block], takes: Sequence[Take], scratch: Scratch) -> list[Entry]:
    """Writes the blocks, which hold the records of `takes`, and deletes each staged file that is used up."""
    folder = storage.parent(path)
    partial = storage.join(folder, scratch.signed(f"growing-{uuid.uuid4().hex}"))
    names = posixpath.relpath(path, scratch.folder), posixpath.relpath(partial, scratch.folder)
    edges = itertools.accumulate((take.stop - take.start for take in takes), initial=0)
    waiting = deque(zip(takes, itertools.pairwise(edges), strict=True))
    entries, record_starts, byte_starts = [], [0], [0]

    def release(on_disk: int) -> None:
        while waiting and waiting[0][1][1] <= record_starts[bisect.bisect(byte_starts, on_disk) - 1]:
            (piece, start, stop), (here, there) = waiting.popleft()
            first, end = bisect.bisect(record_starts, here) - 1, bisect.bisect_left(record_starts, there)
            if scratch.is_staged(piece.data.path):
                index = piece.index._replace(path=posixpath.basename(piece.index.path))
                place = byte_starts[first], byte_starts[end] - byte_starts[first], here - record_starts[first]
                move = _Move(piece.first_id + start, piece.first_id + stop, index, names, *place)
                _release(piece, move, posixpath.basename(folder), scratch)

    with growing(partial, path) as stream:
        for block in blocks:
            stream.write(block.data)
            entries.append(entry_of(block))
            record_starts.append(record_starts[-1] + block.records)
            byte_starts.append(byte_starts[-1] + len(block.data))
            release(stream.passed_on)
    release(byte_starts[-1])
    return entries


def staged_bytes(span: Span, context: JobContext) -> bytes:
    """Reads a part of a file, also of a staged one that has been moved."""
    try:
        return span.read()
    except FileNotFoundError:
        scratch = context.scratch
        moves = _noted(_note_path(span.path, scratch)) if scratch.is_staged(span.path) else None
        if not moves:
            raise
    return _restored(span.path, moves, scratch, context.sharding.codec)[span.start :][: span.length]


def _release(piece: Piece, move: _Move, draft: str, scratch: Scratch) -> None:
    """A file that several shards share goes with the last of them. Until then each has a note of its own."""
    path, records = piece.data.path, piece.ledger_records or piece.records
    if storage.stat(path) is None:
        return

    def part_note(start: int) -> str:
        return _note_path(path, scratch, f".{draft}.{start}")

    moves = [move]
    if move.stop - move.start < records:
        storage.write(part_note(move.start), msgspec.json.encode(moves), sync=False)
        if move.stop < records and storage.stat(part_note(move.stop)) is None:
            return
        moves = []
        while (done := moves[-1].stop if moves else 0) < records:
            if not (noted := _noted(part_note(done))):
                return
            moves += noted
    storage.write(_note_path(path, scratch), msgspec.json.encode(moves), sync=False)
    storage.remove_all([path, *(part_note(each.start) for each in moves if len(moves) > 1)])


def _note_path(path: str, scratch: Scratch, part: str = "") -> str:
    return scratch.staged(f"{posixpath.basename(path)}{part}.moved")


def _noted(path: str) -> list[_Move] | None:
    try:
        return msgspec.json.decode(storage.read(path), type=list[_Move])
    except (FileNotFoundError, msgspec.MsgspecError):
        return None


def _restored(path: str, moves: list[_Move], scratch: Scratch, codec: Codec) -> bytes:
    first, last = moves[0].entries, moves[-1].entries
    entries = Span(
        storage.join(scratch.staging, first.path), first.start, last.start + last.length - first.start
    )
    index = BlockIndex(np.frombuffer(entries.read(), ENTRY))
    parts = [_in_shard(move, scratch) for move in moves]
    data, checksum = b"".join(parts), index.totals()[2]
    if f"{crc32c(data):08x}" == checksum:
        return data
    # Assembly has cut or joined some of its blocks. The same records pack to the same bytes.
    records = Framed.join([_records(part, move, codec) for part, move in zip(parts, moves, strict=True)])
    edges = itertools.pairwise(index.record_starts.tolist())
    whole = len(records) == index.record_starts[-1]
    data = b"".join(codec.block(records.slice(*edge)).data for edge in edges) if whole else b""
    if f"{crc32c(data):08x}" != checksum:
        raise DataError(f"the records of {path} were damaged while the job ran. Run the same command again.")
    return data


def _in_shard(move: _Move, scratch: Scratch) -> bytes:
    complete, partial = (
        Span(storage.join(scratch.folder, name), move.offset, move.length) for name in move.shard
    )
    try:
        return partial.read()
    except FileNotFoundError:
        return complete.read()


def _records(data: bytes, move: _Move, codec: Codec) -> Framed:
    records = Framed.join([codec.unpack(block) for block in _blocks(memoryview(data), codec)])
    return records.slice(*(min(move.skip + at, len(records)) for at in (0, move.stop - move.start)))


def _blocks(data: memoryview, codec: Codec) -> Iterator[memoryview]:
    while data:
        header = read_header(data) if codec.compression == "gzip" else None
        length = header[0] if header else len(data)
        yield data[:length]
        data = data[length:]
