"""Segmentation masks: numbers that are read, moved and stored without ever being blended or scaled."""

import io

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import bands, png
from tfshard.core.media.image.geometry import TURNS, Pixels, Size, Turn, size_of
from tfshard.core.media.image.image_file import read_header
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import is_dicom


def read_mask(data: bytes, options: PictureOptions) -> Pixels:
    from tfshard.core.media.image import any_format

    try:
        if is_dicom(data):
            from tfshard.core.media.image.dicom import Dicom

            return Dicom(io.BytesIO(data)).stored(options.max_pixels, options.max_pixels)[0]
        options = (
            PictureOptions(max_pixels=options.max_pixels) if options.bands or options.channels else options
        )
        header = read_header(data, options)
        if header.bands:
            return TURNS[header.orientation].upright(bands.decode(data, header, options))
        any_format.allow_pixels(header.size.width * header.size.height)
        return TURNS[header.orientation].upright(any_format.decode_values(data, header))
    except Rejected as why:
        raise Rejected(f"mask: {why.reason}", why.detail) from None


def palette_of(data: bytes) -> list[int] | None:
    """Each colour as 0xRRGGBB, if the file's values are places in a palette."""
    from tfshard.core.media.image import any_format

    if not (data.startswith(b"GIF") or (data.startswith(png.SIGNATURE) and data[25:26] == b"\3")):
        return None
    try:
        with any_format.opened(data) as image:
            values = bytes(image.getpalette() or ()) if image.mode == "P" else b""
    except Rejected:
        return None
    return [int.from_bytes(values[at : at + 3]) for at in range(0, len(values), 3)] or None


def fitted_mask(values: Pixels, size: Size, turn: Turn) -> Pixels:
    """A mask as PNG can hold it, on the upright picture of `size`."""
    mask = as_mask_values(np.atleast_3d(values))
    if values.ndim not in (2, 3) or mask.shape[2] not in (1, 3, 4):
        raise Rejected("mask: unsupported shape", f"{values.shape}; it needs 1, 3 or 4 channels")
    if size_of(mask) == size:
        return mask
    if size_of(mask) == turn.size(size):
        return turn.upright(mask)
    raise Rejected(
        "mask and image differ in size",
        f"the mask is {mask.shape[1]}x{mask.shape[0]} and the image {size.width}x{size.height}",
    )


def as_mask_values(mask: Pixels) -> Pixels:
    if mask.dtype in (np.uint8, np.uint16):
        return mask
    if mask.dtype.kind in "biuf" and mask.size and 0 <= mask.min() <= mask.max() <= 65535:
        narrow = mask.astype(np.uint8 if mask.max() < 256 else np.uint16)
        if mask.dtype.kind != "f" or np.array_equal(narrow, mask):
            return narrow
    raise Rejected("mask: unsupported values", "they must be whole numbers from 0 to 65535")
