"""Finds out which kind a source is, and refuses the options that this kind does not take."""

import pkgutil
import posixpath
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import TfshardError, UsageError, nearest
from tfshard.core.index.listing import Listing, Location, is_hidden, locate
from tfshard.core.media.kinds import KINDS
from tfshard.core.sources.images.names import has_image_name, is_table_name
from tfshard.core.sources.options import NO_FILES, SourceSettings, installed_sources, parse_source
from tfshard.core.sources.selection import Installed, is_about_data
from tfshard.core.sources.source import Source
from tfshard.core.steps.extensions import Extension, usable
from tfshard.core.storage.patterns import matches

# The most particular comes first: a CSV of boxes is also a list of images, and that is also a table.
SOURCES = (
    "tfshard.core.sources.tfrecords.source:TFRecords",
    "tfshard.core.sources.annotations.source:Annotations",
    "tfshard.core.sources.images.source:Images",
    "tfshard.core.sources.media.source:Media",
    "tfshard.core.sources.tables.source:Tables",
)
_GLOB_ADVICE = "To read only some files, give a glob as the source, in quotes."


def formats() -> dict[str, type[Source]]:
    return {name: kind for kind in map(pkgutil.resolve_name, SOURCES) for name in kind.formats}


def check_format(name: str | Extension | None) -> None:
    if isinstance(name, str) and name not in formats() and name not in installed_sources():
        known = _names()
        raise UsageError(f"there is no format {name!r}.{nearest(name, known)} Use {', '.join(known)}.")


def place_of(location: Location, settings: SourceSettings) -> Listing:
    """A zip with no images stands for the one compressed file, or the folder, that it holds."""
    if location.target is NO_FILES:
        # Nothing tells how much it holds, so a cluster's workers scan it.
        return Listing(location.split, value=NO_FILES, more=1)
    place, format = locate(location), settings.source.format
    if not (place.is_file and place.files[0].name.lower().endswith(".zip")):
        return place
    if settings.selection or (format and format not in formats()):
        return place
    archive = place.files[0]
    found, shadowed = storage.members(archive)
    files = [file for file in found if not is_hidden(file.name)]
    if shadowed or not files or any(has_image_name(file.name) for file in files):
        return place
    from tfshard.core.sources.media.detect import kind_of_files  # slow to import, and --help needs none of it

    if format in KINDS or (not format and kind_of_files([place], settings)):
        return place
    if len(files) == 1:
        return replace(place, files=[archive.renamed(posixpath.basename(files[0].name))])
    return replace(place, root=archive.path, files=files, is_file=False, hidden=len(found) - len(files))


def source_of(sample: Sequence[Listing], settings: SourceSettings) -> Source:
    source = _named(settings.source.format, settings) if settings.source.format else detect(sample, settings)
    source.settle(sample)
    check_options(source)
    return source


def check_options(source: Source) -> None:
    taken = source.options()
    for flag in source.settings.given():
        if flag not in taken:
            advice = _GLOB_ADVICE if flag == "--files" else source.advice(flag)
            raise UsageError(f"{flag} does not apply to {source.description}. {advice}")


def detect(sample: Sequence[Listing], settings: SourceSettings) -> Source:
    """Installed sources and decoders are imported only once no built-in format has taken the sample."""
    if settings.source.decoder:
        return _named(
            "image-table" if any(_is_list(each, settings) for each in sample) else "images", settings
        )
    sample = [_narrowed(listing, settings.source.files) for listing in sample]
    problems: list[str] = []
    try:
        for kind in dict.fromkeys(formats().values()):
            if name := kind.detect(sample, settings):
                # Any text can be read as lines, and such a guess yields to code that knows the files.
                known = kind is not formats()["text"] or any(_is_known(listing) for listing in sample)
                return (not known and _installed(sample, settings, problems)) or _named(name, settings)
    except TfshardError:
        if source := _installed(sample, settings, problems):
            return source
        raise
    if source := _installed(sample, settings, problems):
        return source
    first = sample[0]
    what = first.files[0].path if first.files else f"a {type(first.value).__name__}"
    raise UsageError(
        f"cannot tell what kind of source {what} is. Name it with --format: {', '.join(_names())}. "
        f"For files of another kind, give --decoder.{''.join(f' Besides, {each}' for each in problems)}"
    )


def _names() -> list[str]:
    return list(dict.fromkeys([*formats(), *installed_sources()]))


def _named(format: str | Extension, settings: SourceSettings) -> Source:
    if isinstance(format, str) and format in formats():
        return formats()[format](format, settings)
    return _own(parse_source(format) if isinstance(format, str) else format, settings)


def _own(extension: Extension, settings: SourceSettings) -> Any:
    from tfshard.core.sources.own_source import OwnSource  # slow to import, and --help needs none of it

    return OwnSource(extension, settings)


def _installed(sample: Sequence[Listing], settings: SourceSettings, problems: list[str]) -> Source | None:
    plugins = {name: plugin for name, plugin in installed_sources().items() if name not in formats()}
    for extension in usable(plugins, parse_source, problems):
        try:
            if (source := _own(extension, settings)).recognises(sample):
                return source
        except UsageError as error:
            problems.append(str(error))
    decoders = Installed.load()
    problems += decoders.problems
    # One compressed file stands here under the name of what it holds, which is not what a decoder would get.
    files = [file for listing in sample for file in listing.files if file.path.endswith(file.name)]
    return _named("images", settings) if any(map(decoders.takes, files)) else None


def _is_known(listing: Listing) -> bool:
    """Whether it is data in memory, or mostly files whose names say which kind of table they are."""
    from tfshard.core.sources.tables.formats import named_format

    files = [file for file in listing.files if not is_about_data(file.name)]
    return 2 * sum(named_format(file) is not None for file in files) >= len(files)


def _is_list(listing: Listing, settings: SourceSettings) -> bool:
    """Whether, beside a decoder, it names the inputs and is not one of them."""
    if listing.value is not None or settings.source.root or settings.images.image_column:
        return True
    if not listing.is_file or not is_table_name(name := listing.files[0].name):
        return False
    return not matches(name, settings.source.files or settings.source.extensions[-1].files)


def _narrowed(listing: Listing, globs: Sequence[str]) -> Listing:
    files = [file for file in listing.files if matches(file.name, globs)]
    return replace(listing, files=files) if files else listing
