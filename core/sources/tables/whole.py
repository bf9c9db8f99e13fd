"""Tables that describe other files, such as lists of labels or of boxes: their first rows, or all of them."""

import contextlib
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import TfshardError, UsageError
from tfshard.core.index.flow import Flow, Summary, report
from tfshard.core.records.arrow_types import class_names
from tfshard.core.records.batch import Reject
from tfshard.core.sources.tables.column_types import Kind, wider
from tfshard.core.sources.tables.delimited import Delimited
from tfshard.core.sources.tables.diagnostics import TOTAL
from tfshard.core.sources.tables.formats import FORMATS, format_of, named_format
from tfshard.core.sources.tables.names import chosen
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Format, Rows, Run, Wanted, shown
from tfshard.core.storage import File

BATCH_ROWS = 4096
_PEEKED_ROWS = 100
_PEEKED_BYTES = 32_000
_LONGEST_PEEKED_ROW = 1_000_000


class TableFile(NamedTuple):
    file: File
    options: TableOptions


@dataclass(frozen=True)
class TableInfo:
    """What all the rows of one file show.

    Attributes:
        kinds: Of every column, in order.
        rows: How many could be read.
        unit: What the numbers of its rows count.
        notes: What was detected, for the summary.
    """

    file: File
    kinds: dict[str, Kind]
    rows: int
    unit: str
    notes: list[str]


@dataclass(frozen=True)
class TableBatch:
    """Consecutive rows of the file at `source`, with all of its columns. It may have rejects only, or nothing.

    Attributes:
        numbers: The line or row of each row, from 1; `unit` says which.
        hashed_as: As in `Rows`. Where a batch lacks a column here, the column itself serves.
        spelled: If asked for, cells as they are written: all of delimited text, and of JSON the decimals that
            --type wants as text.
    """

    source: int
    file: File
    unit: str
    table: pa.Table
    numbers: NDArray[np.int64]
    rejects: list[Reject]
    hashed_as: dict[str, list[Any]]
    spelled: pa.Table


class _Task(NamedTuple):
    """`kinds` are those of the file's first rows, with which most runs are read at the first attempt."""

    source: int
    format: Format
    run: Run
    kinds: dict[str, Kind]


class _Seen(NamedTuple):
    """Of one file. `shapes` has each distinct answer of a run, as JSON, with the first place that gave it."""

    rows: int
    shapes: dict[str, tuple[int, int]]
    about: tuple[str, list[str]] | None = None


class TableTop(NamedTuple):
    """`header`: the file names its columns. Otherwise --names did, or they are column1, column2, ..."""

    table: pa.Table
    numbers: NDArray[np.int64]
    header: bool


def is_table(file: File) -> bool:
    """By its name alone."""
    return named_format(file) not in (None, "libsvm")


def read_tables(
    files: Summary[Sequence[TableFile]], *, spelled: bool = False
) -> tuple[Flow[TableBatch], Summary[list[TableInfo]]]:
    """Has the workers read these files, each with column kinds of its own that hold all of its rows.

        batches, infos = read_tables(listed.sample.map(lambda listings: [TableFile(file, options), ...]))

    A batch's `source` is its file's place in both lists, so `(source, number)` gives the order of the rows. The
    flow may be used more than once without being kept: it then parses the text again, which is quick.
    Plain text is read as delimited too.
    """
    tasks = files.flow(enumerate).spread().map(_cut).spread()
    infos = tasks.map(_surveyed).summary(_merged).map(_infos, files)
    return tasks.map(lambda task, known: _batches(task, known[task.source], spelled), infos), infos


def peek(file: File, options: TableOptions) -> TableTop | None:
    """The first rows; None if the file is no table."""
    try:
        format = _format(file, replace(options, max_record_size=_LONGEST_PEEKED_ROW))
        run = next(format.probes(file, _PEEKED_BYTES))
        rows = next(format.read(run, Wanted())).first(_PEEKED_ROWS)
    except TfshardError:
        return None
    header = run.layout.top.header if isinstance(format, Delimited) else True
    return TableTop(pa.table(rows.columns), rows.numbers, header)


def names_in(file: File) -> dict[str, list[str]]:
    """What the numbers in its ClassLabel columns stand for."""
    name = named_format(file)
    schema = FORMATS[name](TableOptions()).schema_of(file) if name in ("parquet", "arrow") else None
    return class_names(schema) if schema else {}


def _format(file: File, options: TableOptions) -> Format:
    name = format_of(file, options)
    if name is None:
        raise UsageError(f"{file.path} is not a table. Give CSV, TSV, JSON, Parquet or Arrow.")
    return FORMATS["csv" if name == "text" else name](options)


def _cut(given: tuple[int, TableFile]) -> Iterator[_Task]:
    source, (file, options) = given
    format = _format(file, options)
    runs = format.runs(file)
    first = next(runs)
    yield _Task(source, format, first, {})
    kinds = None
    for run in runs:
        if kinds is None:
            kinds = _widened(next(format.read(first, Wanted())))
        yield _Task(source, format, run, kinds)


def _widened(rows: Rows) -> dict[str, Kind]:
    return {name: widening.kind for name, widening in rows.widenings.items()}


