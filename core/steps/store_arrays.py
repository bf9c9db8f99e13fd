"""The step that stores a decoder's arrays so that they are read back with their type and shape."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, ClassVar, TypeGuard

import numpy as np

from tfshard.core.base.features import Feature, Features, declare
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.step import Step

_EXACT = Feature("bytes", content="array", sequence=True)
"""Marks a feature for `StoreArrays`. No real feature is like it."""


def keeping_arrays(batch: Batch, names: Collection[str]) -> Batch:
    """Whichever arrays the steps leave under these names will be stored exactly."""
    return batch.noting(declared=dict.fromkeys(names, _EXACT)) if names else batch


def is_numeric_array(value: Any) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


@dataclass(frozen=True)
class StoreArrays(Step):
    """Makes each its little-endian bytes, beside `NAME/shape`."""

    name: ClassVar[str] = "store-arrays"

    def apply(self, batch: Batch) -> Batch:
        names = [name for name, feature in batch.declared.items() if feature == _EXACT]
        if not names:
            return batch
        batch = replace(batch, declared={k: v for k, v in batch.declared.items() if k not in names})
        if not isinstance(batch.data, list):
            return batch
        declared: Features = {}

        def stored(record: Record) -> Record:
            record = dict(record)
            for name in names:
                if is_numeric_array(array := record.get(name)):
                    record[name] = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
                    record |= {f"{name}/shape": list(array.shape)} if array.ndim else {}
                    declare(
                        declared,
                        name,
                        Feature("bytes", content="array", dtype=array.dtype.name, dims=array.shape),
                    )
            return record

        return batch.map_records(stored).noting(declared=declared)
