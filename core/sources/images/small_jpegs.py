"""A chunk of small JPEGs that are stored as they are, read and checked as a whole.

For such a file, the Python around a `Picture` takes several times as long as reading and checking it.
"""

import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.features import Feature
from tfshard.core.media.image._jpeg_walk import plain_sizes
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Assignment, Batch, Inputs, Ref
from tfshard.core.records.from_dicts import table_of
from tfshard.core.sources.images.batching import BATCH_BYTES
from tfshard.core.sources.images.reader import ImageReader, Planned
from tfshard.core.storage import File
from tfshard.core.storage._files import read_into

# A chunk that turns out not to qualify is read twice, and larger files have little to gain.
_MEAN_BYTES = 64_000
_ENDINGS = (".jpg", ".jpeg", ".JPG", ".JPEG")
_PLAIN = {str, int, float, type(None)}


def stores_jpegs_as_they_are(options: PictureOptions) -> bool:
    chosen = options.stored_format, options.layout, options.quality, options.bit_depth
    return chosen in (("auto", "standard", None, 8), ("jpeg", "standard", None, 8))


@dataclass(frozen=True)
class SmallJpegReader:
    """Gives the records that `usual` and `StorePictures` would, and leaves them any chunk with anything else in it."""

    usual: ImageReader

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Batch]:
        inputs: list[Planned] = [ref.detail for ref in refs]
        batch = self._batch(inputs) if all(map(_qualifies, inputs)) else None
        return self.usual(refs) if batch is None else iter([batch])

    def _batch(self, inputs: list[Planned]) -> Batch | None:
        files, records = [each.files[0] for each in inputs], [each.features for each in inputs]
        offsets = np.cumsum([0, *(file.size for file in files)])
        values = itertools.chain.from_iterable(map(dict.values, records))
        if offsets[-1] > min(_MEAN_BYTES * len(files), 2 * BATCH_BYTES) or set(map(type, values)) - _PLAIN:
            return None
        data, sizes = np.empty(offsets[-1], np.uint8), np.empty((len(files), 3), np.int64)
        paths = os.fsencode("\0".join([file.path for file in files]) + "\0")
        try:
            stamps, table = np.array([int(file.stamp) for file in files], np.int64), table_of(records)
        except (ValueError, OverflowError, DataError):
            return None
        if not (read_into(paths, offsets, stamps, data) and plain_sizes(data, offsets, sizes)):
            return None
        options, (heights, widths, channels) = self.usual.options, sizes.T.copy()
        recoloured = options.channels and (channels != options.channels).any()
        if recoloured or (heights * widths).max() > options.max_pixels:
            return None
        buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
        own = {
            "image/format": pa.repeat("jpeg", len(files)),
            "image/encoded": pa.Array.from_buffers(pa.large_binary(), len(files), buffers),
            "image/height": heights,
            "image/width": widths,
            "image/channels": channels,
        }
        numbers = [each.number for each in inputs]
        origins = Inputs(
            np.arange(len(files), dtype=np.int32),
            Assignment.of([each.split for each in inputs]),
            None if None in numbers else np.array(numbers, np.int64),
        )
        dims = tuple(int(side[0]) if (side == side[0]).all() else None for side in sizes.T)
        image = {"image/encoded": Feature("bytes", content="image", dtype="uint8", dims=dims)}
        batch = Batch.read(pa.table(dict(zip(table.column_names, table.columns, strict=True)) | own), origins)
        return batch.noting(declared=self.usual.declared | image)


def _qualifies(planned: Planned) -> bool:
    if planned.problem or planned.names != ("image",) or len(planned.files) != 1:
        return False
    file = planned.files[0]
    return type(file) is File and file.name.endswith(_ENDINGS) and storage.is_local(file.path)
