"""A list of images whose columns seem to be boxes, and the flags that would read them as that."""

import re
import shlex
from collections.abc import Collection
from typing import Any

from tfshard.core.sources.images.image_table import ImageTable, words_of

_UNNAMED = re.compile(r"column\d+")
_FOUR_NUMBERS = re.compile(r"[\[(\s]*(-?\d+(\.\d*)?[\s,]+){3}-?\d+(\.\d*)?[\])\s]*([;,\[(\s].*)?", re.DOTALL)
_BOX_WORDS = {"bbox", "box", "boxe", "bboxe", "bndbox", "rect"}
_SIZED = (
    ("x", "y", "w", "h"),
    ("x", "y", "width", "height"),
    ("left", "top", "width", "height"),
    ("xmin", "ymin", "w", "h"),
)
_CENTRED = (("cx", "cy", "w", "h"), ("xcenter", "ycenter", "width", "height"), ("xc", "yc", "w", "h"))


def box_warnings(table: ImageTable, image: str, labels: Collection[str]) -> list[str]:
    others = [column for column in table.columns if column != image]
    numeric = [
        c
        for c in others
        if (cells := table.columns[c])
        and any(map(_is_number, cells))
        and all(cell is None or _is_number(cell) for cell in cells)
    ]
    found = (
        _without_header(table, image, numeric)
        or _by_name(table, image, numeric)
        or _in_one_cell(table, image, labels)
    )
    if found is None:
        return []
    columns, flags = found
    return [
        f"what may be boxes in {', '.join(columns)} was stored as plain values. "
        f"To read boxes, give {shlex.join(flags)}."
    ]


def _is_number(cell: Any) -> bool:
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def _without_header(table: ImageTable, image: str, numeric: list[str]) -> tuple[list[str], list[str]] | None:
    columns = list(table.columns)
    if not all(map(_UNNAMED.fullmatch, columns)):
        return None
    fours = [
        columns[at : at + 4] for at in range(len(columns) - 3) if set(columns[at : at + 4]) <= set(numeric)
    ]
    if not fours:
        return None
    ordered = [four for four in fours if _are_corners(table, four)]
    four = (ordered or fours)[-1]
    named = dict(zip(four, ("xmin", "ymin", "xmax", "ymax") if ordered else _SIZED[0], strict=True)) | {
        image: "filename"
    }
    rest = [column for column in columns if column not in named]
    if label := next((column for column in rest if column not in numeric), rest[-1] if rest else None):
        named[label] = "class"
    flags = ["--format", "boxes", "--names", ",".join(named.get(column, column) for column in columns)]
    return four, flags + (
        [] if ordered else ["--annotation-keys", "gt_boxes=x,y,w,h", "--box-format", "xywh"]
    )


def _are_corners(table: ImageTable, four: list[str]) -> bool:
    rows = [row for row in zip(*(table.columns[column] for column in four), strict=True) if None not in row]
    return bool(rows) and sum(row[2] > row[0] and row[3] > row[1] for row in rows) >= 0.9 * len(rows)


def _by_name(table: ImageTable, image: str, numeric: list[str]) -> tuple[list[str], list[str]] | None:
    plain = {re.sub(r"^(bbox|box)|[\W_]", "", column.lower()): column for column in numeric}
    for names in (*_SIZED, *_CENTRED):
        if plain.keys() >= set(names):
            four = [plain[name] for name in names]
            relative = all(
                cell is None or abs(cell) <= 1 for column in four for cell in table.columns[column]
            )
            form = "rel_" * relative + "center_" * (names in _CENTRED) + "xywh"
            return four, [
                "--annotation-keys",
                f"image_path={image},gt_boxes={','.join(four)}",
                "--box-format",
                form,
            ]
    return None


def _in_one_cell(
    table: ImageTable, image: str, labels: Collection[str]
) -> tuple[list[str], list[str]] | None:
    for column in table.columns:
        cells = table.sample(column)
        inner = next(
            (k for cell in cells[:1] if isinstance(cell, dict) for k in cell if _BOX_WORDS & {*words_of(k)}),
            None,
        )
        named = _BOX_WORDS & {*words_of(column)}
        spelled = bool(cells) and all(
            isinstance(cell, str) and _FOUR_NUMBERS.fullmatch(cell) for cell in cells
        )
        if (
            inner
            or (named and any(not _is_number(cell) for cell in cells))
            or (spelled and column not in labels)
        ):
            key = f"{column}/{inner}" if inner else column
            return [key], ["--annotation-keys", f"image_path={image},gt_boxes={key}", "--box-format", "xywh"]
    return None
