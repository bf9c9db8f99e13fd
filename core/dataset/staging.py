"""Stages encoded batches in scratch files, and finds an earlier run's again.

Each split's blocks get a file of their own, which assembly can move or join whole. One more file has their index
entries and perhaps their ledger. All are named by their content. They are not synced: a rerun checks them before
trusting them.
"""

import itertools
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import Hashes, digest
from tfshard.core.dataset import ledger, rejects, segments
from tfshard.core.dataset.chunks import Chunk, ChunkBatch, Encoded
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.index import BlockIndex, entry_of
from tfshard.core.dataset.moving import staged_bytes
from tfshard.core.dataset.pieces import Piece, Span
from tfshard.core.dataset.tally import RejectRow, Tally
from tfshard.core.records.blocks import Block
from tfshard.core.records.framing import Framed, crc32c

# What one worker holds before it writes, however large a chunk's output is.
_HELD_BYTES = 8_000_000
# Raised when staged files change their form, so that those of another release are not found.
_NOTE_FORM = 2


class Place(NamedTuple):
    """The loads from `start` to `stop` of one chunk."""

    branch: int
    chunk: int
    start: int
    stop: int
    ends_chunk: bool
    last_chunk: bool


@dataclass(frozen=True)
class Staged:
    """What the runner delivers for some loads. `size` is the share of the source that they complete."""

    place: Place
    pieces: tuple[Piece, ...]
    tally: Tally
    size: int = 0


@dataclass
class _Held:
    """One split's records that are not written yet: blocks, or for a shuffle, records and their keys."""

    blocks: list[Block] = field(default_factory=list)
    records: list[Framed] = field(default_factory=list)
    keys: list[Hashes] = field(default_factory=list)
    ids: list[Hashes] = field(default_factory=list)


class Stager:
    """Gathers consecutive loads of a chunk into one file.

    A block never spans two loads, so the shards are the same however the runner deals the loads out.
    """

    def __init__(self, context: JobContext) -> None:
        self._context = context
        self._seen = Tally()
        self._rejects: dict[tuple[int, int, int], list[RejectRow]] = {}
        self._reject_count = 0
        self._chunk: Chunk | None = None
        self._parts: list[Staged] = []
        self._begin(0)

    def add(self, load: ChunkBatch[Encoded]) -> Iterator[Staged]:
        chunk, held = load.chunk, self._chunk
        if not held or (held.branch, held.number, self._stop) != (chunk.branch, chunk.number, load.number):
            yield from self.flush()
            self._chunk, self._parts = chunk, []
            self._begin(load.number)
        self._stop += 1
        if load.value is None:
            yield self._write(ends_chunk=True)
            self._remember(chunk)
            self._chunk = None
            return
        self._check(load, load.value.tally)
        self._hold(load, load.value)
        # Every group of a shuffle reads a part of every file, so fewer files mean far fewer reads.
        if self._bytes >= _HELD_BYTES * (8 if chunk.segments else 1):
            yield from self.flush()

    def flush(self) -> Iterator[Staged]:
        if self._chunk and self._stop > self._start:
            yield self._write(ends_chunk=False)

    def _begin(self, number: int) -> None:
        self._start = self._stop = number
        self._bytes = 0
        self._tally = Tally()
        self._held: dict[str, _Held] = {}

    def _check(self, load: ChunkBatch[Encoded], tally: Tally) -> None:
        """Fails now where the job is bound to fail at its end."""
        self._seen.add(Tally(features=tally.features))
        place = load.chunk.branch, load.chunk.number, load.number
        if tally.rejects and place not in self._rejects:
            self._rejects[place] = tally.rejects
            self._reject_count += len(tally.rejects)
            if self._reject_count > self._context.run.reject_limit():
                rejects.check_limit(
                    self._context, [row for rows in self._rejects.values() for row in rows], None
                )

    def _hold(self, load: ChunkBatch[Encoded], batch: Encoded) -> None:
        self._tally.add(batch.tally)
        keys = (
            segments.shuffle_keys(load, len(batch.records), self._context.seed)
            if load.chunk.segments
            else None
        )
        for code in np.flatnonzero(np.bincount(batch.splits.codes)):
            chosen = np.flatnonzero(batch.splits.codes == code)
            records = batch.records if len(chosen) == len(batch.records) else batch.records.take(chosen)
            held = self._held.setdefault(batch.splits.names[code], _Held())
            if batch.ids is not None:
                held.ids.append(batch.ids[chosen])
            if keys is None:
                blocks = list(self._context.sharding.codec.blocks(records))
                held.blocks += blocks
                self._bytes += sum(len(block.data) for block in blocks)
            else:
                held.records.append(records)
                held.keys.append(keys[chosen])
                self._bytes += len(records.bytes)

    def _write(self, *, ends_chunk: bool) -> Staged:
        chunk = self._chunk
        assert chunk is not None
        sections = {split: _sections(held, chunk.segments) for split, held in sorted(self._held.items())}
        accounts = [each for each in self._tally.accounts if isinstance(each, bytes)]
        tails = [(split, tail.hex()) for split, (_, _, tail) in sections.items()]
        content = digest(chunk.id, tails, list(map(crc32c, accounts)))
        name, scratch = f"{chunk.branch}-{chunk.number}-{self._start}-{content}", self._context.scratch
        small = [*(tail for _, _, tail in sections.values()), *accounts]
        small_path = scratch.staged(f"{name}-index")
        starts = itertools.accumulate(map(len, small), initial=0)
        spans = [Span(small_path, start, len(each)) for start, each in zip(starts, small, strict=False)]
        pieces, files = [], {small_path: small} if small else {}
        for at, (split, (blocks, index, _)) in enumerate(sections.items()):
            records, size, _, raw_bytes = index.totals()
            data, tail, entries = (
                Span(scratch.staged(f"{name}-{at}"), 0, size),
                spans[at],
                index.entries.nbytes,
            )
            ids = tail.part(entries, tail.length) if tail.length > entries else None
            pieces.append(Piece(split, records, raw_bytes, data, tail.part(0, entries), ids))
            files[data.path] = [block.data for block in blocks]
        list(storage.concurrently(small_path, _write_file, files.items()))
        self._tally.accounts = [*spans[len(sections) :]]
        place = Place(chunk.branch, chunk.number, self._start, self._stop, ends_chunk, chunk.last)
        staged = Staged(place, tuple(pieces), self._tally, chunk.size if ends_chunk else 0)
        self._parts.append(staged)
        self._begin(self._stop)
        return staged

    def _remember(self, chunk: Chunk) -> None:
        if chunk.id and self._parts[0].place.start == 0:
            note = json.dumps([_to_json(part) for part in self._parts]).encode()
            storage.write(_note_path(self._context, chunk.id), b"%08x" % crc32c(note) + note, sync=False)


