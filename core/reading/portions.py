"""Any TFRecords in portions that workers can read apart."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, cast

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.dataset.chunks import Guesses
from tfshard.core.dataset.pieces import PIECE_BYTES, Piece, shard_piece
from tfshard.core.reading.collection import Collection, RecordFile
from tfshard.core.reading.inflating import starts_record
from tfshard.core.reading.stream import Damaged, Fault, next_start, stream, stream_from
from tfshard.core.records.blocks import Codec, Compression
from tfshard.core.records.framing import HEADER, Framed, scan

# Long enough to give several whole blocks, and to spread the cost of each parse.
RUN_BYTES = 4 << 20
# Read beyond a run's target, to reach the end of its last record without a second read.
_SLACK = 256_000

Portion = RecordFile | tuple[Piece, Codec]


class Run(NamedTuple):
    """`first` records of the file precede these."""

    records: Framed
    file: RecordFile
    first: int


@dataclass(frozen=True)
class RecordRun:
    """Some whole records of a file from elsewhere, which come after `start` bytes and `record` records.

    Attributes:
        share: Its part of the file's size.
        records: Where they had to be read to cut the file. Only those that were inflated travel to other machines.
    """

    file: RecordFile
    start: int
    length: int
    record: int
    share: int
    records: Framed | None = field(default=None, repr=False, compare=False)

    @property
    def held_bytes(self) -> int:
        return 0 if self.file.compression == "none" else self.length

    def read(self) -> Framed:
        if self.records is not None:
            return self.records
        return _records_reaching(self.file, self.start, self.record, self.length)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"records": None if self.file.compression == "none" else self.records}


def files_in(collection: Collection, splits: Sequence[str]) -> list[RecordFile]:
    """The files of the named splits, or of all."""
    for name in splits:
        if name not in collection.splits:
            known = collection.splits
            raise UsageError(
                f"{collection.root} has no split {name!r}, only {', '.join(known)}.{nearest(name, known)}"
            )
    return [file for name in dict.fromkeys(splits or collection.splits) for file in collection.splits[name]]


def portions(file: RecordFile) -> Iterator[Portion]:
    """A shard is cut between its blocks. A file from elsewhere has none, and stays whole."""
    if file.shard is None or file.index_path is None or not file.path.endswith(f"/{file.shard.path}"):
        yield file
        return
    piece, index = shard_piece(
        file.path.removesuffix(f"/{file.shard.path}"), "", file.shard, with_ledger=False
    )
    codec = Codec(cast(Compression, file.compression))
    yield from ((part, codec) for part in piece.cut(index, -(-piece.raw_bytes // PIECE_BYTES)))


def numbered_runs(file: RecordFile, part: int = 0, parts: int = 1) -> Iterator[Run]:
    """All its records or, of a shard, one of some equal parts."""
    own, first = list(portions(file)), 0
    for at, portion in enumerate(own):
        if at * parts // len(own) != part:
            first += 0 if isinstance(portion, RecordFile) else portion[0].records
            continue
        for records in runs_of(portion):
            yield Run(records, file, first)
            first += len(records)


def record_runs(file: RecordFile, guesses: Guesses) -> Iterator[RecordRun]:
    """At least one, cut by the file alone. A guess is used only if the run before it ends where it begins.

    In a plain file, a run ends with the record that reaches the next multiple of the run size.
    """
    start = record = shared = 0
    while file.compression == "none" and start < file.size:
        records = None if start in guesses else _records_reaching(file, start, record)
        length, count = guesses[start] if records is None else (len(records.bytes), len(records))
        yield RecordRun(file, start, length, record, length, records)
        start, record, shared = start + length, record + count, start + length
    # Of a plain file nothing is left by now, but its manifest may still miss some records.
    rest = stream_from(file, start, record, RUN_BYTES) if file.shard or not start else ()
    for records, reached in rest:
        reached = min(max(shared, reached), file.size)
        yield RecordRun(file, start, len(records.bytes), record, reached - shared, records)
        start, record, shared = start + len(records.bytes), record + len(records), reached
    if shared < file.size or not record:
        yield RecordRun(file, start, 0, record, file.size - shared, Framed.join([]))


def guess_runs(file: RecordFile, start: int, stop: int) -> Guesses:
    """The runs that probably begin between two offsets. What looks like a record may lie inside another one."""
    guesses = {}
    start, stop = (min(-(-each // RUN_BYTES) * RUN_BYTES, file.size) for each in (start, stop))
    start = _next_record(file, start, stop)
    while start < stop:
        try:
            records = _records_reaching(file, start, 0)
        except Damaged as error:
            # If the damage is real, `record_runs` meets it again, and knows the record's number.
            start = _next_record(file, error.fault.offset + 1, stop)
        else:
            guesses[start] = len(records.bytes), len(records)
            start += len(records.bytes)
    return guesses


def _next_record(file: RecordFile, start: int, stop: int) -> int:
    while start < stop:
        data = memoryview(storage.read(file.path, start, _SLACK + HEADER))
        if starts_record(data) or len(data) < HEADER:
            break
        start += next_start(data)
    return start


def _records_reaching(file: RecordFile, start: int, record: int, length: int | None = None) -> Framed:
    """The records that begin within `length` bytes from `start`; by default, before the next multiple."""
    length = min(length or RUN_BYTES - start % RUN_BYTES, file.size - start)
    data = storage.read(file.path, start, length + _SLACK)
    offsets = scan(data)[0]
    records = Framed(np.frombuffer(data, np.uint8), offsets[: np.searchsorted(offsets, length) + 1])
    if offsets[-1] >= length:
        return records
    # The next record is long or damaged, and the stream tells which.
    start, record = start + int(offsets[-1]), record + len(records)
    for rest, _ in stream_from(file, start, record, _SLACK):
        return Framed.join([records, rest.slice(0, 1)])
    raise Damaged(Fault(file.path, record, start, "the file is cut short"))


def runs_of(portion: Portion) -> Iterator[Framed]:
    if isinstance(portion, RecordFile):
        return map(portion.completed, stream(portion, run_bytes=RUN_BYTES))
    return iter([portion[0].read_records(portion[1])])
