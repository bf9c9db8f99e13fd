"""A user's own TensorFlow function or Keras layer, applied to one record."""

import contextlib
import functools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import tensorflow as tf

from tfshard.core.base.errors import UsageError
from tfshard.loading.fields import BOX, Field
from tfshard.loading.graphs import Record, takes_seed
from tfshard.loading.options import is_layer

Plugin = Callable[[Record, tf.Tensor], Record]

_POINTWISE = ("Rescaling", "Normalization", "GaussianNoise")
_log = logging.getLogger("tfshard")


def plugin_of(transform: Any, fields: Sequence[Field]) -> Plugin:
    if is_layer(transform):
        return lambda record, _: _through_layer(transform, record, fields)
    # The loader's own code is traced without AutoGraph, and the user's may need it.
    autograph = tf.__internal__.autograph
    function, seeded = autograph.tf_convert(transform, autograph.control_status_ctx()), takes_seed(transform)

    def apply(record: Record, seed: tf.Tensor) -> Record:
        usage = f"It gets a record, a dict with the keys {', '.join(record)}, and returns one."
        try:
            result = function(dict(record), seed) if seeded else function(dict(record))
        except Exception as error:
            raise UsageError(f"the function in augment failed. {usage}\n{error}") from error
        if not isinstance(result, Mapping):
            raise UsageError(f"the function in augment returned {type(result).__name__}. {usage}")
        return {
            key: value if tf.is_tensor(value) else tf.convert_to_tensor(value)
            for key, value in result.items()
        }

    return apply


def _through_layer(layer: Any, record: Record, fields: Sequence[Field]) -> Record:
    def alone(part: Any, image: tf.Tensor) -> tf.Tensor:
        return tf.cast(part(image[None], training=True)[0], tf.float32)

    images = [field.key for field in fields if field.role == "image"]
    if len(fields) == 1 and BOX[0] not in record and not fields[0].is_stack:
        return record | {key: alone(layer, record[key]) for key in images}
    for part in _parts(layer):
        if hasattr(part, "get_random_transformation"):
            record = _together(part, record, fields)
            continue
        if type(part).__name__ not in _POINTWISE:
            _log.warning(
                "tfshard: %s is not one of Keras's image layers, so it gets each image alone, and no mask or box "
                "follows it. If it moves pixels, give a function of the record in its place.",
                part.name,
            )
        record = record | {key: alone(part, record[key]) for key in images}
    return record


def _parts(layer: Any) -> list[Any]:
    if type(layer).__name__ in ("Sequential", "Pipeline"):
        return [part for inner in layer.layers for part in _parts(inner)]
    return [layer]


def _together(layer: Any, record: Record, fields: Sequence[Field]) -> Record:
    """Draws the layer's transformation once, and applies it to everything."""
    first = record[fields[0].key][:1] if fields[0].is_stack else record[fields[0].key][None]
    drawn = layer.get_random_transformation(first, training=True)

    def changed(field: Field, pixels: tf.Tensor) -> tf.Tensor:
        if field.role == "image":
            return tf.cast(layer.transform_images(pixels[None], drawn, training=True)[0], tf.float32)
        # The objects' masks ride as the channels of one, which is what a transformation is drawn for.
        stack = tf.cast(
            tf.transpose(pixels, [1, 2, 0]) if field.role == "object masks" else pixels, tf.float32
        )[None]
        with _setting(layer, "interpolation", "nearest"):
            mask = tf.cast(
                tf.round(layer.transform_segmentation_masks(stack, drawn, training=True)[0]), pixels.dtype
            )
        return tf.transpose(mask, [2, 0, 1]) if field.role == "object masks" else mask

    result = dict(record)
    for field in fields:
        change, pixels = functools.partial(changed, field), record[field.key]
        result[field.key] = tf.map_fn(change, pixels) if field.is_stack else change(pixels)
    if record.keys() >= set(BOX) and _moves_boxes(layer, drawn):
        raise UsageError(
            f"{layer.name} moves pixels, and the boxes would not follow it. "
            "Flip, turn and crop with tfshard.Augment, or give a function of the record."
        )
    return result


def _moves_boxes(layer: Any, drawn: Any) -> bool:
    """A layer that changes only colours hands back whatever it is given for boxes."""
    token = object()
    try:
        return layer.transform_bounding_boxes(token, drawn, training=True) is not token
    except Exception:
        return True


@contextlib.contextmanager
def _setting(layer: Any, name: str, value: Any) -> Iterator[None]:
    before = getattr(layer, name, None)
    if before is not None:
        setattr(layer, name, value)
    try:
        yield
    finally:
        if before is not None:
            setattr(layer, name, before)
