"""From the rows of sheets to an inventory."""

from collections.abc import Callable, Iterator, Sequence

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.index.classes import Classes
from tfshard.core.index.counts import storable_text
from tfshard.core.index.split_names import IMAGES
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.sources.images import names
from tfshard.core.sources.images.choosing import Choice
from tfshard.core.sources.images.diagnostics import look_over, refuse_clashes
from tfshard.core.sources.images.finder import Finder
from tfshard.core.sources.images.findings import IMAGE
from tfshard.core.sources.images.inventory import Entry, Inventory
from tfshard.core.sources.images.labels import is_target, labels_of
from tfshard.core.sources.images.roles import Roles, roles_of
from tfshard.core.sources.images.sheet import Sheet, is_empty, text_of
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part


def sheet_inventory(sheets: Sequence[Sheet], settings: SourceSettings, finder: Finder) -> Inventory:
    if not any(sheet.numbers for sheet in sheets):
        raise DataError(f"{sheets[0].path} has no rows. Check the source.")
    columns = list(dict.fromkeys(column for sheet in sheets for column in sheet.columns))
    choice = Choice(settings.tables, columns)
    for sheet in sheets:
        choice.retype(sheet)
    roles = roles_of(sheets, settings, finder, choice.stored_as)
    inventory = Inventory(unit=sheets[0].unit, declared=choice.declared, columns=columns)
    label = roles.labels[0] if len(roles.labels) == 1 and not settings.images.label_separator else None
    if label and (choice.is_decimal(label) or is_target(sheets, label)):
        inventory.target = choice.stored_as.setdefault(label, label)
    elif len(roles.labels) > 1:
        inventory.classes = Classes(roles.labels, tuple(range(len(roles.labels))))
    elif roles.labels:
        inventory.classes = _named_classes(sheets, roles.labels[0])
    for sheet in sheets:
        inventory.entries += _entries(sheet, roles, settings, finder, choice, inventory)
        inventory.entries += [
            Entry(
                f"{sheet.name}:{number}",
                sheet.path,
                {},
                {},
                None,
                split=sheet.split,
                number=number,
                problem=why,
            )
            for number, why in sheet.rejects
        ]
    inventory.notes[:0] = [
        *dict.fromkeys(note for sheet in sheets for note in sheet.notes),
        _said(roles, inventory),
    ]
    look_over(inventory, sheets[0], roles, settings, finder)
    return inventory


def _entries(
    sheet: Sheet, roles: Roles, settings: SourceSettings, finder: Finder, choice: Choice, inventory: Inventory
) -> Iterator[Entry]:
    if not sheet.numbers:
        return
    splits = settings.splits
    group = splits.key or (splits.group_by if splits.group_by in inventory.columns else None)
    for column, flag in (
        (group, "--key" if splits.key else "--group-by"),
        (splits.split_column, "--split-column"),
    ):
        if column and not (sheet.split and column not in sheet.columns):
            sheet.require(column, flag)
    features = dict(zip(roles.images if len(roles.images) > 1 else [IMAGE], roles.images, strict=True))
    labelling = () if inventory.target else roles.labels
    used = {*roles.images, roles.mask, *labelling, splits.split_column}
    extras = choice.features({name: cells for name, cells in sheet.columns.items() if name not in used})
    refuse_clashes(sheet, extras, list(features), bool(labelling), settings)
    labels = labels_of(sheet, labelling, settings.images.label_separator)
    with_masks = roles.mask is not None and roles.mask in sheet.columns and bool(sheet.sample(roles.mask))
    files = {c: _files(sheet, c, finder) for c in (*roles.images, *([roles.mask] * with_masks)) if c}
    for at, number in enumerate(sheet.numbers):
        values = {name: cells[at] for name, cells in extras.items()}
        entry = Entry(
            f"{sheet.name}:{number}", sheet.path, {}, values, None, labels[at], sheet.split, number=number
        )
        try:
            for feature, column in features.items():
                file = entry.images[feature] = files[column](at)
                if file.name:
                    entry.features[f"{feature}/filename"] = storable_text(file.name)
            if first := next(iter(entry.images.values())).name:
                entry.key = entry.name = storable_text(first)
            else:
                entry.features.setdefault("image/index", number - 1)
            if with_masks and roles.mask:
                entry.mask = files[roles.mask](at)
            if group in sheet.columns and group:
                entry.group = _filled(sheet, group, at, "no group")
                entry.group = text_of(sheet.hashed_as[group][at]) if group in sheet.hashed_as else entry.group
            if splits.split_column in sheet.columns and splits.split_column:
                entry.split = _split_name(_filled(sheet, splits.split_column, at, "no split"))
        except Rejected as why:
            entry.problem = Rejected(why.reason, why.detail)
            # Named as it will be once it is mended, whatever its line is by then.
            if isinstance(stated := sheet.written(roles.images[0])[at], str) and entry.name is None:
                entry.key = names.file_name(stated.strip()) or entry.key
        entry.key = f"{sheet.split}={entry.key}" if sheet.split else entry.key
        yield entry


def _files(sheet: Sheet, column: str, finder: Finder) -> Callable[[int], File]:
    """Gives the image of a row, or raises Rejected."""
    cells = sheet.written(column)
    sample = [text_of(cell) for cell in sheet.sample(column) if not isinstance(cell, Part)]
    place = finder.place(sheet, column, sample)

    def file(at: int) -> File:
        if isinstance(cell := cells[at], Part):
            return cell
        found = place.find(_filled(sheet, column, at, "no image"))
        if isinstance(found, Rejected):
            raise found
        return found

    return file


def _filled(sheet: Sheet, column: str, at: int, reason: str) -> str:
    if is_empty(cell := sheet.written(column)[at]):
        raise Rejected(reason, f'the column "{column}" is empty')
    return text_of(cell)


def _split_name(text: str) -> str:
    if not SPLIT_NAME.fullmatch(text):
        raise Rejected("no split", f"{text!r} cannot name one. Use letters, digits, '_', '.' and '-'")
    return IMAGES.split_called(text) or text


def _named_classes(sheets: Sequence[Sheet], column: str) -> Classes:
    lists = {tuple(sheet.class_names[column]): sheet.path for sheet in sheets if column in sheet.class_names}
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise DataError(f"{first} and {second} number their classes differently. Convert them apart.")
    return Classes.from_ids({name: at for listed in lists for at, name in reversed(list(enumerate(listed)))})


def _said(roles: Roles, inventory: Inventory) -> str:
    parts = [f"images from {' and '.join(roles.images)}"] + [f"masks from {roles.mask}"] * bool(roles.mask)
    if roles.labels:
        parts.append(
            f"{'values to predict' if inventory.target else 'labels'} from {', '.join(roles.labels)}"
        )
    elif not roles.mask and len(inventory.columns) > len(roles.images):
        parts.append("no labels; name their column with --label")
    return "took " + ", ".join(parts)
