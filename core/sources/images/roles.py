"""Which columns of a sheet hold the images, the masks and the label."""

from collections.abc import Container, Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError
from tfshard.core.index.split_names import names_splits
from tfshard.core.sources.images import names
from tfshard.core.sources.images.finder import Finder
from tfshard.core.sources.images.sheet import Sheet, is_empty, text_of, words_of
from tfshard.core.sources.options import SourceSettings
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.storage.parts import Part

_NAMING_WORDS = frozenset({"image", "img", "file", "filename", "fname", "path", "filepath", "photo", "id"})
_MASK_WORDS = frozenset({"mask", "segmentation", "seg", "annotation", "label", "trimap", "gt", "y"})
_ENOUGH_TO_REPEAT = 20
_LABELS = (
    "label",
    "class name",
    "classname",
    "class",
    "category",
    "target",
    "level",
    "diagnosis",
    "tag",
    "y",
)


@dataclass(frozen=True)
class Roles:
    """`labels` is one column, or several that each say whether the image is of that class."""

    images: tuple[str, ...]
    mask: str | None
    labels: tuple[str, ...]


def expects_images(settings: SourceSettings) -> bool:
    """Whether the user asked for something that only images have, and no step of theirs can make them first."""
    may_make = bool(settings.steps) and not isinstance(settings.steps[0], PictureStep)
    return bool(
        settings.source.root
        or settings.source.decoder
        or settings.images.given()
        or (_needs_pictures(settings) and not may_make)
    )


def _needs_pictures(settings: SourceSettings) -> bool:
    return any(isinstance(step, PictureStep) for step in settings.steps) or bool(settings.pictures.given())


def picture_columns(sheet: Sheet, settings: SourceSettings, finder: Finder) -> list[str]:
    """The columns of images and masks, as the cells show them. Empty for an ordinary table."""
    found: dict[object, str] = {}
    lost, bare = [], []
    for column in sheet.columns:
        cells = sheet.sample(column)
        if any(isinstance(cell, Part) for cell in cells):
            found[column] = column
        elif cells and all(isinstance(cell, str | int) for cell in cells):
            sample = list(map(text_of, cells))
            if sum(map(names.has_image_name, sample)) * 2 <= len(sample):
                bare.append((column, sample))
            elif (place := finder.place(sheet, column, sample)).hits(sample):
                # A column of names beside a column of their paths is not a pair of images.
                found.setdefault(tuple(file.path for text in sample for file in place.matches(text)), column)
            elif "://" not in sample[0] or expects_images(settings):
                lost.append((column, sample[0], place))
    if any(not _is_mask(column) for column in found.values()):
        return list(found.values())
    for column, sample in sorted(bare, key=lambda each: not names_files(each[0])):
        likely = column == bare[0][0] and (expects_images(settings) or _needs_pictures(settings))
        if names_files(column) or finder.is_rooted or likely:
            place = finder.place(sheet, column, sample)
            images = sum(any(map(settings.selection.takes, place.matches(text))) for text in sample)
            if images * 2 > len(sample) or (images and finder.is_rooted):
                return [column, *found.values()]
    for column, first, place in lost if not found else ():
        raise UsageError(
            f'the column "{column}" of {sheet.path} names images, and {getattr(place.find(first), "detail", "")}. '
            "Give their folder with --root. To store the names as text, name the table's kind with --format."
        )
    return list(found.values())


def roles_of(
    sheets: Sequence[Sheet], settings: SourceSettings, finder: Finder, kept: Container[str]
) -> Roles:
    sheet = max(sheets, key=lambda each: (bool(each.numbers), len(each.columns)))
    options = settings.images
    images, mask = options.image_column, options.mask_column
    if not images:
        found = [column for column in picture_columns(sheet, settings, finder) if column != mask]
        images = tuple([column for column in found if column in kept] or found)
        masks = [column for column in images if _is_mask(column)]
        if len(masks) == 1 and len(images) > 1 and not (mask or options.mask_folder):
            mask, images = masks[0], tuple(column for column in images if column != masks[0])
    if not images:
        raise UsageError(
            f"no column of {sheet.path} holds images, or names any in {settings.source.root or sheet.folder}. "
            f"Give their folder with --root, and one of {', '.join(sheet.columns)} with --image-column."
        )
    for each in sheets:
        for column in images if each.numbers else ():
            each.require(column, "--image-column")
    if mask:
        sheet.require(mask, "--mask-column")
    splits = settings.splits
    taken = {*images, mask, splits.split_column, splits.key, splits.group_by}
    labels = _labels(
        sheet,
        settings.source.label,
        [column for column in sheet.columns if column in kept and column not in taken],
    )
    if set(labels) & {*images, mask}:
        raise UsageError(f"--label {labels[0]} holds images. For segmentation masks, give --mask-column.")
    return Roles(images, mask, labels)


def _labels(sheet: Sheet, given: str | None, others: list[str]) -> tuple[str, ...]:
    if given == "none" and given not in sheet.columns:
        return ()
    if given:
        columns = (given,) if given in sheet.columns else tuple(given.split(","))
        for column in columns:
            sheet.require(column, "--label")
        return columns
    known = [" ".join(words_of(name)) for name in _LABELS]
    named = [column for column in others if column in sheet.class_names] or sorted(
        (column for column in others if " ".join(words_of(column)) in known),
        key=lambda column: known.index(" ".join(words_of(column))),
    )
    if named:
        return (named[0],)
    if len(others) != 1 or names_files(others[0]) or names_splits(sheet.sample(others[0])):
        return ()
    # Beside the images, one column is their label, unless it reads like captions or ids.
    cells = [cell for cell in sheet.columns[others[0]] if not is_empty(cell)]
    if all(isinstance(cell, str) for cell in cells):
        wordy = sum(len(cell.split()) for cell in cells) > 2 * len(cells)
        unlike = len(set(cells)) * 2 > len(cells) and (wordy or len(cells) >= _ENOUGH_TO_REPEAT)
        return () if unlike or not cells else (others[0],)
    return (others[0],) if all(isinstance(cell, int | float) for cell in cells) else ()


def names_files(column: str) -> bool:
    return not _NAMING_WORDS.isdisjoint(words_of(column))


def _is_mask(column: str) -> bool:
    return not _MASK_WORDS.isdisjoint(words_of(column))
