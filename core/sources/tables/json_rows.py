"""JSON Lines, a JSON array of objects, or objects one after another.

A run whose every line fits the kinds that are known is parsed at once: by a kernel if it is flat, or else by Arrow.
Any other run is read line by line.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json

from tfshard.core.base.errors import DataError
from tfshard.core.records.nested import true_at, whole
from tfshard.core.sources.tables import _parsers, cells
from tfshard.core.sources.tables.byte_ranges import Dialect, Layout, data_of
from tfshard.core.sources.tables.column_types import (
    Kind,
    Spelled,
    arrow_type,
    kind_of_value,
    value_as,
    wider,
    with_leaf,
)
from tfshard.core.sources.tables.json_paths import list_under
from tfshard.core.sources.tables.lines import Lines, lines_of
from tfshard.core.sources.tables.rows import Rows, Run, Wanted, Widening, shown
from tfshard.core.sources.tables.text_file import Blocks, TextFile
from tfshard.core.storage import File

_FLAT = cells.NATIVE | {"text": cells.TEXT}
# A name with one of these is not spelled in a file as it is.
_ESCAPED = re.compile('["\\\\\0-\x1f\ud800-\udfff]')


@dataclass(frozen=True)
class _Items(Layout):
    """JSON that is not one object a line, read as if it were."""

    array: bool = True
    path: str | None = None

    @property
    def seekable(self) -> bool:
        return False

    def blocks(self, size: int) -> Blocks:
        items = _parsers.JsonItems(self.array)
        blocks = self.text.blocks(size)
        for block, reached in list_under(blocks, self.path, self.text.file.path) if self.path else blocks:
            yield items.rewrite(block), reached
        if not items.closed:
            raise DataError(
                f"{self.text.file.path} ends in the middle of its JSON. It is cut short, or a bracket or a "
                "quote is missing."
            )


@dataclass(frozen=True)
class JsonRows(Lines):
    """`items`: the source's first file is not JSON Lines, so a row's place is not a line."""

    typed: ClassVar[bool] = True
    sparse: ClassVar[bool] = True

    items: bool = False

    @property
    def unit(self) -> str:
        return "item" if self.items else "line"

    def layout(self, file: File) -> Layout:
        text, head = TextFile.open(file, self.options.encoding)
        if self.options.rows:
            return _Items(text, Dialect(), path=self.options.rows)
        if self.options.skip_rows or is_json_lines(head):
            return super().layout(file)
        return _Items(text, Dialect(), array=head.lstrip().startswith(b"["))

    def following(self, run: Run) -> "JsonRows":
        return JsonRows(self.options, isinstance(run.layout, _Items))

    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        # Each way of parsing needs the bytes.
        run = replace(run, data=data_of(run))
        if flat := _flat_rows(run, wanted):
            yield flat
            return
        rows = lines_of(run)
        lines = rows.columns.pop("text")
        offsets, data = np.frombuffer(lines.buffers()[1], np.int32, len(lines) + 1), lines.buffers()[2]
        plain = np.diff(offsets).all() and (np.frombuffer(data, np.uint8)[offsets[:-1]] == ord("{")).all()
        if not plain:
            lines = pc.utf8_trim(lines, " \t\r\ufeff")
            filled = true_at(pc.not_equal(lines, ""))
            rows.repairs["blank rows skipped"] = (len(lines) - len(filled)) * (
                not isinstance(run.layout, _Items)
            )
            lines, rows.numbers = lines.take(filled), rows.numbers[filled]
            plain = pc.all(pc.starts_with(lines, "{")).as_py()
        if not (plain and not rows.rejects and _at_once(data_of(run), rows, wanted)):
            _line_by_line(lines.to_pylist(), rows, wanted)
        yield rows


def is_json_lines(head: bytes) -> bool:
    """An array, and an object that is spread over lines, are not."""
    lines = [line for line in map(bytes.strip, head[:20_000].splitlines()) if line][:2]
    if not lines or not lines[0].startswith((b"[", b"{")):
        return True
    if lines[0].startswith(b"["):
        return len(lines) == 2 and lines[0].endswith(b"]") and lines[1].startswith(b"{")
    return (
        len(lines) == 1
        or lines[0].endswith(b"}")
        or (lines[0] != b"{" and lines[1].startswith(b'{"') and not lines[0].endswith((b"[", b",")))
    )


def _flat_rows(run: Run, wanted: Wanted) -> Rows | None:
    names = list(wanted.kinds)
    kinds: list[Any] = [_FLAT.get(kind) if isinstance(kind, str) else None for kind in wanted.kinds.values()]
    if not names or None in kinds or run.layout.dialect.lone_cr or _ESCAPED.search("".join(names)):
        return None
    kinds = [cells.SKIP if name in wanted.skipped else kind for name, kind in zip(names, kinds, strict=True)]
    if not (parsed := _parsers.parse_flat_objects(data_of(run), [name.encode() for name in names], kinds)):
        return None
    count, filled = parsed
    columns = {
        name: cells.parsed_column(kind, count, *column)
        for name, kind, column in zip(names, kinds, filled, strict=True)
        if kind != cells.SKIP
    }
    return Rows(columns, np.arange(count) + run.number, warnings=run.layout.text.warnings)


def _at_once(data: Any, rows: Rows, wanted: Wanted) -> bool:
    kinds = {
        name: kind for name, kind in wanted.kinds.items() if not (wanted.closed and name in wanted.skipped)
    }
    schema = pa.schema([(name, arrow_type(kind)) for name, kind in kinds.items()])
    try:
        table = pyarrow.json.read_json(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.json.ReadOptions(use_threads=False, block_size=len(data) + 1),
            pyarrow.json.ParseOptions(
                schema, unexpected_field_behavior="ignore" if wanted.closed else "error"
            ),
        )
        table.validate(full=True)
    except pa.ArrowException:
        return False
    if not kinds or table.num_rows != len(rows.numbers):
        return False
    rows.columns = {name: whole(table[name]) for name in kinds if name not in wanted.skipped}
    return True


def _line_by_line(lines: list[str], rows: Rows, wanted: Wanted) -> None:
    objects, failures = [], {}
    for at, line in enumerate(lines):
        try:
            objects.append(_object(line))
        except (ValueError, RecursionError) as error:
            cause = (
                f"{error.msg} at character {error.pos + 1}"
                if isinstance(error, json.JSONDecodeError)
                else error
            )
            failures[at] = "bad JSON", f"{cause}: {shown(line)}"
    rows.reject(failures)
    sound = [line for at, line in enumerate(lines) if at not in failures]
    exact: list[dict[str, Any]] = []
    for name in dict.fromkeys([*(name for each in objects for name in each), *wanted.kinds]):
        kind = needed = wanted.kind(name)
        if kind is None:
            continue
        values = [each.get(name) for each in objects]
        for at, value in enumerate(values):
            if (next_kind := wider(needed, kind_of_value(value))) != needed:
                needed, widening = (
                    next_kind,
                    Widening(next_kind, int(rows.numbers[at]), value_as(value, "text")),
                )
        if needed != kind and name in wanted.loose:
            needed = with_leaf(needed, "text")
        elif needed != kind:
            rows.widenings[name] = widening
        rows.columns[name] = pa.array([value_as(value, needed) for value in values], arrow_type(needed))
        if _has_respelled_numbers(values, needed):
            exact = exact or [_EXACT.decode(line.removesuffix(",")) for line in sound]
            rows.hashed_as[name] = rows.columns[name]
            rows.columns[name] = pa.array(
                [value_as(each.get(name), needed) for each in exact], arrow_type(needed)
            )


def parse_exactly(text: str) -> Any:
    """Decimals keep their digits, for `value_as`."""
    return _EXACT.decode(text)


def _has_respelled_numbers(values: list[Any], kind: Kind) -> bool:
    """Whether a value that is not text goes into text, where Python's spelling of a number would be stored."""
    return "string" in str(arrow_type(kind)) and not all(isinstance(value, str | None) for value in values)


def _object(line: str) -> dict[str, Any]:
    value = _DECODER.decode(line.removesuffix(","))
    if not isinstance(value, dict):
        raise ValueError("a row must be an object, in braces")
    if "\\ud" in line or "\\uD" in line:
        try:
            json.dumps(value, ensure_ascii=False).encode()
        except UnicodeError:
            raise ValueError("it has half of a surrogate pair, which is no character") from None
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    value = dict(pairs)
    if len(value) < len(pairs):
        raise ValueError("an object has the same key twice")
    return value


_DECODER = json.JSONDecoder(object_pairs_hook=_without_repeats)
_EXACT = json.JSONDecoder(
    parse_float=Spelled, parse_int=lambda text: Spelled(text) if text == "-0" else int(text)
)
