"""Warnings about rows that can be converted as they are, and probably not as the user means."""

import re
import shlex
from collections.abc import Container, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from tfshard.core.sources.downloads.files import is_address, without_query
from tfshard.core.sources.images.names import has_input_name
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.column_types import Kind
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.rows import Rows, shown
from tfshard.core.sources.tables.schema import Schema

_LOOKED_AT = 2_000
_WARNED = 5
_NUMBER_LIKE = re.compile(r"[(+\u2212-]?[$€£¥]?\s?[\u2212-]?\d[\d.,'\u2019\s]*[%$€£)-]?")
_DRESSED = re.compile(r".*[%$€£¥\u2212)].*|-?\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?")
_PLAIN = "Save plain ones, or convert them with a --step."
TOTAL = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt", re.IGNORECASE)


def nearly_numbers(schema: Schema, sample: Sequence[tuple[Input, Rows]], flags: Container[str]) -> list[str]:
    """`flags` are those that the format takes."""
    warnings = []
    for name in schema.columns.kept:
        # Text in Parquet or in a DataFrame is text on purpose.
        if schema.kind_of(name) != "text" or name in schema.wanted.loose or schema.format.unit == "row":
            continue
        parts = [rows.columns[name] for _, rows in sample if name in rows.columns]
        if parts and (advice := _advice(name, parts, sample[0][1].style, flags)):
            warnings.append(f'"{name}" is stored as text, because {advice}')
    return warnings[:_WARNED]


def _is_file_address(text: str) -> bool:
    return is_address(text) and (has_input_name(text) or has_input_name(without_query(text)))


def web_addresses(schema: Schema, sample: Sequence[tuple[Input, Rows]]) -> list[str]:
    for name in schema.columns.kept if sample else ():
        column = sample[0][1].columns.get(name)
        cells = (
            column[:20].drop_null().to_pylist()
            if column is not None and schema.kind_of(name) == "text"
            else []
        )
        if cells and sum(_is_file_address(str(cell)) for cell in cells) * 2 > len(cells):
            return [
                f'"{name}" holds the web addresses of files, and is stored as text. To fetch them, give --download.'
            ]
    return []


def total_rows(sample: Sequence[tuple[Input, Rows]]) -> list[str]:
    lasts = {input: next(iter(rows.columns.values())) for input, rows in sample if len(rows.columns) > 1}
    return [
        f"the last row of {input.key} starts with {shown(last)}, and became a record. If it is a total, delete it."
        for input, column in lasts.items()
        if len(column) and isinstance(last := column[-1].as_py(), str) and TOTAL.fullmatch(last.strip())
    ][:_WARNED]


def one_object(schema: Schema, sample: Sequence[tuple[Input, Rows]]) -> list[str]:
    """As in {"data": [...]}, which holds rows and is itself only one."""
    lists = list(_lists_of_objects(schema.kinds))
    alone = sum(rows.count for _, rows in sample) == 1 and len(sample) == 1 and not schema.format.options.rows
    if schema.format.sparse and lists and alone:
        return [
            f'the whole file is one object, and so one record. If its rows are in "{lists[0]}", '
            f"give --rows {shlex.quote(lists[0])}."
        ]
    return []


def _lists_of_objects(kinds: Mapping[str, Kind]) -> Iterator[str]:
    for name, kind in kinds.items():
        if isinstance(kind, dict):
            yield from (f"{name}/{inner}" for inner in _lists_of_objects(kind))
        elif isinstance(kind, list) and isinstance(kind[0], dict):
            yield name


def _advice(name: str, parts: list[pa.Array], style: cells.Style, flags: Container[str]) -> str | None:
    first = parts[0][:20].drop_null().to_pylist()
    if sum(bool(_NUMBER_LIKE.fullmatch(each.strip())) for each in first) * 2 < len(first):
        return None
    texts = pa.concat_arrays(parts)
    classes = cells.classes_of(texts, style)
    counts = np.bincount(classes, minlength=cells.TEXT + 1)
    unfit = (classes == cells.TEXT) | (classes == cells.BOOL)
    others = texts.take(
        np.flatnonzero(unfit if unfit.any() else classes == cells.MARKER)[:_LOOKED_AT]
    ).to_pylist()
    if not others or counts[cells.CODE]:
        return None
    for marks in (cells.Style(",", "."), cells.Style(".", ",")):
        if set(cells.classes_of(pa.array(others), marks).tolist()) <= {cells.INT, cells.FLOAT}:
            way_out = "Give --decimal comma or --decimal point." if "--decimal" in flags else _PLAIN
            return f"{shown(others[0])} has more than one reading. {way_out}"
    dressed = [each for each in others if _DRESSED.fullmatch(each.strip())]
    if dressed and all(_NUMBER_LIKE.fullmatch(each.strip()) for each in others):
        return f"{shown(dressed[0])} is not a plain number. {_PLAIN}"
    if counts[cells.INT] + counts[cells.FLOAT] >= max(2 * len(set(others)), counts[cells.TEXT]):
        missing = "If that means no value, name it with --missing; " * ("--missing" in flags)
        return f"{shown(others[0])} is among its numbers. {missing}--type {name}=float rejects such rows."
    return None
