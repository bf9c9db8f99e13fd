"""Columns of text cells, read as numbers and booleans."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tfshard.core.sources.tables import _parsers
from tfshard.core.sources.tables.column_types import Kind, wider

# As in cells.h and columns.h.
SKIP, EMPTY, MARKER, BOOL, INT, FLOAT, CODE, TEXT = range(-1, 7)

_KINDS = ("empty", "marker", "bool", "int", "float", "text", "text")
NATIVE = {"empty": EMPTY, "bool": BOOL, "int": INT, "float": FLOAT}
_TYPES = {BOOL: pa.int64(), INT: pa.int64(), FLOAT: pa.float64(), TEXT: pa.string()}
MARKERS_READ = "cells such as NA or null read as missing numbers"


@dataclass(frozen=True)
class Style:
    """How numbers are written. `declared` means that the user said that they are numbers, so 007 is 7."""

    decimal: str = "."
    grouping: str = ""
    declared: bool = False


def buffers_of(texts: pa.Array) -> tuple[NDArray[np.int32], Any]:
    """The offsets and the bytes of a column of `string` or `binary`. A null is an empty cell."""
    if not len(texts):
        return np.zeros(1, np.int32), b""
    _, offsets, data = (texts := texts.fill_null("") if texts.null_count else texts).buffers()
    ends = np.frombuffer(offsets, np.int32, len(texts) + 1, 4 * texts.offset)
    return ends, np.frombuffer(data or b"", np.uint8)


def classes_of(texts: pa.Array, style: Style) -> NDArray[np.uint8]:
    return _parsers.read_cells(*buffers_of(texts), style, TEXT)[0]


def widened(texts: pa.Array, kind: Kind, style: Style) -> tuple[Kind, int]:
    """The narrowest kind that holds `kind` and these cells, and the position of the cell that needs it."""
    found, firsts = np.unique(classes_of(texts, style), return_index=True)
    cause = 0
    for first, each in sorted(zip(firsts.tolist(), found.tolist(), strict=True)):
        if (needed := wider(kind, _KINDS[each])) != kind:
            kind, cause = needed, first
    return kind, cause


def read_as(texts: pa.Array, kind: Kind, style: Style) -> tuple[pa.Array, NDArray[np.uint8]]:
    """The values, and each cell's class: EMPTY, MARKER, that of the kind, or TEXT for one that does not fit."""
    if kind == "empty":
        return pa.nulls(len(texts)), np.zeros(len(texts), np.uint8)
    if kind not in NATIVE:
        return texts, np.zeros(len(texts), np.uint8)
    classes, raw = _parsers.read_cells(*buffers_of(texts), style, NATIVE[kind])
    values = raw.view(np.float64) if kind == "float" else raw.astype(bool) if kind == "bool" else raw
    return pa.array(values, mask=classes != NATIVE[kind]), classes


def parsed_column(kind: int, count: int, buffers: Sequence[Any], present: int) -> pa.Array:
    """From what a parser has filled."""
    if kind == EMPTY:
        return pa.nulls(count)
    array = pa.Array.from_buffers(_TYPES[kind], count, list(map(pa.py_buffer, buffers)), count - present)
    return array.cast(pa.bool_()) if kind == BOOL else array


def without(texts: pa.Array, words: Sequence[str]) -> pa.Array:
    """Makes the cells that are one of `words` missing."""
    if not words:
        return texts
    return pc.if_else(pc.is_in(pc.utf8_trim(texts, " "), pa.array(words)), None, texts)
