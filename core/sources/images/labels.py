"""The label of each row of a table: a class, several classes, or a number to predict."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.grouping import hashes_of, run_starts
from tfshard.core.index.items import Label
from tfshard.core.sources.images.image_table import ImageTable, is_empty, text_of
from tfshard.core.sources.images.roles import Roles

_ENOUGH_TO_REPEAT = 20
_NOT_AVAILABLE = ("NA", "N/A", "NaN", "nan", "null", "NULL", "None")


def label_facts(batches: Flow[ImageTable], roles: Summary[Roles]) -> Summary[Counts]:
    """Of all cells of a single column of labels: those that are `values` to predict, and what `is_label` needs."""
    seen = batches.map(_facts, roles).kept()
    grouped = seen.map(lambda pair: [pair[1]]).grouped()
    distinct = grouped.map(lambda texts: [Counts(Counter(distinct=len(run_starts(hashes_of(texts)))))])
    return seen.map(lambda pair: [pair[0]]).plus(distinct).summary(Counts.sum)


def _facts(batch: ImageTable, roles: Roles) -> Iterator[tuple[Counts, pa.Table]]:
    cells = batch.columns.get(roles.labels[0], ()) if len(roles.labels) == 1 else ()
    counts, texts = Counts(), []
    # Fractions and vectors are stored as they are, and name no class.
    counts.add("values", any(isinstance(cell, np.ndarray) or _has_fraction(cell) for cell in cells))
    if roles.guessed_in == batch.source:
        cells = [cell for cell in cells if not is_empty(cell)]
        texts = [cell for cell in cells if isinstance(cell, str)]
        numbers = sum(isinstance(cell, int | float) for cell in cells)
        words = sum(len(text.split()) for text in texts)
        counts.numbers.update(cells=len(cells), texts=len(texts), numbers=numbers, words=words)
    yield counts, pa.table({HASH: hash_texts(map(repr, set(texts)))})


def is_label(facts: Counts) -> bool:
    """Beside the images, one column is their label, unless it reads like captions or ids."""
    cells = facts["cells"]
    if facts["texts"] < cells:
        return facts["numbers"] == cells
    unlike = facts["distinct"] * 2 > cells and (facts["words"] > 2 * cells or cells >= _ENOUGH_TO_REPEAT)
    return cells > 0 and not unlike


def labels_of(table: ImageTable, columns: Sequence[str], separator: str | None) -> list[Label]:
    if not columns or not all(column in table.columns for column in columns):
        return [None] * len(table.numbers)
    if len(columns) > 1:
        flags = zip(*(_flags(table, column) for column in columns), strict=True)
        return [tuple(name for name, on in zip(columns, row, strict=True) if on) for row in flags]
    column = columns[0]
    known = table.class_names.get(column)

    def name_of(value: Any, written: Any) -> str | None:
        if is_empty(value):
            return None
        if known and isinstance(value, int):
            # Hugging Face marks a withheld label with -1.
            if value >= len(known):
                raise DataError(
                    f"{table.path} names {len(known)} classes, and has the label {value}. Mend it."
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

    return list(map(label, table.columns[column], table.written(column)))


def is_infinite(cell: Any) -> bool:
    return isinstance(cell, float) and math.isinf(cell)


def label_warnings(names: Collection[str], column: str) -> list[str]:
    """Signs that the cells mean something other than one class each."""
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
    return isinstance(cell, float) and math.isfinite(cell) and not cell.is_integer()


def _flags(table: ImageTable, column: str) -> list[bool]:
    for number, cell in zip(table.numbers, table.columns[column], strict=True):
        if is_empty(cell) or cell not in (0, 1):
            shown = "an empty cell" if is_empty(cell) else repr(cell)
            raise DataError(
                f'{table.path}, {table.unit} {number}, column "{column}": {shown} '
                "is neither 0 nor 1. Each of several --label columns says whether the image is of that class."
            )
    return list(map(bool, table.columns[column]))
