"""Dicts, DataFrames and table files, all as batches of columns of Python values."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.records.arrow_types import class_names, python_columns
from tfshard.core.records.spool import Spool
from tfshard.core.sources.annotations.detect import has_boxes
from tfshard.core.sources.annotations.entries import BAD_ANNOTATION
from tfshard.core.sources.annotations.files import BATCH, folder_of, stem
from tfshard.core.sources.annotations.image_finder import Home
from tfshard.core.sources.annotations.keys import flattened, given_keys
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables.whole import (
    TableBatch,
    TableFile,
    TableInfo,
    is_table,
    names_in,
    read_tables,
)
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_twins

IN_MEMORY = "the source"


class Table(NamedTuple):
    """`file` is None for data in memory."""

    source: int
    file: File | None
    split: str | None
    home: Home
    notes: Sequence[str] = ()
    unit: str = "row"
    class_names: Mapping[str, list[str]] = {}

    @property
    def path(self) -> str:
        return self.file.path if self.file else IN_MEMORY


@dataclass(frozen=True)
class Rows:
    """Some rows of the table at `document`.

    Attributes:
        columns: None stands for a missing value. A batch of dicts has only its own keys.
        numbers: The line or row of each, from 1.
        broken: The lines or rows that could not be read at all.
        hashed_as: What decides a row's split in place of a column that has JSON numbers as they are written.
    """

    document: int
    columns: dict[str, list[Any]]
    numbers: Sequence[int]
    broken: dict[int | None, Rejected] = field(default_factory=dict)
    hashed_as: dict[str, list[Any]] = field(default_factory=dict)


def rows_of(listed: Listed, settings: SourceSettings) -> tuple[Flow[Rows], Summary[list[Table]]]:
    """The flow is kept."""
    choose = functools.partial(_tables, settings=settings, here=storage.absolute("."))
    tables = listed.files.map(_candidates, listed.places).summary(joined).map(choose, listed.places)
    files = tables.map(lambda own: [TableFile(each.file, settings.tables) for each in own if each.file])
    batches, infos = read_tables(files)
    in_memory = tables.flow(_pieces, listed.places).spread().map(_from_piece)
    wanted = [key for keys in given_keys(settings).values() for key in keys.split(",")]
    rows = batches.map(_from_batch, tables).plus(in_memory)
    flat = rows.map(lambda each: [replace(each, columns=flattened(each.columns, wanted))])
    return flat.kept(), tables.map(_with_infos, infos)


def _candidates(batch: FileBatch, places: list[Listing]) -> Iterator[list[tuple[int, File]]]:
    yield [(batch.source, file) for file in batch.files if places[batch.source].is_file or is_table(file)]


def _tables(
    candidates: list[tuple[int, File]], places: list[Listing], settings: SourceSettings, here: str
) -> list[Table]:
    tables = []
    for source, place in enumerate(places):
        if place.value is not None:
            schema = getattr(place.value, "schema", None)
            known = class_names(schema) if isinstance(schema, pa.Schema) else {}
            tables.append(Table(source, None, place.split, Home(here, None), class_names=known))
            continue
        found = sorted((file for at, file in candidates if at == source), key=lambda file: file.name)
        found = without_twins(found, (".zip",))
        files = (len(found) > 1 and [file for file in found if has_boxes(file, settings.tables)]) or found
        if not files:
            raise UsageError(f"there is no CSV or JSON file of boxes in {place.root}. Name it as the source.")
        others = [file.name for file in found if file not in files]
        note = f"left out what has no boxes: {', '.join(others[:5])}{', ...' * (len(others) > 5)}"
        for file in files:
            several = len(places) > 1 or len(files) > 1 or "/" in file.name
            split = place.split or (DATA_FILES.split_in(file.name) if several else None)
            home = Home(folder_of(file, place), [stem(file.path).removesuffix("_labels")])
            tables.append(Table(source, file, split, home, [note] * bool(others), class_names=names_in(file)))
    return tables


def _with_infos(tables: list[Table], infos: list[TableInfo]) -> list[Table]:
    info_of = {info.file: info for info in infos}
    return [
        each._replace(notes=[*each.notes, *info_of[each.file].notes], unit=info_of[each.file].unit)
        if each.file
        else each
        for each in tables
    ]


def _from_batch(batch: TableBatch, tables: list[Table]) -> Iterator[Rows]:
    document = [at for at, table in enumerate(tables) if table.file][batch.source]
    broken = {reject.number: Rejected(reject.reason, reject.detail) for reject in batch.rejects}
    yield Rows(document, python_columns(batch.table), batch.numbers.tolist(), broken, batch.hashed_as)


def _pieces(tables: list[Table], places: list[Listing]) -> Iterator[Any]:
    for document, table in enumerate(tables):
        if isinstance(value := places[table.source].value, Spool):
            yield from ((document, value.for_reading(), piece) for piece in value.pieces)
        elif value is not None:
            yield from _from_value(document, value, 0)


def _from_piece(given: Any) -> Iterator[Rows]:
    if isinstance(given, Rows):
        yield given
    else:
        document, spool, piece = given
        yield from _from_value(document, spool.rows(piece), piece.first)


def _from_value(document: int, value: Any, before: int) -> Iterator[Rows]:
    for start in range(0, len(value), BATCH):
        part = getattr(value, "iloc", value)[start : start + BATCH]
        numbers = range(before + start + 1, before + start + len(part) + 1)
        if hasattr(part, "to_pydict"):
            yield Rows(document, python_columns(part), numbers)
        elif hasattr(part, "iloc"):
            cells = {str(name): each.astype(object).where(each.notna(), None) for name, each in part.items()}
            yield Rows(document, {name: column.tolist() for name, column in cells.items()}, numbers)
        else:
            yield _from_dicts(document, dict(zip(numbers, part, strict=True)))


def _from_dicts(document: int, rows: dict[int, Any]) -> Rows:
    dicts = {number: row for number, row in rows.items() if isinstance(row, Mapping)}
    broken: dict[int | None, Rejected] = {
        number: Rejected(BAD_ANNOTATION, f"it is a {type(row).__name__}, not a dict")
        for number, row in rows.items()
        if number not in dicts
    }
    keys = dict.fromkeys(key for row in dicts.values() for key in row)
    return Rows(
        document, {str(key): [row.get(key) for row in dicts.values()] for key in keys}, list(dicts), broken
    )
