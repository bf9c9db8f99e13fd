"""The classes in some records: their counts, their names, and the class list that follows from those."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.tally import Tally
from tfshard.core.index.classes import Classes
from tfshard.core.records.batch import Assignment
from tfshard.core.records.nested import Lists, is_list, whole

OBJECT_LABEL = "image/object/class/label"
TEXT_BESIDE = {
    "image/class/label": "image/class/text",
    "label": "image/class/text",
    OBJECT_LABEL: "image/object/class/text",
}
"""The feature that names the ids in each label."""

_TEXTS = (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


@dataclass(frozen=True)
class Labelling:
    """Where a dataset's classes come from, if not from its source alone.

    Attributes:
        label: The feature whose values are counted by class.
        declared: The classes of --classes, which replace the source's.
        from_records: A step may have changed the labels, so the records say what each id is called.
    """

    label: str | None = None
    declared: Classes = field(default_factory=Classes)
    from_records: bool = False

    @property
    def overrides(self) -> bool:
        return self.from_records or bool(self.declared)

    def classes(self, listed: Classes, is_open: bool, tally: Tally) -> Classes:
        """`listed` are the source's. They stay, used or not, unless a record has a label that is not among them."""
        if self.declared:
            return self.declared
        seen = {value for counts in tally.labels.values() for value in +counts}
        if not self.from_records:
            name_of = dict(sorted(tally.names))
            return listed.with_ids({value: name_of.get(value, str(value)) for value in seen if is_open})
        name_of = one_name_each(tally.names, self.label)
        # A negative id with no name marks a record whose label is withheld.
        bare = {value: str(value) for value in seen - name_of.keys() if value >= 0 or is_open}
        if is_open:
            listed = listed.with_ids(bare)
        if name_of.items() <= listed.name_of.items() and bare.keys() <= listed.name_of.keys():
            return listed
        return Classes().with_ids(one_name_each((name_of | bare).items(), self.label))


def one_name_each(pairs: Iterable[tuple[int, str]], label: str | None) -> dict[int, str]:
    """The name of each id. Raises DataError unless ids and names go one to one."""
    name_of: dict[int, str] = {}
    id_of: dict[str, int] = {}
    for number, name in sorted(pairs):
        if name_of.setdefault(number, name) != name:
            clash = f'the id {number} two names, "{name_of[number]}" and "{name}"'
        elif id_of.setdefault(name, number) != number:
            clash = f'the class "{name}" two ids, {id_of[name]} and {number}'
        else:
            continue
        raise DataError(
            f'after the steps, the records give {clash}. Change "{label}" and "{TEXT_BESIDE.get(label or "")}" '
            "together, or set only the text and declare the classes with --classes."
        )
    return name_of


def names_in(table: pa.Table, label: str | None) -> set[tuple[int, str]]:
    """Each id with each name that stands beside it, in the records that have as many names as ids."""
    text = TEXT_BESIDE.get(label or "")
    if not {label, text} <= set(table.column_names):
        return set()
    (id_counts, ids), (name_counts, names) = _opened(table[label]), _opened(table[text])
    if ids.type != pa.int64() or names.type not in _TEXTS:
        return set()
    alike = id_counts == name_counts
    pairs = zip(
        ids.filter(np.repeat(alike, id_counts)).to_pylist(),
        names.filter(np.repeat(alike, name_counts)).cast(pa.large_binary()).to_pylist(),
        strict=True,
    )
    return {
        (number, name.decode("utf-8", "surrogateescape"))
        for number, name in set(pairs)
        if name and number is not None
    }


def _opened(column: pa.ChunkedArray) -> tuple[np.ndarray, pa.Array]:
    """How many values each record has, and the values."""
    if not is_list(column.type):
        return np.ones(len(column), np.int64), whole(column)
    lists, values = Lists.open(whole(column))
    return np.diff(lists.offsets), values


def count_labels(
    table: pa.Table, label: str | None, splits: Assignment, classes: Classes | None = None
) -> dict[str, Counter[int]]:
    """For each split, how often each id occurs in a column, or a column of lists. A text counts as its class."""
    if label not in table.column_names or not table.num_rows:
        return {}
    values, codes = table[label].combine_chunks(), splits.codes
    if pa.types.is_list(values.type) or pa.types.is_large_list(values.type):
        values, codes = values.flatten(), codes[values.value_parent_indices().to_numpy()]
    if classes and values.type in _TEXTS:
        names = pa.array([name.encode(errors="surrogateescape") for name in classes.names], pa.large_binary())
        values = pa.array(classes.ids, pa.int64()).take(pc.index_in(values.cast(names.type), names))
    if values.type != pa.int64():
        return {}
    if values.null_count:
        values, codes = values.drop_null(), codes[values.is_valid().to_numpy(zero_copy_only=False)]
    labels = values.to_numpy()
    counts = {}
    for code in np.flatnonzero(np.bincount(codes)):
        found, numbers = np.unique(labels[codes == code], return_counts=True)
        counts[splits.names[code]] = Counter(dict(zip(found.tolist(), numbers.tolist(), strict=True)))
    return counts
