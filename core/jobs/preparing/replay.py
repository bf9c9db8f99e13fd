"""A dataset's column options on one raw row, without Beam, by the code that converted the others."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.features import Feature
from tfshard.core.dataset.manifest import COLUMNS, Manifest
from tfshard.core.dataset.tokens import PACKED, POSITIONS, SEGMENT_IDS
from tfshard.core.jobs.conversion import applied, records_of, storable
from tfshard.core.jobs.preparing.applying import ApplyFits
from tfshard.core.jobs.preparing.fitted import Fits, read_json
from tfshard.core.reading.columns import holds_doubles
from tfshard.core.reading.values import RecordValues
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.from_dicts import to_arrow
from tfshard.core.records.nested import is_list, over_values, whole
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.column_file import RawColumn, RawColumns
from tfshard.core.sources.tables.column_types import arrow_type, as_text, leaf_of, value_as
from tfshard.core.sources.tables.columns import Columns
from tfshard.core.sources.tables.declaring import WORDS, declare
from tfshard.core.sources.tables.grouped_numbers import style_for, ungrouped
from tfshard.core.sources.tables.in_memory import InMemory
from tfshard.core.sources.tables.names import chosen, counted_up
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Rows, shown
from tfshard.core.sources.tables.schema import Schema, list_items
from tfshard.core.sources.tables.shaping import Shaping
from tfshard.core.steps.image.replay import steps_to_replay

_KINDS = {"int64": "int", "float": "float", "bytes": "text"}


class RowReplay:
    def __init__(self, folder: str, manifest: Manifest) -> None:
        self.manifest, self.fits = manifest, Fits.read(folder, manifest)
        self.raw = read_json(folder, manifest, COLUMNS, RawColumns) or _from_recipe(manifest, self.fits)
        self._apply = ApplyFits(self.fits)

    def shaping(self, columns: Sequence[RawColumn]) -> Shaping:
        options = Columns(
            tuple(each.name for each in columns),
            declared={each.name: each.type for each in columns if each.type},
            fill={each.name: each.fill for each in columns if each.fill is not None},
            log1p=frozenset(each.name for each in columns if each.log1p),
            buckets={each.name: str(each.hash_buckets) for each in columns if each.hash_buckets},
            rename={each.name: each.stored_as for each in columns},
        )
        return Shaping.of(
            Schema(InMemory(TableOptions()), {each.name: each.kind for each in columns}, {}, options)
        )

    @functools.cached_property
    def _shaping(self) -> Shaping:
        return self.shaping(self.raw.columns)

    def __call__(self, row: Mapping[str, Any], steps: Sequence[Any] | None = None) -> dict[str, Any]:
        """A column that the row lacks is missing. Only the label may be left out altogether."""
        chain, label = steps_to_replay(self.manifest.recipe, steps), self.manifest.label
        found = {each.name: _value_in(row, each) for each in self.raw.columns}
        if all(value is _ABSENT for value in found.values()):
            raise UsageError(
                f"the row has none of the dataset's columns, which are {', '.join(list(found)[:40])}."
            )
        rows = Rows({}, np.ones(1, np.int64))
        for column in self.raw.columns:
            rows.columns[column.name] = self._typed(
                column, None if found[column.name] is _ABSENT else found[column.name]
            )
        zero = np.zeros(1, np.int32)
        batch = Batch.read(self._shaping(rows), Inputs(zero, Assignment(("train",), zero)))
        batch = batch.noting(declared=self._shaping.declared)
        for step in chain:
            batch = applied(step, batch)
        batch = storable(applied(self._apply, self._numbered(to_arrow(batch))))
        for reject in batch.rejects:
            raise DataError(f"the row cannot be preprocessed: {reject.reason}: {reject.detail}.")
        if len(batch) != 1:
            raise DataError(f"the steps made {len(batch)} records of the row, and preprocess gives one.")
        records, features = records_of(batch)
        values = RecordValues(features)(records.payload(0))
        stored = [name for name in self.manifest.features if name in values or name not in _PACKED_ONLY]
        unlabelled = any(each.stored_as == label and found[each.name] is _ABSENT for each in self.raw.columns)
        return {name: values.get(name) for name in stored if not (name == label and unlabelled)}

    def _typed(self, column: RawColumn, value: Any) -> pa.Array:
        raw, leaf = self.raw, leaf_of(column.kind)
        value = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        if (isinstance(value, float) and value != value and leaf != "float") or (
            isinstance(value, str) and not raw.typed and (not value or value.strip(" ") in raw.missing)
        ):
            value = None
        try:
            if isinstance(leaf, dict):
                return pa.array([value_as(value, column.kind)], arrow_type(column.kind))
            array = pa.array([value])
        except (pa.ArrowException, OverflowError, AttributeError, KeyError, TypeError):
            raise DataError(
                f'the row cannot be preprocessed: {shown(value)} does not fit "{column.name}".'
            ) from None
        if isinstance(column.kind, list) and not is_list(array.type):
            if column.separator and value is not None:
                lists, items = list_items(as_text(array), column.separator)
                array = lists.around(items)
            else:
                array = pa.array([None if value is None else [value]], pa.list_(array.type))
        if leaf in ("text", "marker"):
            return array if "binary" in str(array.type) else as_text(array)
        if leaf not in WORDS:
            return array
        style = style_for(column.marks) if column.marks else cells.Style(raw.decimal, raw.grouping)
        if column.marks and isinstance(value, str):
            array = ungrouped(array, column.marks)
        rows = Rows(
            {column.name: array},
            np.ones(1, np.int64),
            style=style if "string" in str(array.type) else cells.Style(),
        )
        for _, detail in declare(
            rows, column.name, column.type or ("float64" if leaf == "float" else leaf)
        ).values():
            fit = self.fits.fitted.columns.get(column.stored_as)
            if fit and fit.vocabulary and not (column.type or column.fill):
                return as_text(array)
            raise DataError(f"the row cannot be preprocessed: {detail}.")
        return rows.columns[column.name]

    def _numbered(self, batch: Batch) -> Batch:
        label, classes, table = self.manifest.label, self.manifest.classes, batch.table
        if (
            not classes
            or label not in table.column_names
            or self.manifest.features[label or ""].type != "int64"
        ):
            return batch

        def ids(words: pa.Array) -> pa.Array:
            if "string" not in str(words.type):
                return words
            for word in set(words.to_pylist()) - {None, *classes.names}:
                raise DataError(
                    f"the row cannot be preprocessed: {shown(word)} is none of the dataset's classes."
                )
            return pa.array(map(classes.id_of.get, words.to_pylist()), pa.int64())

        return batch.with_data(
            table.set_column(table.column_names.index(label), label, over_values(whole(table[label]), ids))
        )


_ABSENT = object()
_PACKED_ONLY = (SEGMENT_IDS, POSITIONS)


def _value_in(row: Mapping[str, Any], column: RawColumn) -> Any:
    """By its name in the source, or as a field of an object."""
    if column.name in row:
        return row[column.name]
    value: Any = row
    for part in column.name.split("/"):
        value = value.get(part, _ABSENT) if isinstance(value, Mapping) else _ABSENT
    return value


def _from_recipe(manifest: Manifest, fits: Fits) -> RawColumns:
    """For a dataset that has no columns.json, because no option changed a column or an earlier release wrote it."""
    options = TableOptions(
        **{key: manifest.recipe[key] for key in (*TableOptions.SHAPING, "decimal") if key in manifest.recipe}
    )
    old = {new: name for name, new in options.rename}
    features, tokenizer = dict(manifest.features), fits.fitted.tokenizer
    if tokenizer:
        features = {name: each for name, each in features.items() if name not in PACKED}
        features[tokenizer.column] = Feature("bytes", content="text")
    names = [old.get(name, name) for name in features]

    def by_column(pairs: Sequence[tuple[str, str]]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item, value in pairs:
            first, dots, last = item.partition("..")
            if dots and item not in names and first.rstrip("0123456789") != last.rstrip("0123456789"):
                raise UsageError(
                    f"this dataset does not say which columns {item} stood for. Convert its source again."
                )
            # The option may name a column that was dropped.
            for part in counted_up(item):
                with contextlib.suppress(UsageError):
                    found |= dict.fromkeys(chosen([part], names, ""), value)
        return found

    types, lists, fill, buckets = map(
        by_column, (options.type, options.lists, options.fill, options.hash_buckets)
    )
    log1p, columns = by_column([(name, "") for name in options.log1p]), []
    for name, (stored, feature) in zip(names, features.items(), strict=True):
        words = stored == manifest.label and manifest.classes.names != tuple(map(str, manifest.classes.ids))
        leaf = (
            "float"
            if holds_doubles(feature)
            else (feature.logical_type or _KINDS[feature.type]).removesuffix("_utc")
        )
        fit = fits.fitted.columns.get(stored)
        if fit and fit.boundaries is not None:
            leaf = "float"
        if name in buckets or words or (fit and fit.vocabulary):
            leaf = "text"
        leaf = types.get(
            name, "bytes" if leaf == "text" and feature.type == "bytes" and not feature.content else leaf
        )
        kind = [leaf] if name in lists or feature.shape != () else leaf
        count = int(buckets[name]) if name in buckets else None
        columns.append(
            RawColumn(
                name, stored, kind, types.get(name), lists.get(name), fill.get(name), name in log1p, count
            )
        )
    marks: Any = {",": (",", "."), ".": (".", ",")}.get(options.decimal or "", (".", ""))
    return RawColumns(tuple(columns), False, options.missing, *marks)
