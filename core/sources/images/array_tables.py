"""Arrays as tables. Their names say which belong to one split, and their shapes which are images."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import ARRAYS
from tfshard.core.sources.images.arrays import ArrayRow, StoredArray
from tfshard.core.sources.images.image_table import ImageTable
from tfshard.core.storage import File
from tfshard.core.storage.parts import Held

_Array = StoredArray | NDArray[Any]
_NUMBERED = re.compile(r"[_.-]?\d+(?:-of-\d+)?$")


@dataclass(frozen=True)
class StoredColumn:
    """A column that is read a slice at a time."""

    array: StoredArray
    channels_first: bool = False

    def __getitem__(self, rows: slice) -> list[Any]:
        array, file = self.array, self.array.stream.file
        start, stop, _ = rows.indices(array.shape[0])
        if array.ndim < 3:
            return values_of(array.rows(start, stop))
        size = math.prod(array.shape[1:]) * array.dtype.itemsize
        return [
            ArrayRow(file.path, "", size, file.stamp, file, array, row, self.channels_first)
            for row in range(start, stop)
        ]


def array_tables(
    listings: Sequence[Listing], found: Mapping[File, Mapping[str, StoredArray]]
) -> list[ImageTable]:
    """x_train and y_train are the columns x and y of the split train, in one .npz or in two .npy files."""
    groups: dict[tuple[str, str | None], dict[str, StoredArray]] = defaultdict(dict)
    for listing in listings:
        for file in listing.files:
            for name, array in found[file].items():
                part = file.path if array.stream.member else ""
                # images_1.npy and labels_1.npy go together, and images_2.npy follows them.
                if not part and (number := _NUMBERED.search(name)):
                    name, part = name[: number.start()] or "images", number[0]
                split, column = _split_and_column(name)
                split = listing.split or split or ARRAYS.split_in(file.name.rpartition(".")[0])
                if column in groups[part, split]:
                    raise UsageError(
                        f'{file.path} is a second array "{column}". Give each a split, as in test={file.name}.'
                    )
                groups[part, split][column] = array
    if not groups:
        raise UsageError(f"{listings[0].files[0].path} holds no arrays. Check the source.")
    several = len({split for _, split in groups}) > 1 or any(listing.split for listing in listings)
    tables = []
    for (_, split), arrays in groups.items():
        if any(array.ndim > 2 for array in arrays.values()) or not any(
            array.ndim > 2 for others in groups.values() for array in others.values()
        ):
            file = max(arrays.values(), key=lambda array: array.ndim).stream.file
            tables.append(table_of_arrays(arrays, file.name, file.path, split if several else None))
        elif tables or split is None:
            note = f"left out {', '.join(arrays)}: no images go with them"
            tables.append(ImageTable("", "", "", None, notes=[note]))
        else:
            raise UsageError(f"there are no images for the {split} arrays {', '.join(arrays)}. Add them.")
    return sorted(tables, key=lambda table: not table.numbers)


def table_of_arrays(arrays: Mapping[str, _Array], name: str, path: str, split: str | None) -> ImageTable:
    stacks = [array for array in arrays.values() if array.ndim > 2]
    if not stacks or any(array.ndim > 4 for array in stacks):
        shapes = ", ".join(f"{column} is {array.shape}" for column, array in arrays.items())
        raise UsageError(
            f"images must be an array of count x height x width, with or without channels, and in {path} "
            f"{shapes}. Reshape it."
        )
    count = stacks[0].shape[0]
    table = ImageTable(name, path, "", split, {}, range(1, count + 1))
    for column, array in arrays.items():
        if array.shape[:1] == (count,):
            table.columns[column] = _column(array, table)
        elif array.ndim > 2 or len(arrays) == 2 or column.lower() in ("y", "label", "labels"):
            raise UsageError(
                f'{path} has {count:,} images, and "{column}" has the shape {array.shape}. Give one for each image.'
            )
        else:
            table.notes.append(f'left out the array "{column}", which does not have one value for each image')
    # np.savez(file, images, labels) names them so.
    if list(table.columns) == ["arr_0", "arr_1"]:
        table.columns = dict(zip(("images", "labels"), table.columns.values(), strict=True))
    return table


def values_of(values: NDArray[Any]) -> list[Any]:
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    return values.tolist() if values.ndim == 1 else list(values)


def _column(array: _Array, table: ImageTable) -> Any:
    shape = array.shape
    # No picture is three pixels high and has dozens of channels.
    channels_first = len(shape) == 4 and shape[1] in (1, 3) and shape[3] > 4
    if channels_first:
        table.notes.append(f"read {shape} as count x channels x height x width, and stored the channels last")
    if isinstance(array, StoredArray):
        return StoredColumn(array, channels_first)
    if array.ndim < 3:
        return values_of(array)
    return list(map(Held.of, np.moveaxis(array, 1, -1) if channels_first else array))


def _split_and_column(name: str) -> tuple[str | None, str]:
    split = ARRAYS.split_in(name)
    return split, ("_".join(ARRAYS.other_words(name)) or "images") if split else name
