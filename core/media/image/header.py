"""What is known of an image file before its pixels are decoded."""

import struct

import msgspec

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.geometry import TURNS, Size

ORIENTATION_TAG = 0x0112
ALPHA_BAND = "last TIFF band taken for transparency (--bands all keeps it)"
DAMAGED = "damaged or truncated image"


class Header(msgspec.Struct, frozen=True, gc=False):
    """
    Attributes:
        format: In lower case, by content.
        size: As stored, before the EXIF orientation.
        channels: 1 or 3, once alpha, palette and CMYK are resolved.
        bits: 8 or 16.
        lossy: It was compressed with loss, so storing it without would only make it larger.
        portable: TensorFlow decodes these very bytes to `channels` channels of the right colours.
        repairs: What decoding has to put right.
        bands: Its `channels` are bands, of which there may be any number.
        exact: Its values are of a type that is never scaled.
    """

    format: str
    size: Size
    channels: int
    bits: int = 8
    orientation: int = 1
    lossy: bool = False
    portable: bool = False
    repairs: tuple[str, ...] = ()
    bands: bool = False
    exact: bool = False


def check_size(size: Size, most: int) -> None:
    width, height = size
    if width * height > most:
        raise Rejected("too many pixels", f"{width}x{height} is more than {most:,}; raise --max-pixels")
    if width * height == 0:
        raise Rejected(DAMAGED, f"its size is {width}x{height}")


def exif_orientation(exif: bytes) -> int:
    """The orientation in an EXIF block. Like a viewer, it takes a broken block for upright."""
    tiff = exif.removeprefix(b"Exif\0\0")
    order = "<" if tiff.startswith(b"II") else ">"
    try:
        (start,) = struct.unpack_from(order + "I", tiff, 4)
        (count,) = struct.unpack_from(order + "H", tiff, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", tiff, entry)
            if tag == ORIENTATION_TAG:
                (value,) = struct.unpack_from(
                    order + {1: "B", 4: "I", 9: "i"}.get(kind, "H"), tiff, entry + 8
                )
                return value if value in TURNS else 1
    except struct.error:
        pass
    return 1
