"""From a batch of a table's rows to the items of the index."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.counts import storable_text
from tfshard.core.index.items import Item, Scanned, position_of
from tfshard.core.index.split_names import IMAGES
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.sources.downloads.files import Download, is_address
from tfshard.core.sources.finding import Files, Wanted
from tfshard.core.sources.images import names
from tfshard.core.sources.images.column_options import ColumnOptions
from tfshard.core.sources.images.findings import IMAGE
from tfshard.core.sources.images.image_table import ImageTable, is_empty, text_of
from tfshard.core.sources.images.labels import is_infinite, labels_of
from tfshard.core.sources.images.layout import NOT_CLASSES
from tfshard.core.sources.images.mask_names import holds_inputs
from tfshard.core.sources.images.places import Place
from tfshard.core.sources.images.roles import Roles
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.parts import Held, Part

_STORED_PARTS = ("encoded", "format", "height", "width", "channels", "class/label", "class/text")
_RAW_NAMES = ("image_raw", "height", "width", "depth")


@dataclass(frozen=True)
class Plan:
    """How to read the rows.

    Attributes:
        group: The column that --key or --group-by names.
        columns: Of each table.
        places: Of each table, for its columns of images and masks.
        target: The feature that holds a label that is not a class.
        class_folders: With no column of labels, the folder in an image's path is its class.
    """

    settings: SourceSettings
    options: ColumnOptions
    roles: Roles
    group: str | None
    columns: list[list[str]]
    places: list[dict[str, Place]]
    target: str | None = None
    class_folders: bool = False

    def prepared(self, batch: ImageTable) -> ImageTable:
        """With all of its table's columns, in their order, and the types that were given."""
        empty = [None] * len(batch.numbers)
        columns = {name: batch.columns.get(name, empty) for name in self.columns[batch.source]}
        return self.options.retyped(replace(batch, columns=columns))


def paths_in(batch: ImageTable, places: dict[str, Place]) -> Iterator[Wanted]:
    for column, place in places.items():
        for cell in batch.written(column):
            if not (isinstance(cell, Part) or is_empty(cell) or is_address(text_of(cell))):
                yield from place.wanted(text_of(cell))


def scanned(batch: ImageTable, files: Files, plan: Plan) -> Scanned:
    """The counts are of `masks`, of `sound` rows, of `label lists`, and of `problems` with the first of them."""
    made = Scanned(list(_items(batch, files, plan)) if batch.numbers else [])
    for reject in batch.rejects:
        key, position = f"{batch.name}:{reject.number}", position_of(batch.source, 1, reject.number or 0)
        item = Item(key, position, batch.path, split=batch.split, number=reject.number, detail=((), {}))
        item.problem = reject.reason, reject.detail
        made.items.append(item)
    made.counts.add_each("problems", ((item.position, item.problem) for item in made.items if item.problem))
    made.counts.add("sound", len(made.items) - made.counts["problems"])
    made.counts.add("masks", sum(len(item.files) > len(item.detail[0]) for item in made.items))
    masked = (item for item in made.items if len(item.files) > len(item.detail[0]))
    made.counts.add_each("mask sample", ((-i.files[-1].size, i.key, i.position, i.files[-1]) for i in masked))
    made.counts.add("label lists", any(isinstance(item.label, tuple) for item in made.items))
    return made


