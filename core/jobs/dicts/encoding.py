"""A batch of loose records as framed records, each in its split."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tfshard.core.dataset.chunks import Encoded
from tfshard.core.dataset.labels import count_labels, names_in
from tfshard.core.jobs.conversion import Encoding
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.sources.tfrecords.dividing import Divider

_ORIGIN = Ref("", "", 0, "the pipeline")


@dataclass(frozen=True)
class DictEncoding:
    """Records are divided as `reshard` divides them, so that neither their order nor their batch counts."""

    divider: Divider
    label: str

    def __call__(self, batch: Batch) -> Encoded:
        encoded = Encoding()(batch, [_ORIGIN])
        table: pa.Table = batch.data
        splits, tally = encoded.splits, encoded.tally
        if len(batch) and self.divider.moves(None):
            splits = self.divider(encoded.records, _as_lists(table), None, _ORIGIN.file)
        tally.labels, tally.names = count_labels(table, self.label, splits), names_in(table, self.label)
        return replace(encoded, splits=splits)


def _as_lists(table: pa.Table) -> pa.Table:
    def listed(column: pa.Array) -> pa.Array:
        if pa.types.is_large_list(column.type) or pa.types.is_list(column.type):
            return column
        return pa.LargeListArray.from_arrays(np.arange(len(column) + 1), column, mask=column.is_null())

    return pa.table({name: listed(table[name].combine_chunks()) for name in table.column_names})
