"""Detection annotations as a kind of source: each format's entries become the items of the index."""

import contextlib
import functools
import hashlib
import importlib
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from tfshard.core.base.errors import DataError, Rejected, UsageError, nearest
from tfshard.core.base.hashing import digest
from tfshard.core.base.settings import flags_of
from tfshard.core.base.units import counted
from tfshard.core.index.census import Census, Keying
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.items import Item, Scanned, position_of
from tfshard.core.index.label_map import LABEL_MAP, read_label_map, to_pbtxt
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.index.numbering import number_classes
from tfshard.core.index.splits import SPLIT_NAME, SplitOptions, group_in
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Ref
from tfshard.core.sources.annotations import detect
from tfshard.core.sources.annotations.accounting import unused_files
from tfshard.core.sources.annotations.box_check import check_box_format, merged_samples, sample_of
from tfshard.core.sources.annotations.entries import Describe, Entries, Entry, Samples, Scan
from tfshard.core.sources.annotations.files import unzipped, with_zips_as_folders
from tfshard.core.sources.annotations.image_finder import check_found, root_of
from tfshard.core.sources.annotations.objects import ObjectMaker
from tfshard.core.sources.annotations.options import DetectionOptions
from tfshard.core.sources.annotations.reader import AnnotationReader
from tfshard.core.sources.annotations.trainers import reader_settings
from tfshard.core.sources.images.batching import Footprint
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.sources.item_source import Findings, ItemSource, RefMaker
from tfshard.core.sources.options import SPLIT_COLUMNS, SourceSettings
from tfshard.core.sources.source import Contents, SourceInfo
from tfshard.core.sources.strays import stray_warnings
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.image.chain import StorePictures
from tfshard.core.steps.image.coordinates import coordinate_warnings
from tfshard.core.storage.parts import why_shadowed

LABEL = "image/object/class/label"

# Every source's detection imports this module, so a format's own is imported only when it is read.
_MODULES = {"boxes": "box_rows", "label-studio": "label_studio"}
_TOOLS = ("labelme", "cvat", "label-studio", "vott")
"""Formats whose boxes are written in one way only."""


class Annotations(ItemSource):
    formats = detect.FORMATS
    keying = Keying(repeat_mark="//", objects=True)

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        return detect.detect(listings, settings)

    @property
    def description(self) -> str:
        return f"{self.format} annotations"

    def options(self) -> Collection[str]:
        flags = flags_of(PictureOptions, DetectionOptions) - {"--layout", "--masks", "--annotation-keys"}
        own = {"coco": ["--masks"], "yolo": ["--masks"], "voc": []} | dict.fromkeys(_TOOLS, ("--masks",))
        flags -= {"--box-format"} if self.format in _TOOLS else set()
        tables = ["--annotation-keys", "--label", *TableOptions.DIALECT]
        return {
            *flags,
            *own.get(self.format, tables),
            *SPLIT_COLUMNS,
            "--root",
            "--limit",
            "--classes",
            "--skip-missing",
        }

    def check(self, listings: Sequence[Listing]) -> None:
        if self.format != "boxes" and any(listing.value is not None for listing in listings):
            raise UsageError(
                f"--format {self.format} is read from files. For data in memory use --format boxes."
            )
        root_of(self.settings)
        if self.settings.detection.label_map:
            read_label_map(self.settings.detection.label_map)

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        def checked(places: list[Listing]) -> list[Listing]:
            self.check(places)
            return places

        listed = Listed(listed.places.map(checked), listed.files, listed.sample)
        module = importlib.import_module(f"{__package__}.{_MODULES.get(self.format, self.format)}")
        folders = with_zips_as_folders(listed)
        scan: Scan = module.scan(folders, self.settings)
        entries = scan[0].kept()
        survey = entries.map(_surveyed).summary(
            lambda parts: (Counts.sum([part[0] for part in parts]), merged_samples(part[1] for part in parts))
        )
        findings = survey.map(functools.partial(_findings, self.format, self.settings), scan[1])
        unused = unused_files(entries, folders, findings.map(lambda each: each.documents))
        findings = findings.map(_Findings.accounting_for, unused)
        items = entries.map(functools.partial(_items, self.settings.splits), findings)
        return items.plus(listed.places.flow(_shadowed)), findings


