"""Tells the sources of images from other sources."""

import contextlib
from collections.abc import Sequence

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.sources.images import lists, memory, names
from tfshard.core.sources.images.arrays import is_array_file
from tfshard.core.sources.images.cells import is_parquet
from tfshard.core.sources.images.column_options import kept_columns
from tfshard.core.sources.images.image_table import ImageTable
from tfshard.core.sources.images.places import PlaceChooser
from tfshard.core.sources.images.roles import expects_images, given_labels, picture_columns
from tfshard.core.sources.media.detect import kind_of_cells, kind_of_files
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.tables.formats import named_format


def detect(listings: Sequence[Listing], settings: SourceSettings) -> str | None:
    if kind := kind_of_files(listings, settings):
        return kind.name
    others = [listing for listing in listings if not lists.holds_images(listing)]
    plain = settings.images.plain_folders or settings.images.sidecars or settings.selection
    if not (others or plain) and all(lists.is_described(listing, settings.tables) for listing in listings):
        return "image-table"
    if len(others) < len(listings):
        # A list may be given beside the folder of its images.
        return "image-table" if any(each.is_file and lists.tables_in(each) for each in others) else "images"
    first = listings[0]
    if memory.is_array(first.value) or memory.is_pair(first.value):
        return "arrays"
    if any(map(is_array_file, first.files)) and not any(names.is_table_name(f.name) for f in first.files):
        return "arrays"
    table = _glimpse(first, settings)
    if table and (kind := kind_of_cells(table, settings)):
        return kind.name
    if table and (expects_images(settings) or picture_columns(table, settings, PlaceChooser())):
        return "image-table"
    return None


def check_columns(listings: Sequence[Listing], settings: SourceSettings) -> None:
    """Only for a single file whose top names all its columns. In JSON any row may bring another."""
    files = [
        (file, each) for each in listings if not lists.holds_images(each) for file in lists.tables_in(each)
    ]
    if len(files) != 1 or files[0][1].more or named_format(files[0][0]) not in ("csv", "tsv", "parquet"):
        return
    file, listing = files[0]
    options = settings.tables if is_parquet(file) else lists.with_header(file, settings.tables)
    if table := lists.glimpse(file, listing, options, settings.kind):
        given_labels(table, settings.source.label)
        for column in settings.images.image_column:
            table.require(column, "--image-column")


def _glimpse(listing: Listing, settings: SourceSettings) -> ImageTable | None:
    if listing.value is not None:
        table = memory.memory_table(listing.value, listing.split, lists.GLIMPSED_ROWS)
    else:
        try:
            tables = lists.tables_in(listing)
            table = lists.glimpse(tables[0], listing, settings.tables) if tables else None
        except DataError:  # the tables' own reader says more of what is wrong
            return None
    if table and not expects_images(settings):
        # Names of images that are to be left out do not make it a list of images.
        with contextlib.suppress(UsageError):
            table.columns = {
                name: table.columns[name] for name in kept_columns(settings.tables, list(table.columns))
            }
    return table
