"""Any TFRecord file as runs of checked records, in bounded memory."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.units import size_text
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.inflating import Break, array_record_pieces, pieces, sniff, starts_record
from tfshard.core.records.framing import FOOTER, HEADER, Framed, scan

RUN_BYTES = 1 << 20
MAX_RECORD_BYTES = 1 << 30

# A length under 4 GB ends in four zero bytes, and its CRC is all but never zero.
_LIKELY_HEADER = re.compile(rb"(?s)(?=....\0\0\0\0(?!\0\0\0\0)....)")


@dataclass(frozen=True)
class Fault:
    """Damage after `record` sound records. In a compressed file, `offset` counts inflated bytes."""

    path: str
    record: int
    offset: int
    cause: str
    inflated: bool = False

    def __str__(self) -> str:
        place = f"{self.path}, record {self.record}, offset {self.offset}{' once inflated' * self.inflated}"
        return f"{place}: {self.cause}."


class Damaged(DataError):
    def __init__(self, fault: Fault) -> None:
        super().__init__(fault)
        self.fault = fault

    def __str__(self) -> str:
        return f"{self.fault}\nRestore the file, or keep its sound records with tfshard reshard --salvage."


Salvage = Callable[[Fault], None]


def as_record_file(file: RecordFile | str) -> RecordFile:
    if isinstance(file, RecordFile):
        return file
    found = storage.stat(file)
    if found is None:
        raise DataError(f"{file} is missing. Check the path.")
    return RecordFile(found.path, found.name, found.size, found.stamp, sniff(found.path)[0])


def stream(
    file: RecordFile | str, *, salvage: Salvage | None = None, run_bytes: int = RUN_BYTES
) -> Iterator[Framed]:
    """The file's records, about `run_bytes` at a time, with every CRC checked.

    Damage raises `Damaged` once the records before it have been yielded. With `salvage`, each damaged stretch
    is passed to that function instead, and reading goes on at the next sound record.
    """
    return (records for records, _ in stream_from(as_record_file(file), 0, 0, run_bytes, salvage))


def stream_from(
    file: RecordFile, offset: int, record: int, run_bytes: int, salvage: Salvage | None = None
) -> Iterator[tuple[Framed, int]]:
    """As `stream`, with how far into the file each run reaches. Only a plain file has an `offset` other than 0."""
    framer, reached = _Framer(file, salvage, offset, record), 0
    with storage.open_file(file.path) as source:
        source.seek(offset)
        own = file.compression == "arrayrecord"
        for piece in (
            array_record_pieces(file.path, run_bytes) if own else pieces(source, file.compression, run_bytes)
        ):
            reached = source.tell()
            runs = framer.end(piece.cause) if isinstance(piece, Break) else framer.feed(piece)
            yield from ((records, reached) for records in runs)
    yield from ((records, reached) for records in framer.end(None))
    framer.check_count()


class _Framer:
    """Cuts bytes into whole records. A claimed length is never allocated: bytes are kept as they arrive."""

    def __init__(self, file: RecordFile, salvage: Salvage | None, offset: int, records: int) -> None:
        self.records = records
        self.faults = 0
        self._file = file
        self._salvage = salvage
        self._held: list[bytes | memoryview] = []
        self._held_bytes = 0
        self._offset = offset
        self._needed = HEADER
        self._lost = False

    def feed(self, piece: bytes) -> Iterator[Framed]:
        self._held.append(piece)
        self._held_bytes += len(piece)
        if self._held_bytes >= self._needed:
            yield from self._cut(None)

    def end(self, cause: str | None) -> Iterator[Framed]:
        """No more bytes will join on to those held."""
        yield from self._cut(cause or "the file is cut short")
        if cause:
            self.report(cause)

    def check_count(self) -> None:
        shard = self._file.shard
        if shard and self.records != shard.records and not self.faults:
            self.report(f"the file ends here, but its manifest says {shard.records:,} records")

    def report(self, cause: str) -> None:
        """One stretch of damage is one fault, however many false starts it holds."""
        if self._lost:
            return
        fault = Fault(self._file.path, self.records, self._offset, cause, self._file.compression != "none")
        if self._salvage is None:
            raise Damaged(fault)
        self._salvage(fault)
        self.faults += 1
        self._lost = True

    def _cut(self, ending: str | None) -> Iterator[Framed]:
        data = memoryview(b"".join(self._held))
        self._needed = HEADER
        while data:
            offsets, wrong = scan(data)
            if len(offsets) > 1:
                self.records += len(offsets) - 1
                self._lost = False
                yield Framed(np.frombuffer(data, np.uint8), offsets)
                data = self._drop(data, int(offsets[-1]))
            if not data:
                break
            length = int.from_bytes(data[:8], "little") if len(data) >= HEADER else 0
            whole = HEADER + length + FOOTER
            if wrong == "length":
                first = self._offset == 0
                self.report("it does not start as a TFRecord file" if first else "its length has a wrong CRC")
            elif wrong == "payload":
                self.report("its data has a wrong CRC")
            elif length > MAX_RECORD_BYTES:
                self.report(f"it claims {size_text(length)}, and a record may have 1 GiB")
            elif self._file.compression == "none" and self._offset + whole > self._file.size:
                self.report("the file is cut short")
            elif ending:
                self.report(ending)
            else:
                self._needed = whole if len(data) >= HEADER else HEADER
                break
            # Stepping over the record, where that lands on another, avoids records nested in its data.
            skip = wrong == "payload" and starts_record(data[whole:])
            data = self._drop(data, whole if skip else next_start(data))
        self._held, self._held_bytes = [data] if data else [], len(data)

    def _drop(self, data: memoryview, count: int) -> memoryview:
        self._offset += count
        return data[count:]


def next_start(data: memoryview) -> int:
    """The next place after 0 where a record starts, or could once more bytes have come."""
    for match in _LIKELY_HEADER.finditer(data, 1):
        if starts_record(data[match.start() :]):
            return match.start()
    return max(1, len(data) - HEADER + 1)
