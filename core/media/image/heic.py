"""HEIC photographs, through pi-heif."""

import io

import numpy as np

from tfshard.core.base.errors import rejecting
from tfshard.core.base.extras import imported_for_file
from tfshard.core.media.image import png
from tfshard.core.media.image.colour import composed, with_depth
from tfshard.core.media.image.geometry import Pixels, Size
from tfshard.core.media.image.header import DAMAGED, check_size
from tfshard.core.media.image.options import PictureOptions


def decode(data: bytes, options: PictureOptions) -> tuple[Pixels, tuple[str, ...]]:
    """The pixels, and the repairs. The library turns them upright by the file's own transforms, which outrank EXIF."""
    library = imported_for_file("pi_heif", "heic", "HEIC")
    with rejecting(DAMAGED):
        file = library.open_heif(io.BytesIO(data), convert_hdr_to_8bit=False)
        check_size(Size(*file.size), options.max_pixels)
        pixels = np.atleast_3d(np.array(file))
    repairs = ["HEIC re-encoded for TensorFlow", *[png.FIRST_FRAME] * (len(file) > 1)]
    if file.has_alpha:
        pixels = composed(pixels, options.background_rgb)
        repairs.append(png.TRANSPARENT)
    if 8 * pixels.itemsize != options.bit_depth:
        repairs.append(f"{file.info['bit_depth']} bits scaled to {options.bit_depth}")
    return with_depth(pixels, options.bit_depth), tuple(repairs)
