"""The stored records that a batch was decoded from. What no step was given is copied from them."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Features
from tfshard.core.records.decoder import splice
from tfshard.core.records.encoder import encode
from tfshard.core.records.framing import Framed


@dataclass(frozen=True)
class Originals:
    """One record for each of a batch's inputs.

    Attributes:
        given: The features whose values in the batch replace the stored ones. Other columns are only looked at.
        filled: Those of them that have a value in some record, so that their absence means a step dropped them.
    """

    records: Framed
    features: Features
    given: frozenset[str] = frozenset()
    filled: frozenset[str] = frozenset()

    def new_columns(self, table: pa.Table) -> pa.Table:
        return table.select([n for n in table.column_names if n in self.given or n not in self.features])

    def around(self, columns: pa.Table, rows: NDArray[np.int64]) -> Framed:
        """The records of `rows`, each with its row of `new_columns`."""
        names = set(columns.column_names)
        if not (names or self.given):
            return self.records.take(rows)
        new = encode(columns if names else pa.table({"": pa.nulls(len(rows))}))
        dropped = self.filled - names
        made = splice(self.records, rows, new, (names | self.given) - dropped, dropped)
        if made is None:
            raise DataError(
                "a record is not laid out as protobuf writes an Example, so it cannot be changed."
            )
        return made

    def features_with(self, found: Features) -> Features:
        return dict(sorted(({n: f for n, f in self.features.items() if n not in self.given} | found).items()))
