"""A source of rows: its files, the kinds of its columns, its classes and its splits."""

import copy
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import astuple, replace
from typing import Any

from tfshard.core.base.errors import DataError, SchemaWidened, UsageError
from tfshard.core.base.settings import flags_of
from tfshard.core.base.units import counted
from tfshard.core.dataset.chunks import chunks_in_order
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.index.classes import Classes
from tfshard.core.index.listing import Listing
from tfshard.core.index.splits import Splitter
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Ref
from tfshard.core.records.spool import Spool
from tfshard.core.sources.options import DECODING, SPLIT_COLUMNS, SourceOptions, SourceSettings
from tfshard.core.sources.range_source import Ranges, RangeSource
from tfshard.core.sources.source import SourceInfo
from tfshard.core.sources.tables import diagnostics, formats, labels, survey
from tfshard.core.sources.tables.column_types import leaf_of, with_leaf
from tfshard.core.sources.tables.columns import columns_of
from tfshard.core.sources.tables.dividing import Divider
from tfshard.core.sources.tables.in_memory import InMemory, as_table, is_rows
from tfshard.core.sources.tables.inputs import Input, inputs_of, reader_name, row_files
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.planning import Planner, origin_of
from tfshard.core.sources.tables.reader import TableReader, rows_of
from tfshard.core.sources.tables.rows import Format, Rows
from tfshard.core.sources.tables.schema import Schema
from tfshard.core.sources.tables.shaping import Shaping, fill_kind
from tfshard.core.steps.step import Step
from tfshard.core.storage import File

_ANY_TEXT = ("--encoding", "--skip-rows", "--max-record-size")


