"""Images that are handed over in Python: arrays, `(images, labels)`, dicts, a DataFrame or an Arrow table."""

import os
import secrets
import weakref
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.records.arrow_types import class_names, python_values
from tfshard.core.records.spool import Piece, Spool
from tfshard.core.sources.images import names
from tfshard.core.sources.images.array_tables import table_of_arrays, values_of
from tfshard.core.sources.images.image_table import ImageTable, words_of
from tfshard.core.storage import File
from tfshard.core.storage.parts import Content, Held, Part

IN_MEMORY = "the data in memory"


class ImageStore:
    """Keeps images in this process, so that the index holds only a `_Stored` for each.

    Python values are planned by the process that has them, whatever the runner. Its refs get the images back.
    """

    def __init__(self) -> None:
        self.token = secrets.randbits(62)
        self.images: list[Held] = []
        _STORES[self.token] = self

    def take_from(self, table: ImageTable) -> ImageTable:
        return replace(
            table, columns={name: list(map(self._kept, own)) for name, own in table.columns.items()}
        )

    def _kept(self, cell: Any) -> Any:
        if type(cell) is not Held:
            return cell
        self.images.append(cell)
        return _Stored(cell.path, cell.name, cell.size, cell.stamp, None, self.token, len(self.images) - 1)

    def restored(self, file: File) -> File:
        return self.images[file.number] if type(file) is _Stored else file


_STORES: "weakref.WeakValueDictionary[int, ImageStore]" = weakref.WeakValueDictionary()


class _Stored(Part, frozen=True):
    store: int
    number: int

    def read(self) -> Content:
        return _STORES[self.store].images[self.number].content


class _Spooled(Part, frozen=True):
    """The bytes of an image in a spool's file. `array` is the dtype and the shape, if they are pixels."""

    start: int
    array: tuple[str, tuple[int, ...]] | None

    def read(self) -> Content:
        assert self.container
        data = storage.read_listed(self.container, self.start, self.size)
        return np.frombuffer(data, self.array[0]).reshape(self.array[1]) if self.array else data


def spooled_batches(head: ImageTable, spool: Spool, piece: Piece) -> Iterator[ImageTable]:
    table = whole_table(spool.rows(piece), None)
    file, data = storage.stat(spool.path), storage.read(spool.path, piece.start, piece.size)
    columns = {name: _located(cells, file, piece.start, data) for name, cells in table.columns.items()}
    numbers = range(piece.first + 1, piece.first + piece.rows + 1)
    return replace(head, columns=columns, numbers=numbers, class_names=table.class_names).batches()


def _located(column: Sequence[Any], file: File | None, start: int, piece: bytes) -> Sequence[Any]:
    """Arrow and pickle both write an image's bytes as they are, so each can be read without the rest of its piece.

    From the first that is written another way, such as an array in Fortran's order, the cells keep their images.
    """
    cells, end = list(column), 0
    for row, cell in enumerate(cells):
        if type(cell) is Held:
            content = cell.content
            array = None if isinstance(content, bytes) else (content.dtype.str, content.shape)
            data = content if isinstance(content, bytes) else content.tobytes()
            if (at := piece.find(data, end)) < 0 and (at := piece.find(data)) < 0:
                break
            cells[row] = _Spooled(cell.path, cell.name, cell.size, cell.stamp, file, start + at, array)
            end = at + len(data)
    return cells


def whole_table(value: Any, split: str | None) -> ImageTable:
    if (table := memory_table(value, split)) is None:
        raise UsageError(
            f"a {type(value).__name__} cannot be read as images. Give an array, (images, labels), "
            "dicts, a DataFrame or an Arrow table."
        )
    return table