def already_staged(context: JobContext, chunk: Chunk) -> list[Staged] | None:
    """The chunk's result if it takes no work: its blocks are copied, or an earlier run staged it."""
    if piece := chunk.copied:
        place = Place(chunk.branch, chunk.number, 0, 1, True, chunk.last)
        return [Staged(place, (piece,), Tally(piece.records), chunk.size)]
    if chunk.id is None:
        return None
    try:
        note = storage.read(_note_path(context, chunk.id))
        if note[:8] != b"%08x" % crc32c(note[8:]):
            return None
        parts = [_from_json(part, chunk, context.scratch.staging) for part in json.loads(note[8:])]
        for span in (span for part in parts for span in part.tally.accounts if isinstance(span, Span)):
            ledger.unpack_accounts(span.read(), span.path)
        # After a failure over rejects the user may have mended their cause, and no fingerprint shows it.
        if any(part.tally.rejects for part in parts) and rejects.have_failed_a_run(context.scratch):
            return None
        return parts if all(_is_whole(piece, context) for part in parts for piece in part.pieces) else None
    except (FileNotFoundError, DataError):
        return None


def _sections(held: _Held, segment_count: int) -> tuple[list[Block], BlockIndex, bytes]:
    """The blocks, their index, and what follows them in the file."""
    if segment_count:
        blocks, ids = segments.pack(held.records, held.keys, held.ids, segment_count), b""
    else:
        blocks, ids = held.blocks, b"".join(ledger.pack_ids(held.ids) if held.ids else ())
    index = BlockIndex.of(map(entry_of, blocks))
    return blocks, index, index.entries.tobytes() + ids


def _write_file(file: tuple[str, list[bytes]]) -> None:
    with storage.writing(file[0], sync=False) as stream:
        stream.writelines(file[1])


def _is_whole(piece: Piece, context: JobContext) -> bool:
    if not storage.is_local(piece.data.path):
        return all(storage.stat(span.path) for span in (piece.data, piece.index))
    if piece.ledger:
        piece.read_ids()
    return piece.read_index().totals()[2] == f"{crc32c(staged_bytes(piece.data, context)):08x}"


def _note_path(context: JobContext, chunk_id: str) -> str:
    return context.scratch.staged(f"{digest(chunk_id, _NOTE_FORM)}.done")


def _to_json(part: Staged) -> list[Any]:
    def spans(piece: Piece) -> Iterable[Any]:
        return (
            span and (span.path.rpartition("/")[2], *span[1:])
            for span in (piece.data, piece.index, piece.ledger)
        )

    pieces = [[piece.split, piece.records, piece.raw_bytes, *spans(piece)] for piece in part.pieces]
    return [part.place, pieces, part.tally.to_json(), part.size]


def _from_json(data: list[Any], chunk: Chunk, folder: str) -> Staged:
    """The chunk may have had another number then."""

    def span(noted: list[Any]) -> Span:
        return Span(storage.join(folder, noted[0]), *noted[1:])

    place, rows, tally, size = data
    pieces = [
        Piece(split, records, raw_bytes, span(blocks), span(index), ids and span(ids))
        for split, records, raw_bytes, blocks, index, ids in rows
    ]
    return Staged(
        Place(*place)._replace(chunk=chunk.number, last_chunk=chunk.last),
        tuple(pieces),
        Tally.from_json(tally),
        size,
    )
