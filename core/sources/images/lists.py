"""Tables that list images or hold them, read as sheets."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.index.split_names import IMAGES
from tfshard.core.records.arrow_types import class_names, python_values
from tfshard.core.sources.images import cells, names
from tfshard.core.sources.images.memory import columns_of
from tfshard.core.sources.images.roles import names_files
from tfshard.core.sources.images.sheet import Sheet
from tfshard.core.sources.tables import whole
from tfshard.core.sources.tables.formats import format_of
from tfshard.core.sources.tables.names import chosen
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.storage import File
from tfshard.core.storage.compression import without_twins

_GLIMPSED_ROWS = 100


def table_sheets(listings: Sequence[Listing], options: TableOptions) -> list[Sheet]:
    files = [(file, listing) for listing in listings for file in tables_in(listing)]
    splits = [listing.split or IMAGES.split_in(file.name) for file, listing in files]
    # One file called test.csv is still the whole dataset.
    if not all(splits) or len(set(splits)) == 1:
        splits = [listing.split for _, listing in files]
    return [_sheet(file, split, options) for (file, _), split in zip(files, splits, strict=True)]


def tables_in(listing: Listing) -> list[File]:
    """Parquet files outrank the descriptions that lie beside them."""
    tables = without_twins([file for file in listing.files if names.is_table_name(file.name)], (".zip",))
    if listing.is_file and not (names.is_archive(listing.files[0].name) or names.is_image(listing.files[0])):
        return list(listing.files)
    return [file for file in tables if cells.is_parquet(file)] or tables


def glimpse(file: File, split: str | None, options: TableOptions) -> Sheet | None:
    """The first rows, or None for a file that is no table."""
    if cells.is_parquet(file):
        return _parquet_sheet(file, split, _GLIMPSED_ROWS)
    head = whole.peek(file, options) if whole.is_table(file) else None
    return _sheet_of(head, file, split) if head else None


def _sheet(file: File, split: str | None, options: TableOptions) -> Sheet:
    if cells.is_parquet(file):
        return _parquet_sheet(file, split, None)
    read = whole.read_table(file, options)
    if options.header is None and not options.names and _misjudged_header(read):
        options = replace(options, header=not read.header)
        read = whole.read_table(file, options)
    sheet = _sheet_of(read, file, split)
    if sheet.unit == "line":
        text = whole.read_table(file, options, text=True)
        if len(text.table) == len(sheet.numbers):
            sheet.spelled = columns_of(text.table)
    if format_of(file, options) in ("json", "jsonl") and (
        spelled := _decimals_wanted_as_text(read.table, options)
    ):
        exact = whole.read_table(file, options, as_text=spelled).table
        sheet.hashed_as |= {name: sheet.columns[name] for name in spelled}
        sheet.spelled |= columns_of(exact.select(spelled))
    return sheet


def _decimals_wanted_as_text(table: pa.Table, options: TableOptions) -> list[str]:
    wanted: set[str] = set()
    for item in (item for item, kind in options.type if kind == "text"):
        # Another of the source's files may have that column.
        with contextlib.suppress(UsageError):
            wanted.update(chosen([item], table.column_names, "--type"))
    return [field.name for field in table.schema if field.name in wanted and pa.types.is_floating(field.type)]


def _misjudged_header(read: whole.WholeTable) -> bool:
    """Where every cell is text, only the images' names tell a header from a first row."""
    if read.header:
        return any(map(names.has_image_name, read.table.column_names))
    tops = (python_values(column[:3]) for column in read.table.columns)
    return any(
        isinstance(top[0], str)
        and names_files(top[0])
        and not any(map(str.isdigit, top[0]))
        and [names.has_image_name(str(cell)) for cell in top[:2]] == [False, True]
        for top in tops
        if top
    )


def _sheet_of(read: whole.WholeTable, file: File, split: str | None) -> Sheet:
    return Sheet(
        file.name,
        file.path,
        storage.parent(file.path),
        split,
        columns_of(read.table),
        list(map(int, read.numbers)),
        read.unit,
        class_names=class_names(read.table.schema),
        rejects=[(reject.number, Rejected(reject.reason, reject.detail)) for reject in read.rejects],
        notes=list(read.notes),
        hashed_as=dict(read.hashed_as),
    )


def _parquet_sheet(file: File, split: str | None, limit: int | None) -> Sheet:
    parquet = cells.read_parquet(file, limit)
    found = columns_of(parquet.table) | parquet.images
    count = min(map(len, found.values()), default=0)
    return Sheet(
        file.name,
        file.path,
        storage.parent(file.path),
        split,
        {name: found[name][:count] for name in parquet.order},
        range(1, count + 1),
        class_names=class_names(parquet.table.schema),
    )
