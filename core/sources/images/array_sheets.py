"""Arrays as sheets. Their names say which belong to one split, and their shapes which are images."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import ARRAYS
from tfshard.core.sources.images.arrays import ArrayRow, StoredArray, arrays_in
from tfshard.core.sources.images.sheet import Sheet
from tfshard.core.storage.parts import Held, Part

_Array = StoredArray | NDArray[Any]
_NUMBERED = re.compile(r"[_.-]?\d+(?:-of-\d+)?$")


def array_sheets(listings: Sequence[Listing]) -> list[Sheet]:
    """x_train and y_train are the columns x and y of the split train, in one .npz or in two .npy files."""
    groups: dict[tuple[str, str | None], dict[str, StoredArray]] = defaultdict(dict)
    for listing in listings:
        for file in listing.files:
            for name, array in arrays_in(file).items():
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
    sheets = []
    for (_, split), arrays in groups.items():
        if any(array.ndim > 2 for array in arrays.values()) or not any(
            array.ndim > 2 for others in groups.values() for array in others.values()
        ):
            file = max(arrays.values(), key=lambda array: array.ndim).stream.file
            sheets.append(sheet_of_arrays(arrays, file.name, file.path, split if several else None))
        elif sheets or split is None:
            sheets.append(
                Sheet(
                    "", "", "", None, {}, (), notes=[f"left out {', '.join(arrays)}: no images go with them"]
                )
            )
        else:
            raise UsageError(f"there are no images for the {split} arrays {', '.join(arrays)}. Add them.")
    return sorted(sheets, key=lambda sheet: not sheet.numbers)


def sheet_of_arrays(arrays: Mapping[str, _Array], name: str, path: str, split: str | None) -> Sheet:
    stacks = [array for array in arrays.values() if array.ndim > 2]
    if not stacks or any(array.ndim > 4 for array in stacks):
        shapes = ", ".join(f"{column} is {array.shape}" for column, array in arrays.items())
        raise UsageError(
            f"images must be an array of count x height x width, with or without channels, and in {path} "
            f"{shapes}. Reshape it."
        )
    count = stacks[0].shape[0]
    sheet = Sheet(name, path, "", split, {}, range(1, count + 1))
    for column, array in arrays.items():
        if array.shape[:1] == (count,):
            sheet.columns[column] = _images(array, sheet) if array.ndim > 2 else values_of(array)
        elif array.ndim > 2 or len(arrays) == 2 or column.lower() in ("y", "label", "labels"):
            raise UsageError(
                f'{path} has {count:,} images, and "{column}" has the shape {array.shape}. Give one for each image.'
            )
        else:
            sheet.notes.append(f'left out the array "{column}", which does not have one value for each image')
    # np.savez(file, images, labels) names them so.
    if list(sheet.columns) == ["arr_0", "arr_1"]:
        sheet.columns = dict(zip(("images", "labels"), sheet.columns.values(), strict=True))
    return sheet


def values_of(array: _Array) -> list[Any]:
    values = np.array(array.whole()) if isinstance(array, StoredArray) else array
    if values.ndim == 2 and values.shape[1] == 1:
        values = values[:, 0]
    return values.tolist() if values.ndim == 1 else list(values)


def _images(array: _Array, sheet: Sheet) -> list[Part]:
    shape = array.shape
    # No picture is three pixels high and has dozens of channels.
    channels_first = len(shape) == 4 and shape[1] in (1, 3) and shape[3] > 4
    if channels_first:
        sheet.notes.append(f"read {shape} as count x channels x height x width, and stored the channels last")
    if not isinstance(array, StoredArray):
        return list(map(Held.of, np.moveaxis(array, 1, -1) if channels_first else array))
    file, size = array.stream.file, math.prod(shape[1:]) * array.dtype.itemsize
    return [
        ArrayRow(file.path, "", size, file.stamp, file, array, row, channels_first) for row in range(shape[0])
    ]


def _split_and_column(name: str) -> tuple[str | None, str]:
    split = ARRAYS.split_in(name)
    return split, ("_".join(ARRAYS.other_words(name)) or "images") if split else name
