"""A detection source: its documents, numbered, split and put in order."""

import contextlib
import gc
import hashlib
import importlib
import pickle
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import digest, shuffled_order
from tfshard.core.base.settings import flags_of
from tfshard.core.index.label_map import LABEL_MAP, read_label_map, to_pbtxt
from tfshard.core.index.listing import Listing
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Ref
from tfshard.core.sources.annotations import formats
from tfshard.core.sources.annotations.box_check import check_box_format
from tfshard.core.sources.annotations.entries import Document, Entry, Remarks
from tfshard.core.sources.annotations.files import unzipped
from tfshard.core.sources.annotations.locator import Locator
from tfshard.core.sources.annotations.numbering import number_classes
from tfshard.core.sources.annotations.objects import ObjectMaker
from tfshard.core.sources.annotations.options import DetectionOptions
from tfshard.core.sources.annotations.reader import AnnotationReader
from tfshard.core.sources.annotations.splitting import assign_splits
from tfshard.core.sources.annotations.trainers import reader_settings
from tfshard.core.sources.images.batching import Footprint
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.options import SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.range_source import Ranges, RangeSource
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.image.chain import StorePictures
from tfshard.core.steps.step import Step
from tfshard.core.storage import File
from tfshard.core.storage.parts import why_shadowed

LABEL = "image/object/class/label"

_PARSERS = {"coco": "coco", "voc": "voc", "yolo": "yolo", "boxes": "box_rows"}


class Annotations(RangeSource):
    formats = formats.FORMATS

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        return formats.detect(listings, settings)

    @property
    def description(self) -> str:
        return f"{self.format} annotations"

    def options(self) -> Collection[str]:
        flags = flags_of(PictureOptions, DetectionOptions) - {"--layout", "--masks", "--annotation-keys"}
        own = {"coco": ["--masks"], "yolo": ["--masks"], "voc": []}
        tables = ["--annotation-keys", "--label", *TableOptions.DIALECT]
        return {*flags, *own.get(self.format, tables), *SPLIT_COLUMNS, "--root", "--limit", "--classes"}

    def open(self, listings: Sequence[Listing]) -> Ranges:
        if self.format != "boxes" and any(listing.value is not None for listing in listings):
            raise UsageError(
                f"--format {self.format} is read from files. For data in memory use --format boxes."
            )
        return AnnotationSource(self.format, list(map(unzipped, listings)), self.settings)


class AnnotationSource(Ranges):
    def __init__(self, format: str, listings: Sequence[Listing], settings: SourceSettings) -> None:
        options, remarks = settings.detection, Remarks()
        label_map = read_label_map(options.label_map) if options.label_map else None
        parser = importlib.import_module(f"{__package__}.{_PARSERS[format]}")
        with _collector_paused():
            documents = parser.read_documents(
                listings, settings, Locator(listings, settings.source.root), remarks
            )
            box_formats = {check_box_format(document, settings, remarks) for document in documents}
            self._keys, self._entries = _in_order(documents, settings, remarks)
        for file in (file for listing in listings for file in listing.shadowed if _is_input(file)):
            self._keys.append(f"{file.name}//earlier {len(self._keys)}")
            self._entries.append(
                Entry(file.name, file.path, split=self._entries[0].split, problem=why_shadowed(file))
            )
        if len(box_formats) > 1:
            raise UsageError("the sources write their boxes in different ways. Convert them apart.")
        numbering = number_classes(documents, label_map, settings.known_classes, remarks)
        keypoints = max(document.keypoints for document in documents)
        maker = ObjectMaker(format, box_formats.pop(), numbering, keypoints, options.masks)
        self._pictures = settings.pictures
        footprint = Footprint.of(settings.steps, settings.pictures)
        self.reader = AnnotationReader(settings.pictures, options.box_frame, maker, footprint)
        meanings = {label: numbering.class_of.get(label) for each in documents for label in each.used}
        self._remapped = {label: name for label, name in meanings.items() if label != name}
        splits = {str(entry.split) for entry in self._entries}
        found = f"{format} annotations, with boxes as {maker.box_format}"
        self.info = SourceInfo(
            format,
            size=sum(map(_size, self._entries)),
            unit=documents[0].unit,
            label=LABEL,
            classes=numbering.classes,
            resolved={"box_format": maker.box_format, "keypoints": keypoints},
            files={LABEL_MAP: to_pbtxt(numbering.classes)},
            notes=(
                found,
                *dict.fromkeys(remarks.notes),
                *reader_settings(settings, numbering.classes, splits),
            ),
            warnings=tuple(dict.fromkeys(remarks.warnings)),
        )

    def refs(self) -> Iterator[Ref]:
        for key, entry in zip(self._keys, self._entries, strict=True):
            in_table = entry.number is not None and "/" in entry.origin
            named = entry.file.path if entry.file and not (entry.problem or in_table) else entry.origin
            yield Ref(key, self._fingerprint(entry), _size(entry), named, entry)

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return (StorePictures(self._pictures),)

    def _fingerprint(self, entry: Entry) -> str:
        image = entry.file.fingerprint if entry.file else ""
        facts = f"{image}|{entry.split}|{entry.size}|{entry.source_id}|{entry.name}|{entry.problem}"
        fingerprint = hashlib.blake2b(entry.packed, digest_size=12)
        fingerprint.update(facts.encode("utf-8", "surrogatepass"))
        if entry.features or entry.columns:
            fingerprint.update(pickle.dumps((entry.features, entry.columns), 4))
        if self._remapped and (labels := sorted(entry.labels() & self._remapped.keys())):
            # What a label map renames or lacks, which the entry itself does not show.
            fingerprint.update(digest([self._remapped[label] for label in labels]).encode())
        return fingerprint.hexdigest()


def _in_order(
    documents: Sequence[Document], settings: SourceSettings, remarks: Remarks
) -> tuple[list[str], list[Entry]]:
    entries = [entry for document in documents for entry in document.entries]
    if not entries:
        raise DataError(f"{documents[0].path} annotates no images. Check the source.")
    keys = _unique_keys(entries)
    order = (
        range(len(entries))
        if settings.splits.shuffle is False
        else shuffled_order(keys, settings.splits.seed).tolist()
    )
    order = order[: settings.source.limit]
    chosen = [entries[at] for at in order]
    assign_splits(chosen, settings.splits, remarks)
    return [keys[at] for at in order], chosen


def _unique_keys(entries: Sequence[Entry]) -> list[str]:
    keys = [
        f"{entry.split}/{entry.name}" if entry.split else entry.name or f"row {entry.number}"
        for entry in entries
    ]
    if len(set(keys)) < len(keys):
        seen: Counter[str] = Counter()
        for at, key in enumerate(keys):
            seen[key] += 1
            keys[at] = key if seen[key] == 1 else f"{key}//{seen[key]}"
    return keys


def _is_input(file: File) -> bool:
    return has_image_name(file.name) or file.name.lower().endswith((".xml", ".txt", ".json", ".csv"))


def _size(entry: Entry) -> int:
    return len(entry.packed) + (entry.file.size if entry.file else 0)


@contextlib.contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsing makes millions of objects and no cycles, and the collector would walk them again and again."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