def _items(table: ImageTable, files: Files, plan: Plan) -> Iterator[Item]:
    settings, roles, places = plan.settings, plan.roles, plan.places[table.source]
    images = dict(zip(roles.images if len(roles.images) > 1 else [IMAGE], roles.images, strict=True))
    labelling = () if plan.target else roles.labels
    used = {*roles.images, roles.mask, *labelling, settings.splits.split_column}
    extras = plan.options.features({name: cells for name, cells in table.columns.items() if name not in used})
    _refuse_clashes(table, extras, list(images), bool(labelling), settings)
    labels = labels_of(table, labelling, settings.images.label_separator)
    mask = roles.mask if roles.mask in places else None
    group, split = (c if c in table.columns else None for c in (plan.group, settings.splits.split_column))
    start, every = position_of(table.source, 0), tuple(images)

    def file_in(column: str, at: int) -> File:
        if isinstance(cell := table.written(column)[at], Part):
            return cell
        if isinstance(cell, bytes) and places[column].holds_images:
            return Held.of(cell)
        if settings.downloads.download and is_address(address := _filled(table, column, at, "no image")):
            checksums = settings.downloads.checksum_column if column == roles.images[0] else None
            checksum = table.written(checksums)[at] if checksums in table.columns else None
            return Download.of(address, None if is_empty(checksum) else text_of(checksum))
        found = places[column].find(_filled(table, column, at, "no image"), files)
        if isinstance(found, Rejected):
            raise found
        return found

    for at, number in enumerate(table.numbers):
        features = {name: cells[at] for name, cells in extras.items()}
        own: list[File] = []
        item = Item(f"{table.name}:{number}", start + number.to_bytes(8), table.path, own)
        item.label, item.split, item.number = labels[at], table.split, number
        try:
            for feature, column in images.items():
                own.append(file := file_in(column, at))
                if file.name:
                    features[f"{feature}/filename"] = storable_text(file.name)
            if own[0].name:
                item.key = item.name = storable_text(own[0].name)
                # Many addresses end alike, so the whole one decides the split.
                item.group = item.name if isinstance(own[0], Download) else None
            else:
                features.setdefault("image/index", number - 1)
            if plan.class_folders and not labelling:
                folder = storable_text(own[0].name.rpartition("/")[0].partition("/")[0])
                item.label = None if holds_inputs(folder) or folder.lower() in NOT_CLASSES else folder
            if len(labelling) == 1 and is_infinite(cell := table.columns.get(labelling[0], labels)[at]):
                item.label = None
                raise Rejected("no label", f'the column "{labelling[0]}" holds {cell}, which is no class')
            if mask:
                own.append(file_in(mask, at))
            if group:
                item.group = _filled(table, group, at, "no group")
                item.group = text_of(table.hashed_as[group][at]) if group in table.hashed_as else item.group
            if split:
                item.split = _split_name(_filled(table, split, at, "no split"))
        except Rejected as why:
            item.reject(why)
            # Named as it will be once it is mended, whatever its line is by then.
            if isinstance(stated := table.written(roles.images[0])[at], str) and item.name is None:
                item.key = names.file_name(stated.strip()) or item.key
        item.key = f"{table.split}={item.key}" if table.split else item.key
        item.detail = every[: len(own)], features
        yield item


def _filled(table: ImageTable, column: str, at: int, reason: str) -> str:
    if is_empty(cell := table.written(column)[at]):
        raise Rejected(reason, f'the column "{column}" is empty')
    return text_of(cell)


def _split_name(text: str) -> str:
    if not SPLIT_NAME.fullmatch(text):
        raise Rejected("no split", f"{text!r} cannot name one. Use letters, digits, '_', '.' and '-'")
    return IMAGES.split_called(text) or text


def _refuse_clashes(
    table: ImageTable,
    extras: dict[str, Sequence[Any]],
    images: list[str],
    labelled: bool,
    settings: SourceSettings,
) -> None:
    ours = {*images, *(f"{feature}/{part}" for feature in images for part in _STORED_PARTS)}
    if settings.pictures.layout == "raw":
        ours.update(_RAW_NAMES, ["label"] * labelled)
    for name, cells in extras.items():
        if any(isinstance(cell, Part) for cell in cells):
            raise UsageError(
                f'the column "{name}" of {table.path} holds images too. Add it to --image-column, give it as '
                f"--mask-column, or leave it out with --drop {name}."
            )
        if name in ours:
            raise UsageError(
                f'the column "{name}" of {table.path} has the name of a feature that is stored for each image. '
                f"Give --rename {name}=NEW, or --drop {name}."
            )