def memory_table(value: Any, split: str | None, limit: int | None = None) -> ImageTable | None:
    """None for a value that has no columns."""
    if isinstance(value, Spool):
        value = value.head(limit)
    if is_pair(value):
        return _pair(value[0], value[1], split)
    if is_array(value):
        return table_of_arrays({"images": np.asarray(value)}, "", IN_MEMORY, split)
    known = {}
    if isinstance(value, pa.Table | pa.RecordBatch):
        columns, known = columns_of(value[:limit]), class_names(value.schema)
    elif hasattr(value, "iloc") and hasattr(value, "columns"):
        rows = value.iloc[:limit].astype(object)
        columns = {
            str(name): _cells(cells.where(cells.notna(), None), str(name)) for name, cells in rows.items()
        }
    elif isinstance(value, Sequence) and all(isinstance(row, Mapping) for row in value[:limit]):
        keys = dict.fromkeys(key for row in value[:limit] for key in row)
        columns = {str(key): _cells([row.get(key) for row in value[:limit]], str(key)) for key in keys}
    elif isinstance(value, Sequence) and all(is_pillow(row) or np.ndim(row) > 1 for row in value[:1]):
        columns = {"images": _cells(value[:limit], "images")}
    else:
        return None
    return _table(columns, split, known)


def is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and len(getattr(value, "shape", ())) > 2


def is_pair(value: Any) -> bool:
    return (
        isinstance(value, tuple)
        and len(value) == 2
        and all(hasattr(part, "__len__") and not isinstance(part, Mapping | str | bytes) for part in value)
    )


def columns_of(table: pa.Table) -> dict[str, Sequence[Any]]:
    columns: dict[str, Sequence[Any]] = {}
    for name, column in zip(table.column_names, table.columns, strict=True):
        kind = column.type
        if pa.types.is_list(kind) or pa.types.is_large_list(kind):
            # An empty list would forget what it is a list of.
            empty = pa.array([], kind.value_type)
            columns[name] = [empty if cell == [] else cell for cell in python_values(column)]
        else:
            held = pa.types.is_struct(kind) or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)
            columns[name] = _cells(python_values(column), name) if held else python_values(column)
    return columns


def _pair(images: Any, labels: Any, split: str | None) -> ImageTable:
    if is_pair(images) and is_pair(labels) and is_array(images[0]):
        raise UsageError(
            'these are two splits. Name them: {"train": (images, labels), "test": (images, labels)}.'
        )
    if len(images) != len(labels):
        raise UsageError(
            f"there are {len(images):,} images and {len(labels):,} labels. Give one for each image."
        )
    labels = np.asarray(labels) if hasattr(labels, "__array__") else labels
    if hasattr(images, "__array__") and np.asarray(images).dtype.kind in "biufc":
        table = table_of_arrays({"images": np.asarray(images)}, "", IN_MEMORY, split)
    else:
        table = _table({"images": _cells(images, "images")}, split, {})
    flat = isinstance(labels, np.ndarray) and labels.ndim < 3 and labels.dtype.kind != "O"
    table.columns["label"] = values_of(labels) if flat else _cells(labels, "mask")
    return table


def _table(columns: dict[str, Sequence[Any]], split: str | None, known: dict[str, list[str]]) -> ImageTable:
    count = len(next(iter(columns.values()), ()))
    return ImageTable("", IN_MEMORY, os.getcwd(), split, columns, range(1, count + 1), class_names=known)


def _cells(values: Any, column: str) -> list[Any]:
    """A matrix is an image only under a name that says so. Encoded images say so themselves."""
    pictorial = not {"image", "img", "mask", "photo", "picture"}.isdisjoint(words_of(column))
    cells = [_cell(value, pictorial) for value in values]
    if any(isinstance(cell, Held) for cell in cells):
        return [Held.of(cell) if isinstance(cell, bytes) else cell for cell in cells]
    return cells


def _cell(value: Any, pictorial: bool) -> Any:
    if isinstance(value, dict) and value.keys() == {"bytes", "path"}:
        data, path = value["bytes"], value["path"] or ""
        if names.starts_like_image(data or b"") or names.has_image_name(path):
            return path if data is None else Held.of(data, names.file_name(path))
    if isinstance(value, bytes) and names.starts_like_image(value):
        return Held.of(value)
    if is_pillow(value):
        return Held.of(pillow_file(value))
    if pictorial and hasattr(value, "__array__") and np.ndim(value) in (2, 3):
        return Held.of(np.asarray(value))
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.item() if isinstance(value, np.generic) else value
