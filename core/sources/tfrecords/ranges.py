"""Some datasets and folders of TFRecords, once it is known what they hold: their refs and their reader."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy as shallow_copy
from dataclasses import replace
from typing import Any

from msgspec import structs

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import digest
from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.chunks import Section, sections_of
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.pieces import PIECE_BYTES, Piece, shard_piece
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import token_feature
from tfshard.core.index.classes import Classes
from tfshard.core.index.edits import ClassChange
from tfshard.core.index.splits import DEFAULT_SPLIT, SplitOptions, Splitter
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.description import Description
from tfshard.core.reading.labels import object_prefix
from tfshard.core.reading.pictures import PictureLayout
from tfshard.core.records.batch import Ref
from tfshard.core.records.blocks import Codec
from tfshard.core.sources.editing import relabelling
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.preparing import FitOptions, TokenOptions
from tfshard.core.sources.range_source import Ranges
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tfrecords.decoding import Decoding, decodes
from tfshard.core.sources.tfrecords.dividing import Divider
from tfshard.core.sources.tfrecords.merging import Merged, Part, common_recipe, merge, size_of
from tfshard.core.sources.tfrecords.reader import (
    PartFacts,
    RecordReader,
    Streamed,
    Unpacked,
    file_ref,
    fingerprint_of,
)
from tfshard.core.steps.relabel import Relabel
from tfshard.core.steps.step import Step

POOLED = "were pooled and divided anew"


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
        merged = merge(parts, descriptions, settings.edits.merge_classes)
        _check_names(merged.features, descriptions, settings.splits)
        self._decoding = decoding = (
            _decoding(parts, descriptions, merged, settings) if decodes(settings) else None
        )
        relabelled = (
            any(part.own and part.own.label != merged.label for part in parts) and settings.source.label
        )
        self._parts, self._pool = parts, pool
        self._by_blocks = (by_blocks or decoding is not None) and not (salvage or relabelled)
        self._divider = Divider(Splitter(settings.splits), merged.label, _rarest_first(merged, descriptions))
        self._copy = settings.compression if copy and not (settings.splits.shuffle or decoding) else None
        self._only_names, self._salvage = len(parts) == 1, salvage
        carried = Tally()
        for part in parts:
            if part.own and self._by_blocks and not decoding:
                carried.add(self._tally_of(part, part.own))
        masks = PictureLayout.of(merged.features).class_masks
        facts = [PartFacts(found.features, _relabel(found, merged, masks)) for found in descriptions]
        label = merged.label if merged.classes else None
        self.reader = RecordReader(
            self._divider, label, merged.classes, salvage, facts, decoding, token_feature(merged.features)
        )
        mask_classes, names = merged.mask_classes, settings.source.classes
        if names and masks and not merged.label:
            mask_classes = Classes(tuple(names), tuple(range(len(names))))
        self.info = SourceInfo(
            "tfrecords",
            size_of(parts),
            unit="record",
            label=merged.label,
            classes=merged.classes,
            open_classes=merged.open_classes,
            resolved={"salvage": salvage} | ({"features": digest(repr(merged.features))} if decoding else {}),
            files=merged.files,
            shuffle_records=bool(settings.splits.shuffle),
            notes=merged.notes,
            warnings=decoding.warnings if decoding else (),
            encoded=decoding is None,
            carried=carried,
            masks=masks,
            mask_classes=mask_classes,
            columns=tuple(merged.features),
            texts=tuple(
                n
                for n, f in merged.features.items()
                if f.content == "text" and f.shape == () and not f.sequence
            ),
            made_with=_replayed_recipe(parts) if decoding else {},
        )

    @property
    def opening_steps(self) -> tuple[Step, ...]:
        return self._decoding.opening_steps if self._decoding else ()

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return self._decoding.closing_steps if self._decoding else ()

    def origins(self) -> Iterator[Ref]:
        for _, own in itertools.groupby(self.refs(), lambda ref: (ref.key, ref.file)):
            first, *others = own
            yield structs.replace(first, size=first.size + sum(ref.size for ref in others))

    def sections_to_scan(self) -> Iterator[Section]:
        """Blocks that are copied keep their split."""
        return sections_of((ref for ref in self.refs() if not isinstance(ref.detail, Piece)), self.info.size)

    def refs(self) -> Iterator[Ref]:
        for number, part in enumerate(self._parts):
            manifest = part.collection.manifest
            features = manifest.features if manifest and manifest.foreign is None else None
            for name, files in part.collection.splits.items():
                split = self._split(part, name)
                if part.own and self._by_blocks:
                    yield from self._pieces(number, part.own, files, split)
                    continue
                for file in files:
                    key = file.name if self._only_names else f"{number}/{file.name}"
                    yield file_ref(
                        key, Streamed(file, split, features, part=number), self.info.size, whole=self._salvage
                    )

    def _split(self, part: Part, found: str) -> str | None:
        return part.split or (None if self._pool else found)

    def _pieces(
        self, part: int, own: Manifest, files: Sequence[RecordFile], split: str | None
    ) -> Iterator[Ref]:
        root, codec = (
            self._parts[part].collection.root,
            Codec("none" if own.compression == "none" else "gzip"),
        )
        copied = self._copy == own.compression and not self._divider.moves(split)
        only = self._only_split(split)
        shards = [file.shard for file in files if file.shard]
        wholes = storage.concurrently(
            root, lambda shard: shard_piece(root, only, shard, with_ledger=False), shards
        )
        for file, (whole, index) in zip(files, wholes, strict=True):
            size = whole.data.length if copied else whole.raw_bytes
            first, key = 0, file.name if self._only_names or not self._decoding else f"{part}/{file.name}"
            for piece in whole.cut(index, -(-size // PIECE_BYTES)):
                detail = piece if copied else Unpacked(piece, codec, split, part, first)
                yield Ref(
                    key, fingerprint_of(file, split), piece.data.length, file.path, detail, piece.data.start
                )
                first += piece.records

    def with_splitter(self, splitter: Splitter) -> "RecordSource":
        source, info = shallow_copy(self), self.info
        source.reader = replace(self.reader, divider=replace(self._divider, splitter=splitter))
        # Under --split-like, a warning that splits were pooled would be beside the point.
        warnings = [line for line in info.warnings if not (splitter.options.like and POOLED in line)]
        source.info = replace(
            info, warnings=(*warnings, *splitter.warnings), resolved={**info.resolved, **splitter.resolved}
        )
        return source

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
                tally.counts[f"tokens/{self._only_split(split)}"] += entry.tokens or 0
        return tally


def _decoding(
    parts: Sequence[Part], descriptions: Sequence[Description], merged: Merged, settings: SourceSettings
) -> Decoding:
    for part, found in zip(parts, descriptions, strict=True):
        if found.kind == "other":
            raise UsageError(
                f"the records in {part.collection.root} are not Examples, so they can only be copied."
            )
    return Decoding.of(merged.features, merged.label, settings)


def _check_names(features: Features, descriptions: Sequence[Description], splits: SplitOptions) -> None:
    for name in () if any(found.sampled for found in descriptions) else (splits.key, splits.split_column):
        if name and name not in features:
            raise DataError(
                f'the records have no "{name}" to decide their split.{nearest(name, features)} '
                "Name a feature that every record has."
            )


def _relabel(found: Description, merged: Merged, masks: Sequence[str]) -> Relabel | None:
    pairs = (found.classes, merged.classes), (found.mask_classes, merged.mask_classes)
    change, of_masks = (
        None if own.id_of.items() <= shared.id_of.items() else ClassChange.by_name(own, shared)
        for own, shared in pairs
    )
    if change and object_prefix(merged.label) and masks and not merged.mask_classes:
        of_masks = change
    return relabelling(merged.label, change, of_masks, masks) if change or of_masks else None


def _rarest_first(merged: Merged, descriptions: Sequence[Description]) -> tuple[int | bytes, ...]:
    """The classes as the label stores them."""
    counts: Counter[str] = Counter()
    for found in descriptions:
        counts.update(dict(zip(found.classes.names, found.class_counts, strict=False)))
    names = sorted(merged.classes.names, key=lambda name: (counts[name], name))
    if merged.label and merged.features[merged.label].type == "bytes":
        return tuple(name.encode(errors="surrogateescape") for name in names)
    return tuple(merged.classes.id_of[name] for name in names)


def _replayed_recipe(parts: Sequence[Part]) -> dict[str, Any]:
    """What all of the parts' images and columns were made with."""
    shaping = {
        "steps",
        "decoder",
        "decoder_version",
        *(setting.name for setting in settings_of(PictureOptions)),
        *(setting.name for group in (FitOptions, TokenOptions) for setting in settings_of(group)),
        *TableOptions.SHAPING,
    }
    recipe = common_recipe([part.collection for part in parts])
    return {key: value for key, value in recipe.items() if key in shaping}
