"""Records of DICOM images, HEIC and TIFF. A file may give several: one for each frame, or for each tile."""

import contextlib
import io
from collections.abc import Callable, Iterator

from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image import bands, png
from tfshard.core.media.image.canvas import ArrayCanvas
from tfshard.core.media.image.colour import composed, with_depth
from tfshard.core.media.image.dicom import Dicom
from tfshard.core.media.image.dicom_tags import tag_features
from tfshard.core.media.image.geometry import Box, Pixels, Size
from tfshard.core.media.image.header import ALPHA_BAND
from tfshard.core.media.image.masks import read_mask
from tfshard.core.media.image.picture import Picture, natural_format, open_picture
from tfshard.core.media.kinds import SIGNATURE_BYTES, TIFF_SIGNATURES, is_dicom
from tfshard.core.records.batch import Record
from tfshard.core.sources.media.inputs import Given, MediaInput, content_of, opened
from tfshard.core.sources.media.making import Making
from tfshard.core.steps.image.tile import Tile, is_empty, tile_place

WINDOWED_FROM = 64_000_000
"""The bytes from which a raster that is to be tiled is never decoded whole."""


def picture_records(given: MediaInput, making: Making) -> Iterator[Record]:
    steps = making.settings.steps
    if steps and isinstance(steps[0], Tile) and len(given.files) == 1:
        with contextlib.ExitStack() as stack:
            ((key, (file,)),) = given.files.items()
            if (raster := _raster(file, making, stack)) and _bytes_of(raster) >= WINDOWED_FROM:
                for record in _tiles(key, raster, steps[0], given, making, stack):
                    yield from making.through(steps[1:], record)
                return
    making.stepped = not making.settings.plain_pictures
    for record in _whole(given, making):
        yield from making.through(steps if making.stepped else (), record)


def _whole(given: MediaInput, making: Making) -> Iterator[Record]:
    options, record = making.settings.pictures, dict(given.features)
    mask = given.masks[0] if given.masks else None
    for at, (key, (file,)) in enumerate(given.files.items()):
        content = content_of(file)
        if not isinstance(content, bytes):
            picture = Picture.from_array(content).as_chosen(options)
        elif at or not is_dicom(content):
            picture = open_picture(content, options)
        else:
            dicom = Dicom(io.BytesIO(content))
            frames, repairs = dicom.shown(options, making.settings.volumes.max_voxels)
            making.notes.repairs.update(repairs)
            pictures = (Picture(ArrayCanvas(each), "png").as_chosen(options) for each in frames)
            if dicom.frames > 1 and len(given.files) == 1:
                yield from _frames(key, dicom, pictures, record, mask, making)
                return
            making.notes.repairs.update([png.FIRST_FRAME] * (dicom.frames > 1))
            picture = next(pictures)
            record |= tag_features(dicom, making.settings.volumes.dicom_tags)
        record[key] = making.masked(picture, None if at else mask)
    yield record


def _frames(
    key: str, dicom: Dicom, pictures: Iterator[Picture], record: Record, mask: Given | None, making: Making
) -> Iterator[Record]:
    if mask is not None:
        raise Rejected("one mask for several frames", f"the file has {dicom.frames}")
    for at, picture in enumerate(pictures):
        yield (
            record
            | tag_features(dicom, making.settings.volumes.dicom_tags, at)
            | {key: picture, f"{key}/frame": at}
        )


def _raster(file: Given, making: Making, stack: contextlib.ExitStack) -> bands.Raster | None:
    """None unless it is a TIFF that can be read by windows."""
    with contextlib.suppress(Rejected):
        stream = stack.enter_context(opened(file, making.settings.folder))
        head = stream.read(SIGNATURE_BYTES)
        stream.seek(0)
        if head.startswith(TIFF_SIGNATURES) and not is_dicom(head):
            raster = stack.enter_context(bands.opened(stream, making.settings.pictures))
            return raster if raster.has_windows else None
    return None


def _bytes_of(raster: bands.Raster) -> int:
    header = raster.header
    return header.size.width * header.size.height * header.channels * header.bits // 8


def _tiles(
    key: str, raster: bands.Raster, tile: Tile, given: MediaInput, making: Making, stack: contextlib.ExitStack
) -> Iterator[Record]:
    """As `tile` would make of the whole picture."""
    options, header = making.settings.pictures, raster.header
    mask_in = _mask_windows(given.masks[0], header.size, making, stack) if given.masks else None
    transparent = raster.has_alpha and not raster.holds_measurements
    fewer = bool(options.channels and header.channels - transparent > 3 and not options.bands)
    repairs = {
        "TIFF re-encoded for TensorFlow": True,
        ALPHA_BAND: transparent,
        bands.LEFT_OUT: fewer,
        f"{header.bits} bits scaled to {options.bit_depth}": not header.exact
        and header.bits != options.bit_depth,
    }
    making.notes.repairs.update(name for name, made in repairs.items() if made)
    for box in tile.frames(header.size):
        pixels = raster.window(*_place_of(box))
        pixels = (
            composed(pixels, options.background_rgb) if transparent else pixels[..., : 3 if fewer else None]
        )
        pixels = pixels if header.exact else with_depth(pixels, options.bit_depth)
        natural = natural_format(structs.replace(header, channels=pixels.shape[2]), options)
        picture = making.masked(
            Picture(ArrayCanvas(pixels), natural).as_chosen(options), mask_in and mask_in(box)
        )
        if tile.keep_empty or not is_empty(picture):
            yield given.features | {key: picture} | tile_place(given.features, box, {key: picture})


def _mask_windows(
    mask: Given, size: Size, making: Making, stack: contextlib.ExitStack
) -> Callable[[Box], Pixels]:
    if raster := _raster(mask, making, stack):
        own, read = raster.header.size, raster.window
    else:
        content = content_of(mask)
        whole = ArrayCanvas(
            read_mask(content, making.settings.pictures) if isinstance(content, bytes) else content
        )
        own, read = whole.size, lambda left, top, size: whole.render(Box(left, top, *size), size)
    if own != size:
        sizes = f"the mask is {own.width}x{own.height} and the image {size.width}x{size.height}"
        raise Rejected("mask and image differ in size", sizes)
    return lambda box: read(*_place_of(box))


def _place_of(box: Box) -> tuple[int, int, Size]:
    return int(box.left), int(box.top), Size(int(box.width), int(box.height))
