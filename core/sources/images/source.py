"""An inventory of images, numbered, ordered and divided: the source that the pipeline reads."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import hash_text, shuffled_order
from tfshard.core.base.units import counted
from tfshard.core.index.classes import Classes, is_integer
from tfshard.core.records.batch import Record, Ref
from tfshard.core.sources.images.batching import Footprint
from tfshard.core.sources.images.contents import leak_warnings
from tfshard.core.sources.images.dividing import divide, group_by_pattern
from tfshard.core.sources.images.inventory import Entry, Inventory
from tfshard.core.sources.images.names import some_of
from tfshard.core.sources.images.reader import ImageReader, Planned
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.source import Source, SourceInfo
from tfshard.core.steps.image.chain import label_feature, picture_chain
from tfshard.core.steps.step import Step
from tfshard.core.storage.parts import place_of

_CLASS_TEXT = "image/class/text"


class ImageSource(Source):
    def __init__(
        self,
        format: str,
        inventory: Inventory,
        settings: SourceSettings,
        reopen: Callable[[SourceSettings], Source],
    ) -> None:
        """`reopen` lets a cluster's worker list the images again, so that no listing is in the job graph."""
        self._settings, self._reopen = settings, reopen
        self._label = label_feature(settings.pictures)
        options = settings.splits
        if options.group_by and options.group_by not in inventory.columns:
            group_by_pattern(inventory, options.group_by)
        _make_keys_unique(inventory.entries)
        classes = _classes(inventory, settings.known_classes)
        labelled = bool(classes or inventory.target or any(entry.mask for entry in inventory.entries))
        shuffle = labelled if options.shuffle is None else options.shuffle
        entries = inventory.entries
        if shuffle:
            entries = [
                entries[at] for at in shuffled_order((entry.key for entry in entries), options.seed).tolist()
            ]
        # Cut after the shuffle, so that a trial run sees every class.
        entries = entries[: settings.source.limit]
        in_order = _sort_for_containers(entries)
        warnings = inventory.warnings + ([] if inventory.classes else _renumbering(classes))
        splits = divide(entries, options, warnings)
        self._planned: list[tuple[Entry, str]] | None = list(zip(entries, splits, strict=True))
        self.reader = ImageReader(
            settings.pictures, inventory.declared, Footprint.of(settings.steps, settings.pictures)
        )
        self.info = SourceInfo(
            format,
            sum(file.size for entry in entries for file in entry.files),
            unit=inventory.unit,
            label=self._label if classes else inventory.target,
            classes=classes,
            shuffle_records=shuffle and in_order,
            notes=tuple(inventory.notes),
            warnings=(*warnings, *_label_warnings(inventory.entries), *leak_warnings(entries, splits)),
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_planned": None}

    def chain(self, steps: Sequence[Step]) -> Sequence[Step]:
        return picture_chain(steps, self._settings.pictures)

    def refs(self) -> Iterator[Ref]:
        if self._planned is None:
            again = self._reopen(self._settings)
            if again.info.classes != self.info.classes:
                raise DataError("the source's classes changed after the job was started. Run it again.")
            yield from again.refs()
            return
        for entry, split in self._planned:
            files = entry.files
            features = entry.features | self._label_features(entry.label)
            problem = (entry.problem.reason, entry.problem.detail) if entry.problem else None
            state = repr(
                (
                    [file.fingerprint for file in files],
                    _comparable(features),
                    split,
                    problem,
                    problem and entry.number,
                )
            )
            yield Ref(
                entry.key,
                f"{hash_text(state):016x}",
                sum(file.size for file in files),
                entry.file,
                Planned(tuple(entry.images), files, features, split, entry.number, problem),
            )

    def _label_features(self, label: str | tuple[str, ...] | None) -> Record:
        id_of = self.info.classes.id_of
        if isinstance(label, str) and label in id_of:
            return {self._label: id_of[label], _CLASS_TEXT: label}
        if isinstance(label, tuple) and all(name in id_of for name in label):
            texts = list(label) or pa.array([], pa.string())
            return {self._label: np.array([id_of[name] for name in label], np.int64), _CLASS_TEXT: texts}
        return {}


def _comparable(features: Record) -> list[Any]:
    """The repr of a long array leaves values out, and that of an Arrow array holds an address."""
    return [(name, value.tolist() if hasattr(value, "tolist") else value) for name, value in features.items()]


def _make_keys_unique(entries: Sequence[Entry]) -> None:
    taken: set[str] = set()
    repeats: Counter[str] = Counter()
    for entry in entries:
        key = entry.key
        while entry.key in taken:
            repeats[key] += 1
            entry.key = f"{key}#{repeats[key] + 1}"
        taken.add(entry.key)


def _classes(inventory: Inventory, known: Classes) -> Classes:
    """A rejected input's label counts too, so that ids do not shift when a missing file turns up."""
    labels = _names_in(inventory.entries)
    # But a row of units or totals, which names no image, must not turn numbers into names.
    if (sound := _names_in([e for e in inventory.entries if not e.problem])) and all(map(is_integer, sound)):
        labels = set(filter(is_integer, labels))
    if not (labels or inventory.classes):
        return known
    return Classes.found(labels | set(inventory.classes.names), known or inventory.classes)


def _names_in(entries: Sequence[Entry]) -> set[str]:
    labels = {entry.label for entry in entries if entry.label is not None}
    return {name for label in labels for name in ([label] if isinstance(label, str) else label)}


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


def _sort_for_containers(entries: list[Entry]) -> bool:
    """Puts images that can only be read from front to back in that order, and says whether there are any."""
    places = [next(filter(None, map(place_of, entry.files)), None) for entry in entries]
    if not any(places):
        return False
    order = sorted(range(len(entries)), key=lambda at: places[at] or ("", 0))
    entries[:] = [entries[at] for at in order]
    return True


def _label_warnings(entries: Sequence[Entry]) -> list[str]:
    labelled = {entry.split or "train" for entry in entries if entry.label is not None}
    bare = [e.key for e in entries if e.label is None and not e.problem and (e.split or "train") in labelled]
    if not bare:
        return []
    return [f"{counted(len(bare), 'image has', 'images have')} no label, though others do: {some_of(bare)}."]
