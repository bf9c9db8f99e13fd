"""What every source of images has in common once it is scanned: its classes, its reader and its refs.

An item's `detail` is the names of its images and the features that are stored as they are. Its files are those
images, and then perhaps the first one's mask.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import digest, hash_text
from tfshard.core.index.census import Census
from tfshard.core.index.classes import Classes, is_integer
from tfshard.core.index.items import Item, Label
from tfshard.core.media.kinds import FRAMES, NIFTI
from tfshard.core.records.batch import Record, Ref
from tfshard.core.sources.images import masks
from tfshard.core.sources.images.batching import Footprint
from tfshard.core.sources.images.mask_classes import MaskClasses
from tfshard.core.sources.images.mask_lists import mask_classes_of
from tfshard.core.sources.images.names import has_readable_name
from tfshard.core.sources.images.reader import ImageReader, Planned
from tfshard.core.sources.images.whole_chunks import WholeChunkReader, can_read_whole_chunks
from tfshard.core.sources.item_source import RefMaker
from tfshard.core.sources.media.routing import Routing
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.selection import Installed
from tfshard.core.sources.source import Contents, SourceInfo
from tfshard.core.steps.decoding import Decoding
from tfshard.core.steps.extensions import Extension
from tfshard.core.steps.image.chain import MASK, OpenPictures, StorePictures, label_feature
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.step import Step
from tfshard.core.steps.store_arrays import StoreArrays
from tfshard.core.steps.store_media import StoreMedia
from tfshard.core.storage import File

IMAGE = "image"
_CLASS_TEXT = "image/class/text"
_PLAIN = {str, int, float}


@dataclass(frozen=True)
class ImageFindings:
    """Attributes:
    classes: Those that the source itself numbers.
    target: The feature that holds a label that is not a class, such as a number to predict.
    optional: The features that only some of its images may have, besides its `columns`.
    """

    format: str
    settings: SourceSettings
    columns: Collection[str] = ()
    classes: Classes = field(default_factory=Classes)
    target: str | None = None
    unit: str = "line"
    declared: Features = field(default_factory=dict)
    optional: tuple[str, ...] = ()

    def class_lists(self, census: Census) -> Sequence[File]:
        """The files that may say what its masks mean, the likeliest first."""
        return ()

    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        """Its own notes and warnings."""
        return [], []

    def shuffles(self, census: Census) -> bool:
        masked = census.counts["paired"] or census.counts["masks"]
        return bool(self.target or masked or census.classes(self.classes, self.settings.known_classes))

    def open(self, census: Census, splits: Sequence[str]) -> tuple[Contents, RefMaker]:
        return self.opened(census, self.settings.source.decoder)

    def opened(self, census: Census, own: Extension | None) -> tuple[Contents, RefMaker]:
        """`own` is the user's code that reads every input, if any."""
        settings, label = self.settings, label_feature(self.settings.pictures)
        installed = (
            Installed.load() if not (own or settings.kind) and census.counts["foreign"] else Installed()
        )
        classes = census.classes(self.classes, settings.known_classes)
        (notes, warnings), (mask_notes, mask_warnings) = self.remarks(census), masks.remarks(census.counts)
        masked = bool(census.counts["paired"] or census.counts["masks"])
        mask_classes = MaskClasses()
        if masked and settings.stacks and settings.edits.relabels:
            raise UsageError(
                "the classes of clips or volumes with masks cannot be edited. Change them in a --step."
            )
        if masked and settings.kind == NIFTI:
            named = settings.source.classes and not classes
            mask_classes = MaskClasses.named(settings.source.classes) if named else mask_classes
        elif masked and not own:
            mask_classes, said, doubts = mask_classes_of(
                settings, census.counts, self.class_lists(census), bool(classes)
            )
            mask_notes, mask_warnings = [*mask_notes, *said], [*mask_warnings, *doubts]
        elif settings.images.mask_colors:
            raise UsageError(
                "--mask-colors is for masks, and none were found. Name their folder with --mask-folder."
            )
        info = SourceInfo(
            settings.kind.name if settings.kind else self.format,
            0,
            self.unit,
            label if classes else self.target,
            classes,
            notes=(*notes, *mask_notes),
            warnings=(
                *warnings,
                *mask_warnings,
                *([] if self.classes else _renumbering(classes)),
                *installed.problems,
                *_cut_transcripts(settings, census, self.columns),
            ),
            decoded=bool(own or census.counts["claimed files"]),
            resolved={"masks": digest(repr(mask_classes))} if mask_classes.classes else {},
            sized=not settings.downloads.download,
            masks=(_mask_feature(settings),) * masked,
            mask_classes=mask_classes.classes,
            columns=self.optional,
        )
        steps, options = settings.steps, settings.pictures
        reader = ImageReader(
            options,
            self.declared,
            Footprint.of(steps, options),
            Decoding.of(steps, options, settings.workers, settings.source.decoder_timeout),
            Routing.of(settings, mask_classes, masked),
            settings.downloads,
            own,
            installed,
            settings.source.files,
            mask_classes,
        )
        closing: tuple[Step, ...] = StoreMedia(options), StorePictures(options), StoreArrays()
        if info.decoded and steps:
            closing = OpenPictures(options, expected=bool(options.given())), *closing
        versions = tuple((each.name, each.version or each.identity) for each in installed.decoders)
        changed = (
            own or settings.kind or installed.decoders or settings.source.files or settings.source.classes
        )
        resize = next((step for step in steps if isinstance(step, Resize)), None)
        quick = (
            WholeChunkReader(reader, resize)
            if can_read_whole_chunks(options, steps) and not changed
            else None
        )
        return Contents(info, reader, closing, quick), _Refs(label, classes, versions)


