"""Rows that each hold an image with all its boxes, or one box of an image."""

import ast
import functools
import heapq
import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.hashing import digest, hash_texts
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import position_of
from tfshard.core.index.label_map import told_apart
from tfshard.core.index.listing import Listed
from tfshard.core.index.numbering import Declared
from tfshard.core.sources.annotations.entries import (
    BAD_ANNOTATION,
    Annotation,
    Document,
    Entries,
    Entry,
    Scan,
    pack,
    stated_size,
    unflagged,
)
from tfshard.core.sources.annotations.extras import with_typed_extras
from tfshard.core.sources.annotations.files import lines_in
from tfshard.core.sources.annotations.image_finder import with_images
from tfshard.core.sources.annotations.keys import ONE_CLASS, Keys, given_keys, keys_of
from tfshard.core.sources.annotations.rows import Rows, Table, rows_of
from tfshard.core.sources.images.names import file_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage.parts import Held

Row = dict[str, Any]
_Numbered = tuple[int, Sequence[Any], Any]
"""A row's number, its cells, and what decides its split in place of one of them."""

_INTEGER = re.compile(r"0|[1-9][0-9]{0,17}")
_FIRST_ROWS = 1000
_FULL_TURN = 6.2832


@dataclass
class _Seen:
    """Of one table's rows.

    Attributes:
        columns: Where each first occurs, for their order.
        lists: For each column, the first row that has a list in it.
        first: The numbers of the first rows.
        nested: The columns that hold lists of lists.
        large: Those that hold a whole number or one above a full turn, as an angle in radians is not.
    """

    columns: dict[str, tuple[int, int]] = field(default_factory=dict)
    filled: set[str] = field(default_factory=set)
    lists: dict[str, int] = field(default_factory=dict)
    first: list[int] = field(default_factory=list)
    broken: list[int | None] = field(default_factory=list)
    nested: set[str] = field(default_factory=set)
    large: set[str] = field(default_factory=set)


class _Plan(NamedTuple):
    """How to read one table. `of_boxes` and `of_images` are the columns that play no role."""

    table: Table
    columns: list[str]
    keys: Keys
    by_box: bool
    of_boxes: list[str]
    of_images: list[str]
    split_key: str


def scan(listed: Listed, settings: SourceSettings) -> Scan:
    rows, tables = rows_of(listed, settings)
    seen = rows.map(_seen).summary(_merged)
    plans = tables.map(lambda own, seen: [_plan(t, seen.get(at), settings) for at, t in enumerate(own)], seen)
    boxes = rows.map(_by_image, plans).plus(plans.flow(_on_broken_lines, seen)).grouped()
    entries = rows.map(_single_rows, plans).plus(boxes.map(_grouped_rows, plans))
    homes = tables.map(lambda own: [each.home for each in own])
    entries, notes = with_typed_extras(with_images(entries, homes, listed, settings))
    return entries, plans.map(lambda own, notes: functools.partial(_documents, own, notes, settings), notes)


def _seen(rows: Rows) -> Iterator[dict[int, _Seen]]:
    seen = _Seen(first=list(rows.numbers[:_FIRST_ROWS]), broken=list(rows.broken))
    for at, (name, cells) in enumerate(rows.columns.items() if rows.numbers else ()):
        seen.columns[name] = rows.numbers[0], at
        if any(cell is not None for cell in cells):
            seen.filled.add(name)
        lists = (
            n for n, cell in zip(seen.first, cells, strict=False) if isinstance(_parsed(cell), list | tuple)
        )
        if number := next(lists, None):
            seen.lists[name] = number
            if any(
                isinstance(each := _parsed(c), list | tuple) and each and isinstance(each[0], list | tuple)
                for c in cells
            ):
                seen.nested.add(name)
        if name.lower() in ("angle", "rotation"):
            values = (
                each
                for cell in map(_parsed, cells)
                for each in (cell if isinstance(cell, list | tuple) else [cell])
            )
            if any(
                isinstance(each, int | float) and each and (abs(each) > _FULL_TURN or each % 1 == 0)
                for each in values
            ):
                seen.large.add(name)
    yield {rows.document: seen}


