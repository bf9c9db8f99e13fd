"""TIFF files that hold measurements: any number of bands, of any type. tifffile reads them, whole or by windows."""

import contextlib
import io
import itertools
import logging
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.base.extras import way_to_install
from tfshard.core.media.image.geometry import TURNS, Pixels, Size
from tfshard.core.media.image.header import DAMAGED, ORIENTATION_TAG, Header, check_size
from tfshard.core.media.image.options import PictureOptions

LEFT_OUT = "bands beyond RGB left out for --channels"

_COLOURS = {2: 3, 5: 4, 6: 3, 8: 3}
"""By photometric interpretation: RGB, CMYK, YCbCr and Lab. Any other has one."""
_GREY, _RGB, _YCBCR, _JPEG = 1, 2, 6, 7
_ALPHA = (1, 2)
# Enough for the strips under one row of tiles of a very wide raster.
_KEPT_BYTES = 256_000_000
# A picture may have --max-pixels, and so may each of this many bands.
_BANDS_AT_THE_LIMIT = 4


def read_header(data: bytes, options: PictureOptions, always: bool = False) -> Header | None:
    """None for a file that Pillow would lose nothing of, unless `always`, and for one that is not sound."""
    try:
        with opened(io.BytesIO(data), options) as raster:
            return raster.header if always or raster.holds_measurements else None
    except Rejected:
        return None


def decode(data: bytes, header: Header, options: PictureOptions) -> Pixels:
    with opened(io.BytesIO(data), options) as raster:
        return raster.whole()[..., : header.channels]


@contextlib.contextmanager
def opened(stream: IO[bytes], options: PictureOptions) -> Iterator["Raster"]:
    import tifffile

    # A file either decodes or is rejected by name.
    logging.getLogger("tifffile").setLevel(logging.CRITICAL)
    with rejecting(DAMAGED):
        file = tifffile.TiffFile(stream)
        raster = Raster(file, options)
    with file:
        yield raster


