"""From finished records to the elements that a load yields."""

from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.tokens import PACKED, SEGMENT_IDS
from tfshard.loading.fields import PRESENT, RECORD_ID
from tfshard.loading.graphs import Record, traced
from tfshard.loading.labels import BOXES, target
from tfshard.loading.options import LoadOptions
from tfshard.loading.plan import Plan


class Batcher:
    def __init__(self, plan: Plan, options: LoadOptions) -> None:
        self._plan = plan
        self._options = options

    def chosen(self, number: tf.Tensor | None, record: Record) -> Record:
        """Without what was parsed only to shape or move the rest, and with the masks and the id."""
        plan = self._plan
        if plan.task:
            keys = {
                *plan.outputs,
                *(key + PRESENT for key in plan.outputs),
                plan.label,
                plan.id_key,
                BOXES,
                SEGMENT_IDS,
            }
        else:
            unwanted = plan.fields.keys() - {*plan.outputs, plan.id_key}
            keys = set(record.keys() - unwanted - {key + PRESENT for key in unwanted})
        record = {key: value for key, value in record.items() if key in keys}
        for key in plan.outputs if self._options.with_mask else ():
            if key in record and key + PRESENT not in record:
                record[key + PRESENT] = _present(record[key], bool(plan.fields[key].first_axis))
        return record | ({RECORD_ID: number} if self._options.with_id is True else {})

    def padded(self, batch: Record) -> Record:
        if self._options.ragged:
            return batch
        return {
            k: v.to_tensor(self._padding(k, v.dtype)) if isinstance(v, tf.RaggedTensor) else v
            for k, v in batch.items()
        }

    def batched(self, records: tf.data.Dataset) -> tf.data.Dataset:
        """`records` are single and chosen."""
        size, exact, specs = self._options.batch_size, self._options.drop_remainder, records.element_spec
        if size is None:
            return records
        for field in self._plan.pictures if self._options.supervised and size > 1 else ():
            if field.key in specs and not specs[field.key].shape[field.is_stack :].is_fully_defined():
                raise UsageError(
                    f"the pictures in {field.key} differ in size, and a batch needs one. Give image_size=."
                )
        if all(spec.shape.is_fully_defined() for spec in specs.values()):
            return records.batch(size, exact)
        if self._options.ragged:
            return records.ragged_batch(size, exact)
        padding = {key: self._padding(key, spec.dtype) for key, spec in specs.items()}
        return records.padded_batch(size, padding_values=padding, drop_remainder=exact)

    def element(self, record: Record) -> Any:
        plan = self._plan
        if not plan.task:
            return record
        keys = [key for name in plan.outputs for key in (name, name + PRESENT) if key in record]
        shifted = PACKED if plan.task == "next token" else ()
        chosen = {key: record[key][..., :-1] if key in shifted else record[key] for key in keys}
        inputs = chosen[keys[0]] if len(keys) == 1 else chosen
        element = inputs if plan.task == "inputs" else (inputs, target(record, plan, self._options.one_hot))
        # As a third member, Keras would take the id for a sample weight.
        return (element, record[plan.id_key]) if plan.id_key else element

    def _padding(self, key: str, dtype: tf.DType) -> tf.Tensor:
        field = self._plan.fields.get(key)
        if self._plan.task == "detection" and key in (BOXES, self._plan.label):
            return tf.constant(-1, dtype)
        if field is None or (dtype == tf.string) != isinstance(field.default, str | bytes):
            return tf.zeros([], dtype)
        return (
            tf.constant(field.default)
            if dtype == tf.string
            else tf.cast(tf.constant(field.default, field.dtype), dtype)
        )


def with_last_halved(batches: tf.data.Dataset, count: Any, batch_size: int) -> tf.data.Dataset:
    """`count` full batches as one more, so that this host takes as many steps as those with a record more."""

    def parts(at: tf.Tensor, batch: Any) -> tf.data.Dataset:
        cuts = tf.cond(
            at < count - 1,
            lambda: tf.constant([[0, batch_size]]),
            lambda: tf.constant([[0, batch_size // 2], [batch_size // 2, batch_size]]),
        )
        return tf.data.Dataset.from_tensor_slices(cuts).map(
            traced(lambda cut: tf.nest.map_structure(lambda value: value[cut[0] : cut[1]], batch))
        )

    return batches.enumerate().flat_map(traced(parts))


def _present(values: Any, by_row: bool) -> Any:
    if isinstance(values, tf.RaggedTensor):
        return values.with_flat_values(_present(values.flat_values, by_row))
    return tf.ones(tf.shape(values)[:1], tf.bool) if by_row else tf.ones_like(values, tf.bool)
