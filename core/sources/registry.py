"""Finds out which kind a source is, and opens it.

A family is a module with `FORMATS`, `detect(listings, settings) -> str | None` and
`open_source(format, listings, settings) -> Source`.
"""

import importlib
import posixpath
from dataclasses import replace
from types import ModuleType

from tfshard.core import storage
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.index.classes import doubts_about
from tfshard.core.index.listing import Listing, list_location
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Source
from tfshard.core.storage.compression import is_hidden

# The most particular family comes first: a CSV of boxes is also a list of images, and that is also a table.
FAMILIES = (
    "tfshard.core.sources.records.family",
    "tfshard.core.sources.annotations.family",
    "tfshard.core.sources.images.family",
    "tfshard.core.sources.tables.family",
)


def formats() -> dict[str, ModuleType]:
    return {name: family for family in map(importlib.import_module, FAMILIES) for name in family.FORMATS}


def open_source(settings: SourceSettings) -> Source:
    families = formats()
    name = settings.source.format
    if name is not None and name not in families:
        raise UsageError(f"there is no format {name!r}.{nearest(name, families)} Use {', '.join(families)}.")
    listings = [_zip_of_data(list_location(location, settings.written)) for location in settings.sources]
    name = name or _detect(listings, settings)
    source: Source = families[name].open_source(name, listings, settings)
    source.info = replace(source.info, warnings=(*source.info.warnings, *doubts_about(source.info.classes)))
    if hidden := sum(listing.hidden for listing in listings):
        note = f"left out {hidden:,} hidden or system {'file' if hidden == 1 else 'files'}"
        source.info = replace(source.info, notes=(*source.info.notes, note))
    return source


def _zip_of_data(listing: Listing) -> Listing:
    """A zip with no images, as the one compressed file or the folder that it holds."""
    if not (listing.is_file and listing.files[0].name.lower().endswith(".zip")):
        return listing
    archive = listing.files[0]
    found, shadowed = storage.members(archive)
    files = [file for file in found if not is_hidden(file.name)]
    if shadowed or not files or any(has_image_name(file.name) for file in files):
        return listing
    if len(files) == 1:
        return replace(listing, files=[replace(archive, name=posixpath.basename(files[0].name))])
    return Listing(listing.split, archive.path, files, hidden=len(found) - len(files))


def _detect(listings: list[Listing], settings: SourceSettings) -> str:
    for family in map(importlib.import_module, FAMILIES):
        if name := family.detect(listings, settings):
            return name
    first = listings[0]
    what = first.files[0].path if first.files else f"a {type(first.value).__name__}"
    raise UsageError(
        f"cannot tell what kind of source {what} is. Name it with --format: {', '.join(formats())}."
    )
