"""`Split.decoded`: records as NumPy arrays, for loaders other than tf.data."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.reading.access import Records
from tfshard.core.reading.media import decoded
from tfshard.core.reading.random_access import RandomAccess
from tfshard.core.reading.values import RecordValues
from tfshard.loading.fields import BOX, PRESENT, fields_of

if TYPE_CHECKING:
    from tfshard.split import Split

BOXES = "image/object/bbox"

_Record = dict[str, Any]


class DecodedSplit:
    """A sequence that pickles, and that any number of threads and processes may read in any order.

    A record has the keys that `load` gives, with None for a missing value. Its boxes are one array under
    `image/object/bbox`: left, top, right and bottom, in pixels.
    """

    def __init__(self, split: "Split", records: Records) -> None:
        described = split.dataset.description
        if described.kind == "other":
            raise UsageError(
                "these records are not Examples, so there is nothing to decode. Read them with raw()."
            )
        self._title, self._length, self._access = (
            f"{split.name} of {split.dataset.path}",
            len(split),
            RandomAccess(records),
        )
        self._values, fields = RecordValues(described.features), fields_of(described.features)
        self._encoded = [
            field for field in fields if field.role != "value" or field.feature.content in ("image", "mask")
        ]
        self._image = next((field.key for field in fields if field.role == "image"), None)
        self._lists = [
            field.name for field in fields if field.name.startswith("image/object/") and field.role == "value"
        ]
        # What stands for a missing value and pads a list, where that is not 0.
        self._fillers = {BOXES: -1} | {
            field.key: -1 for field in fields if field.name == described.label and not field.is_picture
        }
        self._varying = {BOXES} | {
            field.key
            for field in fields
            if field.feature.optional or field.is_list or None in (field.feature.dims or ())
        }
        self._dtypes = {field.key: None if field.is_text else field.dtype for field in fields}

    def __repr__(self) -> str:
        return f"<tfshard.DecodedSplit {self._title}: {self._length:,} records>"

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[_Record]:
        return map(self.__getitem__, range(self._length))

    def __getitem__(self, number: int) -> _Record:
        if not -self._length <= (number := operator.index(number)) < self._length:
            raise IndexError(f"there is no record {number}: {self._title} has {self._length:,}.")
        record = self._values(self._access.payload(number % self._length))
        try:
            return self._decoded(record)
        except Rejected as why:
            raise DataError(f"record {number} of {self._title} cannot be decoded: {why}.") from None

    def collate(self, records: Sequence[Mapping[str, Any]]) -> _Record:
        """One batch of NumPy arrays, with text as lists.

        What varies in size is padded at its end, and missing values are filled: labels and boxes with -1, and all
        else with 0. A feature that can need this always has `NAME/present`, which is False there along its first axis.
        """
        batch: _Record = {}
        for key in records[0]:
            values, dtype = [record[key] for record in records], self._dtypes.get(key, "float32")
            arrays = [None if value is None or dtype is None else _as_array(value) for value in values]
            if dtype is None or any(each is not None and each.dtype.kind not in "biufc" for each in arrays):
                batch[key] = values
                continue
            batch[key], present = _padded(arrays, self._fillers.get(key, 0), dtype)
            if key in self._varying:
                batch[key + PRESENT] = present
        return batch

    def _decoded(self, record: _Record) -> _Record:
        for field in self._encoded:
            value = record.pop(field.name)
            if field.role == "object masks":
                masks = [decoded(each, field.feature)[..., 0] for each in _listed(value)]
                record[field.key] = np.stack(masks) if masks else np.zeros((0, 0, 0), np.uint8)
            else:
                record[field.key] = decoded(value, field.feature)
        for name in self._lists:
            dtype = self._dtypes[name]
            record[name] = _listed(record[name]) if dtype is None else np.array(_listed(record[name]), dtype)
        if self._image and record[self._image] is not None and record.keys() >= {*BOX}:
            sides, (height, width) = [record.pop(name) for name in BOX], record[self._image].shape[:2]
            if len(set(map(len, sides))) > 1:
                raise Rejected("the sides of its boxes differ in number")
            record[BOXES] = np.stack(sides, 1) * np.array([width, height, width, height], np.float32)
        return record


def _listed(value: Any) -> Any:
    """A feature of objects that had one value in every record comes as that value."""
    return [] if value is None else value if isinstance(value, list | np.ndarray) else [value]


def _as_array(value: Any) -> np.ndarray:
    """The steps of a feature list may differ in length too."""
    if isinstance(value, list) and value:
        steps = [None if each is None else _as_array(each) for each in value]
        if all(each is None or each.dtype.kind in "biufc" for each in steps):
            return _padded(steps, 0, "float32")[0]
        return np.array([None])
    return np.asarray(value)


def _padded(arrays: list[np.ndarray | None], filler: int, dtype: str) -> tuple[np.ndarray, np.ndarray]:
    """With which places along the first axis are real. `dtype` is for when every value is missing."""
    there = [each for each in arrays if each is not None]
    if len(there) == len(arrays) and len({each.shape for each in there}) == 1:
        return (batch := np.stack(there)), np.ones(batch.shape[:2], bool)
    shape = tuple(map(max, zip(*(each.shape for each in there), strict=True)))
    batch = np.full((len(arrays), *shape), filler, np.result_type(*there) if there else dtype)
    present = np.zeros(batch.shape[:2], bool)
    for at, each in enumerate(arrays):
        if each is not None:
            place: Any = (at, *map(slice, each.shape))
            batch[place], present[place[:2]] = each, True
    return batch, present