def _surveyed(task: _Task) -> Iterator[dict[int, _Seen]]:
    format, run = task.format.following(task.run), task.run
    for at, rows in enumerate(task.format.read(run, Wanted(task.kinds))):
        report("rows read", rows.count)
        shape = json.dumps([list(rows.columns), _widened(rows), rows.warnings])
        yield {
            task.source: _Seen(len(rows.numbers), {shape: (run.start, at)}, (format.unit, format.notes(run)))
        }


def _merged(parts: list[dict[int, _Seen]]) -> dict[int, _Seen]:
    merged: dict[int, _Seen] = {}
    for source, seen in itertools.chain.from_iterable(part.items() for part in parts):
        rows, shapes, _ = merged.get(source) or _Seen(0, {})
        shapes = shapes | {shape: min(at, shapes.get(shape, at)) for shape, at in seen.shapes.items()}
        merged[source] = _Seen(rows + seen.rows, shapes, seen.about)
    return merged


def _infos(merged: dict[int, _Seen], files: Sequence[TableFile]) -> list[TableInfo]:
    return [_info(merged[source], *each) for source, each in enumerate(files)]


def _info(seen: _Seen, file: File, options: TableOptions) -> TableInfo:
    """Goes through the shapes in the file's order, which gives the order of columns and of objects' fields."""
    shapes = [json.loads(shape) for shape in sorted(seen.shapes, key=seen.shapes.__getitem__)]
    kinds: dict[str, Kind] = {}
    for _, widened, _ in shapes:
        kinds |= {name: wider(kinds.get(name, "empty"), kind) for name, kind in widened.items()}
    columns = [name for names, _, _ in shapes for name in names]
    if kinds != shapes[0][1] and (format := _format(file, options)).sparse:
        # Fingerprints hold the columns in the order that the first rows give them, once all kinds are known.
        columns[:0] = next(format.read(next(format.runs(file)), Wanted(kinds))).columns
    assert seen.about
    unit, notes = seen.about
    warnings = dict.fromkeys(warning for _, _, own in shapes for warning in own)
    notes = [f"{file.name}: {note}" for note in (*notes, *warnings)]
    return TableInfo(file, {name: kinds.get(name, "empty") for name in columns}, seen.rows, unit, notes)


def _batches(task: _Task, info: TableInfo, spelled: bool) -> Iterator[TableBatch]:
    wanted = Wanted({name: kind for name, kind in info.kinds.items() if kind != "empty"})
    for rows in task.format.read(task.run, wanted):
        whole_count = len(rows.numbers)
        if total := _total_in(rows):
            rows.reject({whole_count - 1: ("a row of totals", f"it starts with {shown(total)}")})
        count = len(rows.numbers)
        table = pa.table({name: rows.columns.get(name, pa.nulls(count)) for name in info.kinds})
        written = pa.table(_spelled(task, info, whole_count) if spelled else {})[:count]
        hashed_as = rows.hashed_as | {name: table[name] for name in written.column_names if task.format.typed}
        rejects = sorted(rows.rejects, key=lambda reject: reject.number or 0)
        refused = np.array([reject.number or 0 for reject in rejects], np.int64)
        cuts = np.sort(np.concatenate([rows.numbers, refused]))[BATCH_ROWS::BATCH_ROWS]
        sound, broken = ([0, *np.searchsorted(each, cuts), len(each)] for each in (rows.numbers, refused))
        for at in range(len(cuts) + 1):
            # A slice would be pickled with the whole of its buffers.
            own = np.arange(sound[at], sound[at + 1])
            yield TableBatch(
                task.source,
                info.file,
                info.unit,
                table.take(own) if len(cuts) and table.num_columns else table,
                rows.numbers[own],
                rejects[broken[at] : broken[at + 1]],
                {name: column.take(own).to_pylist() for name, column in hashed_as.items()},
                written.take(own) if len(cuts) and written.num_columns else written,
            )


def _total_in(rows: Rows) -> str | None:
    """The word that starts the last row, if that makes it one of totals."""
    cells = [
        column[-1].as_py()
        for column in rows.columns.values()
        if len(column) > 1 and not pa.types.is_nested(column.type)
    ]
    first = next((cell for cell in cells if cell not in (None, "")), None)
    named = any(isinstance(cell, str) and re.search(r"\.[A-Za-z]\w{1,3}$", cell) for cell in cells)
    return first if isinstance(first, str) and TOTAL.fullmatch(first.strip()) and not named else None


def _spelled(task: _Task, info: TableInfo, count: int) -> dict[str, pa.Array]:
    names = list(info.kinds) if isinstance(task.format, Delimited) else []
    for item, kind in task.format.options.type if task.format.sparse else ():
        # Another of the source's files may have that column.
        with contextlib.suppress(UsageError):
            named = chosen([item], list(info.kinds), "--type") if kind == "text" else ()
            names += [name for name in named if info.kinds[name] == "float"]
    if not names:
        return {}
    rows = next(task.format.read(task.run, Wanted(dict.fromkeys(names, "text"), closed=True)))
    return rows.columns if len(rows.numbers) == count else {}
