"""Every format through Pillow, with OpenCV for the 16-bit colour that Pillow would cut to 8."""

import contextlib
import functools
import importlib
import io
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
from PIL import Image

from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.media.image import png
from tfshard.core.media.image.colour import composed, with_depth
from tfshard.core.media.image.geometry import TURNS, Pixels, Size
from tfshard.core.media.image.header import ALPHA_BAND, DAMAGED, ORIENTATION_TAG, Header, exif_orientation
from tfshard.core.media.image.opencv import opencv
from tfshard.core.media.image.options import PictureOptions

# Pillow knows more, but those are vector formats, or start other programs.
_PLUGINS = ("Jpeg", "Png", "WebP", "Tiff", "Bmp", "Gif", "Ppm", "Jpeg2K", "Avif")
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "PPM", "JPEG2000", "AVIF")
_GREY_MODES = ("1", "L", "LA", "La", "F", "I", "I;16", "I;16B", "I;16L", "I;16N")
_BITS_TAG = 258
# Converting this many pixels at a time keeps the copies small beside the picture.
_STRIP_PIXELS = 1 << 20


def read_header(data: bytes) -> Header:
    with opened(data) as image:
        name, size, bits = image.format.lower(), Size(*image.size), 16 if image.mode[0] in "IF" else 8
        grey = image.mode in _GREY_MODES
        if name == "tiff":
            orientation = _tiff_orientation(image)
            size = TURNS[orientation].size(size)
            bits = 16 if max(image.tag_v2.get(_BITS_TAG, (1,))) > 8 else 8
        else:
            orientation = exif_orientation(image.info.get("exif", b""))
        repairs = (
            (ALPHA_BAND if name == "tiff" else png.TRANSPARENT,) * image.has_transparency_data
            + (png.FIRST_FRAME,) * getattr(image, "is_animated", False)
            + ("CMYK converted to RGB",) * (image.mode == "CMYK")
        )
        lossy = (
            name == "avif"
            or (name == "webp" and _is_lossy_webp(data))
            or "jpeg" in str(image.info.get("compression"))
        )
    return Header(name, size, 1 if grey else 3, bits, orientation, lossy, repairs=repairs)


