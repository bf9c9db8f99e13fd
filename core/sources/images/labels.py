"""The label of each row of some sheets: a class, several classes, or a number to predict."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.sources.images.sheet import Sheet, is_empty, text_of

Label = str | tuple[str, ...] | None

_NOT_AVAILABLE = ("NA", "N/A", "NaN", "nan", "null", "NULL", "None")


def is_target(sheets: Sequence[Sheet], column: str) -> bool:
    """Fractions and vectors are stored as they are, and name no class."""
    cells = (cell for sheet in sheets for cell in sheet.columns.get(column, ()))
    return any(isinstance(cell, np.ndarray) or _has_fraction(cell) for cell in cells)


def labels_of(sheet: Sheet, columns: Sequence[str], separator: str | None) -> list[Label]:
    if not columns or not all(column in sheet.columns for column in columns):
        return [None] * len(sheet.numbers)
    if len(columns) > 1:
        flags = zip(*(_flags(sheet, column) for column in columns), strict=True)
        return [tuple(name for name, on in zip(columns, row, strict=True) if on) for row in flags]
    column = columns[0]
    known = sheet.class_names.get(column)

    def name_of(value: Any, written: Any) -> str | None:
        if is_empty(value):
            return None
        if known and isinstance(value, int):
            # Hugging Face marks a withheld label with -1.
            if value >= len(known):
                raise DataError(
                    f"{sheet.path} names {len(known)} classes, and has the label {value}. Mend it."
                )
            return known[value] if value >= 0 else None
        return _class_name(value, written)

    def label(value: Any, written: Any) -> Label:
        if isinstance(value, pa.Array):
            return ()
        if separator and not isinstance(value, list):
            value = [] if is_empty(written) else text_of(written).split(separator)
        if isinstance(value, list):
            return tuple(dict.fromkeys(name for each in value if (name := name_of(each, each)) is not None))
        return name_of(value, written)

    return list(map(label, sheet.columns[column], sheet.written(column)))


def label_warnings(labels: set[Label], column: str) -> list[str]:
    """Signs that the cells mean something other than one class each."""
    names = {label for label in labels if isinstance(label, str)}
    for separator in "|;, ":
        for name in sorted(name for name in names if separator in name):
            if all(part.strip() in names for part in name.split(separator)):
                return [
                    f'"{name}" in the column "{column}" was taken for one class. '
                    f'If it is several, give --label-separator "{separator}".'
                ]
    return [
        f'"{name}" in the column "{column}" was taken for a class. If it means no label, leave the cell empty.'
        for name in _NOT_AVAILABLE
        if name in names
    ]


def _class_name(value: Any, written: Any) -> str:
    if isinstance(value, dict | list):
        raise UsageError(
            f"a label cannot be nested, as {value!r} is. Choose another --label, or --label none."
        )
    return text_of(written if isinstance(value, str) else value)


def _has_fraction(cell: Any) -> bool:
    if isinstance(cell, list):
        return any(map(_has_fraction, cell))
    return isinstance(cell, float) and not is_empty(cell) and not cell.is_integer()


def _flags(sheet: Sheet, column: str) -> list[bool]:
    for number, cell in zip(sheet.numbers, sheet.columns[column], strict=True):
        if is_empty(cell) or cell not in (0, 1):
            shown = "an empty cell" if is_empty(cell) else repr(cell)
            raise DataError(
                f'{sheet.path}, {sheet.unit} {number}, column "{column}": {shown} '
                "is neither 0 nor 1. Each of several --label columns says whether the image is of that class."
            )
    return list(map(bool, sheet.columns[column]))
