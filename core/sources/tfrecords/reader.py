"""From references to runs of records, with what the manifest needs to know of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import Hashes, hash_text
from tfshard.core.dataset.chunks import Encoded, Guesses, Uncut
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.rejects import reject_row
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.parsing import NotAnExample, parse_typed, table_of, to_arrow
from tfshard.core.reading.portions import RUN_BYTES, RecordRun, guess_runs, record_runs
from tfshard.core.reading.recounting import recount
from tfshard.core.reading.stream import Fault, stream
from tfshard.core.reading.survey import Survey
from tfshard.core.records.batch import Ref, Reject
from tfshard.core.records.blocks import Codec
from tfshard.core.records.framing import Framed
from tfshard.core.sources.range_source import is_read_whole
from tfshard.core.sources.tfrecords.dividing import Divider
from tfshard.core.storage import File


class Streamed(NamedTuple):
    """A `run` of a file, or all of it. `features` are its manifest's; `split` is None where it may be any."""

    file: RecordFile
    split: str | None
    features: Features | None
    run: RecordRun | None = None

    @property
    def held_bytes(self) -> int:
        return self.run.held_bytes if self.run else 0


class Unpacked(NamedTuple):
    """Blocks of a dataset that cannot be copied as they are. Its manifest has counted them."""

    piece: Piece
    codec: Codec
    split: str | None


@dataclass(frozen=True)
class RecordReader:
    """`label` is None when there are no classes to count."""

    divider: Divider
    label: str | None
    classes: Classes
    salvage: bool

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Encoded]:
        for ref in refs:
            yield from self._streamed(ref) if isinstance(ref.detail, Streamed) else self._unpacked(ref.detail)

    def keys_in(self, file: RecordFile) -> Iterator[Hashes]:
        if not self.salvage or storage.stat(file.path):
            for records in stream(file, salvage=(lambda _: None) if self.salvage else None):
                yield self.divider.keys(records, _lenient_table(records), file.path)

    def _unpacked(self, detail: Unpacked) -> Iterator[Encoded]:
        records = detail.piece.read_records(detail.codec)
        moves = self.divider.moves(detail.split)
        table = to_arrow(records) if moves else pa.table({})
        splits = self.divider(records, table, detail.split, detail.piece.data.path)
        yield Encoded(
            records, splits, Tally(len(records), labels=recount(table, self.label, self.classes, splits))
        )

    def _streamed(self, ref: Ref) -> Iterator[Encoded]:
        file, split, features, run = ref.detail
        faults: list[Fault] = []
        if run:
            if run.length:
                yield self._described(run.read(), file, split, features)
        elif self.salvage and storage.stat(file.path) is None:
            faults.append(Fault(file.path, 0, 0, "the file is missing"))
        else:
            for records in stream(file, salvage=faults.append if self.salvage else None, run_bytes=RUN_BYTES):
                yield self._described(records, file, split, features)
        if file.stamp:
            storage.check_unchanged(File(file.path, file.name, file.size, file.stamp))
        if faults:
            rows = [
                reject_row(
                    Reject(0, fault.record, "damaged", f"offset {fault.offset}: {fault.cause}"), ref, "record"
                )
                for fault in faults
            ]
            yield Encoded.of(Tally(inputs=Counter(read=len(rows), rejected=len(rows)), rejects=rows))

    def _described(
        self, records: Framed, file: RecordFile, split: str | None, features: Features | None
    ) -> Encoded:
        tally = Tally(len(records), Counter(read=len(records), converted=len(records)), features=features)
        needs_values = self.label or self.divider.moves(split)
        table = pa.table({})
        if features is None:
            survey = Survey()
            tables = survey.add(records)
            if survey.clashes:
                raise DataError(f"in {file.path}, {survey.clashes[0]}. Re-shard the two kinds apart.")
            tally.features = survey.features
            if needs_values:
                table = (
                    tables[0] if [t.num_rows for t in tables] == [len(records)] else _lenient_table(records)
                )
            if self.label and self.label in table.column_names:
                tally.names = set(survey.labels.classes(self.label).name_of.items())
        elif needs_values:
            table = _lenient_table(records)
        splits = self.divider(records, table, split, file.path)
        tally.labels = recount(table, self.label, self.classes, splits)
        return Encoded(records, splits, tally)


def file_ref(key: str, detail: Streamed, source_size: int, *, whole: bool) -> Ref:
    """One that a worker is to cut, unless the file is small or must be read `whole`."""
    file = detail.file
    ref, plain = (
        Ref(key, fingerprint_of(file, detail.split), file.size, file.path, detail),
        file.compression == "none",
    )
    if whole or is_read_whole(file.size, not plain, source_size):
        return ref
    return ref.with_detail(Uncut(partial(_runs, ref), partial(guess_runs, file) if plain else None))


def fingerprint_of(file: RecordFile, split: str | None) -> str:
    return f"{hash_text(repr((file.size, file.stamp or (file.shard and file.shard.crc32c), split))):016x}"


def _runs(whole: Ref, guesses: Guesses) -> Iterator[Ref]:
    for run in record_runs(whole.detail.file, guesses):
        # Part 0 is the whole file.
        yield Ref(
            whole.key, whole.fingerprint, run.share, whole.file, whole.detail._replace(run=run), run.start + 1
        )


def _lenient_table(records: Framed) -> pa.Table:
    """A record that is not an Example is a row with no features."""
    try:
        return to_arrow(records)
    except NotAnExample:
        rows = []
    for index in range(len(records)):
        try:
            rows.append(parse_typed(records.payload(index)))
        except NotAnExample:
            rows.append({})
    return table_of(rows)
