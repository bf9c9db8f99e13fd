"""The labels of other people's records, and the class lists that lie beside them."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.index.classes import Classes
from tfshard.core.index.label_map import parse_label_map
from tfshard.core.reading.parsing import column_form
from tfshard.core.storage import File

OBJECT_LABELS = ("image/object/class/label", "image/object/class/text")
TFDS_OBJECT_LABEL = "objects/label"
LABELS = (
    "image/class/label",
    *OBJECT_LABELS,
    "image/class/text",
    "label",
    "labels",
    "target",
    "class",
    TFDS_OBJECT_LABEL,
)
"""The features that are taken for the label, the likeliest first."""

# A label with more values than this is a quantity or an id.
MAX_CLASSES = 100_000
MAX_SIDECAR_BYTES = 20_000_000


def object_prefix(label: str | None) -> str | None:
    """What the names of the objects' features start with, if the label is one of them."""
    return "image/object/" if label in OBJECT_LABELS else "objects/" if label == TFDS_OBJECT_LABEL else None


@dataclass
class LabelTally:
    """For each feature that could be the label, how often each value came with each text.

    `named` is one that the user has said is the label.
    """

    pairs: dict[str, Counter[tuple[Any, bytes | None]]] = field(default_factory=lambda: defaultdict(Counter))
    named: str | None = None

    def add(self, table: pa.Table) -> None:
        for name in set(table.column_names) & {*LABELS, self.named}:
            column = table[name].chunk(0)
            if column_form(column.type) not in (("int64", False), ("bytes", False)):
                continue
            values = column.values.to_pylist()
            texts = [None] * len(values)
            if (beside := TEXT_BESIDE.get(name)) in table.column_names:
                other = table[beside].chunk(0)
                if column_form(other.type) == ("bytes", False) and other.offsets.equals(column.offsets):
                    texts = other.values.to_pylist()
            self._count(name, Counter(zip(values, texts, strict=True)))

    def absorb(self, other: "LabelTally") -> None:
        self.named = self.named or other.named
        for name, pairs in other.pairs.items():
            self._count(name, pairs)

    def _count(self, name: str, pairs: Counter[tuple[Any, bytes | None]]) -> None:
        # A label that is a picture, as in segmentation, has no classes to list.
        if len(self.pairs[name]) <= MAX_CLASSES:
            self.pairs[name].update(
                {k: n for k, n in pairs.items() if isinstance(k[0], int) or len(k[0]) < 256}
            )

    def classes(self, label: str) -> Classes:
        """Each id under its commonest text, or under its digits."""
        pairs = self.pairs[label]
        if len(pairs) > MAX_CLASSES:
            return Classes()
        if any(isinstance(value, bytes) for value, _ in pairs):
            names = sorted({_text(value) for value, _ in pairs})
            return Classes(tuple(names), tuple(range(len(names))))
        name_of: dict[int, str] = {}
        for (value, text), _ in sorted(pairs.items(), key=lambda pair: (bool(pair[0][1]), pair[1])):
            name_of[value] = _text(text) if text else str(value)
        return _classes(name_of)

    def disagreements(self, label: str, listed: Classes, source: str) -> list[str]:
        """Where the records' ids and texts contradict the class list in the file `source`."""
        name_of = listed.name_of
        found = []
        for (value, text), count in self.pairs[label].most_common():
            times = counted(count, "time")
            if isinstance(value, bytes):
                found += [f'"{_text(value)}" ({times}) is not in it'] * (_text(value) not in listed.id_of)
                continue
            said = f'label {value} is "{_text(text)}"' if text else f"label {value} is"
            if value not in name_of:
                found.append(f"{said} in the records ({times}) and not in the map")
            elif text and _text(text) != name_of[value]:
                found.append(f'{said} in the records ({times}) and "{name_of[value]}" in the map')
        more = f"; and {len(found) - 3} more" * (len(found) > 3)
        return [f"the labels disagree with the label map {source}: {'; '.join(found[:3])}{more}."] * bool(
            found
        )


def class_lists(
    others: Sequence[File], texts: Iterable[str] = ()
) -> tuple[list[tuple[File, Classes]], list[str]]:
    """The label maps among files, and a note on each that cannot be read.

    One that gives two names for a class is read by the one in `texts`.
    """
    lists, notes, known = [], [], set(texts)
    for file in others:
        name = posixpath.basename(file.name).lower()
        if file.size <= MAX_SIDECAR_BYTES and name.endswith((".pbtxt", "labels.txt")):
            try:
                lists.append((file, parse_label_map(storage.read(file.path), file.name).classes(known)))
            except UsageError as error:
                notes += [f"{error} It is ignored."] * ("label" in name)
    return lists, notes


def _classes(name_of: dict[int, str]) -> Classes:
    ids = sorted(name_of)
    return Classes(tuple(name_of[number] for number in ids), tuple(ids))


def _text(value: bytes) -> str:
    return value.decode(errors="replace")
