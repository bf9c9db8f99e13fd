"""TIFF files with bands that are no colour, or with values that Pillow has no mode for. tifffile reads them."""

import contextlib
import io
import logging
from collections.abc import Iterator
from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.geometry import Pixels, Size
from tfshard.core.media.image.header import DAMAGED, Header

SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
LEFT_OUT = "bands beyond RGB left out for --channels"

_COLOURS = {2: 3, 5: 4, 6: 3, 8: 3}
"""By photometric interpretation: RGB, CMYK, YCbCr and Lab. Any other has one."""
_ALPHA = (1, 2)


def read_header(data: bytes, always: bool) -> Header | None:
    """None for a file that Pillow would lose nothing of, unless `always`, and for one that is not sound."""
    try:
        with _first_page(data) as page:
            bands, dtype = int(page.samplesperpixel), page.dtype
            alpha = sum(kind in _ALPHA for kind in page.extrasamples)
            spare = bands - _COLOURS.get(int(page.photometric), 1) - min(alpha, 1)
            if (spare <= 0 and not always) or dtype is None or dtype.kind not in "uif" or page.imagedepth > 1:
                return None
            scaled = dtype in (np.uint8, np.uint16)
            size = Size(int(page.imagewidth), int(page.imagelength))
            return Header("tiff", size, bands, 8 * dtype.itemsize, bands=True, exact=not scaled)
    except Rejected:
        return None


def decode(data: bytes, header: Header) -> Pixels:
    with _first_page(data) as page:
        try:
            pixels = page.asarray(maxworkers=1)
        except (ValueError, ImportError, NotImplementedError) as error:
            if "imagecodecs" not in str(error):
                raise
            raise Rejected(
                "unsupported compression", "its bands need pip install 'tfshard[rasters]'"
            ) from None
        pixels = np.moveaxis(pixels, 0, -1) if page.axes.startswith("S") else np.atleast_3d(pixels)
    return pixels[..., : header.channels].astype(pixels.dtype.newbyteorder("="), copy=False)


@contextlib.contextmanager
def _first_page(data: bytes) -> Iterator[Any]:
    import tifffile

    # A file either decodes or is rejected by name.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    try:
        with tifffile.TiffFile(io.BytesIO(data)) as file:
            yield file.pages[0]
    except (Rejected, MemoryError):
        raise
    except Exception as error:  # Its codecs raise many kinds on a damaged file.
        raise Rejected(DAMAGED, str(error)[:200] or type(error).__name__) from None
