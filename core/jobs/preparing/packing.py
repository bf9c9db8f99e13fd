"""--pack: documents as records of one length.

A first pass tokenises the source into pieces, which wait on disk. Their lengths tell each piece where it lies in its
split's stream of tokens. A record that spans pieces is put together from their ends.
"""

import bisect
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.features import Feature
from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import INPUT_IDS, PACKED
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.grouping import keyed, spacing_of, values_by_hash
from tfshard.core.jobs.preparing.fitted import Tokenizing
from tfshard.core.jobs.preparing.reading import Reading, dealt_out
from tfshard.core.jobs.preparing.regrouped import Account, chunk_of, name_of
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.nested import Lists, true_at, whole
from tfshard.core.sources.tables.names import listed

NO_TEXT = "rows with no text left out"
_PIECE_TOKENS = 2_000_000
# So few that the three features of a batch stay in a core's cache.
_BATCH_TOKENS = 1 << 18


class Documents(NamedTuple):
    """Tokens, and where each document among them ends. The first and the last may be parts of one."""

    tokens: NDArray[Any]
    ends: NDArray[np.int64]

    @classmethod
    def join(cls, parts: Sequence["Documents"]) -> "Documents":
        starts = itertools.accumulate((len(part.tokens) for part in parts), initial=0)
        ends = [part.ends + start for part, start in zip(parts, starts, strict=False)]
        return cls(np.concatenate([part.tokens for part in parts]), np.concatenate(ends))

    def part(self, start: int, stop: int) -> "Documents":
        first, last = np.searchsorted(self.ends, [start, stop], "right")
        return Documents(self.tokens[start:stop], self.ends[first:last] - start)


class _Piece(NamedTuple):
    place: tuple[int, int]
    splits: dict[str, Documents]
    account: Account


@dataclass(frozen=True)
class Packing:
    """`reading` ends with the tokeniser."""

    reading: Reading
    length: int
    whole: bool
    tokenizing: Tokenizing
    unit: str
    source_size: int

    def pieces(self, chunk: RefChunk) -> Iterator[_Piece]:
        held: dict[str, list[Documents]] = {}
        account, size, numbers = Account(), 0, itertools.count()

        def piece() -> _Piece:
            return _Piece(
                (chunk.number, next(numbers)),
                {name: Documents.join(own) for name, own in held.items()},
                account,
            )

        for number, batch in enumerate(self.reading(chunk, "documents tokenised")):
            if size >= _PIECE_TOKENS:
                yield piece()
                held, account, size = {}, Account(), 0
            batch = _with_tokens_only(batch)
            account.add(batch, chunk, number, self.unit)
            codes = batch.inputs.splits.codes[batch.owners]
            for code in np.unique(codes):
                lists = whole(batch.table[INPUT_IDS])
                documents = self._ended(lists if (codes == code).all() else lists.filter(codes == code))
                held.setdefault(batch.inputs.splits.names[code], []).append(documents)
                size += len(documents.tokens)
        yield piece()

    def _ended(self, lists: pa.Array) -> Documents:
        outline, values = Lists.open(lists)
        tokens = values.to_numpy().astype(
            np.uint16 if self.tokenizing.vocabulary_size <= 1 << 16 else np.uint32
        )
        ends, end = outline.offsets[1:], self.tokenizing.end or 0
        lacks = np.ones(len(ends), bool)
        if self.tokenizing.special_tokens and len(tokens):
            lacks = (tokens[ends - 1] != end) | (np.diff(outline.offsets) == 0)
        return Documents(np.insert(tokens, ends[lacks], end), ends + np.cumsum(lacks))


def _with_tokens_only(batch: Batch) -> Batch:
    if not len(batch):
        return batch
    table: pa.Table = batch.data
    others = [name for name in table.column_names if name != INPUT_IDS]
    warnings = [f"packed records hold tokens alone, and not {listed(others)}."] * bool(others)
    batch = batch.with_data(table.select([INPUT_IDS])).keeping(true_at(table[INPUT_IDS].is_valid()))
    return batch.noting({NO_TEXT: len(table) - len(batch)}, warnings)


