"""Datasets and other people's TFRecords, as a source."""

import posixpath
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base.settings import flags_of
from tfshard.core.dataset.manifest import META
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.reading.description import Description
from tfshard.core.reading.naming import named_like_records
from tfshard.core.sources.options import SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.preparing import FitOptions, TimeOptions, TokenOptions
from tfshard.core.sources.range_source import RangeIndex, Ranges, cuts_of, guessed
from tfshard.core.sources.source import Index, Source
from tfshard.core.sources.splitting import splitter_for
from tfshard.core.sources.tfrecords.decoding import decodes
from tfshard.core.sources.tfrecords.describing import described
from tfshard.core.sources.tfrecords.merging import Part, find_parts
from tfshard.core.sources.tfrecords.ranges import POOLED, RecordSource

_SIDECARS = (".json", ".pbtxt", ".txt", ".md", "")


class TFRecords(Source):
    """Lets convert and nightly take TFRecords."""

    formats = ("tfrecords",)
    description = "TFRecords"
    salvage = False

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        """A stray test.record among images and annotations does not make them TFRecords."""
        names = [
            file.name for listing in listings for file in listing.files if META not in file.name.split("/")
        ]
        others = [name for name in names if not named_like_records(name)]
        only_sidecars = all(posixpath.splitext(name)[1].lower() in _SIDECARS for name in others)
        return "tfrecords" if len(others) < len(names) and only_sidecars else None

    def options(self) -> Collection[str]:
        flags = flags_of(PictureOptions, FitOptions, TokenOptions, TimeOptions)
        flags -= {"--layout", "--split-by-time", "--split-at"}
        return {*SPLIT_COLUMNS, "--label", "--classes", "--merge-classes", *flags}

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        settings, parts = self.settings, listed.whole().map(self.parts_in)
        ranges: Any = parts.map(
            self.opened, described(parts, self.salvage, settings.source.label, decodes(settings))
        )
        if not settings.splits.fits:
            return RangeIndex(ranges)
        sections = ranges.flow(RecordSource.sections_to_scan)
        guesses, reader = guessed(sections), ranges.map(lambda each: each.reader)
        inputs = cuts_of(sections, guesses, spread=True).map(
            lambda cut, own: own.splitter_inputs(cut.refs), reader
        )
        return RangeIndex(
            ranges.map(RecordSource.with_splitter, splitter_for(settings.splits, ranges, inputs)), guesses
        )

    def parts_in(self, listings: Sequence[Listing]) -> Sequence[Part]:
        return find_parts(self.settings.sources, listings)

    def opened(self, parts: Sequence[Part], descriptions: Sequence[Description]) -> Ranges:
        return RecordSource(parts, descriptions, self.settings)


class Resharded(TFRecords):
    """The source of reshard. `parts` is None unless they were found already; the rest is for RecordSource."""

    def __init__(self, settings: SourceSettings, parts: Sequence[Part] | None, **how: bool) -> None:
        self.format, self.settings, self._parts, self._how = "tfrecords", settings, parts, how
        self.salvage = how["salvage"]

    def parts_in(self, listings: Sequence[Listing]) -> Sequence[Part]:
        return self._parts or super().parts_in(listings)

    def opened(self, parts: Sequence[Part], descriptions: Sequence[Description]) -> Ranges:
        source = RecordSource(parts, descriptions, self.settings, by_blocks=True, **self._how)
        pooled = sorted({name for part in parts if not part.split for name in part.collection.splits})
        if self._how["pool"] and len(pooled) > 1:
            warning = f"the splits {', '.join(pooled)} {POOLED}. To keep one, give it as NAME=PATH."
            source.info = replace(source.info, warnings=(*source.info.warnings, warning))
        return source
