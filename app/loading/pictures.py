"""Decoding and resizing what one record holds: images, masks, and arrays of varying shape."""

from typing import Any, NamedTuple

import tensorflow as tf

from tfshard.loading.fields import Field
from tfshard.loading.graphs import Record

_JPEG = b"\xff\xd8\xff"


class Cropped(NamedTuple):
    """`window` is the top, left, height and width of `pixels` in a picture whose size was `size`."""

    pixels: tf.Tensor
    window: tf.Tensor
    size: tf.Tensor


def decoded(field: Field, record: Record) -> tf.Tensor:
    """A picture or an array in its stored type and its shape. Object masks are objects x height x width."""
    value = record[field.key]
    if field.role == "object masks":
        return _object_masks(field, value) if value.dtype == tf.string else value
    if field.is_picture and value.dtype != tf.string:
        return value
    if field.feature.medium == "video":
        return _frames(field, value)
    if field.feature.medium == "audio":
        return _sound(field, value)
    if field.feature.encoding:
        return _foreign_array(field, record)
    dims = [*field.dims[:-1], field.channels if field.feature.content != "array" else field.dims[-1]]
    if field.feature.content in ("image", "mask"):
        read = lambda: _image(value, field.channels, field.dtype)  # noqa: E731
    else:
        dims = _known_dims(field, record)
        read = lambda: _array(field, record, dims)  # noqa: E731
    if not field.feature.optional:
        return tf.ensure_shape(read(), dims)
    missing = tf.equal(value, b"") if value.dtype == tf.string else tf.equal(tf.size(value), 0)
    blank = [int(field.is_picture) if size is None else size for size in dims]

    def filled() -> tf.Tensor:
        value = tf.cast(field.default, field.dtype)
        if field.warns:
            # The raw op can stop after its first line, which `tf.print` cannot.
            said = f"tfshard: an empty {field.name} is loaded as black. tfshard inspect counts such records."
            value = tf.raw_ops.Print(input=value, data=[tf.constant("")], message=said, first_n=1)
        return tf.fill(blank, value)

    return tf.ensure_shape(tf.cond(missing, filled, read), dims)


def cropped(field: Field, record: Record, window: tf.Tensor) -> Cropped:
    """The whole pixels nearest to `window`, which is in shares of the picture. Of a JPEG, only they are decoded."""
    value = record[field.key]

    def from_pixels() -> Cropped:
        pixels = decoded(field, record)
        size = size_of(field, pixels)
        top, left, height, width = tf.unstack(box := _snapped(window, size))
        rows, columns = slice(top, top + height), slice(left, left + width)
        return Cropped(pixels[:, rows, columns] if field.first_axis else pixels[rows, columns], box, size)

    def from_jpeg() -> Cropped:
        size = tf.io.extract_jpeg_shape(value)[:2]
        box = _snapped(window, size)
        return Cropped(tf.io.decode_and_crop_jpeg(value, box, field.channels), box, size)

    if (
        value.dtype != tf.string
        or field.feature.content != "image"
        or field.is_stack
        or field.dtype != "uint8"
        or field.channels > 3
    ):
        return from_pixels()
    result = tf.cond(tf.equal(tf.strings.substr(value, 0, len(_JPEG)), _JPEG), from_jpeg, from_pixels)
    return result._replace(pixels=tf.ensure_shape(result.pixels, [None, None, field.channels]))


def size_of(field: Field, pixels: tf.Tensor) -> tf.Tensor:
    return tf.shape(pixels)[field.first_axis : field.first_axis + 2]


def fitted(field: Field, pixels: tf.Tensor, size: Any) -> tf.Tensor:
    """At `size`, if there is one. An image becomes float32 from 0 to 255, and a mask keeps its values."""
    if field.role == "image":
        floats = tf.cast(pixels, tf.float32) if size is None else resized(pixels, size)
        return floats * (1 / 257) if pixels.dtype == tf.uint16 and field.scales_uint16 else floats
    if size is None:
        return pixels
    stack = as_stack(field, pixels)
    return from_stack(field, tf.image.resize(stack, size, "nearest"))


def resized(image: Any, size: Any) -> tf.Tensor:
    """An image, or each of a stack."""
    if isinstance(size, tuple) and tuple(image.shape[-3:-1]) == size:
        return tf.cast(image, tf.float32)
    # The op takes no wider integers.
    image = tf.cast(image, tf.float32) if image.dtype in (tf.uint32, tf.uint64, tf.bool) else image
    single = image.shape.rank == 3
    stack = tf.raw_ops.ResizeBilinear(
        images=tf.expand_dims(image, 0) if single else image, size=size, half_pixel_centers=True
    )
    return tf.squeeze(stack, 0) if single else stack


