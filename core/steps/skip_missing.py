"""--skip-missing."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.steps.step import Step

NOT_FOUND = "image not found"


@dataclass(frozen=True)
class SkipMissing(Step):
    """An input whose image is not there is filtered instead of rejected."""

    name: ClassVar[str] = "skip-missing"

    def apply(self, batch: Batch) -> Batch:
        missing = [reject for reject in batch.rejects if reject.reason == NOT_FOUND]
        if not missing:
            return batch
        old, count = batch.inputs, len(missing)
        # As inputs with no record, they keep their place in a ledger.
        inputs = Inputs(
            np.append(old.refs, [reject.ref for reject in missing]).astype(np.int32),
            Assignment(
                old.splits.names or ("train",), np.append(old.splits.codes, [0] * count).astype(np.int32)
            ),
            None
            if old.numbers is None
            else np.append(old.numbers, [reject.number or 0 for reject in missing]),
        )
        rejects = tuple(reject for reject in batch.rejects if reject.reason != NOT_FOUND)
        skipped = replace(batch, inputs=inputs, rejects=rejects, filtered=batch.filtered + count)
        return skipped.noting({"missing image skipped": count})
