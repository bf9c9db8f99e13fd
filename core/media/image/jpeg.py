"""JPEG through libjpeg-turbo, straight to and from NumPy."""

import numpy as np
import simplejpeg  # type: ignore[import-untyped, unused-ignore]

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image._jpeg_walk import frame_and_exif, is_flawless, reduce_into
from tfshard.core.media.image.geometry import Pixels, Size
from tfshard.core.media.image.header import DAMAGED, Header, exif_orientation

SIGNATURE = b"\xff\xd8\xff"
DEFAULT_QUALITY = 95
LONGEST_SIDE = 65500

_HUFFMAN_FRAMES = (0xC0, 0xC1, 0xC2)
# libjpeg's warnings that mean lost pixels. It would paint them grey and carry on.
_LOSSES = ("premature end", "bad huffman code", "bad arithmetic code", "instead of rst")


def read_header(data: bytes) -> Header:
    try:
        frame, exif = frame_and_exif(data)
    except EOFError:
        raise Rejected(DAMAGED, "the JPEG ends before its pixels start") from None
    if frame is None:
        raise Rejected(DAMAGED, "the JPEG does not state its size")
    kind, bits, height, width, components = frame
    if bits != 8:
        raise Rejected("unsupported kind of image", f"a JPEG of {bits} bits; save it as a 16-bit PNG")
    return Header(
        "jpeg",
        Size(width, height),
        channels=1 if components == 1 else 3,
        orientation=exif_orientation(exif) if exif else 1,
        lossy=True,
        portable=kind in _HUFFMAN_FRAMES and components in (1, 3),
        repairs=("CMYK converted to RGB",) if components == 4 else (),
    )


def decode(data: bytes, size: Size, channels: int) -> Pixels | None:
    """Decodes at `size`, the stored size over 1, 2, 4 or 8. None means that Pillow should judge the file."""
    try:
        return simplejpeg.decode_jpeg(
            data, "GRAY" if channels == 1 else "RGB", min_width=size.width, min_height=size.height
        )
    except ValueError as error:
        if any(loss in str(error).lower() for loss in _LOSSES):
            raise Rejected(DAMAGED, str(error)) from None
        return None


def decode_reduced(data: bytes, header: Header, reduction: int) -> Pixels | None:
    """Like `decode`. A small picture needs few coefficients, and libjpeg would work out every one."""
    size = Size(*(-(-side // reduction) for side in header.size))
    if reduction >= 4:
        pixels = np.empty((size.height, size.width, header.channels), np.uint8)
        if reduce_into(data, pixels, reduction):
            return pixels
    return decode(data, size, header.channels)


def is_sound(data: bytes) -> bool:
    """Whether every coefficient can be read. False, like None from `decode`, leaves the verdict to Pillow."""
    # Even the smallest grey decode reads every coefficient of every channel, in three times the time.
    return is_flawless(data) or decode(data, Size(1, 1), 1) is not None


def decode_like_tensorflow(data: bytes, channels: int) -> Pixels | None:
    """`tf.io.decode_jpeg` and `decode_image` default to the fast, less exact inverse DCT."""
    try:
        return simplejpeg.decode_jpeg(data, "GRAY" if channels == 1 else "RGB", fastdct=True, strict=False)
    except ValueError:
        return None


def encode(pixels: Pixels, quality: int) -> bytes:
    grey = pixels.shape[2] == 1
    # Above the default, halved colour would be the largest loss left.
    subsampling = "Gray" if grey else "444" if quality > DEFAULT_QUALITY else "420"
    return simplejpeg.encode_jpeg(
        np.ascontiguousarray(pixels), quality, "GRAY" if grey else "RGB", subsampling, fastdct=False
    )
