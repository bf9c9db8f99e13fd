"""The picture: the value that image steps take and give."""

from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import jpeg, png
from tfshard.core.media.image.canvas import ArrayCanvas, Banded, Canvas, Cropped, Recoloured
from tfshard.core.media.image.geometry import TURNS, Box, Circle, Floats, Pixels, Size, moved_points, whole
from tfshard.core.media.image.header import Header
from tfshard.core.media.image.image_file import ImageFile
from tfshard.core.media.image.masks import fitted_mask, read_mask
from tfshard.core.media.image.objects import Objects
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.resample import nearest
from tfshard.core.media.kinds import is_dicom, is_heic

__all__ = ["Objects", "Picture", "open_picture"]

CROPPED_AWAY = "object outside the crop dropped"
_USUAL = (jpeg.SIGNATURE, png.SIGNATURE)
_WRAPPING = Cropped | Recoloured | Banded


class Picture(msgspec.Struct, frozen=True, eq=False):
    """Upright pixels, decoded when first needed, and everything that has to move with them.

    Attributes:
        natural_format: How it is stored when the user has not chosen.
        source_bytes: The size of its file, or 0.
        orientation: The EXIF orientation of its file.
        mask: Height x width x channels of class numbers.
        more_masks: Others that stored records came with, such as one of instances, by name.
        circles: N x 3: the x, y and radius that `HoughCircles` found.
        findings: More features to store under its name.
        repairs: A phrase for each thing that was put right, to be counted.
    """

    canvas: Canvas
    natural_format: str = "raw"
    source_bytes: int = 0
    orientation: int = 1
    mask: Pixels | None = None
    objects: Objects | None = None
    circles: Floats | None = None
    findings: Mapping[str, Any] = {}
    repairs: tuple[str, ...] = ()
    more_masks: Mapping[str, Any] = {}

    @classmethod
    def from_array(cls, array: Any) -> "Picture":
        """Height x width, with or without channels, of any numeric type."""
        return cls(ArrayCanvas(_as_pixels(array)))

    @property
    def size(self) -> Size:
        return self.canvas.size

    @property
    def width(self) -> int:
        return self.canvas.size.width

    @property
    def height(self) -> int:
        return self.canvas.size.height

    @property
    def channels(self) -> int:
        return self.canvas.channels

    @property
    def stored_size(self) -> Size:
        """Width and height before the EXIF orientation."""
        return TURNS[self.orientation].size(self.size)

    @property
    def decoded_bytes(self) -> int:
        canvas = self.canvas
        return canvas.size.width * canvas.size.height * canvas.channels * canvas.itemsize + self.mask_bytes

    @property
    def mask_bytes(self) -> int:
        masks = None if self.objects is None else self.objects.masks
        return (0 if self.mask is None else self.mask.nbytes) + (0 if masks is None else masks.nbytes)

    def working_bytes(self, side: int | None) -> int:
        """What it holds in memory if it is resized to `side` before anything else needs its pixels."""
        if side is None or (file := self.file) is None or self.mask_bytes:
            return self.decoded_bytes
        return file.sketch_bytes(side) + self.source_bytes

    @property
    def pixels(self) -> Pixels:
        """Read-only. Raises Rejected if the file turns out to be damaged."""
        pixels = np.ascontiguousarray(self.canvas.render(whole(self.size), self.size)).view()
        pixels.flags.writeable = False
        return pixels

    @property
    def file(self) -> ImageFile | None:
        """The file that the pixels are still to come from."""
        canvas = self.canvas
        while isinstance(canvas, _WRAPPING):
            canvas = canvas.inner
        return canvas if isinstance(canvas, ImageFile) else None

    @property
    def all_repairs(self) -> tuple[str, ...]:
        file = self.file
        return self.repairs if file is None else self.repairs + file.repairs

    def thumbnail(self, longest_side: int) -> Pixels:
        scale = min(longest_side / max(self.size), 1)
        size = Size(*(max(round(side * scale), 1) for side in self.size))
        return np.ascontiguousarray(self.canvas.render(whole(self.size), size))

    def with_mask(self, mask: bytes | Pixels, options: PictureOptions) -> "Picture":
        values = mask if isinstance(mask, np.ndarray) else read_mask(mask, options)
        return replace(self, mask=fitted_mask(values, self.size, TURNS[self.orientation]))

    def with_objects(self, objects: Objects, stored_frame: bool = False) -> "Picture":
        """`stored_frame` says that they were drawn on the pixels as stored, before the EXIF orientation."""
        if stored_frame and self.orientation != 1:
            objects = objects.upright(TURNS[self.orientation], self.size)
        return replace(self, objects=objects)

    def with_pixels(self, pixels: Any) -> "Picture":
        """New pixels. If their size is new too, the caller answers for the mask and the objects."""
        return replace(self, canvas=ArrayCanvas(_as_pixels(pixels)), repairs=self.all_repairs)

    def with_channels(self, channels: int | None) -> "Picture":
        if channels is None or channels == self.channels:
            return self
        return replace(self, canvas=Recoloured(self.canvas, channels))

    def with_bands(self, places: tuple[int, ...]) -> "Picture":
        if not places:
            return self
        if max(places) >= self.channels:
            raise Rejected("no such band", f"--bands names {max(places) + 1}, and it has {self.channels}")
        return replace(self, canvas=Banded(self.canvas, places))

    def as_chosen(self, options: PictureOptions) -> "Picture":
        """With the bands and the channels that the options ask for."""
        return (self.with_bands(options.band_places) if options.bands else self).with_channels(
            options.channels
        )

    def noting(self, repair: str | None = None, findings: Mapping[str, Any] | None = None) -> "Picture":
        repairs = (*self.repairs, repair) if repair else self.repairs
        return replace(self, repairs=repairs, findings={**self.findings, **(findings or {})})

    def cropped(self, left: int, top: int, size: Size, disc: Circle | None = None) -> "Picture":
        """Padded with black where it reaches beyond the picture, and blacked out beyond `disc`."""
        return self._reframed(
            Cropped(self.canvas, left, top, size, disc), Box(left, top, *size), self.repairs
        )

    def resampled(self, box: Box, size: Size) -> "Picture":
        if size == self.size and box == whole(size):
            return self
        canvas = ArrayCanvas(self.canvas.render(box, size))
        if file := self.file:
            # The batch that holds this picture lives until its last one is resized.
            file.forget_pixels()
        return self._reframed(canvas, box, self.all_repairs)

    def _reframed(self, canvas: Canvas, box: Box, repairs: tuple[str, ...]) -> "Picture":
        mask, objects, circles, size = self.mask, self.objects, self.circles, canvas.size
        if mask is not None:
            mask = nearest(mask, box, size)
        if objects is not None:
            before, objects = len(objects), objects.reframed(box, size)
            repairs += (CROPPED_AWAY,) * (before - len(objects))
        if circles is not None:
            scale = (size.width * size.height / box.width / box.height) ** 0.5
            circles = np.column_stack([moved_points(circles[:, :2], box, size), circles[:, 2] * scale])
        more = self.more_masks and {name: nearest(each, box, size) for name, each in self.more_masks.items()}
        return replace(
            self, canvas=canvas, mask=mask, objects=objects, circles=circles, repairs=repairs, more_masks=more
        )


