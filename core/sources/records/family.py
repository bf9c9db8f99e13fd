"""Lets convert and nightly take TFRecords."""

import posixpath
from collections.abc import Sequence

from tfshard.core.dataset.manifest import META
from tfshard.core.index.listing import Listing
from tfshard.core.reading.naming import named_like_records
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Source

FORMATS = ("tfrecords",)

_SIDECARS = (".json", ".pbtxt", ".txt", ".md", "")


def detect(listings: Sequence[Listing], settings: SourceSettings) -> str | None:
    """A stray test.record among images and annotations does not make them TFRecords."""
    names = [file.name for listing in listings for file in listing.files if META not in file.name.split("/")]
    others = [name for name in names if not named_like_records(name)]
    only_sidecars = all(posixpath.splitext(name)[1].lower() in _SIDECARS for name in others)
    return FORMATS[0] if len(others) < len(names) and only_sidecars else None


def open_source(format: str, listings: Sequence[Listing], settings: SourceSettings) -> Source:
    from tfshard.core.sources.records.merging import find_parts
    from tfshard.core.sources.records.source import RecordSource

    return RecordSource(find_parts(settings.sources), settings)
