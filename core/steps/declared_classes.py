"""The step that gives labels the ids of the classes that --classes declares."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, Rejected, nearest
from tfshard.core.records.batch import Batch
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import Lists, decoded, is_list, true_at, whole
from tfshard.core.steps.step import Step


@dataclass(frozen=True)
class DeclaredClasses(Step):
    """Comes last, so that the user's steps need set only the text.

    Attributes:
        label: The feature that gets the ids.
        text: The feature that holds the names. For a table that is `label` itself.
    """

    name: ClassVar[str] = "declared-classes"

    label: str
    text: str
    names: tuple[str, ...]
    first_id: int = 0

    def apply(self, batch: Batch) -> Batch:
        batch = to_arrow(batch)
        table: pa.Table = batch.data
        if self.label not in table.column_names and self.text not in table.column_names:
            return batch
        column = self._column(table, self.text)
        lists, values = Lists.open(column) if is_list(column.type) else (None, column)
        places, unknown = self._places(decoded(values))
        rows = list(unknown) if lists is None else lists.rows_of(np.array(list(unknown), np.int64)).tolist()
        failures = dict(zip(rows, unknown.values(), strict=True))
        made = {self.label: pc.add(places, self.first_id)}
        if self.text != self.label:
            made[self.text] = pa.array(self.names, pa.string()).take(places)
            nameless = pc.and_(column.is_null(), self._column(table, self.label).is_valid())
            why = Rejected("the label has no class name", f'with --classes, a step must set "{self.text}"')
            failures |= dict.fromkeys(true_at(nameless).tolist(), why)
        columns = dict(zip(table.column_names, table.columns, strict=True))
        columns |= {name: lists.around(array) if lists else array for name, array in made.items()}
        return batch.with_data(pa.table(columns), failures=failures)

    def _column(self, table: pa.Table, name: str) -> pa.Array:
        return decoded(whole(table[name])) if name in table.column_names else pa.nulls(table.num_rows)

    def _places(self, values: pa.Array) -> tuple[pa.Array, dict[int, Rejected]]:
        """Each value's position in `names`, and by their own position the values that have none."""
        if values.null_count == len(values):
            return pa.nulls(len(values), pa.int64()), {}
        if pa.types.is_nested(values.type):
            raise DataError(f'"{self.text}" holds {values.type}, which names no class. Leave out --classes.')
        place_of = {name: place for place, name in enumerate(self.names)}
        # Bare numbers are ids, unless a class is called by one. Those of objects may count from 0 or from 1.
        if not self.first_id and not any(name.lstrip("-").isdecimal() for name in self.names):
            place_of |= {str(place): place for place in range(len(self.names))}
        coded = values.dictionary_encode()
        found = list(map(_name, coded.dictionary.to_pylist()))
        places = pa.array([place_of.get(name) for name in found], pa.int64()).take(coded.indices)
        strays = true_at(pc.and_(places.is_null(), values.is_valid()))
        codes = coded.indices.take(strays).to_pylist()
        why = {code: self._undeclared(found[code]) for code in set(codes)}
        return places, {at: why[code] for at, code in zip(strays.tolist(), codes, strict=True)}

    def _undeclared(self, name: str) -> Rejected:
        return Rejected(
            "the class is not declared",
            f'--classes does not have "{name}".{nearest(name, self.names)}'.rstrip("."),
        )


def _name(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode("utf-8", "replace")
    whole_number = isinstance(value, bool) or (isinstance(value, float) and value.is_integer())
    return str(int(value) if whole_number else value)
