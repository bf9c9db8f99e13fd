"""Columns of numbers with marks between their thousands, such as 45,571,090 and 1 200,5."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.sources.tables import cells

Marks = str
"""The mark between thousands, and then the decimal mark. A space stands for every kind of space and apostrophe."""

_GROUPING = {",": ",", ".": r"\.", " ": "[ \u00a0\u202f\u2009'\u2019]"}
# Each reading, with what a cell has that no other reading would explain.
_READINGS = {",.": r",.*[,.]", ".,": r"\..*[,.]", " ,": f"{_GROUPING[' ']}.*,", " .": _GROUPING[" "]}
_ADDRESS = r"^((1\d\d|2[0-4]\d|25[0-5]|\d\d?)\.){3}(1\d\d|2[0-4]\d|25[0-5]|\d\d?)$"


def marks_of(parts: Sequence[pa.Array]) -> Marks | None:
    """Those of a sampled column of text, if all of its cells are numbers in just one way."""
    if not parts or not all(map(_starts_like_number, parts[0][:20].drop_null().to_pylist())):
        return None
    texts = pc.utf8_trim(pa.concat_arrays(parts).drop_null(), " ")
    for marks, proof in _READINGS.items():
        grouped = texts.filter(_is_grouped(texts, marks))
        if not pc.match_substring_regex(grouped, proof).true_count:
            continue
        classes = cells.classes_of(ungrouped(texts, marks), style_for(marks))
        addresses = pc.match_substring_regex(grouped, _ADDRESS).true_count == len(grouped)
        if np.isin(classes, (cells.EMPTY, cells.MARKER, cells.INT, cells.FLOAT)).all() and not addresses:
            return marks
    return None


def ungrouped(texts: pa.Array, marks: Marks) -> pa.Array:
    """To be read in `style_for` them."""
    return pc.if_else(
        _is_grouped(texts, marks), pc.replace_substring_regex(texts, _GROUPING[marks[0]], ""), texts
    )


def style_for(marks: Marks) -> cells.Style:
    return cells.Style(marks[1])


def _is_grouped(texts: pa.Array, marks: Marks) -> pa.Array:
    pattern = rf"^ *[-+]?[1-9]\d?\d?({_GROUPING[marks[0]]}\d\d\d)+({_GROUPING[marks[1]]}\d*)? *$"
    return pc.match_substring_regex(texts, pattern)


def _starts_like_number(text: str) -> bool:
    return len(text) < 10 or text.lstrip(" +-")[:1].isdigit()
