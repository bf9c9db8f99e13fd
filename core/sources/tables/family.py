"""Tells which format of rows a source is in, and opens it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.records.spool import Spool
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Source
from tfshard.core.sources.tables import formats
from tfshard.core.sources.tables.in_memory import InMemory, as_table, is_rows
from tfshard.core.sources.tables.inputs import Input, inputs_of, reader_name, row_files
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.source import TableSource
from tfshard.core.storage import File

FORMATS = tuple(formats.FORMATS)

_ANY_TEXT = ("--encoding", "--skip-rows", "--max-record-size")


def detect(listings: Sequence[Listing], settings: SourceSettings) -> str | None:
    if any(listing.value is not None for listing in listings):
        return "arrow" if all(is_rows(listing.value) for listing in listings) else None
    firsts = [max(row_files(listing, None)[:3], key=lambda file: file.size > 0) for listing in listings]
    found = [(formats.format_of(file, settings.tables), file) for file in firsts[:100] if file.size] or [
        (formats.named_format(firsts[0]) or "text", firsts[0])
    ]
    name, first = found[0]
    for other, file in found:
        if name and reader_name(other) != reader_name(name):
            raise UsageError(
                f"{first.path} looks like {name}, and {file.path} like {other or 'no table'}. "
                "Convert them apart, or read both alike with --format."
            )
    return name


def open_source(format: str, listings: Sequence[Listing], settings: SourceSettings) -> Source:
    _check_flags(format, settings)
    if all(listing.value is None for listing in listings):
        inputs, notes, warnings = inputs_of(listings, format)
        return TableSource(
            format, formats.FORMATS[format](settings.tables), inputs, settings, notes, warnings
        )
    if not all(is_rows(listing.value) for listing in listings):
        raise UsageError(
            "rows in memory must all be DataFrames, Arrow tables or dicts, with no file among them."
        )
    tables: dict[str, Any] = {}
    inputs = []
    for listing in listings:
        name = listing.split or "the source"
        name += f" ({len(tables) + 1})" * (name in tables)
        table = tables[name] = listing.value if isinstance(listing.value, Spool) else as_table(listing.value)
        size = table.size if isinstance(table, Spool) else table.nbytes
        inputs.append(Input(File(name, name, max(1, size), ""), name, listing.split))
    held = InMemory(settings.tables, tables)
    label, warnings = held.labelled(settings.source.label)
    settings = replace(settings, source=replace(settings.source, label=label))
    return TableSource(format, held, inputs, settings, [], warnings)


def _check_flags(format: str, settings: SourceSettings) -> None:
    """An option that would do nothing is a mistake about the source."""
    usable = (
        TableOptions.DIALECT if format in ("csv", "tsv") else _ANY_TEXT * (format not in ("parquet", "arrow"))
    )
    flags = [flag for flag in settings.tables.given() if flag in TableOptions.DIALECT and flag not in usable]
    flags += settings.images.given() + settings.detection.given()
    if flags:
        raise UsageError(
            f"{flags[0]} does nothing for a source that is read as {format}. Leave it out, or give --format."
        )
