"""The features that hold tokens, and how many tokens some records have."""

from collections import Counter
from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from tfshard.core.base.features import Feature
from tfshard.core.records.batch import Assignment
from tfshard.core.records.nested import Lists, is_list, whole

INPUT_IDS, SEGMENT_IDS, POSITIONS = PACKED = "input_ids", "segment_ids", "positions"


def has_tokens(features: Mapping[str, Feature]) -> bool:
    return INPUT_IDS in features and features[INPUT_IDS].vocabulary_size is not None


def is_packed(features: Mapping[str, Feature]) -> bool:
    shapes = {features[name].shape if name in features else () for name in PACKED}
    return len(shapes) == 1 and shapes.isdisjoint([(), (None,)]) and not features[INPUT_IDS].sequence


def token_feature(features: Mapping[str, Feature]) -> str | None:
    """The one that `count_tokens` needs."""
    return (SEGMENT_IDS if is_packed(features) else INPUT_IDS) if has_tokens(features) else None


def count_tokens(table: pa.Table, feature: str | None, splits: Assignment) -> Counter[str]:
    """For `Tally.counts`."""
    if feature not in table.column_names or not is_list(table[feature].type):
        return Counter()
    lists, values = Lists.open(whole(table[feature]))
    ends = lists.offsets
    while is_list(values.type):
        lists, values = Lists.open(values)
        ends = lists.offsets[ends]
    if feature == SEGMENT_IDS:
        ends = ends - np.searchsorted(np.flatnonzero(values.to_numpy(zero_copy_only=False) == 0), ends)
    totals = np.bincount(splits.codes, np.diff(ends)).tolist()
    return Counter({f"tokens/{name}": int(count) for name, count in zip(splits.names, totals, strict=False)})
