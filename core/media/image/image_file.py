"""An encoded image as a canvas: checked, decoded at the smallest scale that serves, and turned upright."""

from typing import Any

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import bands, jpeg, png
from tfshard.core.media.image.canvas import Canvas
from tfshard.core.media.image.colour import with_depth
from tfshard.core.media.image.geometry import TURNS, Box, Pixels, Size
from tfshard.core.media.image.header import Header, check_size
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.resample import resample
from tfshard.core.media.kinds import TIFF_SIGNATURES

# Below this, two reductions can round to the same size, and the size is how one is asked for.
_SMALLEST_REDUCIBLE = 64


def read_header(data: bytes, options: PictureOptions) -> Header:
    if not data:
        raise Rejected("empty file")
    if data.startswith(jpeg.SIGNATURE):
        header = jpeg.read_header(data)
    elif data.startswith(png.SIGNATURE):
        header = png.read_header(data)
    else:
        header = _other_header(data, options)
    check_size(header.size, options.max_pixels)
    return header


def _other_header(data: bytes, options: PictureOptions) -> Header:
    from tfshard.core.media.image import any_format

    if not data.startswith(TIFF_SIGNATURES):
        return any_format.read_header(data)
    header = bands.read_header(data, options)
    try:
        header = header or any_format.read_header(data)
    except Rejected:
        if not (header := bands.read_header(data, options, always=True)):
            raise
    if header.bands and options.channels and header.channels > 3 and not options.bands:
        return structs.replace(header, channels=3, repairs=(bands.LEFT_OUT,))
    return header


class ImageFile(Canvas):
    def __init__(self, data: bytes, options: PictureOptions, upright: bool = True) -> None:
        self.data, self.options = data, options
        header = read_header(data, options)
        self.header = header = header if upright else structs.replace(header, orientation=1)
        self.turn = TURNS[header.orientation]
        self.size, self.channels = self.turn.size(header.size), header.channels
        self.itemsize = (header.bits if header.exact else options.bit_depth) // 8
        self._irregular = False
        self._latest: tuple[int, Pixels] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_latest": None}

    @property
    def passes_through(self) -> bool:
        """Whether these bytes already are what would be stored."""
        header = self.header
        return header.portable and header.orientation == 1 and header.bits == self.options.bit_depth

    @property
    def repairs(self) -> tuple[str, ...]:
        """Complete only once the file has been decoded or checked."""
        header, found = self.header, list(self.header.repairs)
        if header.orientation != 1:
            found.append("turned upright by its EXIF orientation")
        if header.bits != self.options.bit_depth and not header.exact:
            found.append(f"{header.bits} bits scaled to {self.options.bit_depth}")
        if header.format not in ("jpeg", "png"):
            found.append(f"{header.format.upper()} re-encoded for TensorFlow")
        if self.options.window:
            found.append("not DICOM, so --window was not applied")
        if self._irregular:
            found.append("irregular JPEG that still decodes")
        return tuple(found)

    def check(self) -> None:
        """Raises Rejected unless every pixel can be decoded."""
        if self._latest is None and not (self.header.format == "jpeg" and jpeg.is_sound(self.data)):
            self._decode(self._reduction(8))

    def render(self, box: Box, size: Size) -> Pixels:
        reduction = self._reduction(min(box.width / size.width, box.height / size.height))
        stored = Box(*(value / reduction for value in self.turn.stored_box(box, self.size)))
        return self.turn.upright(resample(self._decoded(reduction), stored, self.turn.size(size)))

    def sketch(self, shorter_side: int) -> tuple[Pixels, float]:
        reduction = self._reduction(min(self.size) / shorter_side)
        if self.header.orientation == 1:
            return self._decoded(reduction), reduction
        # A mirror would bring the last, partly filled row or column to the front.
        size = Size(self.size.width // reduction, self.size.height // reduction)
        return self.render(Box(0, 0, size.width * reduction, size.height * reduction), size), reduction

    def sketch_bytes(self, shorter_side: int) -> int:
        reduction = self._reduction(min(self.size) / shorter_side)
        return self.size.width * self.size.height * self.channels * self.itemsize // reduction**2

    def forget_pixels(self) -> None:
        self._latest = None

    def _reduction(self, allowed: float) -> int:
        if self.header.format != "jpeg" or min(self.size) < _SMALLEST_REDUCIBLE:
            return 1
        return next((reduction for reduction in (8, 4, 2) if reduction <= allowed), 1)

    def _decoded(self, reduction: int) -> Pixels:
        latest = self._latest
        if latest is None or latest[0] != reduction:
            latest = self._latest = (reduction, np.ascontiguousarray(self._decode(reduction)))
        return latest[1]

    def _decode(self, reduction: int) -> Pixels:
        header = self.header
        if header.bands:
            values = bands.decode(self.data, header, self.options)
            return values if header.exact else with_depth(values, self.options.bit_depth)
        if header.format == "jpeg":
            if header.repairs:
                # Only libjpeg-turbo's own interface notices damage; only Pillow gets CMYK's colours right.
                jpeg.decode(self.data, Size(1, 1), 3)
            elif (pixels := jpeg.decode_reduced(self.data, header, reduction)) is not None:
                return with_depth(pixels, self.options.bit_depth)
            else:
                self._irregular = True
        from tfshard.core.media.image import any_format

        any_format.allow_pixels(header.size.width * header.size.height)
        return any_format.decode(self.data, header, self.options, reduction)
