"""A picture as the bytes that are stored."""

import msgspec
import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import jpeg, png
from tfshard.core.media.image.colour import with_type
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.image_file import ImageFile
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture


class Encoded(msgspec.Struct, gc=False):
    data: bytes
    format: str
    dtype: str
    repairs: tuple[str, ...] = ()


def encode_picture(picture: Picture, options: PictureOptions) -> Encoded:
    chosen, canvas = options.stored_format, picture.canvas
    if isinstance(canvas, ImageFile) and canvas.passes_through:
        name = canvas.header.format
        if chosen in ("auto", name) and (name != "jpeg" or options.quality is None):
            canvas.check()
            return Encoded(canvas.data, name, f"uint{canvas.header.bits}")
    pixels, repairs = with_type(picture.pixels, options.dtype)
    if chosen == "auto":
        # A user's step may have made pixels that the file's own format cannot hold.
        chosen = next(name for name in (picture.natural_format, "png", "raw") if _holds(name, pixels))
    elif not _holds(chosen, pixels):
        height, width, channels = pixels.shape
        raise Rejected(
            f"pixels that {chosen.upper()} cannot hold",
            f"{width}x{height} with {channels} channels of {pixels.dtype}; use --image-format raw",
        )
    if chosen == "jpeg":
        data = jpeg.encode(pixels, options.quality or jpeg.DEFAULT_QUALITY)
    elif chosen == "png":
        data = png.encode(pixels)
    else:
        data = pixels.tobytes()
    return Encoded(data, chosen, pixels.dtype.name, repairs)


def _holds(name: str, pixels: Pixels) -> bool:
    if name == "jpeg":
        return (
            pixels.dtype == np.uint8 and pixels.shape[2] in (1, 3) and max(pixels.shape) <= jpeg.LONGEST_SIDE
        )
    return name == "raw" or (pixels.dtype in (np.uint8, np.uint16) and pixels.shape[2] in (1, 3, 4))