@dataclass(frozen=True)
class _Findings:
    """`renamed` is what a label map makes of the labels that it renames or lacks."""

    settings: SourceSettings
    columns: Collection[str]
    maker: ObjectMaker
    renamed: Mapping[str, str | None]
    unit: str
    remarks: Remarks
    documents: set[str]

    def accounting_for(self, unused: Counts) -> "_Findings":
        """VOC and YOLO tell of their images themselves, and COCO of the files that it passes over."""
        format, remarks = self.maker.format, Remarks(list(self.remarks.notes), list(self.remarks.warnings))
        told = "\n".join(remarks.notes)
        for kind in unused.of("stray"):
            if all(name in told for name in unused.examples["stray", kind]):
                unused = Counts.sum([unused])
                del unused.numbers["stray", kind]
        remarks.warnings += stray_warnings(unused)
        if (count := unused["stray", "image"]) and format not in ("voc", "yolo"):
            remarks.warnings.append(
                f"left out {counted(count, 'image')} that no annotation names ({unused.some(('stray', 'image'))}). "
                "To convert images without their annotations, give --format images."
            )
        return replace(self, remarks=remarks)

    def shuffles(self, census: Census) -> bool:
        return True

    def open(self, census: Census, splits: Sequence[str]) -> tuple[Contents, RefMaker]:
        settings, maker, classes = self.settings, self.maker, self.maker.numbering.classes
        info = SourceInfo(
            maker.format,
            0,
            self.unit,
            LABEL,
            classes,
            resolved={"box_format": maker.box_format, "keypoints": maker.keypoints}
            | ({"points": list(maker.points)} if maker.points else {})
            | ({"turned": maker.quads} if maker.turned else {}),
            files={LABEL_MAP: to_pbtxt(classes)},
            notes=(
                f"{maker.format} annotations, with boxes as {maker.box_format}",
                *dict.fromkeys(self.remarks.notes),
                *reader_settings(settings, classes, splits),
            ),
            warnings=tuple(dict.fromkeys(self.remarks.warnings)),
        )
        footprint = Footprint.of(settings.steps, settings.pictures)
        reader = AnnotationReader(settings.pictures, settings.detection.box_frame, maker, footprint)
        return Contents(info, reader, (StorePictures(settings.pictures),)), functools.partial(
            _ref, self.renamed
        )


def _surveyed(batch: Entries) -> Iterator[tuple[Counts, Samples]]:
    counts = Counts.sum([batch.counts])
    counts.add("entries", len(batch.entries))
    counts.numbers.update(("column", name) for entry in batch.entries for name in entry.features or ())
    counts.numbers.update(
        ("of boxes", name) for entry in batch.entries[:100] for name in entry.unpacked_extras()[1]
    )
    yield counts, sample_of(batch.entries)


def _findings(
    format: str, settings: SourceSettings, survey: tuple[Counts, Samples], describe: Describe
) -> _Findings:
    counts, remarks, options = Counts.sum([survey[0]]), Remarks(), settings.detection
    documents = describe(counts, remarks)
    check_found([document.path for document in documents], counts, settings.source.skip_missing)
    box_formats = {
        (format in _TOOLS and document.box_format)
        or check_box_format(document, [entry for *_, entry in survey[1].get(at, ())], settings, remarks)
        for at, document in enumerate(documents)
    }
    if not counts["entries"]:
        raise DataError(f"{documents[0].path} annotates no images. Check the source.")
    columns = sorted(counts.of("column"))
    for column in (settings.splits.split_column, settings.splits.key):
        if column and column not in columns:
            raise UsageError(
                f'the annotations have no extra key "{column}" to split by.{nearest(column, columns)}'
            )
    if len(box_formats) > 1:
        raise UsageError("the sources write their boxes in different ways. Convert them apart.")
    used, label_map = set(counts.of("used")), read_label_map(options.label_map) if options.label_map else None
    declared = [document.classes for document in documents]
    numbering = number_classes(declared, used, label_map, settings.known_classes, remarks)
    keypoints = max(counts.of("keypoints"), default=0)
    points = tuple(sorted(counts.of("point"), key=lambda name: (len(name) * name.isdecimal(), name)))
    turned = bool(counts["turned"]), bool(counts["only turned"])
    maker = ObjectMaker(format, box_formats.pop(), numbering, keypoints, options.masks, points, *turned)
    _remark(maker, counts, remarks)
    way_out = "Name them with --annotation-keys, or move them in a --step of your own."
    remarks.warnings += coordinate_warnings(
        [*columns, *sorted(counts.of("of boxes"))], settings.steps, way_out
    )
    renamed = {label: name for label in used if (name := numbering.class_of.get(label)) != label}
    return _Findings(
        settings, columns, maker, renamed, documents[0].unit, remarks, {each.path for each in documents}
    )