def _merged(parts: list[dict[int, _Seen]]) -> dict[int, _Seen]:
    merged: dict[int, _Seen] = {}
    for document, seen in (pair for part in parts for pair in part.items()):
        total = merged.setdefault(document, _Seen())
        total.columns |= {name: min(at, total.columns.get(name, at)) for name, at in seen.columns.items()}
        total.lists |= {name: min(at, total.lists.get(name, at)) for name, at in seen.lists.items()}
        total.first = heapq.nsmallest(_FIRST_ROWS, total.first + seen.first)
        total.filled |= seen.filled
        total.nested |= seen.nested
        total.large |= seen.large
        total.broken += seen.broken
    return merged


def _plan(table: Table, seen: _Seen | None, settings: SourceSettings) -> _Plan:
    if not (seen and seen.first):
        raise DataError(f"{table.path} has no rows that can be read. Check the source.")
    columns, splits = sorted(seen.columns, key=seen.columns.__getitem__), settings.splits
    keys = keys_of(columns, settings, table.path)
    # A row for each box has a single class in it, where a row for each image has a list.
    by_box = (
        seen.lists.get(keys.of["class_ids"]) not in seen.first
        if "class_ids" in keys.of
        else keys.boxes[0] not in seen.nested
    )
    if (angle := keys.of.get("angle")) and "angle" not in given_keys(settings) and angle not in seen.large:
        keys = replace(
            keys, of={("radians" if role == "angle" else role): key for role, key in keys.of.items()}
        )
    extras = [name for name in columns if name not in keys.taken and name in seen.filled]
    splitting = splits.split_column, splits.key, splits.group_by
    of_boxes = [name for name in extras if by_box and name not in splitting]
    of_images = [name for name in extras if name not in of_boxes]
    return _Plan(table, columns, keys, by_box, of_boxes, of_images, splits.key or splits.group_by or "")


def _numbered(rows: Rows, plan: _Plan) -> list[_Numbered]:
    nothing = [None] * len(rows.numbers)
    cells = zip(*(rows.columns.get(name, nothing) for name in plan.columns), strict=True)
    return list(zip(rows.numbers, cells, rows.hashed_as.get(plan.split_key, nothing), strict=True))


def _single_rows(rows: Rows, plans: Sequence[_Plan]) -> Iterator[Entries]:
    batch, document, plan = Entries(), rows.document, plans[rows.document]
    for row in () if plan.by_box else _numbered(rows, plan):
        _add_entry(batch, document, plan, [row], None)
    for number, why in rows.broken.items():
        entry = Entry("", plan.table.path, document, position_of(document, 1, number or 0), number=number)
        entry.split, entry.problem = plan.table.split, why
        batch.entries.append(entry)
    yield batch


def _by_image(rows: Rows, plans: Sequence[_Plan]) -> Iterator[pa.Table]:
    document, plan = rows.document, plans[rows.document]
    if plan.by_box:
        at, groups = plan.columns.index(plan.keys.of["image_path"]), defaultdict(list)
        for row in _numbered(rows, plan):
            groups[
                f"{document} {row[0]}" if row[1][at] is None else f"{document}/{_image_key(row[1][at])}"
            ].append(row)
        yield keyed(hash_texts(groups), ((document, group) for group in groups.values()))


def _on_broken_lines(plans: Sequence[_Plan], seen: dict[int, _Seen]) -> Iterator[pa.Table]:
    """Whatever may be a cell of such a line. The delimiter is not known here, so every usual one cuts."""
    for document, (table, _, _, by_box, *_) in enumerate(plans):
        broken = set(seen[document].broken)
        for lines in (
            lines_in(table.file) if table.file and table.unit == "line" and by_box and broken else ()
        ):
            cells = {
                f"{document}/{cell.strip()}": number
                for number, line in lines
                if number in broken
                for cell in (*re.split(r'[,;|\t"]', line), *line.split('"'), *line.split())
            }
            yield keyed(hash_texts(cells), cells.values())


