"""Reads a chunk of a table source as batches of Arrow columns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.records.batch import Assignment, Batch, Inputs, Ref
from tfshard.core.sources.tables.dividing import Divider
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.rows import Rows, Run
from tfshard.core.sources.tables.schema import Found, Schema
from tfshard.core.sources.tables.shaping import Shaping

# No block spans two batches, so small files share a batch in order to compress well.
_SMALL_BATCH = 200_000


@dataclass(frozen=True)
class Task:
    """The detail of a ref: one run of a file, or with no `run` all of it. `take` is what --limit leaves of it."""

    input: Input
    run: Run | None = None
    take: int | None = None

    @property
    def held_bytes(self) -> int:
        return self.run.held_bytes if self.run else 0


@dataclass(frozen=True)
class TableReader:
    schema: Schema
    shaping: Shaping
    divider: Divider

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        return _gathered(
            self._batch(rows, ref.detail.input, position)
            for position, ref in enumerate(refs)
            for rows in rows_of(self.schema, ref.detail)
        )

    def _batch(self, rows: Rows, input: Input, position: int) -> Batch:
        splits = self.divider(rows, input.split)
        table = self.shaping(rows)
        inputs = Inputs(np.full(len(rows.numbers), position, np.int32), splits, rows.numbers)
        batch = Batch.read(table, inputs, [replace(reject, ref=position) for reject in rows.rejects])
        label = self.schema.columns.label
        if label in rows.columns and label not in self.shaping.fill:
            rows.repairs["rows with no label"] = rows.columns[label].null_count
        if not self.schema.format.sparse and not rows.columns.keys() >= set(self.schema.columns.kept):
            rows.repairs["rows from files that lack a column"] = len(rows.numbers)
        return batch.noting(+rows.repairs, rows.warnings, self.shaping.declared)


def rows_of(schema: Schema, task: Task) -> Iterator[Rows]:
    """Raises SchemaWidened at a value that the schema cannot hold."""
    for rows, found in rows_and_widenings(schema, task):
        if found:
            raise schema.start_again(found, task.input)
        yield rows


def rows_and_widenings(schema: Schema, task: Task) -> Iterator[tuple[Rows, Found]]:
    left = task.take
    for run in [task.run] if task.run else schema.format.runs(task.input.file):
        for rows, found in schema.read(run, task.input):
            if found and not (
                schema.format.sparse or schema.skipped or schema.kinds.keys() & rows.columns.keys()
            ):
                raise DataError(
                    f"{task.input.file.path} has no column in common with the other files. "
                    "Convert it apart, or give them all the same --names."
                )
            yield rows if left is None else rows.first(left), found
            if left is not None and (left := left - rows.count) <= 0:
                return


def _gathered(batches: Iterable[Batch]) -> Iterator[Batch]:
    held: list[Batch] = []
    size, form = 0, None
    for batch in batches:
        table: pa.Table = batch.data
        if held and (table.schema, batch.inputs.splits.names) != form:
            yield _joined(held)
            held, size = [], 0
        held.append(batch)
        form = table.schema, batch.inputs.splits.names
        if (size := size + table.get_total_buffer_size() + 100 * len(batch.rejects)) >= _SMALL_BATCH:
            yield _joined(held)
            held, size = [], 0
    if held:
        yield _joined(held)


def _joined(batches: list[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    refs, codes, numbers = (
        np.concatenate(parts)
        for parts in zip(
            *((b.inputs.refs, b.inputs.splits.codes, b.inputs.numbers) for b in batches), strict=True
        )
    )
    joined = Batch.read(
        pa.concat_tables([batch.data for batch in batches]).combine_chunks(),
        Inputs(refs, Assignment(batches[0].inputs.splits.names, codes), numbers),
        [reject for batch in batches for reject in batch.rejects],
    )
    warnings = (warning for batch in batches for warning in batch.warnings)
    return joined.noting(sum((batch.repairs for batch in batches), Counter()), warnings, batches[0].declared)
