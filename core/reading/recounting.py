"""Counts the classes in records that are already encoded."""

from collections import Counter

import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.dataset.labels import count_labels
from tfshard.core.index.classes import Classes
from tfshard.core.reading.parsing import column_form
from tfshard.core.records.batch import Assignment


def recount(
    table: pa.Table, label: str | None, classes: Classes, splits: Assignment
) -> dict[str, Counter[int]]:
    """`table` is the records as `to_arrow` gives them. A label that is text counts under its class's id."""
    if label not in table.column_names:
        return {}
    column = table[label].combine_chunks()
    if column_form(column.type) == ("bytes", False):
        names = pa.array([name.encode() for name in classes.names], column.values.type)
        ids = pa.array(classes.ids, pa.int64()).take(pc.index_in(column.values, names))
        column = pa.LargeListArray.from_arrays(column.offsets, ids)
    return count_labels(pa.table({"label": column}), "label", splits)