def _grouped_rows(table: pa.Table, plans: Sequence[_Plan]) -> Iterator[Entries]:
    batch = Entries()
    for values in values_by_hash(table):
        if parts := [value for value in values if isinstance(value, tuple)]:
            document, rows = parts[0][0], sorted((r for _, own in parts for r in own), key=lambda row: row[0])
            broken = max((value for value in values if isinstance(value, int)), default=None)
            _add_entry(batch, document, plans[document], rows, broken)
    yield batch


def _add_entry(
    batch: Entries, document: int, plan: _Plan, rows: Sequence[_Numbered], broken: int | None
) -> None:
    """`broken` is a line that cannot be read, and that names the same image."""
    (first, _, hashed_as), keys = rows[0], plan.keys
    group = [dict(zip(plan.columns, cells, strict=True)) for _, cells, _ in rows]
    entry = Entry("", plan.table.path, document, position_of(document, 0, first), number=first)
    annotations: list[Annotation] = []
    boxed: list[Row] = []
    try:
        _set_image(entry, group[0][keys.of["image_path"]])
        for (entry.number, _, _), row in zip(rows, group, strict=True):
            found = _annotations(row, keys, plan.table.class_names.get(keys.of.get("class_ids", ""), ()))
            annotations += found
            boxed += [row] * len(found)
        entry.number = first
        if broken:
            raise ValueError(f"{entry.name} would lack the box on line {broken}, which cannot be read")
        _describe(entry, group, keys, plan.of_images)
    except ValueError as error:
        entry.problem, annotations, boxed = Rejected(BAD_ANNOTATION, str(error)), [], []
    entry.split, entry.hashed_as = plan.table.split, None if hashed_as is None else str(hashed_as)
    entry.packed = pack(annotations)
    entry.columns = {name: [row[name] for row in boxed] for name in plan.of_boxes} or None
    batch.count_objects(annotations)
    batch.entries.append(entry)


def _documents(
    plans: Sequence[_Plan], notes: list[str], settings: SourceSettings, counts: Counts, remarks: Remarks
) -> list[Document]:
    remarks.notes += [note for plan in plans for note in plan.table.notes] + notes
    used, classes = counts.of("used"), Declared()
    if all(map(_INTEGER.fullmatch, used)):
        classes = Declared({name: int(name) for name in sorted(used, key=int)}, unnamed=True)
    documents = []
    for table, _, keys, *_ in plans:
        remarks.warnings += _assumptions(keys, settings, bool(counts["turned"]))
        names = table.class_names.get(keys.of.get("class_ids", ""))
        own = (
            Declared(told_apart((name, at) for at, name in enumerate(names)), from_zero=True)
            if names
            else classes
        )
        documents.append(Document(table.path, keys.box_format, own, table.unit))
    return documents


def _assumptions(keys: Keys, settings: SourceSettings, turned: bool) -> Iterator[str]:
    given = given_keys(settings)
    if keys.assumed and not settings.detection.box_format:
        yield f'"{keys.boxes[0]}" was read as xywh, as COCO has it. If it holds corners, give --box-format xyxy.'
    if "class_ids" not in {*keys.of, *given}:
        yield (
            f'no column names a class, so every box is of the class "{ONE_CLASS}". If one does, give it as --label. '
            f"For another name, give --rename-classes {ONE_CLASS}=NAME."
        )
    for role, other, unit in (("angle", "radians", "degrees"), ("radians", "angle", "radians")):
        if turned and (key := keys.of.get(role)) and role not in given:
            yield (
                f'"{key}" was read as how far each box is turned clockwise, in {unit}. For the other unit, give '
                f"--annotation-keys {other}={key}, and if it is no such angle, --annotation-keys angle=none."
            )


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


