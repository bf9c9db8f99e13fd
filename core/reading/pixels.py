"""Which bytes are pictures: encoded ones by their header, raw ones by the sizes stored beside them."""

import io
import re
import struct
from collections.abc import Collection
from dataclasses import dataclass

from tfshard.core.base.errors import Rejected

_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<gif>GIF8[79]a)|(?P<bmp>BM.{4}\0{4})|(?P<webp>RIFF.{4}WEBP)",
    re.DOTALL,
)
# By colour type. Grey with alpha loads as grey, and a palette as RGB.
_PNG_CHANNELS = {0: 1, 2: 3, 3: 3, 4: 1, 6: 4}


@dataclass(frozen=True)
class ImageHeader:
    """`dims` is (height, width, channels) as TensorFlow decodes it."""

    format: str
    dims: tuple[int, int, int]
    dtype: str = "uint8"


def image_format(data: bytes) -> str | None:
    match = _SIGNATURES.match(data)
    return match.lastgroup if match else None


def image_header(data: bytes) -> ImageHeader | None:
    """None for anything but an image in a format that TensorFlow decodes."""
    kind = image_format(data)
    if kind is None:
        return None
    if kind == "png":
        if len(data) < 26 or data[25] not in _PNG_CHANNELS:
            return None
        width, height, bits, colour = struct.unpack_from(">IIBB", data, 16)
        return ImageHeader(kind, (height, width, _PNG_CHANNELS[colour]), "uint16" if bits == 16 else "uint8")
    from PIL import Image

    try:
        with Image.open(io.BytesIO(data), formats=[kind.upper()]) as image:
            channels = {"L": 1, "RGBA": 4}.get(image.mode, 3) if kind != "gif" else 3
            return ImageHeader(kind, (image.height, image.width, channels))
    except (OSError, ValueError, Image.DecompressionBombError):
        return None


def decodes(data: bytes) -> bool:
    from tfshard.core.media.image.image_file import ImageFile
    from tfshard.core.media.image.options import PictureOptions

    try:
        ImageFile(data, PictureOptions()).check()
    except Rejected:
        return False
    return True


def size_features(name: str, names: Collection[str]) -> tuple[str, str, str | None] | None:
    """The features that would give the height, width and channels of raw pixels stored as `name`."""
    stem = re.sub(r"[/_](encoded|raw|data|bytes)$", "", name)
    for prefix in (f"{stem}/", f"{stem}_", "", "image/", "image_", "img_"):
        for height, width in (("height", "width"), ("rows", "cols")):
            if prefix + height in names and prefix + width in names:
                depths = [prefix + depth for depth in ("channels", "depth") if prefix + depth in names]
                return prefix + height, prefix + width, depths[0] if depths else None
    return None