class TableSource(Ranges):
    def __init__(
        self,
        name: str,
        format: Format,
        inputs: Sequence[Input],
        settings: SourceSettings,
        notes: list[str],
        warnings: list[str],
    ) -> None:
        first = next(format.probes(next((each for each in inputs if each.file.size), inputs[0]).file, 1000))
        format = format.following(first)
        self._name, self._settings = name, settings
        self._planner = Planner(format, inputs)
        if settings.source.limit:
            self._planner = self._planner.limited(settings.source.limit)
        what = inputs[0].key if len(inputs) == 1 else counted(len(inputs), "file")
        found = format.notes(first)
        self._notes = [
            f"reading {what} as {name}" + f": {''.join(found[:1])}" * bool(found),
            *found[1:],
            *notes,
        ]
        self._warnings = warnings
        self._words, self._restarts = True, 0
        self._settle(Schema(format))

    def refs(self) -> Iterator[Ref]:
        return self._planner.refs(self._schema.wanted)

    def origins(self) -> Iterator[Ref]:
        return map(origin_of, self._planner.inputs)

    def refs_of(self, ids: Container[int]) -> Iterator[Ref]:
        chosen = (each for each in self._planner.inputs if ref_id(origin_of(each)) in ids)
        return self._planner.refs(self._schema.wanted, chosen)

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return (labels.NumberLabels(self.info.label or "", self.info.classes),) if self._numbered else ()

    def revised(self, hint: Any) -> "TableSource":
        """A second wrong guess is the last: all rows are then looked at, which is far quicker than a run."""
        if not isinstance(hint, Mapping):
            return self
        source = copy.copy(self)
        source._words = self._words and hint.get("words", True)
        source._restarts += bool(hint.get("late"))
        schema = self._schema.widened(hint)
        source._settle(survey.learned(schema, self._planner.runs()) if source._restarts > 1 else schema)
        return source

    def _settle(self, schema: Schema) -> None:
        sample = survey.sample_of(schema.format, self._planner.inputs)
        schema = survey.learned(Schema(schema.format, schema.kinds, schema.cells), sample)
        everything = survey.sampled_rows(schema, sample)
        if not schema.kinds:
            schema = self._without_sample(schema, [rows for _, rows in everything])
        warnings = survey.differing_columns(schema, everything)
        while True:
            schema = self._with_options(schema, sample)
            try:
                self._describe(schema, everything, sample, warnings)
                return
            except SchemaWidened as error:
                schema = schema.widened(error.hint)  # type: ignore[arg-type]

    def _without_sample(self, schema: Schema, sample: list[Rows]) -> Schema:
        if rejects := [reject for rows in sample for reject in rows.rejects]:
            place = f"{self._planner.inputs[0].file.path}, {schema.format.unit} {rejects[0].number}"
            raise DataError(
                f"no row can be read as {self._name}. {place}: {rejects[0].detail}. Check --format."
            )
        schema = survey.learned(schema, self._planner.runs())
        if not schema.kinds:
            raise DataError(f"there is no record to write: {self._planner.inputs[0].file.path} has no rows.")
        return schema

    def _with_options(self, schema: Schema, sample: survey.Sample) -> Schema:
        settings = self._settings
        folders = {name: "empty" for each in self._planner.inputs for name, _ in each.partitions}
        try:
            columns = columns_of(folders | dict(schema.kinds), settings)
        except UsageError:
            # A column that few objects or files have may be in no sample.
            heads = (
                (each, run) for each in self._planner.inputs for run in schema.format.probes(each.file, 1000)
            )
            everything = survey.learned(schema, self._planner.runs() if schema.format.sparse else heads)
            if everything.kinds == schema.kinds:
                raise
            return self._with_options(everything, sample)
        needed = {*columns.kept, columns.key, columns.split}
        unused = frozenset(name for name in schema.kinds if name not in needed and name not in columns.opened)
        by_content = not columns.key and settings.splits.divides(None)
        schema = replace(schema, columns=columns, only=None, skipped=frozenset() if by_content else unused)
        if (
            settings.tables.columns
            and not by_content
            and not any("*" in each for each in settings.tables.columns)
        ):
            schema = replace(schema, only=frozenset(schema.kinds) - unused)
        schema = survey.learned(schema, sample) if columns.lists or folders else schema
        for name, text in columns.fill.items():
            part, kind = ("cells" if name in columns.lists else "columns"), schema.kind_of(name)
            widens = leaf_of(kind) == "empty" or (leaf_of(kind), fill_kind(text)) == ("int", "float")
            if widens and name in schema.kinds and name not in columns.declared:
                needs = fill_kind(text) if part == "cells" else with_leaf(kind, fill_kind(text))
                schema = schema.widened({part: {name: needs}})
        return schema

    def _describe(
        self, schema: Schema, everything: list[tuple[Input, Rows]], sample: survey.Sample, warnings: list[str]
    ) -> None:
        settings, columns, shaping = self._settings, schema.columns, Shaping.of(schema)
        notes = [*self._notes, survey.kinds_note(schema)]
        warnings = [*self._warnings, *warnings, *diagnostics.nearly_numbers(schema, everything)]
        warnings += diagnostics.total_rows(everything) + diagnostics.one_object(schema, everything)
        label = columns.label and columns.stored_as(columns.label)
        classes, numbered, open_classes = Classes(), False, False
        if columns.label in columns.kept and label and self._words:
            narrow = self._narrowed(schema, columns.label)
            one = Shaping.of(narrow)
            seen = [
                one(rows)[label].chunk(0) for _, rows in survey.sampled_rows(narrow, sample) if rows.count
            ]
            kind = "int" if columns.label in columns.buckets else leaf_of(schema.kind_of(columns.label))
            if kind in ("text", "marker"):
                words = labels.words_in(one(rows)[label].chunk(0) for rows, _ in self._scan(narrow))
                numbered, classes = words is not None, Classes.found(words or (), settings.known_classes)
                said = f"the ids of its {counted(len(classes), 'class', 'classes')}" if numbered else "text"
                notes.append(f'the label "{label}" is stored as {said}')
            elif kind in ("int", "bool") and columns.label not in columns.log1p:
                names = [] if columns.label in columns.buckets else schema.format.class_names(columns.label)
                classes = Classes.from_ids({name: at for at, name in reversed(list(enumerate(names)))})
                open_classes = bool(names) or labels.are_class_ids(seen)
            if (numbered or open_classes) and settings.splits.shuffle is None and labels.is_sorted(seen):
                warnings.append(
                    f'the rows are sorted by "{label}", which is bad for training. Add --shuffle.'
                )
        divider = self._divider(schema)
        stop = self._planner.stop
        resolved = schema.to_json() | ({} if self._words else {"words": False})
        resolved |= {"limit": list(astuple(stop))} if stop else {}
        resolved |= divider.splitter.resolved
        warnings += divider.splitter.warnings
        self._schema, self._numbered = schema, numbered
        self.reader = TableReader(replace(schema, format=schema.format.for_workers()), shaping, divider)
        self.info = SourceInfo(
            self._name,
            self._planner.size,
            schema.format.unit,
            label,
            classes,
            open_classes,
            resolved,
            shuffle_records=bool(settings.splits.shuffle),
            notes=tuple(notes),
            warnings=tuple(warnings),
        )

    def _divider(self, schema: Schema) -> Divider:
        options, columns = self._settings.splits, schema.columns
        named = {each.split for each in self._planner.inputs}
        if options.divides(None) and not columns.split and not any(map(options.divides, named)):
            found = ", ".join(sorted(map(str, named)))
            raise UsageError(f"--split and --folds divide the split train, and the source has only {found}.")
        if options.stratify and columns.label not in columns.kept:
            raise UsageError("--stratify needs one class for each row. Name their column with --label.")
        divider = Divider(Splitter(options, "rows"), columns)
        return divider.stratified(self._scan(schema)) if options.fits else divider

    def _narrowed(self, schema: Schema, name: str) -> Schema:
        """Reads one column, and those with a declared type, since they decide which rows are rejected."""
        only = frozenset({name, *schema.columns.opened, *schema.columns.declared}) - schema.wanted.skipped
        return replace(schema, columns=replace(schema.columns, kept=(name,)), only=only)

    def _scan(self, schema: Schema) -> Iterator[tuple[Rows, str | None]]:
        chunks = chunks_in_order(self._planner.refs(schema.wanted), self._planner.size)
        refs = (ref for chunk in chunks for ref in chunk.refs)
        return ((rows, ref.detail.input.split) for ref in refs for rows in rows_of(schema, ref.detail))