@dataclass(frozen=True)
class _Refs:
    """`decoders` are the names and versions of the installed ones, which may read what tfshard cannot."""

    label: str
    classes: Classes
    decoders: tuple[tuple[str, str], ...] = ()

    def __call__(self, item: Item) -> Ref:
        names, own = item.detail
        features, problem, split = own | self._label_features(item.label), item.problem, str(item.split)
        state: tuple[Any, ...] = (
            [file.fingerprint for file in item.files],
            _comparable(features),
            split,
            problem,
            problem and item.number,
        )
        if self.decoders and item.files and not has_readable_name(item.files[0].name):
            state += self.decoders
        planned = Planned(names, list(item.files), features, split, item.number, problem)
        return Ref(item.key, f"{hash_text(repr(state)):016x}", item.total_size, item.file, planned)

    def _label_features(self, label: Label) -> Record:
        id_of = self.classes.id_of
        if isinstance(label, str) and label in id_of:
            return {self.label: id_of[label], _CLASS_TEXT: label}
        if isinstance(label, tuple) and all(name in id_of for name in label):
            texts = list(label) or pa.array([], pa.string())
            return {self.label: np.array([id_of[name] for name in label], np.int64), _CLASS_TEXT: texts}
        return {}


def _mask_feature(settings: SourceSettings) -> str:
    if not settings.stacks:
        return f"{IMAGE}/{MASK}/encoded"
    return "video/mask/frames" if settings.kind == FRAMES else "volume/mask"


def _cut_transcripts(settings: SourceSettings, census: Census, columns: Collection[str]) -> list[str]:
    spoken = census.counts["stored", "txt"] or {"transcript", "transcription", "sentence", "text"} & {
        *columns
    }
    warning = "a transcript is stored whole, also where --duration keeps only a part of its sound."
    return [warning] * bool(spoken and settings.audio.duration)


def _comparable(features: Record) -> list[Any]:
    """The repr of a long array leaves values out, and that of an Arrow array holds an address."""
    if _PLAIN.issuperset(map(type, features.values())):
        return list(features.items())
    return [(name, value.tolist() if hasattr(value, "tolist") else value) for name, value in features.items()]


def _renumbering(classes: Classes) -> list[str]:
    """One stray word among integer labels changes every one of their ids."""
    words = [name for name in classes.names if not is_integer(name)]
    moved = [name for name in classes.names if is_integer(name) and int(name) != classes.id_of[name]]
    if not (words and moved) or len(words) * 2 > len(classes):
        return []
    return [
        f'the label "{words[0]}" is not an integer, so the classes are numbered in name order: {moved[0]} is '
        f"stored as {classes.id_of[moved[0]]}. Mend it, and the integers keep their values."
    ]
