"""Batches as tf.train.SequenceExample: single values are the context, and each list is a feature list."""

from collections.abc import Container
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Features
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.dictionary import binary_array, offsets_and_bytes
from tfshard.core.records.encoder import declared_features, encode
from tfshard.core.records.framing import FOOTER, HEADER, Framed, frame, gather
from tfshard.core.records.nested import Lists, decoded, is_list, whole
from tfshard.core.records.storable import to_storable

_ROW = "\0row"
_NOTHING = pa.scalar(b"", pa.large_binary())
# The field numbers of tf.train.Feature.
_FIELDS = {"bytes": 1, "float": 2, "int64": 3}


def sequence_examples(batch: Batch, context: Container[str | None]) -> tuple[Batch, Framed, Features]:
    """Of Arrow columns. The batch that comes back holds the context, in which the named lists stay too."""
    table: pa.Table = batch.data
    columns = {name: decoded(whole(table[name])) for name in table.column_names}
    lists = {name: each for name, each in columns.items() if is_list(each.type) and name not in context}
    batch = to_storable(
        batch.with_data(table.drop_columns(list(lists)).append_column(_ROW, [np.arange(len(table))]))
    )
    rows, stored = batch.table[_ROW], batch.table.drop_columns(_ROW)
    batch = batch.with_data(stored if stored.num_columns else pa.table({"": pa.nulls(len(rows))}))
    features, entries = declared_features(batch.data, batch.declared), {}
    for source, column in lists.items():
        outline, values = Lists.open(column.take(whole(rows)))
        steps = _storable_steps(source, values, batch)
        batch = batch.noting(steps.repairs, steps.warnings)
        for name, feature in declared_features(steps.data, steps.declared).items():
            joined = _joined(_field(1, _features(whole(steps.table[name]), feature.type)), outline.offsets)
            entries[name] = _field(
                1, _concatenated(_field(1, pa.array([name], pa.large_binary()))[0], _field(2, joined))
            )
            features[name] = replace(
                feature, shape=(None,) if feature.optional else feature.shape, optional=False, sequence=True
            )
    examples = encode(batch.data)
    data, offsets = gather(examples.data, examples.offsets[:-1] + HEADER, examples.offsets[1:] - FOOTER)
    # An Example's features and a SequenceExample's context are the same field.
    payloads = binary_array(offsets, data)
    if entries:
        payloads = _concatenated(
            payloads, _field(2, _concatenated(*(entries[name] for name in sorted(entries))))
        )
    offsets, data = offsets_and_bytes(payloads)
    return batch, Framed(*frame(data, offsets)), dict(sorted(features.items()))


def _storable_steps(name: str, values: pa.Array, batch: Batch) -> Batch:
    declared = {name: replace(batch.declared[name], shape=())} if name in batch.declared else {}
    zeros = np.zeros(len(values), np.int32)
    steps = Batch.read(pa.table({name: values}), Inputs(zeros, Assignment(("",), zeros)))
    steps = to_storable(replace(steps, declared=declared))
    for reject in steps.rejects:
        raise DataError(f"{reject.detail}. Read it with --type {name}=text.")
    return steps


def _features(steps: pa.Array, kind: str) -> pa.Array:
    """Each step as a tf.train.Feature. A missing value gives one with an empty list."""
    if is_list(steps.type):
        outline, values = Lists.open(steps)
        offsets = outline.offsets
    else:
        values = steps.drop_null()
        offsets = np.concatenate([[0], np.cumsum(steps.is_valid().to_numpy(zero_copy_only=False))])
    if kind == "bytes":
        return _field(_FIELDS[kind], _joined(_field(1, values.cast(pa.large_binary())), offsets))
    numbers = values.to_numpy()
    each = _varints(numbers) if kind == "int64" else binary_array(np.arange(len(numbers) + 1) * 4, numbers)
    packed = pc.if_else(np.diff(offsets) > 0, _field(1, _joined(each, offsets)), _NOTHING)
    return _field(_FIELDS[kind], packed)


def _varints(numbers: NDArray[np.int64]) -> pa.Array:
    values = numbers.astype(np.uint64)
    width = max(1, -(-int(values.max(initial=0)).bit_length() // 7))
    rests = values[:, None] >> (np.arange(width, dtype=np.uint64) * np.uint64(7))
    used = rests > 0
    used[:, 0] = True
    digits = (rests.astype(np.uint8) & 127) | ((rests > 127).astype(np.uint8) << 7)
    return binary_array(np.concatenate([[0], np.cumsum(used.sum(axis=1))]), digits[used])


def _field(number: int, contents: pa.Array) -> pa.Array:
    tag = pa.scalar(bytes([number << 3 | 2]), pa.large_binary())
    return _concatenated(tag, _varints(pc.binary_length(contents).to_numpy()), contents)


def _concatenated(*parts: pa.Array | pa.Scalar) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _NOTHING)


def _joined(items: pa.Array, groups: NDArray[np.int64]) -> pa.Array:
    """The items between each two of these offsets, end to end."""
    offsets, data = offsets_and_bytes(items)
    return binary_array(offsets[groups], data)