class Tables(RangeSource):
    formats = tuple(formats.FORMATS)

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        if any(listing.value is not None for listing in listings):
            return "arrow" if all(is_rows(listing.value) for listing in listings) else None
        firsts = [max(row_files(listing, None)[:3], key=lambda file: file.size > 0) for listing in listings]
        found = [(formats.format_of(file, settings.tables), file) for file in firsts[:100] if file.size] or [
            (formats.named_format(firsts[0]) or "text", firsts[0])
        ]
        name, first = found[0]
        for other, file in found:
            if name and reader_name(other) != reader_name(name):
                raise UsageError(
                    f"{first.path} looks like {name}, and {file.path} like {other or 'no table'}. "
                    "Convert them apart, or read both alike with --format."
                )
        return name

    @property
    def description(self) -> str:
        return f"a source that is read as {self.format}"

    def options(self) -> Collection[str]:
        flags = flags_of(SourceOptions, TableOptions, PictureOptions).union(SPLIT_COLUMNS) - {
            "--files",
            *DECODING,
        }
        if self.format in ("csv", "tsv"):
            return flags
        return flags.difference(TableOptions.DIALECT).union(
            _ANY_TEXT * (self.format not in ("parquet", "arrow"))
        )

    def advice(self, flag: str) -> str:
        return "Leave it out, or give --format."

    def open(self, listings: Sequence[Listing]) -> Ranges:
        format, settings = self.format, self.settings
        if all(listing.value is None for listing in listings):
            inputs, notes, warnings = inputs_of(listings, format)
            return TableSource(
                format, formats.FORMATS[format](settings.tables), inputs, settings, notes, warnings
            )
        if not all(is_rows(listing.value) for listing in listings):
            raise UsageError(
                "rows in memory must all be DataFrames, Arrow tables or dicts, with no file among them."
            )
        tables: dict[str, Any] = {}
        inputs = []
        for listing in listings:
            name = listing.split or "the source"
            name += f" ({len(tables) + 1})" * (name in tables)
            table = tables[name] = (
                listing.value if isinstance(listing.value, Spool) else as_table(listing.value)
            )
            size = table.size if isinstance(table, Spool) else table.nbytes
            inputs.append(Input(File(name, name, max(1, size), ""), name, listing.split))
        held = InMemory(settings.tables, tables)
        label, warnings = held.labelled(settings.source.label)
        settings = replace(settings, source=replace(settings.source, label=label))
        return TableSource(format, held, inputs, settings, [], warnings)