class Raster:
    """The first image of a TIFF file.

    Attributes:
        holds_measurements: Reading it as a photograph would drop a band or change a value.
        has_alpha: It is grey or RGB, and its one further band is declared as transparency.
        has_windows: Its parts can be read alone, and are right as they are stored.
    """

    def __init__(self, file: Any, options: PictureOptions) -> None:
        self._file, self._page, self._most = file, file.pages[0], options.max_pixels
        page, dtype = self._page, self._page.dtype
        if dtype is None or dtype.kind not in "uif" or page.imagedepth > 1:
            raise Rejected("unsupported kind of image", f"it holds {dtype} in {page.imagedepth} planes")
        self._band_axis = _axis_of_pages(file, bool(options.bands))
        shape = [int(page.imagelength), int(page.imagewidth), int(page.samplesperpixel)]
        if self._band_axis is not None:
            shape = list(file.series[0].shape)
            shape.append(shape.pop(self._band_axis))
        height, width, bands = shape
        spare = bands - _COLOURS.get(int(page.photometric), 1)
        self.has_alpha = spare == 1 and any(kind in _ALPHA for kind in page.extrasamples)
        levels = dtype in (np.uint8, np.uint16)
        mapped = page.is_geotiff and dtype != np.uint8 and page.colormap is None
        unscaled = (mapped or not levels) and not options.asks_for_levels
        self.holds_measurements = bool(spare > self.has_alpha or unscaled or options.bands)
        exact = not levels or (self.holds_measurements and not options.asks_for_levels)
        orientation = page.tags.valueof(ORIENTATION_TAG)
        orientation = int(orientation) if orientation in TURNS else 1
        size, bits = Size(width, height), 8 * dtype.itemsize
        self.header = Header("tiff", size, bands, bits, orientation, bands=True, exact=exact)
        plain = page.photometric in (_GREY, _RGB) or (page.photometric, page.compression) == (_YCBCR, _JPEG)
        self.has_windows = self._band_axis is None and orientation == 1 and (plain or self.holds_measurements)
        self._kept: dict[int, Pixels] = {}

    def whole(self) -> Pixels:
        width, height = self.header.size
        if width * height * self.header.channels > _BANDS_AT_THE_LIMIT * self._most:
            cause = (
                f"{width}x{height} in {self.header.channels} bands; cut it with --tile, or raise --max-pixels"
            )
            raise Rejected("too many pixels", cause)
        with _decoding():
            if self._band_axis is not None:
                pixels = np.moveaxis(self._file.series[0].asarray(maxworkers=1), self._band_axis, -1)
            else:
                pixels = self._page.asarray(maxworkers=1)
                pixels = (
                    np.moveaxis(pixels, 0, -1) if self._page.axes.startswith("S") else np.atleast_3d(pixels)
                )
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)

    def window(self, left: int, top: int, size: Size) -> Pixels:
        """A part that lies within the image. Only the tiles or strips under it are decoded."""
        page = self._page
        planes, _, height, width, together = page.shaped
        rows, columns = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
        rows = 1 if page.is_final else min(rows, height) if not page.is_tiled else rows
        check_size(Size(columns, rows), self._most)
        down, across = -(-height // rows), -(-width // columns)
        result = np.zeros((size.height, size.width, planes * together), page.dtype.newbyteorder("="))
        for plane, row, column in itertools.product(
            range(planes),
            range(top // rows, (top + size.height - 1) // rows + 1),
            range(left // columns, (left + size.width - 1) // columns + 1),
        ):
            y, x = row * rows - top, column * columns - left
            with _decoding():
                part = self._segment((plane * down + row) * across + column, (rows, columns, together))
                part = part[max(-y, 0) : size.height - y, max(-x, 0) : size.width - x]
                result[max(y, 0) : y + rows, max(x, 0) : x + columns, plane * together :][..., :together] = (
                    part
                )
        return result

    def _segment(self, number: int, shape: tuple[int, int, int]) -> Pixels:
        """A tile or a strip; or one row, where the whole image lies in the file as it would in memory."""
        if (segment := self._kept.pop(number, None)) is None:
            page = self._page
            if page.is_final:
                length = shape[1] * shape[2] * page.dtype.itemsize
                data = self._read(page.dataoffsets[0] + number * length, length)
                segment = np.frombuffer(data, page.dtype.newbyteorder(self._file.byteorder)).reshape(shape)
            elif length := page.databytecounts[number]:
                data = self._read(page.dataoffsets[number], length)
                segment = page.decode(data, number, jpegtables=page.jpegtables)[0][0]
            else:
                segment = np.full(shape, page.nodata, page.dtype)
            while self._kept and (len(self._kept) + 1) * segment.nbytes > _KEPT_BYTES:
                del self._kept[next(iter(self._kept))]
        self._kept[number] = segment
        return segment

    def _read(self, start: int, length: int) -> bytes:
        if start + length > self._file.filehandle.size:
            raise Rejected(DAMAGED, "the TIFF ends too soon")
        self._file.filehandle.seek(start)
        return self._file.filehandle.read(length)


def _axis_of_pages(file: Any, asked: bool) -> int | None:
    """The axis of the bands, where pages make up one array: if the file says that they do, or the user."""
    if not file.pages.is_multipage or not (asked or file.is_shaped or file.is_imagej or file.is_ome):
        return None
    series = file.series[0]
    if len(series.shape) != 3 or len(series) < 2:
        return None
    # tifffile writes height x width x bands as one page for each row, unless it is told otherwise.
    return 2 if file.is_shaped and series.shape[2] < series.shape[0] else 0


@contextlib.contextmanager
def _decoding() -> Iterator[None]:
    with rejecting(DAMAGED):
        try:
            yield
        except (ValueError, ImportError, NotImplementedError) as error:
            if "imagecodecs" in str(error):
                raise Rejected("no library for its compression", way_to_install("rasters")) from None
            raise