def _annotations(row: Row, keys: Keys, names: Sequence[str]) -> list[Annotation]:
    """`names` are those that the file gives to the numbers of its classes."""
    labels = _parsed(row[keys.of["class_ids"]]) if "class_ids" in keys.of else ONE_CLASS
    cells = [_parsed(row[key]) for key in keys.boxes]
    listed = isinstance(labels, list | tuple)
    if labels is None and all(not cell for cell in cells):
        return []
    boxes = _boxes(cells)
    if not listed:
        labels = [labels] * len(boxes)
    if len(labels) != len(boxes):
        raise ValueError(f"{len(boxes)} boxes, and {len(labels)} classes for them")
    labels = [names[each] if isinstance(each, int) and 0 <= each < len(names) else each for each in labels]
    annotations = [
        Annotation(_label(label), box)
        if len(box) == 4
        else Annotation(_label(label), segmentation=[box], cornered=True)
        for label, box in zip(labels, boxes, strict=True)
    ]
    for role in keys.of.keys() & {"angle", "radians"} if annotations else ():
        for annotation, angle in zip(annotations, _angles(row[keys.of[role]], len(boxes)), strict=True):
            annotation.angle = (math.degrees(angle) if role == "radians" else angle) % 360 or None
    if annotations and "keypoints" in keys.of and (points := _parsed(row[keys.of["keypoints"]])):
        for annotation, flat in zip(annotations, _keypoints(points, len(annotations)), strict=True):
            annotation.keypoints = flat
    return annotations


def _boxes(cells: list[Any]) -> list[list[float]]:
    """Four numbers each, or eight for the corners of a turned one."""
    if all(cell is None for cell in cells):
        return []
    first = cells[0]
    if len(cells) == 1 and isinstance(first, str):
        first = [re.findall(r"[^\s,\[\]()]+", box) for box in re.split(r"[;|]", first) if box.strip()]
    try:
        values = np.array(cells, np.float64).T if len(cells) > 1 else np.array(first, np.float64)
        values = values.reshape(-1, 8) if values.shape[-2:] == (4, 2) else values
        if values.size and (
            values.shape[-1:] not in ((4,), (8,)) or values.ndim > 2 or not np.isfinite(values).all()
        ):
            raise ValueError
    except (ValueError, TypeError, OverflowError):
        raise ValueError(
            f"a box needs four numbers, not {str(cells if len(cells) > 1 else cells[0])[:80]}"
        ) from None
    return values.reshape(-1, values.shape[-1] or 4).tolist()


def _angles(cell: Any, count: int) -> list[float]:
    try:
        return np.nan_to_num(
            np.broadcast_to(np.array(_parsed(cell), np.float64), count), posinf=0, neginf=0
        ).tolist()
    except (ValueError, TypeError):
        raise ValueError(
            f"{str(cell)[:80]} is no angle; to keep it as it is, give --annotation-keys angle=none"
        ) from None


def _keypoints(points: Any, count: int) -> list[list[float]]:
    """From (objects, points, 2 or 3), or from COCO's flat x, y, visibility for each object."""
    try:
        values = np.array(points, np.float64)
        if values.ndim == 3 and values.shape[2] == 2:
            values = np.array([[unflagged(*point) for point in own] for own in values.tolist()])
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


def _set_image(entry: Entry, cell: Any) -> None:
    """Hugging Face keeps an image in a dict of its bytes and its path."""
    if isinstance(cell, dict) and isinstance(cell.get("bytes"), bytes):
        entry.name = file_name(str(cell.get("path") or "")) or f"row {entry.number}"
        entry.file = Held.of(cell["bytes"], entry.name)
    else:
        entry.name = _path(cell.get("path") if isinstance(cell, dict) else cell)


def _image_key(cell: Any) -> str:
    return digest(repr(cell)) if isinstance(cell, dict) else str(cell)


def _path(value: Any) -> str:
    if isinstance(value, int | np.integer):
        return str(value)
    if not isinstance(value, str | os.PathLike) or not value:
        raise ValueError(
            "it names no image" if value is None else f"the image must be a path, not {type(value).__name__}"
        )
    return os.fsdecode(value)
