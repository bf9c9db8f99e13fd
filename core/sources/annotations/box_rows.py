"""Rows that each hold an image with all its boxes, or one box of an image."""

import ast
import os
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    Annotation,
    Document,
    Entry,
    Remarks,
    pack,
    stated_size,
)
from tfshard.core.sources.annotations.extras import sort_extras
from tfshard.core.sources.annotations.keys import Keys, keys_of
from tfshard.core.sources.annotations.locator import Locator
from tfshard.core.sources.annotations.names import stem
from tfshard.core.sources.annotations.rows import Rows, rows_of
from tfshard.core.sources.options import SourceSettings

Row = dict[str, Any]

_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")


def read_documents(
    listings: Sequence[Listing], settings: SourceSettings, locator: Locator, remarks: Remarks
) -> list[Document]:
    tables = [(listing, rows) for listing in listings for rows in rows_of(listing, settings, remarks)]
    documents = []
    counts: list[int] = []
    for listing, rows in tables:
        if not rows.numbers:
            raise DataError(f"{rows.path} has no rows that can be read. Check the source.")
        document = _read(rows, settings, counts)
        named = (
            DATA_FILES.split_in(rows.file.name)
            if rows.file and (len(tables) > 1 or "/" in rows.file.name)
            else None
        )
        for entry in document.entries:
            entry.split = listing.split or named
        subsets = [stem(rows.path).removesuffix("_labels")] if rows.file else []
        folders = locator.folders_near(rows.folder, subsets) if rows.file else [locator.root or rows.folder]
        locator.locate(document.entries, folders, rows.path)
        documents.append(document)
    if all(_INTEGER.fullmatch(name) for document in documents for name in document.used):
        for document in documents:
            document.unnamed = True
            document.classes = {name: int(name) for name in sorted(document.used, key=int)}
    sort_extras([entry for document in documents for entry in document.entries], counts, remarks)
    return documents


