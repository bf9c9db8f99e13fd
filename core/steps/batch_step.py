"""The user's own function of a batch of Arrow columns."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.batch import Batch
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.steps.functions import FunctionStep, parse_function
from tfshard.core.steps.processes.worker import failure_of

ROW = "__row__"
"""Numbers the rows, so that each one that comes back can be traced to its input."""


@dataclass(frozen=True)
class BatchStep(FunctionStep):
    """Run your own function on each batch of rows, Arrow in and Arrow out.

    It takes a `pyarrow.Table`, whose rows are all of one split, and returns one. A function that drops, repeats
    or reorders rows must keep the column `__row__`. It runs in the worker's thread, and an exception stops the job.
    """

    name: ClassVar[str] = "batch-step"

    def apply(self, batch: Batch) -> Batch:
        if isinstance(batch.data, list) and any(
            hasattr(value, "decoded_bytes") for value in batch.data[0].values()
        ):
            raise UsageError("--batch-step takes rows, and these records hold pictures. Use --step.")
        batch = to_arrow(batch)
        given: pa.Table = batch.data
        codes = batch.inputs.splits.codes[batch.owners]
        tables, parents = [], []
        for code in np.unique(codes):
            rows = np.flatnonzero(codes == code)
            table, sources = self._call(given if len(rows) == len(batch) else given.take(rows))
            tables.append(table)
            parents.append(rows[sources])
        return batch.with_data(self._joined(tables), np.concatenate(parents))

    def _joined(self, tables: list[pa.Table]) -> pa.Table:
        first, *others = [table for table in tables if table.num_rows] or tables[:1]
        try:
            return pa.concat_tables([first, *others], promote_options="permissive") if others else first
        except pa.ArrowException as error:
            raise DataError(
                f"the batch step {self.function} gave columns of different types for different rows ({error}). "
                "Give each column one type."
            ) from None

    def _call(self, given: pa.Table) -> tuple[pa.Table, NDArray[np.int64]]:
        """The new rows, and the position in `given` that each came from."""
        count = given.num_rows
        try:
            made = parse_function(self.function)(given.append_column(ROW, pa.array(np.arange(count))))
        except Exception as error:
            raise DataError(
                f"the batch step {self.function} raised {failure_of(error)}. Mend it, and run again."
            ) from None
        if not isinstance(made, pa.Table | pa.RecordBatch):
            raise DataError(
                f"the batch step {self.function} gave {type(made).__name__}. Return a pyarrow.Table."
            )
        table = usable(pa.table(made))
        if ROW not in table.column_names:
            if table.num_rows != count:
                raise DataError(
                    f"the batch step {self.function} made {table.num_rows:,} rows of {count:,}, and dropped "
                    f"the column {ROW}, which says where each came from. Keep that column."
                )
            return table, np.arange(count)
        parents = table[ROW].to_numpy()
        if parents.dtype.kind != "i" or (len(parents) and not 0 <= parents.min() <= parents.max() < count):
            raise DataError(
                f"the batch step {self.function} changed the column {ROW}. Leave its values as they are."
            )
        return table.drop_columns(ROW), parents
