"""--sequences-by: the rows that share a value, in order, as one record of lists."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.features import Feature, Features
from tfshard.core.base.hashing import salted
from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.grouping import hashes_of, run_spans, run_starts, spacing_of
from tfshard.core.index.splits import DEFAULT_SPLIT
from tfshard.core.jobs.preparing.reading import Reading, dealt_out
from tfshard.core.jobs.preparing.regrouped import Account, chunk_of, name_of
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import Lists, decoded, is_list, true_at, whole
from tfshard.core.records.storable import FLOAT64, storable_table
from tfshard.core.sources.preparing import TimeOptions
from tfshard.core.sources.tables.column_types import kind_of_array
from tfshard.core.sources.tables.timeline import times_of, why_no_time

TOO_OLD = "rows beyond --max-sequence-length left out"
# The rows from this much of a source make one chunk.
_CHUNK_BYTES = 2_000_000
_KEY, _SPLIT, _TIME, _PLACE, _SOLE = "key", "split", "time", "place", "sole"
_COLUMN = "column:"


class _Facts(NamedTuple):
    account: Account
    schema: pa.Schema
    declared: Features

    @classmethod
    def sum(cls, most_rejects: int, parts: list["_Facts"]) -> "_Facts":
        try:
            schema = pa.unify_schemas(
                [pa.schema([]), *(part.schema for part in parts)], promote_options="permissive"
            )
        except pa.ArrowException as error:
            raise DataError(
                f"a column of the sequences has values of two types ({error}). Give it one."
            ) from None
        declared = {name: each for part in parts for name, each in part.declared.items()}
        account = Account.sum([part.account for part in parts], most_rejects)
        return cls(account, pa.schema(sorted(schema, key=lambda each: each.name)), declared)


@dataclass(frozen=True)
class Sequencing:
    """`key` and `order` are stored names. `transient` are columns that no record is to have."""

    reading: Reading
    key: str
    order: str | None
    transient: Sequence[str]
    options: TimeOptions
    unit: str
    source_size: int

    @property
    def chunks(self) -> int:
        return self.source_size // _CHUNK_BYTES + 1

    def rows(self, chunk: RefChunk) -> Iterator[tuple[_Facts, pa.Table]]:
        first = chunk.number << 36
        for number, batch in enumerate(self.reading(chunk, "rows read for sequences")):
            batch, account = self._usable(to_arrow(batch)), Account()
            account.add(batch, chunk, number, self.unit)
            table = self._described(batch, first) if len(batch) else pa.table({})
            first += len(batch)
            yield _Facts(account, table.schema, batch.declared), table

    def _column(self, table: pa.Table, name: str) -> pa.Array:
        return decoded(whole(table[name])) if name in table.column_names else pa.nulls(len(table))

    def _usable(self, batch: Batch) -> Batch:
        if not len(batch):
            return batch
        keys = self._column(batch.data, self.key)
        if not isinstance(kind_of_array(keys), str):
            raise UsageError(
                f'--sequences-by needs one value in each row, and "{self.key}" has several. Name another column.'
            )
        failures = dict.fromkeys(
            true_at(keys.is_null(nan_is_null=True)).tolist(),
            Rejected("no sequence", f'column "{self.key}" is empty'),
        )
        if self.order:
            column = self._column(batch.data, self.order)
            for at in np.flatnonzero(np.isnan(times_of(column, self.order)[0])).tolist():
                failures[at] = Rejected(*why_no_time(column, self.order, at))
        return batch.with_data(batch.data, failures=failures)

    def _described(self, batch: Batch, first: int) -> pa.Table:
        table: pa.Table = batch.data
        keys, splits = self._column(table, self.key), batch.inputs.splits
        hashes = salted(hash_rows(storable_table(pa.table({"key": keys}))), "sequence", 0)
        spacing = np.uint64(spacing_of(self.chunks))
        rows = {
            HASH: np.minimum(hashes // spacing, np.uint64(self.chunks - 1)) * spacing,
            _KEY: hashes,
            _SPLIT: pa.array(splits.names).take(splits.codes[batch.owners]),
            _PLACE: np.arange(first, first + len(table)),
            _SOLE: np.bincount(batch.owners)[batch.owners] == 1,
        }
        if self.order:
            column = self._column(table, self.order)
            # A double would take two large integers for equal.
            rows[_TIME] = (
                column.cast(pa.int64())
                if pa.types.is_signed_integer(column.type)
                else times_of(column, self.order)[0]
            )
        names = [name for name in table.column_names if name == self.key or name not in self.transient]
        return pa.table(rows | {_COLUMN + name: self._column(table, name) for name in names})

    def conformed(self, item: tuple[_Facts, pa.Table], facts: _Facts) -> Iterator[pa.Table]:
        if len(table := item[1]):
            yield _conformed(table, facts.schema)

    def anchors(self, facts: _Facts) -> Iterator[pa.Table]:
        """A row for each chunk, which must exist even if it is empty."""
        hashes = np.arange(self.chunks, dtype=np.uint64) * np.uint64(spacing_of(self.chunks))
        yield (
            _conformed(pa.table({HASH: hashes}), facts.schema)
            if len(facts.schema)
            else pa.table({HASH: hashes})
        )

    def chunks_in(self, rows: pa.Table, declared: Features) -> Iterator[RefChunk]:
        hashes = hashes_of(rows)
        for start, stop in run_spans(hashes):
            own = (
                rows[start:stop].filter(rows[_PLACE][start:stop].is_valid())
                if _PLACE in rows.column_names
                else rows[:0]
            )
            cargo = self._gathered(own, declared) if len(own) else _Sequences(None)
            number = int(hashes[start]) // spacing_of(self.chunks) + 1
            yield chunk_of(cargo, cargo.name, number, self.chunks + 1, self.source_size)

    def _gathered(self, rows: pa.Table, declared: Features) -> "_Sequences":
        ranks = pc.rank(whole(rows[_COLUMN + self.key]), tiebreaker="dense")
        splits = whole(rows[_SPLIT]).dictionary_encode()
        names = sorted(splits.dictionary.to_pylist())
        codes = np.array(list(map(names.index, splits.dictionary.to_pylist())))[splits.indices.to_numpy()]
        times = [rows[_TIME].to_numpy()] if self.order else []
        order = np.lexsort((rows[_PLACE].to_numpy(), *times, codes, ranks.to_numpy(), rows[_KEY].to_numpy()))
        starts = np.union1d(run_starts(ranks.to_numpy()[order]), run_starts(codes[order]))
        starts, stops, codes = self._spans(
            starts, np.append(starts[1:], len(order)), codes[order][starts], names
        )
        offsets = np.concatenate([[0], np.cumsum(stops - starts)])
        chosen = order[np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], stops - starts)]
        columns, features = {}, dict(declared)
        for name in (each.removeprefix(_COLUMN) for each in rows.column_names if each.startswith(_COLUMN)):
            column = whole(rows[_COLUMN + name])
            if name != self.key:
                columns[name] = Lists(offsets).around(column.take(chosen))
                features[name] = _listed(declared.get(name), column)
            elif name not in self.transient:
                columns[name] = column.take(order[starts])
        if not columns:
            raise UsageError(
                "the sequences would hold no column. Keep one besides those that gather and order them."
            )
        unused = np.delete(np.arange(len(rows)), chosen)
        filtered = int(rows[_SOLE].to_numpy()[unused].sum())
        tally = Tally(
            inputs=Counter(converted=-filtered, filtered=filtered), repairs=+Counter({TOO_OLD: len(unused)})
        )
        inputs = Inputs(np.zeros(len(starts), np.int32), Assignment(tuple(names), codes.astype(np.int32)))
        return _Sequences(Batch.read(pa.table(columns), inputs).noting(declared=features), tally)

    def _spans(
        self, starts: np.ndarray, stops: np.ndarray, codes: np.ndarray, names: list[str]
    ) -> tuple[np.ndarray, ...]:
        """Of each record, from those of each sequence. The held-out splits are added to `names`."""
        if (held_out := self.options.leave_last_out) and DEFAULT_SPLIT in names:
            long = (codes == names.index(DEFAULT_SPLIT)) & (stops - starts > len(held_out))
            names += [name for name in held_out if name not in names]
            parts = [(starts, stops - len(held_out) * long, codes)]
            for later, name in enumerate(reversed(held_out)):
                parts.append((starts[long], stops[long] - later, np.full(long.sum(), names.index(name))))
            starts, stops, codes = map(np.concatenate, zip(*parts, strict=True))
        limit = self.options.max_sequence_length
        return np.maximum(starts, stops - limit) if limit else starts, stops, codes


def _listed(declared: Feature | None, column: pa.Array) -> Feature:
    """So that it is a list of any length, even where all sequences happen to be equally long."""
    if declared == FLOAT64:
        return FLOAT64
    while is_list(column.type):
        column = column.flatten()
    kind = kind_of_array(column[:0])
    plain = Feature("float" if kind == "float" else "bytes" if kind in ("text", "bytes") else "int64")
    return replace(declared or plain, shape=(None,))


def _conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    names = table.column_names
    return pa.table(
        [
            table[f.name].cast(f.type, safe=False) if f.name in names else pa.nulls(len(table), f.type)
            for f in schema
        ],
        schema=schema,
    )


@dataclass(frozen=True)
class _Sequences:
    batch: Batch | None
    tally: Tally = field(default_factory=Tally)

    def batches(self) -> Iterator[Batch]:
        return iter([] if self.batch is None else [self.batch])

    @property
    def name(self) -> str:
        if (batch := self.batch) is None:
            return ""
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, batch.table.schema) as writer:
            writer.write_table(batch.data)
        facts = repr((batch.inputs.splits.names, self.tally.inputs, self.tally.repairs)).encode()
        return name_of(np.frombuffer(sink.getvalue(), np.uint8), batch.inputs.splits.codes, facts)


def in_sequences(
    chunks: Flow[RefChunk], sequencing: Summary[Sequencing], most_rejects: int
) -> Flow[RefChunk]:
    read = dealt_out(chunks).map(lambda chunk, own: own.rows(chunk), sequencing).kept()
    facts = read.map(lambda item: [item[0]]).summary(partial(_Facts.sum, most_rejects))
    form = facts.map(lambda each: each._replace(account=Account()))
    rows = read.map(lambda item, own, known: own.conformed(item, known), sequencing, form)
    grouped = rows.plus(sequencing.flow(Sequencing.anchors, form)).grouped()
    made = grouped.map(lambda table, own, known: own.chunks_in(table, known.declared), sequencing, form)
    return facts.flow(lambda each, own: [each.account.chunk(own.chunks + 1)], sequencing).plus(made)
