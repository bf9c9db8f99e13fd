"""Learns a source's columns from samples across it, and says what it found."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from tfshard.core.base.errors import DataError
from tfshard.core.sources.tables.column_types import words_for
from tfshard.core.sources.tables.grouped_numbers import marks_of
from tfshard.core.sources.tables.inputs import Input
from tfshard.core.sources.tables.names import listed
from tfshard.core.sources.tables.rows import Format, Rows, Run
from tfshard.core.sources.tables.schema import Schema, hint_of

Sample = Sequence[tuple[Input, Run]]

SAMPLED_FILES = 32
_SAMPLE_BYTES = 1_500_000
_LEAST_BYTES = 64_000
_WARNED = 5
_NUMBERS = (None, "int", "float", "float64")


def sample_of(format: Format, inputs: Sequence[Input]) -> Sample:
    picked = np.unique(np.linspace(0, len(inputs) - 1, SAMPLED_FILES).round().astype(int)).tolist()
    size = max(_SAMPLE_BYTES // len(picked), _LEAST_BYTES)
    return [(inputs[at], run) for at in picked for run in format.probes(inputs[at].file, size)]


def learned(schema: Schema, runs: Iterable[tuple[Input, Run]]) -> Schema:
    """The schema, as much wider as these runs need."""
    for input, run in runs:
        for rows, found in schema.read(run, input):
            if found and (run.number or not rows.rejects):
                schema = schema.widened(hint_of(found))
    return schema


def sampled_rows(schema: Schema, sample: Sample) -> list[tuple[Input, Rows]]:
    return [
        (input, rows)
        for input, run in sample
        for rows, _ in schema.read(run, input)
        if run.number or not rows.rejects
    ]


def with_grouped_numbers(schema: Schema, sample: Sample, rows: Sequence[tuple[Input, Rows]]) -> Schema:
    """`rows` are those of the sample, with no option applied."""
    columns, marks = schema.columns, {}
    for name in () if schema.format.prose else columns.kept:
        free = name not in (*columns.lists, *columns.buckets) and columns.declared.get(name) in _NUMBERS
        if free and schema.kinds.get(name) == "text":
            marks[name] = marks_of([each.columns[name] for _, each in rows if name in each.columns])
    found = {name: each for name, each in marks.items() if each}
    return learned(replace(schema, marks=found), sample) if found else schema


def marks_notes(schema: Schema) -> list[str]:
    names = [
        name
        for name in schema.marks
        if schema.kind_of(name) != "text" and name not in schema.columns.declared
    ]
    return [
        f"read {listed(names)} as numbers with marks between thousands; --type {name}=text keeps the text"
        for name in names[:1]
    ]


def kinds_note(schema: Schema) -> str:
    by_kind: dict[str, list[str]] = {}
    columns = schema.columns
    for name in columns.kept:
        kind = "hashed" if name in columns.buckets else words_for(schema.kind_of(name))
        by_kind.setdefault("no values" if kind == "empty" else kind, []).append(name)
    return "columns: " + "; ".join(f"{kind}: {listed(names, 6)}" for kind, names in by_kind.items())


def differing_columns(schema: Schema, sample: Sequence[tuple[Input, Rows]]) -> list[str]:
    """A warning if files differ in their columns, and an error if they have none in common."""
    by_file = {input: set(rows.columns) for input, rows in sample if rows.columns}
    if schema.format.sparse or not by_file:
        return []
    (first, names), *others = by_file.items()
    for input, theirs in others:
        if not theirs & names:
            raise DataError(
                f"{input.file.path} and {first.file.path} have no column in common: {listed(sorted(theirs), 4)} "
                f"against {listed(sorted(names), 4)}. Convert them apart, or give them the same --names."
            )
    every = set().union(*by_file.values())
    lacking = [(input, sorted(every - theirs)) for input, theirs in by_file.items() if every - theirs]
    return [
        f"{input.key} has no {listed(absent)}; its records go without." for input, absent in lacking[:_WARNED]
    ]