def _remark(maker: ObjectMaker, counts: Counts, remarks: Remarks) -> None:
    if counts["outlines"] and not maker.masks:
        said = f"only the boxes of {counted(counts['outlines'], 'outline')} were stored. For their masks, give --masks"
        remarks.warnings += [f"{said}."] * (maker.format in _TOOLS)
        remarks.notes += [said] * (maker.format not in _TOOLS)
    if maker.points:
        remarks.notes.append(f"the {'last ' * bool(maker.keypoints)}keypoints are {', '.join(maker.points)}")
    if counts["unlabelled"]:
        remarks.warnings.append(
            f"left out {counted(counts['unlabelled'], 'image')} that nobody has labelled yet. "
            "As records, they would say that there is no object."
        )
    if counts["tagged"] and not counts.of("used"):
        remarks.warnings.append(
            'no image has a box, and their tags are in "tags". To make those the label, run tfshard reshard '
            "with --label tags."
        )


def _items(options: SplitOptions, batch: Entries, findings: Findings) -> Iterator[Scanned]:
    items = []
    for entry in batch.entries:
        key = f"{entry.split}/{entry.name}" if entry.split else entry.name or f"row {entry.number}"
        items.append(item := _item(key, entry))
        item.label = tuple(sorted(entry.labels())) if options.stratify else ()
        _set_split_and_group(item, entry, options, findings.columns)
    yield Scanned(items)


def _item(key: str, entry: Entry) -> Item:
    detail = msgspec.structs.replace(entry, position=b"", features=None, problem=None)
    item = Item(key, entry.position, entry.origin, [entry.file] if entry.file else (), entry.name)
    item.split, item.number, item.detail, item.size = entry.split, entry.number, detail, len(entry.packed)
    if entry.problem:
        item.reject(entry.problem)
    return item


def _set_split_and_group(item: Item, entry: Entry, options: SplitOptions, columns: Collection[str]) -> None:
    features: dict[Any, Any] = entry.features or {}
    if column := options.split_column:
        if (value := features.get(column)) is not None and SPLIT_NAME.fullmatch(str(value)):
            item.split = str(value)
        else:
            item.reject(Rejected("no split", f'"{column}" holds {value!r}, which cannot name one'))
    if (column := options.key or options.group_by) in columns:
        item.group = None if features.get(column) is None else entry.hashed_as or str(features[column])
    elif column:
        # The planner matches only the names of sound items, and a reject's split is part of its fingerprint.
        with contextlib.suppress(re.error):
            item.group = group_in(entry.name, re.compile(column)) or ""


def _shadowed(places: Sequence[Listing]) -> Iterator[Scanned]:
    """The members of a zip whose name a later one has too."""
    items: list[Item] = []
    for place in places:
        for file in unzipped(place).shadowed:
            if has_image_name(file.name) or file.name.lower().endswith((".xml", ".txt", ".json", ".csv")):
                position = position_of(2**64 - 1, len(items))
                entry = Entry(
                    file.name, file.path, 0, position, split=place.split, problem=why_shadowed(file)
                )
                items.append(_item(f"{file.name}//earlier", entry))
    yield Scanned(items)


def _ref(renamed: Mapping[str, str | None], item: Item) -> Ref:
    entry: Entry = item.detail
    entry.split, entry.problem = item.split, Rejected(*item.problem) if item.problem else None
    image = entry.file.fingerprint if entry.file else ""
    facts = f"{image}|{entry.split}|{entry.size}|{entry.source_id}|{entry.name}|{entry.problem}"
    fingerprint = hashlib.blake2b(entry.packed, digest_size=12)
    fingerprint.update(facts.encode("utf-8", "surrogatepass") + entry.extras)
    if renamed and (labels := sorted(entry.labels() & renamed.keys())):
        fingerprint.update(digest([renamed[label] for label in labels]).encode())
    in_table = entry.number is not None and "/" in entry.origin
    named = entry.file.path if entry.file and not (entry.problem or in_table) else entry.origin
    return Ref(item.key, fingerprint.hexdigest(), item.total_size, named, entry)
