"""Which columns of a table hold the images, the masks and the label."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass

from tfshard.core.base.errors import UsageError
from tfshard.core.index.split_names import names_splits
from tfshard.core.sources.downloads.files import is_address, without_query
from tfshard.core.sources.images import names
from tfshard.core.sources.images.image_table import ImageTable, text_of, words_of
from tfshard.core.sources.images.places import PlaceChooser
from tfshard.core.sources.options import SourceSettings
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.storage.parts import Part

_NAMING_WORDS = frozenset({"image", "img", "file", "filename", "fname", "path", "filepath", "photo", "id"})
_MASK_WORDS = frozenset({"mask", "segmentation", "seg", "annotation", "label", "trimap", "gt", "y"})
_PROSE = frozenset(
    {"text", "caption", "prompt", "description", "sentence", "transcript", "transcription", "title", "comment",
     "question", "answer", "alt", "summary", "note"}
)  # fmt: skip
"""A column of such a name is no label, however often its values repeat."""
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
    """`labels` is one column, or several that each say whether the image is of that class.

    `guessed_in` is the table in which it is merely the one other column: all its cells must bear that out.
    """

    images: tuple[str, ...]
    mask: str | None
    labels: tuple[str, ...]
    guessed_in: int | None


def expects_images(settings: SourceSettings) -> bool:
    """Whether the user asked for something that only images have, and no step of theirs can make them first."""
    may_make = bool(settings.steps) and not isinstance(settings.steps[0], PictureStep)
    return bool(
        settings.source.root
        or settings.source.decoder
        or settings.kind
        or settings.downloads.download
        or settings.images.given()
        or (_needs_pictures(settings) and not may_make)
    )


def _needs_pictures(settings: SourceSettings) -> bool:
    return any(isinstance(step, PictureStep) for step in settings.steps) or bool(settings.pictures.given())


def picture_columns(table: ImageTable, settings: SourceSettings, chooser: PlaceChooser) -> list[str]:
    """The columns of images and masks, as the cells show them. Empty for an ordinary table."""
    if settings.downloads.download:
        return address_columns(table)
    found: dict[object, str] = {}
    lost, bare = [], []
    for column in table.columns:
        cells = table.sample(column)
        if any(isinstance(cell, Part) for cell in cells):
            found[column] = column
        elif cells and all(isinstance(cell, str | int) for cell in cells):
            sample = list(map(text_of, cells))
            named = sum(names.has_image_name(without_query(text)) for text in sample) * 2 > len(sample)
            if not (named or _names_decoded(table, column, sample, settings, chooser)):
                bare.append((column, sample))
            elif chooser.hits(place := chooser.place(table, column, sample), sample):
                # A column of names beside a column of their paths is not a pair of images.
                found.setdefault(
                    tuple(file.path for text in sample for file in place.matches(text, chooser.files)), column
                )
            elif "://" not in sample[0] or expects_images(settings):
                lost.append((column, sample[0], place))
    if any(not _is_mask(column) for column in found.values()):
        return list(found.values())
    for column, sample in sorted(bare, key=lambda each: not names_files(each[0])):
        likely = column == bare[0][0] and (expects_images(settings) or _needs_pictures(settings))
        if names_files(column) or chooser.is_rooted or likely:
            place = chooser.place(table, column, sample)
            found_for = (place.matches(text, chooser.files) for text in sample)
            images = sum(any(map(settings.selection.takes, files)) for files in found_for)
            if images * 2 > len(sample) or (images and chooser.is_rooted):
                return [column, *found.values()]
    for column, first, place in lost if not found else ():
        why = getattr(place.find(first, chooser.files), "detail", "")
        raise UsageError(
            f'the column "{column}" of {table.path} names images, and {why}. '
            + ("Give --download." if is_address(first) else "Give their folder with --root.")
            + " To store the names as text, name the table's kind with --format."
        )
    return list(found.values())


def address_columns(table: ImageTable) -> list[str]:
    """The likeliest one. Others often link to a licence, a page or a thumbnail, and are stored as text."""

    def share(column: str, test: Callable[[str], bool]) -> float:
        cells = table.sample(column)
        return sum(isinstance(cell, str) and test(cell) for cell in cells) / max(len(cells), 1)

    def names_input(cell: str) -> bool:
        return names.has_input_name(without_query(cell))

    found = [column for column in table.columns if share(column, is_address) > 0.5]
    return sorted(found, key=lambda column: (share(column, names_input) <= 0.5, not names_files(column)))[:1]


def _names_decoded(
    table: ImageTable, column: str, sample: list[str], settings: SourceSettings, chooser: PlaceChooser
) -> bool:
    """Whether most cells are whole names of files that the decoder takes."""
    whole = [text for text in sample if names.without_any_extension(text) != text]
    if not settings.selection.decodes or len(whole) * 2 <= len(sample):
        return False
    place = chooser.place(table, column, sample)
    return sum(any(map(settings.selection.takes, place.matches(t, chooser.files))) for t in whole) * 2 > len(
        sample
    )


def roles_of(
    tables: Sequence[ImageTable], settings: SourceSettings, chooser: PlaceChooser, kept: Container[str]
) -> Roles:
    table = max(tables, key=lambda each: (bool(each.numbers), len(each.columns)))
    options = settings.images
    images, mask = options.image_column, options.mask_column
    if not images:
        found = [column for column in picture_columns(table, settings, chooser) if column != mask]
        images = tuple([column for column in found if column in kept] or found)
        masks = [column for column in images if _is_mask(column)]
        if len(masks) == 1 and len(images) > 1 and not (mask or options.mask_folder):
            mask, images = masks[0], tuple(column for column in images if column != masks[0])
    if not images and settings.downloads.download:
        raise UsageError(
            f"no column of {table.path} holds web addresses. Name one of {', '.join(table.columns)} with "
            "--image-column, or leave out --download."
        )
    if not images:
        raise UsageError(
            f"no column of {table.path} holds images, or names any in {settings.source.root or table.folder}. "
            f"Give their folder with --root, and one of {', '.join(table.columns)} with --image-column."
        )
    for each in tables:
        for column in images if each.numbers else ():
            each.require(column, "--image-column")
    if mask:
        table.require(mask, "--mask-column")
    if checksums := settings.downloads.checksum_column:
        table.require(checksums, "--checksum-column")
    splits = settings.splits
    taken = {*images, mask, checksums, splits.split_column, splits.key, splits.group_by}
    labels, guessed = _labels(
        table,
        settings.source.label,
        [column for column in table.columns if column in kept and column not in taken],
    )
    if set(labels) & {*images, mask}:
        raise UsageError(f"--label {labels[0]} holds images. For segmentation masks, give --mask-column.")
    return Roles(images, mask, labels, table.source if guessed else None)


def given_labels(table: ImageTable, given: str | None) -> tuple[str, ...]:
    if not given or (given == "none" and given not in table.columns):
        return ()
    columns = (given,) if given in table.columns else tuple(given.split(","))
    for column in columns:
        table.require(column, "--label")
    return columns


def _labels(table: ImageTable, given: str | None, others: list[str]) -> tuple[tuple[str, ...], bool]:
    if given:
        return given_labels(table, given), False
    known = [" ".join(words_of(name)) for name in _LABELS]
    named = [column for column in others if column in table.class_names] or sorted(
        (column for column in others if " ".join(words_of(column)) in known),
        key=lambda column: known.index(" ".join(words_of(column))),
    )
    if named:
        return (named[0],), False
    if len(others) != 1 or names_files(others[0]) or names_splits(table.sample(others[0])):
        return (), False
    return ((), False) if _PROSE & {*words_of(others[0])} else ((others[0],), True)


def names_files(column: str) -> bool:
    return not _NAMING_WORDS.isdisjoint(words_of(column))


def _is_mask(column: str) -> bool:
    return not _MASK_WORDS.isdisjoint(words_of(column))
