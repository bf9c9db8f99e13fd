"""Finds out which kind a source is, and refuses the options that this kind does not take."""

import pkgutil
import posixpath
from collections.abc import Sequence
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.index.listing import Listing, Location, is_hidden, locate
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Source

# The most particular comes first: a CSV of boxes is also a list of images, and that is also a table.
SOURCES = (
    "tfshard.core.sources.records.source:TFRecords",
    "tfshard.core.sources.annotations.source:Annotations",
    "tfshard.core.sources.images.source:Images",
    "tfshard.core.sources.tables.source:Tables",
)


def formats() -> dict[str, type[Source]]:
    return {name: kind for kind in map(pkgutil.resolve_name, SOURCES) for name in kind.formats}


def check_format(name: str | None) -> None:
    if name is not None and name not in (known := formats()):
        raise UsageError(f"there is no format {name!r}.{nearest(name, known)} Use {', '.join(known)}.")


def place_of(location: Location) -> Listing:
    """A zip with no images stands for the one compressed file, or the folder, that it holds."""
    place = locate(location)
    if not (place.is_file and place.files[0].name.lower().endswith(".zip")):
        return place
    archive = place.files[0]
    found, shadowed = storage.members(archive)
    files = [file for file in found if not is_hidden(file.name)]
    if shadowed or not files or any(has_image_name(file.name) for file in files):
        return place
    if len(files) == 1:
        return replace(place, files=[replace(archive, name=posixpath.basename(files[0].name))])
    return replace(place, root=archive.path, files=files, is_file=False, hidden=len(found) - len(files))


def source_of(sample: Sequence[Listing], settings: SourceSettings) -> Source:
    name = settings.source.format or detect(sample, settings)
    source = formats()[name](name, settings)
    check_options(source)
    return source


def check_options(source: Source) -> None:
    taken = source.options()
    for flag in source.settings.given():
        if flag not in taken:
            raise UsageError(f"{flag} does not apply to {source.description}. {source.advice(flag)}")


def detect(sample: Sequence[Listing], settings: SourceSettings) -> str:
    for kind in dict.fromkeys(formats().values()):
        if name := kind.detect(sample, settings):
            return name
    first = sample[0]
    what = first.files[0].path if first.files else f"a {type(first.value).__name__}"
    raise UsageError(
        f"cannot tell what kind of source {what} is. Name it with --format: {', '.join(formats())}."
    )
