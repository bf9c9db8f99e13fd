"""DICOM files through pydicom: their stored values, their real values, and the picture that a viewer would show."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np

from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.base.extras import imported_for_file
from tfshard.core.media.image import png
from tfshard.core.media.image.colour import with_depth
from tfshard.core.media.image.geometry import Pixels, Size
from tfshard.core.media.image.header import check_size
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.window import Shading, Window, shaded

DAMAGED = "damaged or truncated DICOM"
STRETCHED = "no window in the file; its values stretched from black to white"
_PIXEL_TAGS = ("PixelData", "FloatPixelData", "DoubleFloatPixelData")
# Where an enhanced file keeps what an ordinary one has at its top.
_GROUPS = {
    "RescaleSlope": "PixelValueTransformationSequence",
    "RescaleIntercept": "PixelValueTransformationSequence",
    "WindowCenter": "FrameVOILUTSequence",
    "WindowWidth": "FrameVOILUTSequence",
    "VOILUTFunction": "FrameVOILUTSequence",
    "ImagePositionPatient": "PlanePositionSequence",
    "ImageOrientationPatient": "PlaneOrientationSequence",
    "PixelSpacing": "PixelMeasuresSequence",
    "SliceThickness": "PixelMeasuresSequence",
}
# pydicom would try GDCM first, which writes to stderr and takes a truncated JPEG for sound.
_PLUGINS = ("pydicom", "pyjpegls", "pylibjpeg", "pillow", "gdcm")


def library() -> Any:
    pydicom = imported_for_file("pydicom", "dicom", "DICOM")
    # A file either decodes or is rejected by name.
    logging.getLogger("pydicom").setLevel(logging.CRITICAL)
    warnings.filterwarnings("ignore", module=r"pydicom(\.|$)")
    return pydicom


def first_frame(data: bytes, options: PictureOptions) -> tuple[Pixels, tuple[str, ...]]:
    """With its repairs."""
    file = Dicom(io.BytesIO(data))
    frames, repairs = file.shown(options, options.max_pixels)
    return next(frames), repairs + (png.FIRST_FRAME,) * (file.frames > 1)


class Dicom:
    def __init__(self, stream: IO[bytes], only: Sequence[str] | None = None) -> None:
        """With `only`, just those tags are read, and no pixels."""
        self._library = library()
        with rejecting(DAMAGED):
            self.tags = self._library.dcmread(
                stream, force=True, stop_before_pixels=bool(only), specific_tags=only
            )
            self.frames = max(int(self.tags.get("NumberOfFrames") or 1), 1)
            self._colours = str(self.tags.get("PhotometricInterpretation", ""))

    @property
    def is_grey(self) -> bool:
        return self._colours.startswith("MONOCHROME")

    @property
    def is_inverted(self) -> bool:
        """Its lowest value is white."""
        return self._colours == "MONOCHROME1"

    def value(self, keyword: str, frame: int = 0) -> Any:
        """None if it is absent or empty."""
        places = [self.tags]
        with rejecting(DAMAGED):
            for name, at in (
                ("SharedFunctionalGroupsSequence", 0),
                ("PerFrameFunctionalGroupsSequence", frame),
            ):
                if keyword in _GROUPS and len(groups := self.tags.get(name) or ()) > at:
                    places += groups[at].get(_GROUPS[keyword]) or ()
            return next(
                (v for place in reversed(places) if (v := place.get(keyword)) not in (None, "")), None
            )

    def numbers(self, keyword: str, frame: int = 0) -> list[float]:
        if (value := self.value(keyword, frame)) is None:
            return []
        with rejecting(DAMAGED):
            return np.atleast_1d(np.array(value, np.float64)).tolist()

    def count(self, most_pixels: int) -> int:
        """How many values it has, by its header."""
        if not any(name in self.tags for name in _PIXEL_TAGS):
            meta = self.tags.file_meta.get("MediaStorageSOPClassUID")
            kind = getattr(self.value("SOPClassUID") or meta, "name", "")
            if "Rows" in self.tags or "Image" in kind or not kind:
                raise Rejected(DAMAGED, "it ends before its pixels, or among them")
            raise Rejected("DICOM with no image", f"its class is {kind}")
        if lacking := [name for name in ("Rows", "Columns", "SamplesPerPixel") if self.value(name) is None]:
            raise Rejected(DAMAGED, f"it has pixels, but no {lacking[0]}")
        with rejecting(DAMAGED):
            size = Size(int(self.tags.Columns), int(self.tags.Rows))
            check_size(size, most_pixels)
            return self.frames * size.width * size.height * int(self.tags.SamplesPerPixel)

    def stored(self, most_pixels: int, most_voxels: int) -> Pixels:
        """Frames x height x width x channels, with YBR as RGB."""
        if (count := self.count(most_pixels)) > most_voxels and self.frames > 1:
            raise too_many_voxels(count, most_voxels)
        with rejecting(DAMAGED):
            values = self._library.pixels.pixel_array(self.tags, decoding_plugin=self._plugin())
            values = values.astype(values.dtype.newbyteorder("="), copy=False)
            return values.reshape(-1, self.tags.Rows, self.tags.Columns, self.tags.SamplesPerPixel)

    def real(self, stored: Pixels, frame: int = 0) -> Pixels:
        """In the scanner's units, as float64."""
        if self.tags.get("ModalityLUTSequence"):
            with rejecting(DAMAGED):
                return self._library.pixels.apply_modality_lut(stored.astype(np.int64), self.tags).astype(
                    np.float64
                )
        slope, intercept = self.rescaling(frame)
        return np.multiply(stored, slope, dtype=np.float64) + intercept

    def rescaling(self, frame: int = 0) -> tuple[float, float]:
        slope = self.numbers("RescaleSlope", frame) or self.numbers("DoseGridScaling") or [1.0]
        return slope[0] or 1.0, (self.numbers("RescaleIntercept", frame) or [0.0])[0]

    def in_colour(self, stored: Pixels, bits: int) -> Pixels:
        """For a file that is not grey."""
        if self._colours == "PALETTE COLOR":
            with rejecting(DAMAGED):
                return with_depth(
                    self._library.pixels.apply_color_lut(stored[..., 0], self.tags)[..., :3], bits
                )
        held = int(self.value("BitsStored") or 8)
        if held == 8 * stored.itemsize and stored.dtype in (np.uint8, np.uint16):
            return with_depth(stored, bits)
        return shaded(stored, Window.spanning(0, 2**held - 1), bits)

    def own_shading(self, frame: int = 0) -> Shading | None:
        """The first table or window that the file has."""
        if tables := self.tags.get("VOILUTSequence"):
            with rejecting(DAMAGED):
                white = 2 ** int(tables[0].LUTDescriptor[2]) - 1
            return lambda values: self._looked_up(values) / white
        centres, widths = self.numbers("WindowCenter", frame), self.numbers("WindowWidth", frame)
        if centres and widths and widths[0] > 0:
            return Window(centres[0], widths[0], str(self.value("VOILUTFunction", frame) or "LINEAR"))
        return None

    def shown(self, options: PictureOptions, most_voxels: int) -> tuple[Iterator[Pixels], tuple[str, ...]]:
        """Each frame as an image, and the repairs."""
        stored, bits = self.stored(options.max_pixels, most_voxels), options.bit_depth
        if not self.is_grey:
            return (self.in_colour(frame, bits) for frame in stored), ()
        if options.window == "none":
            real = (self.real(frame, at).astype(np.float32) for at, frame in enumerate(stored))
            return real, self.repairs_unshaded
        given = None if options.window in (None, "file") else Window.parse(str(options.window))
        plain = stored.dtype == np.uint8 and self.value("BitsStored") == 8 and self.rescaling() == (1, 0)
        shadings = [given or self.own_shading(at) for at in range(len(stored))]
        rest = Window.spanning(0, 255) if plain or all(shadings) else self._spanning(stored)
        frames = (
            shaded(frame, self._for_stored(shadings[at] or rest, at), bits) for at, frame in enumerate(stored)
        )
        return frames, (STRETCHED,) * (not (plain or all(shadings)))

    @property
    def repairs_unshaded(self) -> tuple[str, ...]:
        return ("MONOCHROME1 with no window: higher values are darker",) * self.is_inverted

    def _for_stored(self, shading: Shading, frame: int) -> Shading:
        def brightness(stored: Pixels) -> Pixels:
            shares = shading(self.real(stored, frame))
            return 1 - shares if self.is_inverted else shares

        return brightness

    def _spanning(self, stored: Pixels) -> Window:
        padding, ends = self.value("PixelPaddingValue"), []
        for at, frame in enumerate(stored):
            values = frame[frame != padding] if isinstance(padding, int) else frame
            if values.size:
                ends += self.real(np.array([np.nanmin(values), np.nanmax(values)]), at).tolist()
        return Window.spanning(min(ends, default=0), max(ends, default=0))

    def _looked_up(self, values: Pixels) -> Pixels:
        with rejecting(DAMAGED):
            return self._library.pixels.apply_voi(np.rint(values).astype(np.int64), self.tags)

    def _plugin(self) -> str:
        """Which of pydicom's decoders to use; "" for pixels that need none."""
        uid, meta = self._library.uid, self.tags.file_meta
        if not meta.get("TransferSyntaxUID"):
            implicit, little = self.tags.original_encoding
            explicit = uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian
            meta.TransferSyntaxUID = uid.ImplicitVRLittleEndian if implicit else explicit
        syntax, there = meta.TransferSyntaxUID, ()
        with contextlib.suppress(NotImplementedError):
            if (decoder := self._library.pixels.get_decoder(syntax)).is_native:
                return ""
            there = decoder.available_plugins
        deep = syntax == uid.JPEGExtended12Bit and self.value("BitsStored") != 8
        if plugin := next(
            (name for name in _PLUGINS if name in there and (name == "pylibjpeg" or not deep)), None
        ):
            return plugin
        advice = "; pip install pylibjpeg-libjpeg adds a decoder" * (syntax in uid.JPEGTransferSyntaxes)
        raise Rejected("no library for its compression", f"{syntax.name}{advice}")


def too_many_voxels(count: int, most: int) -> Rejected:
    return Rejected("too many voxels", f"{count:,} is more than {most:,}; raise --max-voxels")
