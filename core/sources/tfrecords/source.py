"""Datasets and other people's TFRecords, as a source."""

import posixpath
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from copy import copy as shallow_copy
from dataclasses import replace
from typing import Any

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.manifest import META, Manifest
from tfshard.core.dataset.pieces import PIECE_BYTES, shard_piece
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.flow import HASH
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.index.splits import DEFAULT_SPLIT, Splitter
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.description import Description
from tfshard.core.reading.naming import named_like_records
from tfshard.core.records.batch import Ref
from tfshard.core.records.blocks import Codec
from tfshard.core.sources.options import SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.range_source import RangeIndex, Ranges
from tfshard.core.sources.source import Index, Source, SourceInfo
from tfshard.core.sources.splitting import splitter_for
from tfshard.core.sources.tfrecords.describing import described
from tfshard.core.sources.tfrecords.dividing import Divider
from tfshard.core.sources.tfrecords.merging import Part, find_parts, merge, size_of
from tfshard.core.sources.tfrecords.reader import RecordReader, Streamed, Unpacked, file_ref, fingerprint_of

_SIDECARS = (".json", ".pbtxt", ".txt", ".md", "")


class RecordSource(Ranges):
    """Args:
    by_blocks: Take a whole dataset block by block, trusting its manifest, instead of file by file.
    copy: Such blocks need no new compression.
    pool: --split divides all records, whichever split they were found in.
    salvage: Damage is a reject instead of an error.
    """

    reader: RecordReader

    def __init__(
        self,
        parts: Sequence[Part],
        descriptions: Sequence[Description],
        settings: SourceSettings,
        *,
        by_blocks: bool = False,
        copy: bool = False,
        pool: bool = False,
        salvage: bool = False,
    ) -> None:
        merged = merge(parts, descriptions)
        self._parts, self._by_blocks, self._pool = parts, by_blocks and not salvage, pool
        self._divider = Divider(Splitter(settings.splits))
        self._copy = settings.compression if copy and not settings.splits.shuffle else None
        self._only_names, self._salvage = len(parts) == 1, salvage
        carried = Tally()
        for part in parts:
            if part.own and self._by_blocks:
                carried.add(self._tally_of(part, part.own))
        self.reader = RecordReader(
            self._divider, merged.label if merged.classes else None, merged.classes, salvage
        )
        self.info = SourceInfo(
            "tfrecords",
            size_of(parts),
            unit="record",
            label=merged.label,
            classes=merged.classes,
            open_classes=merged.open_classes,
            resolved={"salvage": salvage},
            files=merged.files,
            shuffle_records=bool(settings.splits.shuffle),
            notes=merged.notes,
            encoded=True,
            carried=carried,
        )

    def refs(self) -> Iterator[Ref]:
        for number, part in enumerate(self._parts):
            manifest = part.collection.manifest
            features = manifest.features if manifest and manifest.foreign is None else None
            for name, files in part.collection.splits.items():
                split = self._split(part, name)
                if part.own and self._by_blocks:
                    yield from self._pieces(part, part.own, files, split)
                    continue
                for file in files:
                    key = file.name if self._only_names else f"{number}/{file.name}"
                    yield file_ref(key, Streamed(file, split, features), self.info.size, whole=self._salvage)

    def _split(self, part: Part, found: str) -> str | None:
        return part.split or (None if self._pool else found)

    def _pieces(
        self, part: Part, own: Manifest, files: Sequence[RecordFile], split: str | None
    ) -> Iterator[Ref]:
        root, codec = part.collection.root, Codec("none" if own.compression == "none" else "gzip")
        copied = self._copy == own.compression and not self._divider.moves(split)
        only = self._only_split(split)
        shards = [file.shard for file in files if file.shard]
        wholes = storage.concurrently(
            root, lambda shard: shard_piece(root, only, shard, with_ledger=False), shards
        )
        for file, (whole, index) in zip(files, wholes, strict=True):
            size = whole.data.length if copied else whole.raw_bytes
            for piece in whole.cut(index, -(-size // PIECE_BYTES)):
                detail = piece if copied else Unpacked(piece, codec, split)
                yield Ref(
                    file.name,
                    fingerprint_of(file, split),
                    piece.data.length,
                    file.path,
                    detail,
                    piece.data.start,
                )

    def with_splitter(self, splitter: Splitter) -> "RecordSource":
        """For --split-like, under which a warning that splits were pooled would be beside the point."""
        source = shallow_copy(self)
        source.reader = replace(self.reader, divider=Divider(splitter))
        source.info = replace(self.info, warnings=splitter.warnings)
        return source

    def files(self) -> Iterator[tuple[RecordReader, RecordFile]]:
        return ((self.reader, file) for part in self._parts for file in part.collection.files)

    def _only_split(self, split: str | None) -> str:
        """Where records go that nothing divides: --split may name a single share."""
        return self._divider.options.shares[0][0] if split in (None, DEFAULT_SPLIT) else str(split)

    def _tally_of(self, part: Part, own: Manifest) -> Tally:
        tally = Tally(inputs=Counter(read=own.records, converted=own.records), features=own.features)
        for name, entry in own.splits.items():
            split = self._split(part, name)
            if not self._divider.moves(split):
                counts = dict(zip(own.classes.ids, entry.class_counts, strict=False))
                tally.labels.setdefault(self._only_split(split), Counter()).update(counts)
        return tally


class TFRecords(Source):
    """Lets convert and nightly take TFRecords."""

    formats = ("tfrecords",)
    description = "TFRecords, which are copied byte for byte"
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
        return SPLIT_COLUMNS

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        if self.settings.steps:
            raise UsageError("TFRecords are copied byte for byte, so a step cannot apply. Leave it out.")
        parts = listed.whole().map(self.parts_in)
        index: Any = RangeIndex(parts.map(self.opened, described(parts, self.salvage)))
        if self.settings.splits.like:
            files = index.ranges.flow(RecordSource.files).spread()
            inputs = files.map(lambda each: (pa.table({HASH: keys}) for keys in each[0].keys_in(each[1])))
            splitter = splitter_for(self.settings.splits, index.ranges, inputs)
            return RangeIndex(index.ranges.map(RecordSource.with_splitter, splitter))
        return index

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
            warning = f"the splits {', '.join(pooled)} were pooled and divided anew. To keep one, give it as NAME=PATH."
            source.info = replace(source.info, warnings=(warning,))
        return source
