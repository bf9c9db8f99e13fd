"""Several sets of records as one, unless their schemas or their classes clash."""

import functools
import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.features import Features, merge_features
from tfshard.core.dataset.manifest import COLUMNS, META, SCHEMA, Manifest, prepares_rows
from tfshard.core.index.classes import Classes
from tfshard.core.index.label_map import LABEL_MAP, to_pbtxt
from tfshard.core.index.listing import Listing, Location
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.description import Description
from tfshard.core.reading.finding import find
from tfshard.core.reading.labels import class_lists


@dataclass(frozen=True)
class Part:
    """The records of one folder or glob, or of all the files that were named one by one."""

    collection: Collection
    split: str | None

    @property
    def own(self) -> Manifest | None:
        """Its manifest, if it is a whole tfshard dataset."""
        return self.collection.manifest if self.collection.is_dataset else None


@dataclass(frozen=True)
class Merged:
    """Attributes:
    open_classes: `classes` came from a sample, so the records may hold more.
    files: Label maps and the like, which go into the new dataset too.
    """

    classes: Classes
    label: str | None
    open_classes: bool
    files: dict[str, bytes]
    notes: tuple[str, ...]
    features: Features
    mask_classes: Classes


def find_parts(locations: Sequence[Location], listings: Sequence[Listing] = ()) -> list[Part]:
    """The folders and globs among `listings` are not listed again."""
    groups: dict[tuple[str | None, str | None], list[str]] = {}
    for location in locations:
        if not isinstance(location.target, str):
            raise UsageError(f"TFRecords are named by their path, not by a {type(location.target).__name__}.")
        alone = None if storage.stat(location.target) else location.target
        groups.setdefault((location.split, alone), []).append(location.target)
    parts = [Part(find(*paths, listings=listings), split) for (split, _), paths in groups.items()]
    seen: set[str] = set()
    for file in (file for part in parts for file in part.collection.files):
        if file.path in seen:
            raise UsageError(f"{file.path} is named twice, which would double its records. Name it once.")
        seen.add(file.path)
    return parts


def common_recipe(datasets: Sequence[Collection | None]) -> dict[str, Any]:
    """What all of the datasets were made with, which `preprocess` replays. Other people's records have none."""
    recipes = [each.manifest.recipe if each and each.manifest else {} for each in datasets] or [{}]
    return {
        key: value for key, value in recipes[0].items() if all(each.get(key) == value for each in recipes)
    }


def size_of(parts: Sequence[Part]) -> int:
    return sum(file.size for part in parts for file in part.collection.files)


def merge(parts: Sequence[Part], descriptions: Sequence[Description], by_name: bool) -> Merged:
    """With `by_name`, the first part's classes keep their ids, and the others' new ones follow."""
    described = [(part.collection.root, found) for part, found in zip(parts, descriptions, strict=True)]
    files: dict[str, bytes] = {}
    for number, (root, found) in enumerate(described):
        for earlier_root, earlier in described[:number]:
            _check_fit(earlier, found, f"{earlier_root} and {root} cannot be merged", by_name)
    for part in sorted(parts, key=lambda part: len(part.own.classes) if part.own else 0):
        files |= _companions(part)
    classes = _united([found.classes for found in descriptions], by_name)
    _check_same_fits(parts)
    if by_name:
        files = with_label_map(files, classes)
    return Merged(
        classes,
        next((found.label for _, found in described if found.label), None),
        any(found.classes_sampled and bool(found.classes) for _, found in described),
        files,
        tuple(
            note
            for part, (_, found) in zip(parts, described, strict=True)
            for note in (*part.collection.notes, *found.notes)
        ),
        functools.reduce(merge_features, (found.features for found in descriptions)),
        _united([found.mask_classes for found in descriptions], by_name),
    )


def _check_same_fits(parts: Sequence[Part]) -> None:
    def fits(part: Part) -> dict[str, bytes]:
        return {
            name: data for name, data in _companions(part).items() if prepares_rows(name) and name != COLUMNS
        }

    own = [part for part in parts if part.own]
    for part in own[1:]:
        if fits(part) != fits(own[0]):
            raise DataError(
                f"{own[0].collection.root} and {part.collection.root} cannot be merged: their values were made by "
                "different fits or tokenisers. Convert one of them again, with the other as --fitted-from."
            )


def with_label_map(files: Mapping[str, bytes], classes: Classes) -> dict[str, bytes]:
    """A dataset's files, with one list of these classes in place of any that they have."""
    kept = {name: data for name, data in files.items() if prepares_rows(name)}
    return kept | ({LABEL_MAP: to_pbtxt(classes)} if len(kept) < len(files) else {})


def _united(lists: Sequence[Classes], by_name: bool) -> Classes:
    classes = Classes()
    for each in lists:
        if by_name and classes:
            new = [name for name in each.names if name not in classes.id_of]
            classes = classes.with_ids(dict(enumerate(new, classes.ids[-1] + 1)))
        else:
            classes = classes.with_ids(each.name_of)
    return classes


def _check_fit(first: Description, second: Description, refusal: str, by_name: bool) -> None:
    try:
        merge_features(first.features, second.features)
    except DataError as error:
        raise DataError(f"{refusal}: {error}") from None
    if first.label and second.label and first.label != second.label:
        raise DataError(f'{refusal}: one has its label in "{first.label}" and the other in "{second.label}".')
    if not by_name:
        _check_classes(first.classes, second.classes, refusal)
        _check_classes(first.mask_classes, second.mask_classes, refusal)


def _check_classes(first: Classes, second: Classes, refusal: str) -> None:
    name_of, way_out = (
        first.name_of,
        "To match the classes by name and number them anew, add --merge-classes.",
    )
    for number, name in second.name_of.items():
        if name_of.get(number, name) != name:
            raise DataError(
                f'{refusal}: class {number} is "{name_of[number]}" in one and "{name}" in the other. {way_out}'
            )
        if number not in name_of and name in first.id_of:
            raise DataError(
                f'{refusal}: the class "{name}" is {first.id_of[name]} in one and {number} in the other. {way_out}'
            )


def _companions(part: Part) -> dict[str, bytes]:
    collection = part.collection
    if part.own:
        names = [name for name in part.own.files if name != SCHEMA and not name.startswith(f"{META}/")]
        return {name: storage.read(storage.join(collection.root, name)) for name in names}
    return {
        posixpath.basename(file.name): storage.read(file.path)
        for file, _ in class_lists(collection.others)[0][:1]
    }
