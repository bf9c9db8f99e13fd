"""A piece: whole blocks of one split that lie together in one file, be it a staged file or a shard."""

import io
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import Hashes
from tfshard.core.dataset import ledger
from tfshard.core.dataset.index import ENTRY, TAG, BlockIndex
from tfshard.core.dataset.manifest import Shard
from tfshard.core.records.blocks import Block, Codec, Compression, read_header
from tfshard.core.records.framing import Framed, crc32c, scan
from tfshard.core.storage.reader_cache import cursor

# What one task copies or unpacks of a shard: enough for a request to a bucket to be worth its latency.
PIECE_BYTES = 8_000_000
_WAY_OUT = "Restore the file, or convert its source again."


class Span(NamedTuple):
    path: str
    start: int
    length: int

    def part(self, start: int, stop: int) -> "Span":
        return Span(self.path, self.start + int(start), int(stop - start))

    def read(self) -> bytes:
        data = storage.read(self.path, self.start, self.length)
        if len(data) < self.length:
            raise DataError(f"{self.path} is cut short at byte {self.start + len(data):,}. {_WAY_OUT}")
        return data


@dataclass(frozen=True, slots=True)
class Piece:
    """Attributes:
    index: The index entries of its blocks.
    ledger: Packed ref ids, of which those from `first_id` on are its records'.
    stamp: The checksum of a file whose path does not say what it holds.
    ledger_records: How many ids the ledger has, where the piece is only a part of what it covers.
    """

    split: str
    records: int
    raw_bytes: int
    data: Span
    index: Span
    ledger: Span | None = None
    first_id: int = 0
    stamp: str = ""
    ledger_records: int = 0

    def read_index(self) -> BlockIndex:
        index = BlockIndex(np.frombuffer(self.index.read(), ENTRY))
        if (index.record_starts[-1], index.byte_starts[-1]) != (self.records, self.data.length):
            raise DataError(f"the block index in {self.index.path} is damaged. {_WAY_OUT}")
        return index

    def read_blocks(self, index: BlockIndex, compression: Compression) -> list[Block]:
        return self.blocks_in(self.data.read(), index, compression)

    def blocks_in(self, content: bytes, index: BlockIndex, compression: Compression) -> list[Block]:
        """Its blocks, each checked against its entry in `index`."""
        data = memoryview(content)
        blocks = []
        for start, (size, raw_bytes, records, crc) in zip(
            index.byte_starts[:-1].tolist(), index.entries.tolist(), strict=True
        ):
            block = Block(data[start : start + size], records, raw_bytes, crc)
            if crc32c(block.data) != crc or _count(block, compression) != records:
                raise DataError(
                    f"{self.data.path} is damaged: the block at byte {self.data.start + start:,} "
                    f"does not match its checksum or its record count. {_WAY_OUT}"
                )
            blocks.append(block)
        return blocks

    def read_records(self, codec: Codec) -> Framed:
        blocks = self.read_blocks(self.read_index(), codec.compression)
        try:
            return Framed.join([codec.unpack(block.data) for block in blocks])
        except DataError as error:
            raise DataError(f"a block of {self.data.path} is damaged: {error}. {_WAY_OUT}") from None

    def read_ids(self) -> Hashes:
        """The pieces of one shard share its ledger, and are read one after another."""
        span, start = self.ledger, self.first_id
        assert span is not None

        def opened(_: object = None) -> ledger.IdReader:
            return ledger.IdReader(_SpanStream(span), self.ledger_records or self.records, span.path)

        if self.records >= self.ledger_records:
            return opened().read(0, self.records)
        reader = cursor((span, self.stamp), lambda each: each.position <= start, opened)
        return reader.read(start, start + self.records)

    def part(self, index: BlockIndex, start: int, stop: int) -> tuple["Piece", BlockIndex]:
        """The blocks from `start` to `stop`, and their index."""
        entries = index.entries[start:stop]
        piece = replace(
            self,
            records=int(entries["records"].sum()),
            raw_bytes=int(entries["raw_bytes"].sum()),
            data=self.data.part(index.byte_starts[start], index.byte_starts[stop]),
            index=self.index.part(start * ENTRY.itemsize, stop * ENTRY.itemsize),
            first_id=self.first_id + int(index.record_starts[start]),
            ledger_records=self.ledger_records or self.records,
        )
        return piece, BlockIndex(entries)

    def cut(self, index: BlockIndex, count: int) -> Iterator["Piece"]:
        """About `count` pieces, even in raw bytes; fewer where there are fewer blocks."""
        ends = np.cumsum(index.entries["raw_bytes"].astype(np.float64))
        cuts = np.searchsorted(ends, ends[-1] * np.arange(1, count) / count) + 1
        for start, stop in itertools.pairwise(sorted({0, *cuts.tolist(), len(index)})):
            yield self.part(index, start, stop)[0]


class Take(NamedTuple):
    """The records from `start` to `stop` of a piece."""

    piece: Piece
    start: int
    stop: int

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start == self.piece.records


def shard_piece(folder: str, split: str, shard: Shard, *, with_ledger: bool) -> tuple[Piece, BlockIndex]:
    """A whole shard, once its index is found to agree with the manifest."""
    path, index_path = storage.join(folder, shard.path), storage.join(folder, shard.index_path)
    index = BlockIndex.from_bytes(storage.read(index_path), index_path)
    *totals, raw_bytes = index.totals()
    if totals != [shard.records, shard.bytes, shard.crc32c] or raw_bytes != (shard.raw_bytes or raw_bytes):
        raise DataError(f"{index_path} does not describe the shard that the manifest lists. {_WAY_OUT}")
    ids = None
    if with_ledger:
        ledger_path = storage.join(folder, shard.ledger_path)
        file = storage.stat(ledger_path)
        if file is None:
            raise DataError(f"{ledger_path} is missing. Restore it, or run nightly with --rebuild.")
        ids = Span(ledger_path, 0, file.size)
    entries = Span(index_path, len(TAG), index.entries.nbytes)
    return Piece(
        split, shard.records, raw_bytes, Span(path, 0, shard.bytes), entries, ids, 0, shard.crc32c
    ), index


class _SpanStream(io.BytesIO):
    """Holds no file open."""

    def __init__(self, span: Span) -> None:
        self._rest = span

    def read(self, size: int | None = -1) -> bytes:
        assert size is not None and size >= 0
        rest, size = self._rest, min(size, self._rest.length)
        self._rest = rest.part(size, rest.length)
        return rest.part(0, size).read() if size else b""


def _count(block: Block, compression: Compression) -> int | None:
    if compression == "none":
        return len(scan(block.data, False)[0]) - 1
    header = read_header(block.data)
    return header and header[1]
