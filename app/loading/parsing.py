"""Serialized records to tensors, with defaults for what is missing."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfshard.core.reading.parsing import LIST_PREFIX
from tfshard.core.reading.values import UNLIKE_SAMPLE
from tfshard.loading.fields import PRESENT, RECORD, Field
from tfshard.loading.graphs import Record
from tfshard.loading.pictures import from_raw

_DTYPES = {"int64": tf.int64, "float": tf.float32, "bytes": tf.string}


class Parser:
    """Lists of varying length come ragged. Pictures, and arrays of varying shape, stay as they are stored.

    Attributes:
        whole: The records are not Examples.
        sampled: The schema may be wrong about records that the sample did not reach.
        with_mask: Add `KEY/present` for each field that is not a list of varying length.
    """

    def __init__(self, fields: Mapping[str, Field], whole: bool, sampled: bool, with_mask: bool) -> None:
        self._fields = list(fields.values())
        self._whole = whole
        self._sampled = sampled
        self._with_mask = with_mask

    def one(self, payload: tf.Tensor) -> Record:
        parsed = self.batch(tf.reshape(payload, [1]))
        return {
            k: v.values if isinstance(v, tf.RaggedTensor) else tf.squeeze(v, 0) for k, v in parsed.items()
        }

    def batch(self, payloads: tf.Tensor) -> Record:
        parsed = {RECORD: payloads} if self._whole else self._parsed(payloads)
        record = {}
        for field in self._fields:
            value, present = parsed[field.name], None
            if field.feature.sequence:
                value = _steps(field, value)
            elif not field.is_list and isinstance(value, tf.RaggedTensor):
                value, present = self._filled(field, value)
            if field.role != "value" and field.feature.type == "bytes" and not field.is_list:
                present = tf.not_equal(value, b"")
            if field.is_fixed_array:
                value = _fixed_arrays(field, value, present)
            record[field.key] = value
            if self._with_mask and not field.is_list:
                record[field.key + PRESENT] = tf.ones_like(payloads, tf.bool) if present is None else present
        return record

    def _parsed(self, payloads: tf.Tensor) -> Record:
        context = {field.name: _spec(field) for field in self._fields if not field.feature.sequence}
        lists = {
            field.name.removeprefix(LIST_PREFIX): field for field in self._fields if field.feature.sequence
        }
        if not lists:
            return tf.io.parse_example(payloads, context)
        parsed, steps, _ = tf.io.parse_sequence_example(
            payloads, context, {k: _spec(f) for k, f in lists.items()}
        )
        return parsed | {field.name: steps[name] for name, field in lists.items()}

    def _filled(self, field: Field, lists: tf.RaggedTensor) -> tuple[tf.Tensor, tf.Tensor]:
        shape = field.feature.shape
        length, lengths = (*shape, 1)[0], lists.row_lengths()
        checks = []
        if self._sampled:
            fits = tf.reduce_all(tf.equal(lengths, 0) | tf.equal(lengths, length))
            checks = [tf.Assert(fits, [f"{field.name} varies in length. {UNLIKE_SAMPLE}"])]
        with tf.control_dependencies(checks):
            default = field.default if field.role == "value" or field.feature.type != "bytes" else b""
            dense = lists.to_tensor(default, shape=[lists.shape[0], length])
        return (dense if shape else tf.squeeze(dense, 1)), lengths > 0


def _spec(field: Field) -> Any:
    feature = field.feature
    # TensorFlow's own default would not do for an optional one: it refuses a list that is there but empty.
    if field.is_list or feature.optional:
        return tf.io.RaggedFeature(_DTYPES[feature.type], row_splits_dtype=tf.int64)
    return tf.io.FixedLenFeature(feature.shape, _DTYPES[feature.type])


def _steps(field: Field, lists: tf.RaggedTensor) -> tf.RaggedTensor:
    shape = field.feature.shape
    if None in shape:
        return lists
    fits = tf.reduce_all(tf.equal(lists.values.row_lengths(), (*shape, 1)[0]))
    with tf.control_dependencies(
        [tf.Assert(fits, [f"the steps of {field.name} vary in length. {UNLIKE_SAMPLE}"])]
    ):
        return lists.with_values(tf.reshape(lists.flat_values, [-1, *shape]))


def _fixed_arrays(field: Field, stored: tf.Tensor, present: Any) -> tf.Tensor:
    dims: Any = field.dims
    if field.feature.optional:
        stored = tf.where(present, stored, np.full(dims, field.default, field.dtype).tobytes())
    rows = stored.shape[0]
    return tf.reshape(from_raw(stored, field.dtype), [tf.size(stored) if rows is None else rows, *dims])