def as_stored(field: Field, image: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """Undoes what `fitted` does to an image's type."""
    if not dtype.is_integer:
        return tf.cast(image, dtype)
    scaled = dtype == tf.uint16 and field.scales_uint16
    return tf.saturate_cast(tf.round(image * 257.0 if scaled else image), dtype)


def as_stack(field: Field, pixels: tf.Tensor) -> tf.Tensor:
    """With the four axes that TensorFlow's image operations take."""
    return pixels if field.is_stack else tf.expand_dims(pixels, 3 if field.role == "object masks" else 0)


def from_stack(field: Field, stack: tf.Tensor) -> tf.Tensor:
    return stack if field.is_stack else tf.squeeze(stack, 3 if field.role == "object masks" else 0)


def from_raw(data: tf.Tensor, dtype: str) -> tf.Tensor:
    """TensorFlow decodes the wider unsigned types only as their signed twins."""
    if dtype in ("uint32", "uint64"):
        return tf.bitcast(tf.io.decode_raw(data, dtype[1:]), dtype)
    return tf.io.decode_raw(data, dtype)


def _image(data: tf.Tensor, channels: int, dtype: str) -> tf.Tensor:
    return tf.raw_ops.DecodeImage(contents=data, channels=channels, dtype=dtype, expand_animations=False)


def _frames(field: Field, encoded: tf.Tensor) -> tf.Tensor:
    def read() -> tf.Tensor:
        dtype = tf.as_dtype(field.dtype)
        return tf.map_fn(
            lambda data: _image(data, field.channels, field.dtype), encoded, fn_output_signature=dtype
        )

    dims = [*field.sides, field.channels]
    if not field.feature.optional:
        return tf.ensure_shape(read(), [encoded.shape[0], *dims])
    there = tf.reduce_any(tf.not_equal(encoded, b""))
    none = tf.zeros([encoded.shape[0] or 0, *(size or 1 for size in dims)], field.dtype)
    return tf.ensure_shape(tf.cond(there, read, lambda: none), [encoded.shape[0], *dims])


def _sound(field: Field, data: tf.Tensor) -> tf.Tensor:
    def read() -> tf.Tensor:
        return tf.audio.decode_wav(data).audio

    def silence() -> tf.Tensor:
        return tf.zeros([field.dims[0] or 0, field.dims[1] or 1])

    return tf.ensure_shape(
        tf.cond(tf.equal(data, b""), silence, read) if field.feature.optional else read(), field.dims
    )


def _object_masks(field: Field, encoded: tf.Tensor) -> tf.Tensor:
    def read() -> tf.Tensor:
        return tf.map_fn(lambda data: _image(data, 1, "uint8")[..., 0], encoded, fn_output_signature=tf.uint8)

    height, width = field.dims[:2]
    masks = tf.cond(tf.size(encoded) > 0, read, lambda: tf.zeros([0, height or 1, width or 1], tf.uint8))
    return tf.ensure_shape(masks, [None, height, width])


def _foreign_array(field: Field, record: Record) -> tf.Tensor:
    value, encoding, dims = record[field.key], field.feature.encoding, list(field.dims)

    def read() -> tf.Tensor:
        if encoding == "tensor":
            return tf.io.parse_tensor(value, field.dtype)
        if encoding == "images":
            return tf.map_fn(
                lambda data: _image(data, dims[-1] or 3, field.dtype),
                value,
                fn_output_signature=tf.as_dtype(field.dtype),
            )
        if encoding == "numbers":
            flat = tf.cast(value, field.dtype)
        else:
            parts = tf.io.decode_compressed(value, "ZLIB") if encoding == "zlib" else value
            flat = from_raw(tf.strings.reduce_join(parts), field.dtype)
        return tf.reshape(
            flat, record[field.sizes[0]] if field.sizes else [-1 if n is None else n for n in dims]
        )

    def blank() -> tf.Tensor:
        return tf.fill([size or 0 for size in dims], tf.cast(field.default, field.dtype))

    single = value.dtype == tf.string and value.shape.rank == 0
    return tf.ensure_shape(
        tf.cond(tf.equal(value, b"") if single else tf.equal(tf.size(value), 0), blank, read), dims
    )


def _known_dims(field: Field, record: Record) -> list[int | None]:
    if field.feature.dims is None and field.sizes:
        return [None] * (record[field.sizes[0]].shape[0] or 1)
    return list(field.dims)


def _array(field: Field, record: Record, dims: list[int | None]) -> tf.Tensor:
    value = record[field.key]
    values = from_raw(value, field.dtype) if value.dtype == tf.string else value
    given = [tf.reshape(record[name], [-1]) for name in field.sizes]
    if any(part.shape[0] is None for part in given):
        return tf.reshape(values, [-1])  # Its rank varies, and a tensor's cannot.
    rest = [-1 if size is None else size for size in dims[sum(part.shape[0] for part in given) :]]
    return tf.reshape(values, tf.concat([*given, tf.constant(rest, tf.int64)], 0))


def _snapped(window: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    scaled = tf.cast(tf.round(tf.reshape(window, [2, 2]) * tf.cast(size, tf.float32)), tf.int32)
    corner, sides = tf.unstack(scaled)
    sides = tf.maximum(sides, 1)
    return tf.concat([tf.minimum(corner, size - sides), sides], 0)