def decode(data: bytes, header: Header, options: PictureOptions, reduction: int = 1) -> Pixels:
    """The pixels as stored (not yet upright), opaque, with the header's channels and the options' depth."""
    with opened(data) as image:
        if reduction > 1:
            image.draft(None, (image.width // reduction, image.height // reduction))
        turn = TURNS[_tiff_orientation(image)]
        deep_colour = header.bits == 16 and image.mode in ("RGB", "RGBA") and header.format in ("png", "tiff")
        # Pillow is quiet about a damaged file, where OpenCV's libraries write to stderr.
        image.load()
        deep = _deep_colour(data, header) if deep_colour else None
        width, height = image.size
        result = np.empty((height, width, header.channels), f"uint{options.bit_depth}")
        rows = max(_STRIP_PIXELS // width, 1)
        for top in range(0, height, rows):
            if deep is not None:
                strip = deep[top : top + rows]
            else:
                part = image if rows >= height else image.crop((0, top, width, min(top + rows, height)))
                strip = _channels_of(
                    part, header.channels, png.grey_bits(data) if header.format == "png" else 8
                )
            if strip.shape[2] > header.channels:
                strip = composed(strip, options.background_rgb)
            result[top : top + rows] = with_depth(strip, options.bit_depth)
    return turn.stored(result)


def decode_values(data: bytes, header: Header) -> Pixels:
    """The numbers in a mask's file, as stored: palette indices, grey levels or colours, never scaled."""
    with opened(data) as image:
        turn = TURNS[_tiff_orientation(image)]
        if header.bits == 16 and image.mode in ("RGB", "RGBA"):
            return turn.stored(_deep_colour(data, header)[..., : header.channels])
        values = np.atleast_3d(np.asarray(image))
        if image.mode == "1":
            values = values != 0
        elif header.format == "png" and (bits := png.grey_bits(data)) in (2, 4):
            values = values // (255 // (2**bits - 1))
        if image.mode in ("LA", "RGBA") and values[..., -1].min() == 255:
            values = values[..., :-1]
    return turn.stored(values)


@contextlib.contextmanager
def opened(data: bytes) -> Iterator[Any]:
    """Opens without `Image.open`, whose own pixel limit would come before --max-pixels."""
    factory = next((make for make, accepts in _openers() if accepts(data[:16]) is True), None)
    if factory is None:
        raise Rejected("not an image", _what_else(data))
    content = png.bare(data) if data.startswith(png.SIGNATURE) else data
    with rejecting(DAMAGED), factory(io.BytesIO(content)) as image:
        yield image


def allow_pixels(count: int) -> None:
    """Lifts Pillow's process-wide limit, only as far as a picture within --max-pixels needs."""
    if Image.MAX_IMAGE_PIXELS is not None and count > Image.MAX_IMAGE_PIXELS:
        Image.MAX_IMAGE_PIXELS = count


@functools.cache
def _openers() -> list[tuple[Any, Any]]:
    for plugin in _PLUGINS:
        with contextlib.suppress(ImportError):  # AVIF came with Pillow 11.3
            importlib.import_module(f"PIL.{plugin}ImagePlugin")
    # Odd metadata is no reason for noise: a file either decodes or is rejected by name.
    warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")
    return [Image.OPEN[name] for name in _FORMATS if name in Image.OPEN]


def _tiff_orientation(image: Any) -> int:
    """Pillow turns a TIFF upright by itself, and no other format."""
    value = image.tag_v2.get(ORIENTATION_TAG) if image.format == "TIFF" else 1
    return value if value in TURNS else 1


def _is_lossy_webp(data: bytes) -> bool:
    at = 12
    while at < len(data) and data[at : at + 4] not in (b"VP8 ", b"VP8L"):
        at += 8 + (int.from_bytes(data[at + 4 : at + 8], "little") + 1) // 2 * 2
    return data[at : at + 4] == b"VP8 "


def _channels_of(image: Any, channels: int, grey_bits: int | None) -> Pixels:
    """uint8 or uint16 with `channels` channels, and one more if there is alpha."""
    key = image.info.get("transparency")
    if image.mode[0] in "IF":
        grey = _sixteen_bits(np.asarray(image))
    elif image.mode == "L" and isinstance(key, int) and grey_bits in (2, 4):
        # Pillow widens the pixels to 8 bits, but not the transparent value.
        grey, key = np.asarray(image), key * (255 // (2**grey_bits - 1))
    else:
        mode = ("L" if channels == 1 else "RGB") + "A" * image.has_transparency_data
        return np.atleast_3d(np.asarray(image if image.mode == mode else image.convert(mode)))
    if key is None:
        return grey[..., None]
    return np.dstack([grey, np.where(grey == key, 0, np.iinfo(grey.dtype).max).astype(grey.dtype)])


def _sixteen_bits(values: Pixels) -> Pixels:
    white = 1 if values.dtype.kind == "f" else 65535
    if not 0 <= values.min() <= values.max() <= white:
        raise Rejected(
            "pixel values out of range",
            f"{values.dtype.name} values outside 0 to {white} have no set scale; store them with --image-format raw",
        )
    return (np.rint(values * 65535) if white == 1 else values).astype(np.uint16)


def _deep_colour(data: bytes, header: Header) -> Pixels:
    """Turned as Pillow would: OpenCV also sets a TIFF upright."""
    cv2 = opencv()
    # Level 0 is silence. Older releases have the function at the top of the module.
    getattr(cv2.utils, "logging", cv2).setLogLevel(0)
    source = png.bare(data) if header.format == "png" else data
    pixels = cv2.imdecode(np.frombuffer(source, np.uint8), cv2.IMREAD_UNCHANGED)
    if pixels is None or pixels.dtype != np.uint16 or pixels.ndim != 3:
        raise Rejected("unsupported kind of image", "its 16-bit colour cannot be read; save it as a PNG")
    alpha = pixels.shape[2] == 4
    cv2.cvtColor(pixels, cv2.COLOR_BGRA2RGBA if alpha else cv2.COLOR_BGR2RGB, dst=pixels)
    if header.channels == 1:
        return pixels[..., ::3]
    return pixels if {png.TRANSPARENT, ALPHA_BAND} & set(header.repairs) else pixels[..., :3]


def _what_else(data: bytes) -> str:
    if data.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer; run git lfs pull"
    if data.lstrip()[:1] == b"<":
        return "it is HTML or XML"
    return f"it starts with {data[:12]!r}"
