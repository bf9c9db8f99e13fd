"""Pairs images with their segmentation masks, by name."""

import re
from collections import defaultdict
from collections.abc import Sequence

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.units import counted
from tfshard.core.index.listing import Location, list_location
from tfshard.core.sources.images import names
from tfshard.core.sources.images.inventory import Entry, Inventory
from tfshard.core.sources.images.trees import trees_of
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File

_IMAGE_FOLDER = re.compile(r"(?:^|/)(?:images?|imgs?|jpegimages)/", re.IGNORECASE)
_MASK_FOLDER = re.compile(
    r"(?:^|/)(?:masks?|labels?|annotations?|segmentations?|segmentationclass|trimaps|gt)/", re.IGNORECASE
)
_SUFFIX = re.compile(
    r"[_.-](?:masks?|seg|segmentation|labels?|gt|leftImg8bit|gtFine_labelIds)$", re.IGNORECASE
)


def given_masks(settings: SourceSettings) -> list[File]:
    if not settings.images.mask_folder:
        return []
    listing = list_location(Location(settings.images.mask_folder), settings.written)
    found = [file for tree in trees_of([listing]) for file in tree.images]
    if not found:
        raise UsageError(f"there are no images in {settings.images.mask_folder}. Check --mask-folder.")
    return found


def separated(files: list[File]) -> tuple[list[File], list[File]]:
    """The images and the masks, where all files are in folders such as images/ and masks/, and names pair."""
    found = [file for file in files if _MASK_FOLDER.search(file.name)]
    if not found:
        return files, []
    images = [file for file in files if not _MASK_FOLDER.search(file.name)]
    stems = {_stem(file.name) for file in images}
    if all(_IMAGE_FOLDER.search(file.name) for file in images) and any(_stem(f.name) in stems for f in found):
        return images, found
    return files, []


def pair(entries: Sequence[Entry], masks: Sequence[File], inventory: Inventory) -> None:
    """Gives each entry its mask. One that has none is rejected, unless its whole split has none."""
    by_stem = defaultdict(list)
    for mask in masks:
        by_stem[_stem(mask.name)].append(mask)
    named = [(entry, entry.name) for entry in entries if entry.name and not entry.problem]
    claims = defaultdict(list)
    for entry, name in named:
        best = _closest(name, by_stem.get(_stem(name), []))
        if len(best) > 1:
            entry.problem = Rejected("several masks match", names.some_of([mask.name for mask in best]))
        elif best:
            claims[best[0]].append((entry, name))
    if not claims:
        example = f", such as {named[0][1]} and {masks[0].name}" if named else ""
        raise UsageError(
            f"no image has one mask of the same name{example}. Rename the masks, or list the pairs in a CSV "
            "and give --mask-column."
        )
    for mask, claimants in claims.items():
        _award(mask, claimants)
    with_masks = {entry.split for entry, _ in named if entry.mask}
    for entry, _ in named:
        if entry.split in with_masks and not (entry.mask or entry.problem):
            entry.problem = Rejected("no mask", "none has this image's name")
    inventory.notes.append(f"paired {counted(sum(bool(e.mask) for e in entries), 'image')} with masks")
    if spare := [mask.name for mask in masks if mask not in claims]:
        inventory.warnings.append(
            f"left out {counted(len(spare), 'mask')} that no image is paired with: {names.some_of(spare)}."
        )


def _award(mask: File, claimants: list[tuple[Entry, str]]) -> None:
    """test/1.jpg must not get the mask of train/1.jpg just because it has none of its own."""
    best = max(_likeness(name, mask.name) for _, name in claimants)
    winners = [(entry, name) for entry, name in claimants if _likeness(name, mask.name) == best]
    for entry, _ in winners:
        if len({name for _, name in winners}) > 1:
            entry.problem = Rejected("several images match one mask", mask.name)
        else:
            entry.mask = mask


def _closest(name: str, masks: list[File]) -> list[File]:
    if len(masks) < 2:
        return masks
    best = max(_likeness(name, mask.name) for mask in masks)
    return [mask for mask in masks if _likeness(name, mask.name) == best]


def _likeness(image: str, mask: str) -> int:
    return len(set(image.split("/")[:-1]) & set(mask.split("/")[:-1]))


def _stem(name: str) -> str:
    return _SUFFIX.sub("", names.without_extension(names.file_name(names.storable_text(name))))