def _read(rows: Rows, settings: SourceSettings, counts: list[int]) -> Document:
    """Appends each entry's number of objects to `counts`."""
    keys = keys_of(rows.columns, settings, rows.path)
    document = Document(rows.path, keys.box_format, unit=rows.unit)
    extras = [name for name in rows.columns if name not in keys.taken]
    by_box = _one_box_a_row(rows, keys)
    splitting = {settings.splits.split_column, settings.splits.key, settings.splits.group_by}
    filled = [name for name in extras if any(value is not None for value in rows.columns[name])]
    of_boxes = [name for name in filled if by_box and name not in splitting]
    of_images = [name for name in filled if name not in of_boxes]
    for members in _rows_by_image(rows, keys) if by_box else ([at] for at in range(len(rows.numbers))):
        group = [{name: values[at] for name, values in rows.columns.items()} for at in members]
        entry = Entry("", rows.path, number=rows.numbers[members[0]])
        things: list[Annotation] = []
        boxed: list[Row] = []
        try:
            entry.name = _path(group[0][keys.of["image_path"]])
            for at, row in zip(members, group, strict=True):
                entry.number = rows.numbers[at]
                found = _things(row, keys)
                things += found
                boxed += [row] * len(found)
            entry.number = rows.numbers[members[0]]
            if by_box and entry.name in rows.on_broken_lines:
                line = rows.on_broken_lines[entry.name]
                raise ValueError(f"{entry.name} would lack the box on line {line}, which cannot be read")
            _describe(entry, group, keys, of_images)
        except ValueError as error:
            entry.problem, things, boxed = Rejected(BAD_ANNOTATION, str(error)), [], []
        if shortest := rows.hashed_as.get(settings.splits.key or settings.splits.group_by or ""):
            entry.hashed_as = None if (value := shortest[members[0]]) is None else str(value)
        entry.packed = pack(things)
        entry.columns = {name: [row[name] for row in boxed] for name in of_boxes} or None
        for thing in things:
            document.used.add(thing.label)
            document.keypoints = max(document.keypoints, len(thing.keypoints or ()) // 3)
        document.entries.append(entry)
        counts.append(len(things))
    for number, why in rows.broken.items():
        document.entries.append(Entry("", rows.path, number=number, problem=why))
        counts.append(0)
    return document


def _describe(entry: Entry, group: Sequence[Row], keys: Keys, extras: Sequence[str]) -> None:
    first = group[0]
    width, height, source_id = (
        first.get(keys.of.get(role, "\0")) for role in ("width", "height", "source_id")
    )
    entry.size = stated_size(width, height)
    entry.source_id = None if source_id is None else _text(source_id)
    for name in extras if len(group) > 1 else ():
        if any(row[name] != first[name] for row in group):
            raise ValueError(f'the rows of {entry.name} differ in "{name}"')
    entry.features = {name: first[name] for name in extras if first[name] is not None} or None


def _one_box_a_row(rows: Rows, keys: Keys) -> bool:
    """A row for each box has a single class in it, where a row for each image has a list."""
    labels = [_parsed(label) for label in rows.columns[keys.of["class_ids"]][:1000]]
    return not any(isinstance(label, list | tuple) for label in labels)


def _rows_by_image(rows: Rows, keys: Keys) -> list[list[int]]:
    groups: dict[Any, list[int]] = {}
    for at, path in enumerate(rows.columns[keys.of["image_path"]]):
        groups.setdefault(at if path is None else str(path), []).append(at)
    return list(groups.values())


def _things(row: Row, keys: Keys) -> list[Annotation]:
    labels = _parsed(row[keys.of["class_ids"]])
    cells = [_parsed(row[key]) for key in keys.boxes]
    listed = isinstance(labels, list | tuple)
    if labels is None and all(not cell for cell in cells):
        return []
    boxes = _boxes(cells)
    if not listed:
        labels = [labels] * len(boxes)
    if len(labels) != len(boxes):
        raise ValueError(f"{len(boxes)} boxes, and {len(labels)} classes for them")
    things = [Annotation(_label(label), box) for label, box in zip(labels, boxes, strict=True)]
    if things and "keypoints" in keys.of and (points := _parsed(row[keys.of["keypoints"]])):
        for thing, flat in zip(things, _keypoints(points, len(things)), strict=True):
            thing.keypoints = flat
    return things


def _boxes(cells: list[Any]) -> list[list[float]]:
    if all(cell is None for cell in cells):
        return []
    try:
        values = np.array(cells, np.float64).T if len(cells) == 4 else np.array(cells[0], np.float64)
        if values.size and (values.shape[-1:] != (4,) or values.ndim > 2 or not np.isfinite(values).all()):
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f"a box needs four numbers, not {str(cells if len(cells) == 4 else cells[0])[:80]}"
        ) from None
    return values.reshape(-1, 4).tolist()


def _keypoints(points: Any, count: int) -> list[list[float]]:
    """From (objects, points, 2 or 3), or from COCO's flat x, y, visibility for each object."""
    try:
        values = np.array(points, np.float64)
        if values.ndim == 3 and values.shape[2] == 2:
            values = np.concatenate([values, np.full((*values.shape[:2], 1), 2.0)], axis=2)
        if values.ndim > 1 and len(values) != count:
            raise ValueError
        return values.reshape(count, -1, 3).reshape(count, -1).tolist()
    except (ValueError, TypeError):
        raise ValueError("each box needs as many keypoints, each as x, y or as x, y, visibility") from None


def _parsed(cell: Any) -> Any:
    """Plain Python for arrays and tensors, and for a list that was saved as text."""
    if isinstance(cell, str) and cell[:1] in "[(":
        try:
            return ast.literal_eval(cell)
        except (ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return cell
    if hasattr(cell, "__array__"):
        cell = np.asarray(cell).tolist()
    return None if isinstance(cell, float) and cell != cell else cell


def _label(label: Any) -> str:
    text = "" if label is None or isinstance(label, list | tuple | dict) else _text(label)
    fraction = isinstance(label, float | np.floating) and not float(label).is_integer()
    if not text or fraction or re.fullmatch(r"-[0-9]+", text):
        raise ValueError(f"a box has the class {label!r}, where a name or a number from 0 is needed")
    return text


def _text(value: Any) -> str:
    """A column with an empty cell makes floats of its whole numbers."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value).strip()


def _path(value: Any) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if not isinstance(value, str | os.PathLike) or not value:
        raise ValueError(
            "it names no image" if value is None else f"the image must be a path, not {type(value).__name__}"
        )
    return os.fsdecode(value)