@dataclass(frozen=True)
class _Packed:
    """Documents that start a record. Unless they are to stay `whole`, only a split's last ones need padding."""

    splits: Mapping[str, Documents]
    length: int
    whole: bool
    vocabulary_size: int
    tally: Tally = field(default_factory=Tally)

    def batches(self) -> Iterator[Batch]:
        length, declared = self.length, {INPUT_IDS: Feature("int64", vocabulary_size=self.vocabulary_size)}
        for split, documents in sorted(self.splits.items()):
            for tokens, sizes, real in (_kept_whole if self.whole else _run_on)(documents, length):
                starts = np.cumsum(sizes) - sizes
                numbers = np.arange(len(sizes))
                segments = (numbers - numbers[starts % length == 0][starts // length] + 1) * real
                positions = np.arange(len(tokens)) - np.repeat(starts, sizes)
                if not real.all():
                    positions *= np.repeat(real, sizes)
                columns = (tokens.astype(np.int64), np.repeat(segments, sizes), positions)
                lists = Lists(np.arange(0, len(tokens) + 1, length))
                table = pa.table([lists.around(pa.array(each)) for each in columns], list(PACKED))
                zeros = np.zeros(len(table), np.int32)
                yield Batch.read(table, Inputs(zeros, Assignment((split,), zeros))).noting(declared=declared)


_Records = tuple[NDArray[Any], NDArray[np.int64], NDArray[np.bool_]]
"""The tokens of whole records, the size of each segment, and which of those are not padding."""


def _run_on(documents: Documents, length: int) -> Iterator[_Records]:
    step = max(1, _BATCH_TOKENS // length) * length
    for start in range(0, len(documents.tokens), step):
        tokens, ends = documents.part(start, start + step)
        padded = -(-len(tokens) // length) * length
        ends = np.union1d(np.append(ends, len(tokens)), np.arange(length, padded + 1, length))
        yield np.pad(tokens, (0, padded - len(tokens))), np.diff(ends, prepend=0), ends <= len(tokens)


def _kept_whole(documents: Documents, length: int) -> Iterator[_Records]:
    """Best fit, from the longest down. A document that is longer than a record first fills some of its own."""
    spans = [
        (start, min(length, end - start))
        for first, end in itertools.pairwise([0, *documents.ends.tolist()])
        for start in range(first, end, length)
    ]
    records: list[list[tuple[int, int]]] = []
    rooms: list[tuple[int, int]] = []
    for start, size in sorted(spans, key=lambda span: -span[1]):
        at = bisect.bisect_left(rooms, (size, 0))
        room, number = rooms.pop(at) if at < len(rooms) else (length, len(records))
        records += [[]] if number == len(records) else []
        records[number].append((start, size))
        if room > size:
            bisect.insort(rooms, (room - size, number))
    # The order of the source, as far as it can be, and not that of the lengths.
    records = sorted(map(sorted, records))
    source, step = np.pad(documents.tokens, (0, length)), max(1, _BATCH_TOKENS // length)
    for first in range(0, len(records), step):
        padded = [
            [*own, (len(documents.tokens), length - sum(size for _, size in own))]
            for own in records[first : first + step]
        ]
        starts, sizes = np.array([span for own in padded for span in own if span[1]]).T
        at_each = np.arange(sizes.sum()) + np.repeat(starts - np.cumsum(sizes) + sizes, sizes)
        yield source[at_each], sizes, starts < len(documents.tokens)


@dataclass(frozen=True)
class _Streams:
    """Attributes:
    numbers: Of each piece, by its place.
    starts: By split, how many of its tokens precede each piece.
    """

    numbers: Mapping[tuple[int, int], int]
    starts: Mapping[str, NDArray[np.int64]]
    length: int
    whole: bool
    vocabulary_size: int
    source_size: int

    @classmethod
    def of(cls, sizes: list[tuple[tuple[int, int], dict[str, int]]], packing: Packing) -> "_Streams":
        sizes = sorted(sizes, key=lambda each: each[0])
        names = {name for _, own in sizes for name in own}
        starts = {name: np.cumsum([0, *(own.get(name, 0) for _, own in sizes)]) for name in names}
        numbers = {place: at for at, (place, _) in enumerate(sizes)}
        return cls(
            numbers,
            starts,
            packing.length,
            packing.whole,
            packing.tokenizing.vocabulary_size,
            packing.source_size,
        )

    @property
    def chunks(self) -> int:
        """The account; and for each piece its own records, and perhaps those that only begin in it."""
        return 1 + len(self.numbers) * (1 if self.whole else 2)

    def own_records(self, piece: _Piece) -> Iterator[RefChunk]:
        number = self.numbers[piece.place]
        if self.whole:
            yield self._chunk(piece.splits, 1 + number)
        else:
            own = {name: each.part(*self._filled(name, number, each)) for name, each in piece.splits.items()}
            yield self._chunk(own, 1 + 2 * number)

    def loose_ends(self, piece: _Piece) -> Iterator[pa.Table]:
        """Each under the piece that its record begins in."""
        number = self.numbers[piece.place]
        owners, ends = [number], list[Any]([(number, None, 0, None)])
        for name, documents in piece.splits.items():
            offset, (start, stop) = int(self.starts[name][number]), self._filled(name, number, documents)
            for first, last in ((0, start), (stop, len(documents.tokens))):
                if first < last:
                    begun = (offset + first) // self.length * self.length
                    owners.append(int(np.searchsorted(self.starts[name], begun, "right")) - 1)
                    ends.append((owners[-1], name, offset + first, documents.part(first, last)))
        yield keyed([owner * spacing_of(len(self.numbers)) for owner in owners], ends)

    def shared_records(self, rows: pa.Table) -> Iterator[RefChunk]:
        for ends in values_by_hash(rows):
            parts: dict[str, list[Documents]] = {}
            for _, name, _, documents in sorted((each for each in ends if each[1]), key=lambda each: each[2]):
                parts.setdefault(name, []).append(documents)
            yield self._chunk({name: Documents.join(own) for name, own in parts.items()}, 2 + 2 * ends[0][0])

    def _filled(self, split: str, number: int, documents: Documents) -> tuple[int, int]:
        """The span of a piece that makes whole records."""
        size = len(documents.tokens)
        start = min(-int(self.starts[split][number]) % self.length, size)
        return start, size - (size - start) % self.length

    def _chunk(self, splits: Mapping[str, Documents], number: int) -> RefChunk:
        name = name_of(*(part for split, own in sorted(splits.items()) for part in (split.encode(), *own)))
        cargo = _Packed(splits, self.length, self.whole, self.vocabulary_size)
        return chunk_of(cargo, name, number, self.chunks, self.source_size)


def packed(
    chunks: Flow[RefChunk], packing: Summary[Packing], *, whole: bool, most_rejects: int
) -> Flow[RefChunk]:
    pieces = dealt_out(chunks).map(lambda chunk, own: own.pieces(chunk), packing).spread()
    facts = pieces.map(_facts).summary(partial(_added, most_rejects))
    streams = facts.map(lambda pair, own: _Streams.of(pair[0], own), packing)
    made = [pieces.map(lambda piece, own: own.own_records(piece), streams)]
    if not whole:
        ends = pieces.map(lambda piece, own: own.loose_ends(piece), streams).grouped()
        made.append(ends.map(lambda rows, own: own.shared_records(rows), streams))
    return facts.flow(lambda pair, own: [pair[1].chunk(own.chunks)], streams).plus(*made)


def _facts(piece: _Piece) -> Iterator[tuple[list[Any], Account]]:
    yield [(piece.place, {name: len(each.tokens) for name, each in piece.splits.items()})], piece.account


def _added(most_rejects: int, parts: list[tuple[list[Any], Account]]) -> tuple[list[Any], Account]:
    return joined([sizes for sizes, _ in parts]), Account.sum([account for _, account in parts], most_rejects)
