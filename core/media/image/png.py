"""PNG's chunks, and writing PNG. Pillow and OpenCV decode it."""

import struct
import zlib
from collections.abc import Iterator

import numpy as np
from isal import isal_zlib

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.geometry import Pixels, Size
from tfshard.core.media.image.header import DAMAGED, Header, exif_orientation
from tfshard.core.media.image.opencv import opencv

SIGNATURE = b"\x89PNG\r\n\x1a\n"
TRANSPARENT = "transparency replaced by the background"
FIRST_FRAME = "only the first frame or page kept"

_COLOUR, _ALPHA = 2, 4
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")


def read_header(data: bytes) -> Header:
    """Also checks every chunk, because TensorFlow refuses a bad checksum that Pillow overlooks."""
    bodies = {}
    for kind, chunk in _chunks(data):
        if isal_zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise Rejected(DAMAGED, f"the PNG's {kind.decode('latin-1')!r} chunk fails its checksum")
        bodies[kind] = chunk[8:-4]
    if len(bodies.get(b"IHDR", b"")) != 13:
        raise Rejected(DAMAGED, "the PNG does not state its size")
    width, height, bits, colour_type = struct.unpack_from(">IIBB", bodies[b"IHDR"])
    transparent = bool(colour_type & _ALPHA) or b"tRNS" in bodies
    repairs = (TRANSPARENT,) * transparent + (FIRST_FRAME,) * (b"acTL" in bodies)
    return Header(
        "png",
        Size(width, height),
        channels=3 if colour_type & _COLOUR else 1,
        bits=max(bits, 8),
        orientation=exif_orientation(bytes(bodies.get(b"eXIf", b""))),
        portable=not repairs,
        repairs=repairs,
    )


def bare(data: bytes) -> bytes:
    """Without the chunks that do not shape the pixels, about which decoders warn or fail."""
    return b"".join([SIGNATURE, *(chunk for kind, chunk in _chunks(data) if kind in _PIXEL_CHUNKS)])


def grey_bits(data: bytes) -> int | None:
    """The bits of a pixel, if it is plain grey."""
    return data[24] if data[25] == 0 else None


def encode(pixels: Pixels) -> bytes:
    """uint8 or uint16, with 1, 3 or 4 channels."""
    cv2 = opencv()
    if pixels.shape[2] > 1:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR if pixels.shape[2] == 3 else cv2.COLOR_RGBA2BGRA)
    settings = [cv2.IMWRITE_PNG_COMPRESSION, 1, cv2.IMWRITE_PNG_STRATEGY, zlib.Z_RLE]
    done, data = cv2.imencode(".png", np.ascontiguousarray(pixels), settings)
    if not done:
        raise Rejected("too large for PNG", f"{pixels.shape[1]}x{pixels.shape[0]}; use --image-format raw")
    return data.tobytes()


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk whole, with its length and checksum."""
    view, at, kind = memoryview(data), len(SIGNATURE), b""
    while kind != b"IEND":
        end = at + 12 + int.from_bytes(view[at : at + 4])
        if end > len(data):
            raise Rejected(DAMAGED, "the PNG ends too soon")
        kind = data[at + 4 : at + 8]
        yield kind, view[at:end]
        at = end
