"""The built-in augmentation of one record. A single draw of random numbers serves all of its pictures."""

import math
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfshard.loading import objects, pictures
from tfshard.loading.colour import recoloured
from tfshard.loading.fields import Field
from tfshard.loading.graphs import Record
from tfshard.loading.options import Augment

# How far a crop's shape may differ from the picture's.
_STRETCH = 4 / 3


def augmented(
    record: Record,
    fields: Sequence[Field],
    augment: Augment,
    size: tuple[int, int] | None,
    seed: tf.Tensor,
    clip: bool,
) -> Record:
    """`clip`: the images are known to range from 0 to 255, and stay there."""
    crop, others, colour = tf.unstack(tf.random.stateless_uniform([3, 4], seed))
    sideways, upwards, turn, _ = tf.unstack(others)
    if augment.crop < 1:
        record = _cropped(record, fields, _window(augment.crop, crop), size)
    else:
        record = record | {f.key: pictures.fitted(f, pictures.decoded(f, record), size) for f in fields}
    if augment.flip:
        record = _flipped(record, fields, sideways < 0.5, 1)
    if augment.flip_vertical:
        record = _flipped(record, fields, upwards < 0.5, 0)
    images = [field for field in fields if field.role == "image"]
    # Before the turn, whose empty corners would otherwise take on colour.
    record = record | {field.key: recoloured(record[field.key], augment, colour) for field in images}
    if augment.rotate:
        record = _turned(record, fields, (2 * turn - 1) * math.radians(augment.rotate))
    if clip and any((augment.rotate, augment.brightness, augment.contrast, augment.saturation, augment.hue)):
        record |= {field.key: _clipped(record[field.key]) for field in images if field.is_whole}
    return record


def _clipped(image: tf.Tensor) -> tf.Tensor:
    """In one pass, where `tf.clip_by_value` takes two."""
    return tf.raw_ops.ClipByValue(t=image, clip_value_min=0.0, clip_value_max=255.0)


def _window(least: float, draws: tf.Tensor) -> tf.Tensor:
    """Top, left, height and width, in shares of the picture."""
    share, stretch, down, across = tf.unstack(draws)
    area = tf.maximum(least + (1 - least) * share, 1e-6)
    width = tf.clip_by_value(tf.sqrt(area * _STRETCH ** (2 * stretch - 1)), area, 1.0)
    height = area / width
    return tf.stack([down * (1 - height), across * (1 - width), height, width])


def _cropped(record: Record, fields: Sequence[Field], window: tf.Tensor, size: Any) -> Record:
    crops = [pictures.cropped(field, record, window) for field in fields]
    for field, crop in zip(fields, crops, strict=True):
        stored = record[field.key]
        sides = (
            field.sides if stored.dtype == tf.string else tuple(pictures.as_stack(field, stored).shape[1:3])
        )
        own = crop.size if None in sides else sides
        record = record | {field.key: pictures.fitted(field, crop.pixels, size or own)}
    corner, sides = tf.unstack(
        tf.cast(tf.reshape(crops[0].window, [2, 2]) / crops[0].size, tf.float32)[:, ::-1]
    )
    return objects.moved(record, lambda points: (points - corner) / sides)


def _flipped(record: Record, fields: Sequence[Field], chosen: tf.Tensor, axis: int) -> Record:
    def flipped(field: Field) -> tf.Tensor:
        pixels = record[field.key]
        return tf.cond(chosen, lambda: tf.reverse(pixels, [axis + field.first_axis]), lambda: pixels)

    record = record | {field.key: flipped(field) for field in fields}
    return objects.moved(record, lambda points: tf.where(chosen & [axis == 1, axis == 0], 1 - points, points))


def _turned(record: Record, fields: Sequence[Field], angle: tf.Tensor) -> Record:
    cos, sin = tf.cos(angle), tf.sin(angle)

    def turned(field: Field) -> tf.Tensor:
        pixels = record[field.key]
        size = pictures.size_of(field, pixels)
        y, x = tf.unstack((tf.cast(size, tf.float32) - 1) / 2, 2)
        # It maps each pixel of the result back to where it comes from.
        back = [cos, sin, x - cos * x - sin * y, -sin, cos, y + sin * x - cos * y, 0.0, 0.0]
        stack = pictures.as_stack(field, pixels)
        result = tf.raw_ops.ImageProjectiveTransformV3(
            images=stack if stack.dtype in (tf.uint8, tf.float32) else tf.cast(stack, tf.int32),
            transforms=[back],
            output_shape=size,
            fill_value=0.0,
            interpolation="BILINEAR" if field.role == "image" else "NEAREST",
        )
        return tf.ensure_shape(pictures.from_stack(field, tf.cast(result, pixels.dtype)), pixels.shape)

    scale = tf.cast(pictures.size_of(fields[0], record[fields[0].key])[::-1], tf.float32)

    def move(points: tf.Tensor) -> tf.Tensor:
        x, y = tf.unstack((points - 0.5) * scale, 2, axis=-1)
        return tf.stack([cos * x - sin * y, sin * x + cos * y], axis=-1) / scale + 0.5

    return objects.moved(record | {field.key: turned(field) for field in fields}, move)
