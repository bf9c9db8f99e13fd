"""From references to runs of records, with what the manifest needs to know of them."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import hash_text
from tfshard.core.dataset.chunks import Encoded, Guesses, Uncut
from tfshard.core.dataset.labels import count_labels
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.rejects import reject_row
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import count_tokens
from tfshard.core.index.classes import Classes
from tfshard.core.index.flow import HASH, report
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.labels import LabelTally
from tfshard.core.reading.parsing import NotAnExample, parse_typed, table_of, to_arrow
from tfshard.core.reading.portions import RUN_BYTES, RecordRun, guess_runs, record_runs
from tfshard.core.reading.stream import Fault, stream
from tfshard.core.reading.survey import Survey
from tfshard.core.records.batch import Assignment, Batch, Inputs, Ref, Reject
from tfshard.core.records.blocks import Codec
from tfshard.core.records.framing import Framed
from tfshard.core.sources.range_source import is_read_whole
from tfshard.core.sources.tfrecords.decoding import Decoding
from tfshard.core.sources.tfrecords.dividing import Divider
from tfshard.core.steps.relabel import Relabel
from tfshard.core.storage import File


class Streamed(NamedTuple):
    """A `run` of a file, or all of it. `features` are its manifest's; `split` is None where it may be any.

    `part` is the number of the dataset or folder that it is in.
    """

    file: RecordFile
    split: str | None
    features: Features | None
    run: RecordRun | None = None
    part: int = 0

    @property
    def held_bytes(self) -> int:
        return self.run.held_bytes if self.run else 0


class Unpacked(NamedTuple):
    """Blocks of a dataset that cannot be copied as they are. `first` records of the shard precede them."""

    piece: Piece
    codec: Codec
    split: str | None
    part: int = 0
    first: int = 0


class PartFacts(NamedTuple):
    """`relabel` gives its records the ids that all parts share."""

    features: Features
    relabel: Relabel | None = None


class _Run(NamedTuple):
    """`stored` are the records without what their folders stand for. `first` is the number of the first."""

    records: Framed
    stored: Framed
    first: int


@dataclass(frozen=True)
class RecordReader:
    """`label` is None when there are no classes to count. Without `decoding`, the records are copied."""

    divider: Divider
    label: str | None
    classes: Classes
    salvage: bool
    parts: Sequence[PartFacts]
    decoding: Decoding | None = None
    tokens: str | None = None

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Any]:
        for position, ref in enumerate(refs):
            faults: list[Fault] = []
            for run in self._runs(ref.detail, faults):
                if self.decoding:
                    yield from self._decoded(run, ref, position, self.decoding)
                else:
                    yield self._copied(run, ref)
            rejects = [Reject(position, f.record, "damaged", f"offset {f.offset}: {f.cause}") for f in faults]
            if rejects and self.decoding:
                yield Batch.read([], Inputs(np.empty(0, np.int32), Assignment.of([])), rejects)
            elif rows := [reject_row(reject, ref, "record") for reject in rejects]:
                yield Encoded.of(Tally(inputs=Counter(read=len(rows), rejected=len(rows)), rejects=rows))

    def splitter_inputs(self, refs: Sequence[Ref]) -> Iterator[pa.Table]:
        for ref in refs:
            split = ref.detail.split
            for run in self._runs(ref.detail, []) if self.divider.moves(split) else ():
                report("records read", len(run.records))
                table = self._for_divider(run, ref)
                if self.divider.options.like:
                    yield pa.table({HASH: self.divider.keys(run.stored, table, ref.file)})
                else:
                    yield self.divider.inputs(run.stored, table, split, ref.file)

    def _runs(self, detail: Streamed | Unpacked, faults: list[Fault]) -> Iterator[_Run]:
        if isinstance(detail, Unpacked):
            records = detail.piece.read_records(detail.codec)
            yield _Run(records, records, detail.first)
            return
        file, run, first = detail.file, detail.run, 0
        if run:
            if run.length:
                yield _Run(file.completed(records := run.read()), records, run.record)
        elif self.salvage and storage.stat(file.path) is None:
            faults.append(Fault(file.path, 0, 0, "the file is missing"))
        else:
            for records in stream(file, salvage=faults.append if self.salvage else None, run_bytes=RUN_BYTES):
                yield _Run(file.completed(records), records, first)
                first += len(records)
        if file.stamp:
            storage.check_unchanged(File(file.path, file.name, file.size, file.stamp))

    def _for_divider(self, run: _Run, ref: Ref) -> pa.Table:
        """Classes are the same in every part only once they have been matched by name."""
        table, relabel = _lenient_table(run.records, self.divider.names), self.parts[ref.detail.part].relabel
        if not (relabel and relabel.label in table.column_names and self.divider.options.stratify):
            return table
        return table.set_column(table.column_names.index(relabel.label), relabel.label, relabel.ids_of(table))

    def _decoded(self, run: _Run, ref: Ref, position: int, decoding: Decoding) -> Iterator[Batch]:
        split, part = ref.detail.split, self.parts[ref.detail.part]
        keys = self._for_divider(run, ref) if self.divider.moves(split) else pa.table({})
        splits = self.divider(run.stored, keys, split, ref.file)
        try:
            lists = to_arrow(run.records, decoding.names)
            for batch in decoding.batches(run.records, lists, splits, position, run.first, part.features):
                yield part.relabel.apply(batch) if part.relabel else batch
        except DataError as error:
            place = f"{ref.file}, records {run.first:,} to {run.first + len(run.records) - 1:,}"
            raise DataError(
                f"{place}: {str(error).rstrip('.')}. They can only be copied as they are."
            ) from None

    def _copied(self, run: _Run, ref: Ref) -> Encoded:
        records, detail, table = run.records, ref.detail, None
        tally, moves = Tally(len(records)), self.divider.moves(detail.split)
        # A manifest has counted the records of its blocks, and their classes too unless they change split.
        if isinstance(detail, Streamed):
            tally.inputs, tally.features = Counter(read=len(records), converted=len(records)), detail.features
            table = None if detail.features is not None else self._surveyed(records, ref, tally)
        if table is None:
            needed = moves or (self.label and isinstance(detail, Streamed))
            table = (
                _lenient_table(records, {*self.divider.names, self.label or ""}) if needed else pa.table({})
            )
        splits = self.divider(run.stored, table, detail.split, ref.file)
        tally.labels = count_labels(table, self.label, splits, self.classes)
        if self.tokens and (moves or isinstance(detail, Streamed)):
            tally.counts = count_tokens(_lenient_table(records, [self.tokens]), self.tokens, splits)
        return Encoded(records, splits, tally)

    def _surveyed(self, records: Framed, ref: Ref, tally: Tally) -> pa.Table | None:
        """Notes the features and the names of the classes. Gives the records as one table, if they make one."""
        survey = Survey(labels=LabelTally(named=self.label))
        tables = survey.add(records)
        if survey.clashes:
            raise DataError(f"in {ref.file}, {survey.clashes[0]}. Re-shard the two kinds apart.")
        known = self.parts[ref.detail.part].features
        told = {name: f for name, f in known.items() if f.encoding not in (None, "tensor")}
        tally.features = {
            name: replace(told[name], optional=found.optional) if name in told else found
            for name, found in survey.features.items()
        }
        if self.label in tally.features:
            tally.names = set(survey.labels.classes(str(self.label)).name_of.items())
        return tables[0] if [table.num_rows for table in tables] == [len(records)] else None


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


def _lenient_table(records: Framed, names: Collection[str]) -> pa.Table:
    """A record that is not an Example is a row with no features."""
    try:
        return to_arrow(records, names)
    except NotAnExample:
        rows = []
    for index in range(len(records)):
        try:
            rows.append(parse_typed(records.payload(index)))
        except NotAnExample:
            rows.append({})
    return table_of(rows)
