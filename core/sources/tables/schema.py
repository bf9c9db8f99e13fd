"""The kinds of a source's columns, and rows read as those."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfshard.core.base.errors import DataError, SchemaWidened
from tfshard.core.records.nested import Lists, fields_of, is_list, true_at
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.column_types import Kind, as_text, leaf_of, wider, with_leaf, words_for
from tfshard.core.sources.tables.columns import Columns, opened_kinds
from tfshard.core.sources.tables.declaring import WORDS, declare
from tfshard.core.sources.tables.grouped_numbers import Marks, style_for, ungrouped
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.rows import Format, Rows, Run, Wanted, Widening, shown

Found = dict[str, dict[str, Widening]]
"""The kinds that some rows need and that a schema lacks, under `columns` and `cells`."""


@dataclass(frozen=True)
class Schema:
    """Attributes:
    kinds: Of the columns in the files.
    cells: Of the text that is typed afterwards: the items of --lists, and the values in folders' names.
    only: The columns to read; None for all, also any that the sample did not have.
    marks: Of the columns of text that are numbers with marks between thousands. Their kinds are in `cells`.
    """

    format: Format
    kinds: Mapping[str, Kind] = field(default_factory=dict)
    cells: Mapping[str, Kind] = field(default_factory=dict)
    columns: Columns = field(default_factory=Columns)
    only: frozenset[str] | None = None
    skipped: frozenset[str] = frozenset()
    marks: Mapping[str, Marks] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        return {"columns": dict(self.kinds), "cells": dict(self.cells)} | (
            {"marks": dict(self.marks)} if self.marks else {}
        )

    def widened(self, hint: Mapping[str, Mapping[str, Kind]]) -> "Schema":
        def merged(known: Mapping[str, Kind], more: Mapping[str, Kind]) -> dict[str, Kind]:
            return {**known, **{name: wider(known.get(name, "empty"), kind) for name, kind in more.items()}}

        return replace(
            self,
            kinds=merged(self.kinds, hint.get("columns", {})),
            cells=merged(self.cells, hint.get("cells", {})),
        )

    def kind_of(self, name: str) -> Kind:
        """After --lists and --type."""
        return self._final.get(name, "empty")

    @functools.cached_property
    def _final(self) -> dict[str, Kind]:
        columns = self.columns
        kinds = {**self.cells, **opened_kinds(self.kinds, columns.opened)}
        kinds |= {name: self.cells.get(name, "empty") for name in self.marks}
        kinds |= {name: with_leaf(kinds[name], "text") for name in columns.buckets}
        kinds |= {
            name: ["text" if name in columns.buckets else self.cells.get(name, "empty")]
            for name in columns.lists
        }
        return kinds | {name: with_leaf(kinds.get(name), kind) for name, kind in columns.declared.items()}

    @functools.cached_property
    def wanted(self) -> Wanted:
        columns, kinds = self.columns, dict(self.kinds)
        loose = frozenset({*columns.declared, *columns.lists, *columns.buckets} & kinds.keys())
        for name in loose:
            leaf, declared = leaf_of(kinds[name]), columns.declared.get(name)
            # Only the text has what a number would lose: its zeros, or its last digits.
            numeric = name not in columns.lists and (
                declared in ("float", "float64", "bool") or declared == leaf
            )
            if name in self.marks or not (numeric or (leaf == "int" and self.format.typed)):
                kinds[name] = with_leaf(kinds[name], "text")
        skipped = self.skipped if self.only is None else frozenset(kinds.keys() - self.only)
        return Wanted(kinds, loose, skipped, closed=self.only is not None)

    def read(self, run: Run, input: Input) -> Iterator[tuple[Rows, Found]]:
        for rows in self.format.read(run, self.wanted):
            found, rows.widenings = {"columns": rows.widenings}, {}
            for name in [name for name in rows.columns if name not in self.kinds]:
                found["columns"].setdefault(name, Widening("empty", run.number, None))
            try:
                self._type(rows, input)
            except pa.ArrowException as error:
                raise DataError(
                    f"{input.file.path}: {error}. Check --type and --lists against its columns."
                ) from None
            yield rows, {part: each for part, each in (found | {"cells": rows.widenings}).items() if each}

    def _type(self, rows: Rows, input: Input) -> None:
        columns = self.columns
        for name in columns.opened:
            if name in rows.columns and pa.types.is_struct(rows.columns[name].type):
                rows.columns |= fields_of(name, rows.columns.pop(name))
                rows.hashed_as |= fields_of(name, rows.hashed_as.pop(name)) if name in rows.hashed_as else {}
        for name in [name for name in rows.hashed_as if columns.declared.get(name, "text") != "text"]:
            # It is to be read as numbers again, and every spelling of those is not understood.
            rows.columns[name] = rows.hashed_as.pop(name)
        for name, value in input.partitions:
            if name not in rows.columns and name not in self.kinds:
                texts = pa.repeat(pa.scalar(value, pa.string()), len(rows.numbers))
                plain = name in columns.declared or name in columns.buckets or name in columns.lists
                rows.columns[name] = (
                    texts if plain else rows.read_cells(name, texts, self.cells.get(name, "empty"))
                )
        for name, separator in columns.lists.items():
            if name in rows.columns and not is_list(rows.columns[name].type):
                lists, items = list_items(as_text(rows.columns[name]), separator)
                if name not in columns.declared and name not in columns.buckets:
                    numbers = np.repeat(rows.numbers, np.diff(lists.offsets))
                    items = rows.read_cells(name, items, self.cells.get(name, "empty"), numbers)
                rows.columns[name] = lists.around(items)
                if (shortest := rows.hashed_as.pop(name, None)) and pa.types.is_string(items.type):
                    lists, items = list_items(as_text(shortest), separator)
                    rows.hashed_as[name] = lists.around(items)
        failures: dict[int, tuple[str, str]] = {}
        style = rows.style
        for name in self.marks.keys() & rows.columns.keys():
            failures |= self._read_grouped(rows, name)
        rows.style = style
        for name, kind in columns.declared.items():
            if name in self.marks:
                continue
            failures |= declare(rows, name, kind) if name in rows.columns else {}
            if name in rows.hashed_as:
                rows.hashed_as[name] = as_text(rows.hashed_as[name])
        rows.reject(failures)

    def _read_grouped(self, rows: Rows, name: str) -> dict[int, tuple[str, str]]:
        texts, rows.style = rows.columns[name], style_for(self.marks[name])
        plain = ungrouped(texts, self.marks[name])
        if kind := self.columns.declared.get(name):
            rows.columns[name] = plain
            return declare(rows, name, kind)
        numbers = rows.read_cells(name, plain, self.cells.get(name, "empty"))
        if not pa.types.is_string(numbers.type):
            rows.columns[name], rows.hashed_as[name] = numbers, texts
        return {}

    def start_again(self, found: Found, input: Input) -> SchemaWidened:
        name, widening = next(iter(next(iter(found.values())).items()))
        was = leaf_of((self.kinds if "columns" in found else self.cells).get(name))
        cause = "its values are" if widening.value is None else f"{shown(widening.value)} is"
        if isinstance(was, str) and was in WORDS and isinstance(widening.kind, str):
            cause += f" not {WORDS[was]}, as the sampled ones were"
        else:
            cause += " unlike anything in the sample"
        kind = leaf_of(widening.kind)
        kind = kind if isinstance(kind, str) and kind in WORDS else "text"
        return SchemaWidened(
            f'{input.file.path}, {self.format.unit} {widening.number}, column "{name}": {cause}.\n'
            f"Read the column as {words_for(kind)} with --type {name}={kind}.",
            hint_of(found) | {"late": True},
        )


def hint_of(found: Found) -> dict[str, Any]:
    return {part: {name: widening.kind for name, widening in each.items()} for part, each in found.items()}


def list_items(texts: pa.Array, separator: str) -> tuple[Lists, pa.Array]:
    """`[1, 2]`, as pandas writes a list, loses its brackets. Spaces around an item are dropped."""
    texts = pc.utf8_trim(texts, " ")
    bracketed = pc.and_(pc.starts_with(texts, "["), pc.ends_with(texts, "]"))
    wrapped = separator in ", " and bracketed.true_count > 0
    if wrapped:
        inner = pc.utf8_slice_codeunits(texts, 1, -1)
        bracketed = pc.and_not(bracketed, pc.match_substring_regex(inner, r"[\[\]]"))
        inner = pc.replace_substring_regex(
            inner, rf"""(^|{separator})\s*(?:'([^']*)'|"([^"]*)")""", r"\1\2\3"
        )
        texts = pc.utf8_trim(pc.if_else(bracketed, inner, texts), " ")
    lists, items = Lists.open(
        pc.ascii_split_whitespace(texts) if separator == " " else pc.split_pattern(texts, separator)
    )
    items = pc.utf8_trim(items, " ")
    # An empty cell has no item, where `1||3` lacks its second.
    empty = true_at(pc.equal(texts, ""))
    kept = np.delete(np.arange(len(items)), lists.offsets[empty])
    return lists.keeping(kept), cells.without(items.take(kept) if len(empty) else items, [""])
