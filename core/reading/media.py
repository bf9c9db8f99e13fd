"""Stored images, sound, clips and volumes as NumPy arrays, with the values that TensorFlow would decode."""

from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature
from tfshard.core.media.audio.wav import as_floats, read_wav
from tfshard.core.media.image import jpeg
from tfshard.core.media.image.colour import with_channels
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.masks import read_mask
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import open_picture
from tfshard.core.reading.pixels import image_header

_EIGHT_BITS = PictureOptions(max_pixels=1 << 40)
_SIXTEEN_BITS = PictureOptions(max_pixels=1 << 40, bit_depth=16)


def decoded(value: Any, feature: Feature) -> Any:
    """From a value of `RecordValues`. What is not encoded comes back as it is. Raises Rejected for damage."""
    if feature.medium == "audio" and value:
        if (sound := read_wav(value)) is None:
            raise Rejected("not 16-bit WAV")
        return as_floats(sound[0])
    if feature.content not in ("image", "mask") and feature.encoding != "images":
        return value
    if not isinstance(value, list):
        return _image(value, feature) if value else None
    images = [decoded(each, feature) for each in value]
    alike = len({getattr(each, "shape", None) for each in images}) == 1 and images[0] is not None
    return np.stack(images) if alike else images


def _image(data: bytes, feature: Feature) -> Pixels:
    if (header := image_header(data)) is None:
        raise Rejected("not an image", f"it starts with {data[:12]!r}")
    channels = (feature.dims or [None])[-1] or (1 if feature.content == "mask" else 3)
    if feature.content == "mask" or header.dims[2] == 4:
        values = np.atleast_3d(read_mask(data, _EIGHT_BITS))
        opaque = np.full_like(values[..., :1], np.iinfo(values.dtype).max if values.dtype.kind == "u" else 1)
        # `read_mask` leaves out an alpha channel that hides nothing.
        return (
            np.concatenate([values, opaque], 2)[..., :channels]
            if values.shape[2] >= 3
            else values.astype(header.dtype)
        )
    pixels = jpeg.decode_like_tensorflow(data, header.dims[2]) if header.format == "jpeg" else None
    if pixels is None:
        pixels = open_picture(
            data, _SIXTEEN_BITS if header.dtype == "uint16" else _EIGHT_BITS, upright=False
        ).pixels
    # Among 8-bit images, TensorFlow decodes one of 16 bits to its high bytes.
    pixels = (pixels >> 8).astype(np.uint8) if pixels.itemsize == 2 and feature.dtype != "uint16" else pixels
    return np.array(with_channels(pixels, min(channels, 3)))
