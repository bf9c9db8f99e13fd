"""Where a list of images most likely means something other than what it says."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted
from tfshard.core.index.counts import some_of
from tfshard.core.index.split_names import names_splits
from tfshard.core.sources.images import names
from tfshard.core.sources.images.finder import NOT_FOUND, Finder
from tfshard.core.sources.images.inventory import Inventory
from tfshard.core.sources.images.labels import label_warnings
from tfshard.core.sources.images.roles import Roles
from tfshard.core.sources.images.sheet import Sheet
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage.parts import Part

_STORED_PARTS = ("encoded", "format", "height", "width", "channels", "class/label", "class/text")
_RAW_NAMES = ("image_raw", "height", "width", "depth")


def refuse_clashes(
    sheet: Sheet,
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
                f'the column "{name}" of {sheet.path} holds images too. Add it to --image-column, give it as '
                f"--mask-column, or leave it out with --drop {name}."
            )
        if name in ours:
            raise UsageError(
                f'the column "{name}" of {sheet.path} has the name of a feature that is stored for each image. '
                f"Give --rename {name}=NEW, or --drop {name}."
            )


def look_over(
    inventory: Inventory, sheet: Sheet, roles: Roles, settings: SourceSettings, finder: Finder
) -> None:
    entries = inventory.entries
    if all(entry.problem for entry in entries) and (why := entries[0].problem) and why.reason == NOT_FOUND:
        raise UsageError(
            f"none of the images that {sheet.path} names was found: {why.detail}. Give their folder with --root."
        )
    if spare := finder.unlisted(file for entry in entries for file in (*entry.images.values(), *entry.files)):
        inventory.notes.append(
            f"left out {counted(len(spare), 'image')} that no row names ({some_of(spare)})"
        )
    if len(roles.labels) == 1:
        inventory.warnings += label_warnings({entry.label for entry in entries}, roles.labels[0])
    listed = Counter(e.files[0].path for e in entries if len(e.images) == 1 and e.files and e.name)
    if repeated := [names.file_name(path) for path, count in listed.items() if count > 1]:
        inventory.warnings.append(
            f"{counted(len(repeated), 'image is', 'images are')} in more than one row, such as {repeated[0]}. "
            "Each row became a record of its own."
        )
    if not (settings.splits.split_column or settings.splits.divides(None) or sheet.split):
        inventory.warnings += [
            f'the column "{column}" names splits, and was only stored. To use it, give --split-column {column}.'
            for column in sheet.columns
            if column not in roles.labels and names_splits(sheet.sample(column))
        ]
