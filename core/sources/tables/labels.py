"""The column that --label names: its classes, and their ids in place of its text."""

from dataclasses import dataclass, field
from typing import ClassVar

import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, SchemaWidened
from tfshard.core.index.classes import Classes
from tfshard.core.records.batch import Batch
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import decoded, is_list, over_values, whole
from tfshard.core.sources.tables.column_types import kind_of_array
from tfshard.core.sources.tables.rows import shown
from tfshard.core.steps.step import Step

# Beyond these a label is a quantity or an answer in words, and not a class.
_MOST_CLASSES = 100_000
_LARGEST_ID = 1000
_ENOUGH_TO_TELL = 100
_LEAST_SORTED = 20


@dataclass(frozen=True)
class NumberLabels(Step):
    """Stores each label's class id. It comes last, so that the user's steps see the words."""

    name: ClassVar[str] = "number-labels"

    label: str = ""
    classes: Classes = field(default_factory=Classes)

    def apply(self, batch: Batch) -> Batch:
        batch = to_arrow(batch)
        table: pa.Table = batch.data
        if self.label not in table.column_names:
            return batch
        ids = over_values(whole(table[self.label]), self._ids)
        return batch.with_data(table.set_column(table.column_names.index(self.label), self.label, ids))

    def _ids(self, words: pa.Array) -> pa.Array:
        if kind_of_array(words) not in ("text", "empty"):
            raise SchemaWidened(
                f'a step changes the type of the label "{self.label}".\nGive no --label.', {"words": False}
            )
        places = pc.index_in(words.cast(pa.string()), pa.array(self.classes.names, pa.string()))
        if places.null_count > words.null_count:
            unknown = words.filter(pc.and_(places.is_null(), words.is_valid()))[0].as_py()
            raise DataError(
                f'a step gave the label "{self.label}" the value {shown(unknown)}, which the source does not have. '
                "Declare all the classes with --classes, or store the new label under another name."
            )
        return pa.array(self.classes.ids, pa.int64()).take(places)


def values_of(column: pa.Array) -> pa.Array:
    column = decoded(column)
    return values_of(column.flatten()) if is_list(column.type) else column.drop_null()


@dataclass(frozen=True)
class Words:
    """The `distinct` ones of `count` labels; None once they are too many to be classes."""

    distinct: frozenset[str] | None = frozenset()
    count: int = 0

    @classmethod
    def of(cls, column: pa.Array) -> "Words":
        values = values_of(column)
        distinct = values.unique()
        return cls(frozenset(distinct.to_pylist()) if len(distinct) <= _MOST_CLASSES else None, len(values))

    @classmethod
    def sum(cls, parts: list["Words"]) -> "Words":
        distinct = frozenset[str]().union(*(part.distinct or () for part in parts))
        few = len(distinct) <= _MOST_CLASSES and all(part.distinct is not None for part in parts)
        return cls(distinct if few else None, sum(part.count for part in parts))

    @property
    def classes(self) -> frozenset[str] | None:
        """None if nearly every row has a label of its own."""
        own = self.count >= _ENOUGH_TO_TELL and len(self.distinct or ()) > self.count * 0.9
        return None if own else self.distinct


def are_class_ids(sample: list[pa.Array]) -> bool:
    found = {int(each) for column in sample for each in values_of(column).unique().to_pylist()}
    return all(-1 <= each <= _LARGEST_ID for each in found)


def is_sorted(sample: list[pa.Array]) -> bool:
    """Whether each class comes in one stretch."""
    labels = [each for column in sample if not is_list(column.type) for each in values_of(column).to_pylist()]
    classes = len(set(labels))
    changes = sum(one != other for one, other in zip(labels, labels[1:], strict=False))  # noqa: RUF007
    return 1 < classes == changes + 1 and len(labels) >= max(_LEAST_SORTED, 4 * classes)
