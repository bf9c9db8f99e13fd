"""A chunk of small JPEGs or arrays, read and stored as one batch of columns.

For such an image, the Python around a `Picture` takes several times as long as the work on it.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.features import Feature
from tfshard.core.media.image import jpeg
from tfshard.core.media.image._jpeg_walk import plain_sizes
from tfshard.core.media.image.geometry import Box, Size
from tfshard.core.media.image.image_file import ImageFile
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Assignment, Batch, Inputs, Ref
from tfshard.core.records.from_dicts import table_of
from tfshard.core.sources.images.arrays import ArrayRow
from tfshard.core.sources.images.batching import BATCH_BYTES
from tfshard.core.sources.images.reader import ImageReader, Planned
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.step import Step
from tfshard.core.storage import File
from tfshard.core.storage._files import read_into

# A chunk that turns out not to qualify is read twice, and larger images have little to gain.
_MEAN_BYTES = 64_000
_MEAN_RESIZED_BYTES = 16_000
_CHUNK_BYTES = 2 * BATCH_BYTES
_ENDINGS = (".jpg", ".jpeg", ".JPG", ".JPEG")
_PLAIN = {str, int, float, type(None)}


class _Images(NamedTuple):
    """As they are stored, end to end. `sizes` has the height, width and channels of each."""

    data: Any
    offsets: NDArray[np.int64]
    sizes: NDArray[np.int64]
    format: str = "jpeg"
    dtype: str = "uint8"


def can_read_whole_chunks(options: PictureOptions, steps: Sequence[Step]) -> bool:
    plain = (options.layout, options.quality, options.bit_depth) == ("standard", None, 8)
    plain = plain and not (options.bands or options.window or options.dtype)
    return plain and list(map(type, steps)) in ([], [Resize])


@dataclass(frozen=True)
class WholeChunkReader:
    """Gives the records that `usual`, `resize` and `StorePictures` would, and leaves them any chunk with an oddity."""

    usual: ImageReader
    resize: Resize | None = None

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        inputs: list[Planned] = [ref.detail for ref in refs]
        batch = self._batch(inputs) if all(map(_is_one_image, inputs)) else None
        return self.usual(refs) if batch is None else iter([batch])

    def _batch(self, inputs: list[Planned]) -> Batch | None:
        records = [each.features for each in inputs]
        if set(map(type, itertools.chain.from_iterable(map(dict.values, records)))) - _PLAIN:
            return None
        images, wanted = self._images([each.files[0] for each in inputs]), self.usual.options.channels
        if images is None or (wanted and (images.sizes[:, 2] != wanted).any()):
            return None
        try:
            table = table_of(records)
        except DataError:
            return None
        heights, widths, channels = images.sizes.T.copy()
        buffers = [None, pa.py_buffer(images.offsets), pa.py_buffer(images.data)]
        own = {
            "image/format": pa.repeat(images.format, len(inputs)),
            "image/encoded": pa.Array.from_buffers(pa.large_binary(), len(inputs), buffers),
            "image/height": heights,
            "image/width": widths,
            "image/channels": channels,
        }
        numbers = [each.number for each in inputs]
        origins = Inputs(
            np.arange(len(inputs), dtype=np.int32),
            Assignment.of([each.split for each in inputs]),
            None if None in numbers else np.array(numbers, np.int64),
        )
        dims = tuple(int(side[0]) if (side == side[0]).all() else None for side in images.sizes.T)
        content: Any = "array" if images.format == "raw" else "image"
        image = {"image/encoded": Feature("bytes", content=content, dtype=images.dtype, dims=dims)}
        columns = dict(zip(table.column_names, table.columns, strict=True)) if any(records) else {}
        batch = Batch.read(pa.table(columns | own), origins)
        return replace(batch, finished=True).noting(declared=self.usual.declared | image)

    def _images(self, files: list[Any]) -> _Images | None:
        options, kinds = self.usual.options, set(map(type, files))
        offsets = np.cumsum([0, *(file.size for file in files)])
        if offsets[-1] > min(
            (_MEAN_RESIZED_BYTES if self.resize else _MEAN_BYTES) * len(files), _CHUNK_BYTES
        ):
            return None
        if kinds == {ArrayRow} and options.image_format in ("auto", "raw") and not self.resize:
            return _arrays(files, offsets)
        if kinds != {File} or options.image_format not in ("auto", "jpeg"):
            return None
        if (data := _read_jpegs(files, offsets)) is None:
            return None
        return (
            _resized(data, offsets, self.resize, options) if self.resize else _checked(data, offsets, options)
        )


def _is_one_image(planned: Planned) -> bool:
    return not planned.problem and planned.names == ("image",) and len(planned.files) == 1


def _read_jpegs(files: list[File], offsets: NDArray[np.int64]) -> NDArray[np.uint8] | None:
    if not all(file.name.endswith(_ENDINGS) and storage.is_local(file.path) for file in files):
        return None
    try:
        stamps = np.array([int(file.stamp) for file in files], np.int64)
    except (ValueError, OverflowError):
        return None
    data, paths = (
        np.empty(offsets[-1], np.uint8),
        os.fsencode("\0".join([file.path for file in files]) + "\0"),
    )
    return data if read_into(paths, offsets, stamps, data) else None


def _checked(data: NDArray[np.uint8], offsets: NDArray[np.int64], options: PictureOptions) -> _Images | None:
    sizes = np.empty((len(offsets) - 1, 3), np.int64)
    sound = plain_sizes(data, offsets, sizes) and (sizes[:, 0] * sizes[:, 1]).max() <= options.max_pixels
    return _Images(data, offsets, sizes) if sound else None


def _resized(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], resize: Resize, options: PictureOptions
) -> _Images | None:
    frames: dict[Size, tuple[Box, Size]] = {}
    content, stored, sizes, room = data.tobytes(), [], [], _CHUNK_BYTES
    try:
        for start, stop in itertools.pairwise(offsets.tolist()):
            file = ImageFile(content[start:stop], options)
            box, size = frames.get(file.size) or frames.setdefault(file.size, resize.frame(file.size))
            room -= size.width * size.height
            if room < 0 or size == file.size or max(size) > jpeg.LONGEST_SIDE or file.header.format != "jpeg":
                return None
            pixels = file.render(box, size)
            if file.repairs:
                return None
            stored.append(jpeg.encode(pixels, jpeg.DEFAULT_QUALITY))
            sizes.append(pixels.shape)
    except Rejected:
        return None
    return _Images(b"".join(stored), np.cumsum([0, *map(len, stored)]), np.array(sizes, np.int64))


def _arrays(rows: list[ArrayRow], offsets: NDArray[np.int64]) -> _Images | None:
    by_array: dict[int, list[int]] = {}
    for at, row in enumerate(rows):
        by_array.setdefault(id(row.array), []).append(at)
    firsts = [rows[places[0]] for places in by_array.values()]
    array, channels_first = firsts[0].array, firsts[0].channels_first
    forms = {(each.array.shape[1:], each.array.dtype) for each in firsts}
    mapped = all(each.array.mapped_at is not None for each in firsts)
    if len(forms) > 1 or not (mapped and offsets[-1] and array.dtype.kind in "biuf"):
        return None
    pixels = np.empty((len(rows), *array.shape[1:]), array.dtype.newbyteorder("="))
    for first, places in zip(firsts, by_array.values(), strict=True):
        pixels[places] = first.array.mapped()[[rows[at].row for at in places]]
        storage.check_unchanged(first)
    pixels = np.ascontiguousarray(np.moveaxis(pixels, 1, -1) if channels_first else pixels)
    sizes = np.tile(np.atleast_3d(pixels[0]).shape, (len(rows), 1))
    return _Images(pixels.reshape(-1).view(np.uint8), offsets, sizes, "raw", pixels.dtype.name)
