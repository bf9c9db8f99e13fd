"""Stored labels as a model's targets."""

from typing import Any

import tensorflow as tf

from tfshard.core.dataset.tokens import SEGMENT_IDS
from tfshard.core.index.classes import Classes
from tfshard.loading.graphs import Record
from tfshard.loading.plan import Plan

BOXES = "image/object/bbox"
"""The key of the boxes as a detector takes them, from when they are made until they are yielded."""


def class_numbers(labels: tf.Tensor, classes: Classes) -> tf.Tensor:
    """The place of each id or name among the classes; -1 for any other."""
    if not classes:
        return tf.ones_like(labels, tf.int64) * -1
    if labels.dtype == tf.string:
        hashes = tf.strings.to_hash_bucket_fast(list(classes.names), 1 << 62)
        places = tf.argsort(hashes)
        known, labels = tf.gather(hashes, places), tf.strings.to_hash_bucket_fast(labels, 1 << 62)
    else:
        known, places, labels = (
            tf.constant(classes.ids, tf.int64),
            tf.range(len(classes)),
            tf.cast(labels, tf.int64),
        )
    at = tf.minimum(
        tf.reshape(tf.searchsorted(known, tf.reshape(labels, [-1])), tf.shape(labels)), len(classes) - 1
    )
    numbers = tf.where(tf.equal(tf.gather(known, at), labels), tf.gather(places, at), -1)
    return tf.ensure_shape(tf.cast(numbers, tf.int64), labels.shape)


def target(record: Record, plan: Plan, one_hot: bool) -> Any:
    """Of one record or of a batch."""
    assert plan.label
    label = record[plan.label]
    if plan.task == "detection":
        return {"boxes": record[BOXES], "labels": label}
    if plan.task == "next token":
        return tf.where(record[SEGMENT_IDS][..., 1:] > 0, label[..., 1:], -1)
    if plan.task == "mask":
        return tf.cast(label, tf.int32) if label.dtype.is_integer else label
    if plan.task == "value" or label.dtype.is_floating:
        return label
    if plan.task == "classes":
        dense = (
            label.to_tensor(plan.fields[plan.label].default) if isinstance(label, tf.RaggedTensor) else label
        )
        return tf.minimum(
            tf.reduce_sum(tf.one_hot(class_numbers(dense, plan.classes), len(plan.classes)), -2), 1.0
        )
    if one_hot:
        return tf.one_hot(class_numbers(label, plan.classes), len(plan.classes))
    return class_numbers(label, plan.classes) if label.dtype == tf.string else label
