"""Counts the classes in some records."""

from collections import Counter

import numpy as np
import pyarrow as pa

from tfshard.core.records.batch import Assignment


def count_labels(table: pa.Table, label: str | None, splits: Assignment) -> dict[str, Counter[int]]:
    """For each split, how often each value of the int64 column, or column of lists, occurs."""
    if label not in table.column_names or not table.num_rows:
        return {}
    values, codes = table[label].combine_chunks(), splits.codes
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values, codes = values.flatten(), codes[values.value_parent_indices().to_numpy()]
    if values.type != pa.int64():
        return {}
    if values.null_count:
        values, codes = values.drop_null(), codes[values.is_valid().to_numpy(zero_copy_only=False)]
    labels = values.to_numpy()
    counts = {}
    for code in np.flatnonzero(np.bincount(codes)):
        found, numbers = np.unique(labels[codes == code], return_counts=True)
        counts[splits.names[code]] = Counter(dict(zip(found.tolist(), numbers.tolist(), strict=True)))
    return counts
