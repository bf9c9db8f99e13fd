"""The work that is done on one record at a time: decoding, resizing and augmenting."""

from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.loading import objects, pictures
from tfshard.loading.augmenting import augmented
from tfshard.loading.fields import PRESENT, Field
from tfshard.loading.graphs import Record, seed_of
from tfshard.loading.labels import BOXES, class_numbers
from tfshard.loading.options import Augment, LoadOptions
from tfshard.loading.parsing import Parser
from tfshard.loading.plan import Plan
from tfshard.loading.plugins import plugin_of


class RecordWork:
    def __init__(self, parser: Parser, plan: Plan, options: LoadOptions) -> None:
        self._parser = parser
        self._plan = plan
        self._options = options
        self._transforms = [
            t if isinstance(t, Augment) else plugin_of(t, plan.pictures) for t in options.augment
        ]

    def parsed(self, payload: tf.Tensor) -> Record:
        """Pictures stay encoded, so that a crop need not decode all of a JPEG."""
        record = self._parser.one(payload)
        for key, field in self._plan.fields.items():
            if field.role == "array" and not field.is_fixed_array:
                record[key] = pictures.decoded(field, record)
                if not record[key].shape.is_fully_defined():
                    record.pop(key + PRESENT, None)  # It will be padded, so it gets a mask of its own shape.
            elif field.is_stack:
                record.pop(key + PRESENT, None)  # It gets a mask with one value for each frame or slice.
            elif isinstance(record[key], tf.RaggedTensor) and (
                self._options.python_map or not self._options.ragged
            ):
                if self._options.with_mask:
                    record[key + PRESENT] = tf.ones_like(record[key], tf.bool).to_tensor()
                record[key] = record[key].to_tensor(field.default)
        return record

    def decoded(self, payload: tf.Tensor) -> Record:
        """Pictures in their stored type: at their own size, or for the cache at `image_size`."""
        record = self.parsed(payload)
        record |= {field.key: pictures.decoded(field, record) for field in self._plan.pictures}
        if not (self._options.cache and self._options.image_size):
            return record
        return self._as_stored(self._fitted(record), record)

    def finished(self, number: tf.Tensor, record: Record, epoch: tf.Tensor) -> Record:
        options, before = self._options, record
        # Once a user's code has made floats of the pixels, nothing is known of their range.
        plain = all(
            f.key in record and record[f.key].dtype in (tf.string, f.dtype) for f in self._plan.pictures
        )
        for at, transform in enumerate(self._transforms):
            seed = seed_of(f"augment {at}", options.seed, epoch, number)
            if isinstance(transform, Augment):
                record = augmented(record, self._pictures(record), transform, options.image_size, seed, plain)
            else:
                record, plain = transform(self._fitted(record), seed), False
        if options.supervised or options.image_size or self._transforms:
            record = self._fitted(record)
            if not options.supervised and all(isinstance(each, Augment) for each in self._transforms):
                record = self._as_stored(record, before)
        else:
            record = record | {field.key: pictures.decoded(field, record) for field in self._pictures(record)}
        for key in (*self._plan.outputs, self._plan.label) if options.supervised else ():
            if key and key not in record:
                raise UsageError(
                    f"your function left out {key!r}, which supervised=True yields. Return it too."
                )
        return record | self._detections(record) if self._plan.task == "detection" else record

    def _pictures(self, record: Record) -> list[Field]:
        return [field for field in self._plan.pictures if field.key in record]

    def _fitted(self, record: Record) -> Record:
        size, fields = self._options.image_size, self._pictures(record)
        return record | {f.key: pictures.fitted(f, pictures.decoded(f, record), size) for f in fields}

    def _as_stored(self, record: Record, before: Record) -> Record:
        for field in self._pictures(record):
            if field.role == "image":
                dtype: Any = before[field.key].dtype
                record[field.key] = pictures.as_stored(
                    field, record[field.key], tf.as_dtype(field.dtype) if dtype == tf.string else dtype
                )
        return record

    def _detections(self, record: Record) -> Record:
        plan, most = self._plan, self._options.max_boxes
        assert plan.label
        size = pictures.size_of(plan.pictures[0], record[plan.pictures[0].key])
        boxes = objects.in_format(objects.boxes_of(record), self._options.box_format, size)
        labels = class_numbers(record[plan.label], plan.classes)
        alike = tf.equal(tf.size(labels), tf.shape(boxes)[0])
        with tf.control_dependencies(
            [tf.Assert(alike, ["a record does not have one label for each of its boxes."])]
        ):
            labels = tf.identity(labels)
        if most:
            labels = _warning_of_more(labels, most)
            room = tf.maximum(most - tf.size(labels), 0)
            boxes = tf.ensure_shape(tf.pad(boxes[:most], [[0, room], [0, 0]], constant_values=-1), [most, 4])
            labels = tf.ensure_shape(tf.pad(labels[:most], [[0, room]], constant_values=-1), [most])
        return {BOXES: boxes, plan.label: labels}


def _warning_of_more(labels: tf.Tensor, most: int) -> tf.Tensor:
    """The raw op can stop after its first line, which `tf.print` cannot."""
    message = f"tfshard: max_boxes={most} leaves out some boxes. The first such record has this many: "
    return tf.cond(
        tf.size(labels) > most,
        lambda: tf.raw_ops.Print(input=labels, data=[tf.size(labels)], message=message, first_n=1),
        lambda: labels,
    )
