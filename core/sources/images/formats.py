"""Tells the sources of images from other sources."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.sources.images import lists, memory, names
from tfshard.core.sources.images.array_sheets import array_sheets
from tfshard.core.sources.images.arrays import is_array_file
from tfshard.core.sources.images.choosing import kept_columns
from tfshard.core.sources.images.finder import Finder
from tfshard.core.sources.images.inventory import Inventory
from tfshard.core.sources.images.roles import expects_images, picture_columns
from tfshard.core.sources.images.rows import sheet_inventory
from tfshard.core.sources.images.sheet import Sheet
from tfshard.core.sources.images.trees import holds_archives
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage.compression import without_twins

_SNIFFED = 20
_GLIMPSED_ROWS = 100


def detect(listings: Sequence[Listing], settings: SourceSettings) -> str | None:
    others = [listing for listing in listings if not holds_images(listing)]
    if len(others) < len(listings):
        # A list may be given beside the folder of its images.
        return "image-table" if any(each.is_file and lists.tables_in(each) for each in others) else "images"
    first = listings[0]
    if memory.is_array(first.value) or memory.is_pair(first.value):
        return "arrays"
    if any(map(is_array_file, first.files)) and not any(names.is_table_name(f.name) for f in first.files):
        return "arrays"
    sheet = _glimpse(first, settings)
    if sheet and (expects_images(settings) or picture_columns(sheet, settings, Finder(None))):
        return "image-table"
    return None


def holds_images(listing: Listing) -> bool:
    """A chart beside a table does not make a folder of images, and captions beside images do not unmake one."""
    files = listing.files
    images = sum(names.has_image_name(file.name) for file in files)
    tables = sum(names.is_table_name(file.name) and not names.is_archive(file.name) for file in files)
    if images:
        return images > tables and images * 4 >= len(files)
    if holds_archives(listing):
        archives = (file.name for file in files if names.is_archive(file.name))
        return not tables and (listing.is_file or not all(map(names.is_table_name, archives)))
    sample = files[:: max(1, len(files) // _SNIFFED)]
    return not tables and sum(map(names.is_image, sample)) * 2 > len(sample)


def _glimpse(listing: Listing, settings: SourceSettings) -> Sheet | None:
    if listing.value is not None:
        sheet = memory.memory_sheet(listing.value, listing.split, _GLIMPSED_ROWS)
    else:
        try:
            tables = lists.tables_in(listing)
            sheet = lists.glimpse(tables[0], listing.split, settings.tables) if tables else None
        except DataError:  # the tables' own reader says more of what is wrong
            return None
    if sheet and not expects_images(settings):
        # Names of images that are to be left out do not make it a list of images.
        with contextlib.suppress(UsageError):
            sheet.columns = {
                name: sheet.columns[name] for name in kept_columns(settings.tables, list(sheet.columns))
            }
    return sheet


def inventory_of(format: str, listings: Sequence[Listing], settings: SourceSettings) -> Inventory:
    sheets = [_in_memory(listing) for listing in listings if listing.value is not None]
    on_disk = [listing for listing in listings if listing.value is None]
    beside = [
        listing
        for listing in on_disk
        if holds_images(listing) or settings.selection.is_folder_of_inputs(listing)
    ]
    if format == "arrays" and on_disk:
        arrays = [
            replace(each, files=without_twins(list(filter(is_array_file, each.files))) or each.files)
            for each in on_disk
        ]
        sheets += array_sheets(arrays)
    elif sheets or len(beside) < len(on_disk):
        sheets += lists.table_sheets([each for each in on_disk if each not in beside], settings.tables)
    else:
        sheets, beside = lists.table_sheets(on_disk, settings.tables), []
    if not sheets:
        raise UsageError(f"there is no table in {settings.sources[0].target}. Check the source, or --format.")
    return sheet_inventory(sheets, settings, Finder(settings.source.root, beside, settings.selection))


def _in_memory(listing: Listing) -> Sheet:
    sheet = memory.memory_sheet(listing.value, listing.split)
    if sheet is None:
        raise UsageError(
            f"a {type(listing.value).__name__} cannot be read as images. Give an array, (images, labels), "
            "dicts, a DataFrame or an Arrow table."
        )
    return sheet