def open_picture(data: bytes, options: PictureOptions, upright: bool = True) -> Picture:
    """Reads the header only, but for DICOM and HEIC. Raises Rejected for what is not an image, or is too large.

    Unless `upright`, its EXIF orientation is ignored.
    """
    data = bytes(data)
    if not data.startswith(_USUAL) and (picture := _decoded_at_once(data, options)):
        return picture.as_chosen(options)
    file = ImageFile(data, options, upright)
    return Picture(file, natural_format(file.header, options), len(data), file.header.orientation).as_chosen(
        options
    )


def natural_format(header: Header, options: PictureOptions) -> str:
    if header.bands and header.channels not in (1, 3):
        return "raw"
    return "jpeg" if header.lossy and options.bit_depth == 8 else "png"


def _decoded_at_once(data: bytes, options: PictureOptions) -> Picture | None:
    if is_dicom(data):
        from tfshard.core.media.image.dicom import first_frame

        pixels, repairs = first_frame(data, options)
        return Picture(ArrayCanvas(pixels), "png", len(data), repairs=repairs)
    if is_heic(data):
        from tfshard.core.media.image.heic import decode

        pixels, repairs = decode(data, options)
        return Picture(
            ArrayCanvas(pixels), "jpeg" if options.bit_depth == 8 else "png", len(data), repairs=repairs
        )
    return None


def _as_pixels(array: Any) -> Pixels:
    pixels = np.asarray(array)
    if pixels.ndim not in (2, 3) or pixels.dtype.kind not in "biuf" or not pixels.size:
        raise Rejected(
            "not an image",
            f"{pixels.dtype} of shape {pixels.shape}; expected numbers, height x width x channels",
        )
    return np.atleast_3d(pixels.astype(pixels.dtype.newbyteorder("="), copy=False))
