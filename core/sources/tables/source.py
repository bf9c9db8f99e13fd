"""A source of rows: its files, the kinds of its columns, its classes and its splits."""

import contextlib
import copy
from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.settings import flags_of
from tfshard.core.base.units import counted
from tfshard.core.dataset.chunks import Section, sections_of
from tfshard.core.dataset.labels import TEXT_BESIDE
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.dataset.manifest import COLUMNS
from tfshard.core.index.classes import Classes
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.index.splits import Splitter
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.arrow_types import stated_features
from tfshard.core.records.batch import Ref
from tfshard.core.records.spool import Spool
from tfshard.core.sources.options import DECODING, SPLIT_COLUMNS, SourceOptions, SourceSettings
from tfshard.core.sources.preparing import FitOptions, TimeOptions, TokenOptions
from tfshard.core.sources.range_source import RangeIndex, Ranges, cuts_in, cuts_of, guessed
from tfshard.core.sources.source import Index, Reader, Source, SourceInfo
from tfshard.core.sources.splitting import splitter_for
from tfshard.core.sources.tables import diagnostics, formats, labels, survey
from tfshard.core.sources.tables.cells import Style
from tfshard.core.sources.tables.class_labels import ClassLabels
from tfshard.core.sources.tables.column_file import RawColumns
from tfshard.core.sources.tables.column_types import leaf_of, with_leaf
from tfshard.core.sources.tables.columns import columns_of
from tfshard.core.sources.tables.dividing import Divider
from tfshard.core.sources.tables.documents import BUNDLED, LABEL, Bundle
from tfshard.core.sources.tables.in_memory import CLASSES_ARE_LABEL, InMemory, as_table, is_rows
from tfshard.core.sources.tables.inputs import Input, inputs_of, reader_name, row_files
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.planning import Planner, origin_of
from tfshard.core.sources.tables.reader import TableReader
from tfshard.core.sources.tables.rows import Format, Rows, Run, Wanted
from tfshard.core.sources.tables.scanning import Findings, Scan
from tfshard.core.sources.tables.schema import Schema
from tfshard.core.sources.tables.shaping import Shaping, fill_kind
from tfshard.core.sources.tables.timeline import Timeline
from tfshard.core.steps.step import Step
from tfshard.core.storage import File


class _BeyondSample(Exception):
    """More rows must be read to tell whether an option is wrong."""


@dataclass
class TableRanges(Ranges):
    planner: Planner
    info: SourceInfo
    reader: Reader
    wanted: Wanted
    numbered: bool

    def refs(self) -> Iterator[Ref]:
        return self.planner.refs(self.wanted)

    def origins(self) -> Iterator[Ref]:
        return map(origin_of, self.planner.inputs)

    def refs_of(self, ids: Container[int]) -> Iterator[Ref]:
        chosen = (each for each in self.planner.inputs if ref_id(origin_of(each)) in ids)
        return self.planner.refs(self.wanted, chosen)

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return (labels.NumberLabels(self.info.label or "", self.info.classes),) if self.numbered else ()


class TableSource:
    """It is opened from a sample. It is `scanned` for as long as it has a `scan`, and at last `described`.

    Attributes:
        scans: How many it has had.
    """

    def __init__(
        self,
        name: str,
        format: Format,
        inputs: Sequence[Input],
        settings: SourceSettings,
        notes: list[str],
        warnings: list[str],
    ) -> None:
        some = inputs[:: len(inputs) // survey.SAMPLED_FILES + 1]
        schemas = {
            each.file.path: own for each in some if each.file.size and (own := format.schema_of(each.file))
        }
        self._class_labels, given = ClassLabels(schemas), settings.source.label
        stated = [stated_features(each) for each in schemas.values()]
        # A step may change what the bytes hold.
        self._stated = (
            stated[0] if stated and stated.count(stated[0]) == len(stated) and not settings.steps else {}
        )
        label, lost = self._class_labels.labelled(given, settings.tables)
        from_hub = any(CLASSES_ARE_LABEL in (schema.metadata or {}) for schema in schemas.values())
        # A label that was not asked for has always been part of the content that decides a row's split.
        self._label_in_key = label != given and not (from_hub or settings.splits.stratify)
        settings, warnings = (
            replace(settings, source=replace(settings.source, label=label)),
            [*warnings, *lost],
        )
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
        self._words, self._restarts, self.scans = True, 0, 0
        self._found = labels.Words()
        self._settle(Schema(format))

    def revised(self, hint: Any) -> "TableSource":
        """A second wrong guess is the last: all rows are then looked at, which is far quicker than a run."""
        if not isinstance(hint, Mapping):
            return self
        source = copy.copy(self)
        source._words = self._words and hint.get("words", True)
        source._restarts += bool(hint.get("late"))
        source._settle(self._schema.widened(hint), survey_types=source._restarts > 1)
        return source

    def sections_to_scan(self) -> Iterator[Section]:
        scan = self.scan
        return sections_of(self._planner.refs(scan.schema.wanted), self._planner.size) if scan else iter(())

    def scanned(self, findings: Findings) -> "TableSource":
        if self.scan is None:
            return self
        source, schema = copy.copy(self), self._schema
        source.scan, source.scans, source._found = None, self.scans + 1, findings.words
        if findings.widenings:
            for hint in findings.hints:
                schema = schema.widened(hint)
            source._settle(schema)
            source._found = labels.Words()
        return source

    def scanned_alone(self) -> "TableSource":
        """For when a wider type has called for yet another, and the workers have no pass left."""
        source = self
        while source.scan:
            findings = Findings()
            for each in source._scan_alone(source.scan):
                findings = Findings.sum([findings, each]) if isinstance(each, Findings) else findings
            source = source.scanned(findings)
        return source

    def inputs_alone(self) -> Iterator[pa.Table]:
        scan = Scan(self._reading(self._schema), None, self._divider)
        return (each for each in self._scan_alone(scan) if isinstance(each, pa.Table))

    def _scan_alone(self, scan: Scan) -> Iterator[Findings | pa.Table]:
        sections = sections_of(self._planner.refs(scan.schema.wanted), self._planner.size)
        return (each for section in sections for cut in cuts_in(section, {}) for each in scan(cut))

    def _settle(self, schema: Schema, *, survey_types: bool = False) -> None:
        """Learns all that a sample can tell, and so what is left to scan for."""
        sample = survey.sample_of(schema.format, self._planner.inputs)
        schema = survey.learned(Schema(schema.format, schema.kinds, schema.cells), sample)
        everything = survey.sampled_rows(schema, sample)
        if not schema.kinds:
            schema = self._without_sample(schema, [rows for _, rows in everything])
        self._doubts = survey.differing_columns(schema, everything)
        schema = survey.with_grouped_numbers(self._with_options(schema, sample), sample, everything)
        self._schema, self._style = schema, everything[0][1].style if everything else Style()
        self._shaping, columns, splits = Shaping.of(schema), schema.columns, self._settings.splits
        self._doubts += diagnostics.nearly_numbers(schema, everything, formats.flags_for(self._name))
        self._doubts += diagnostics.total_rows(everything) + diagnostics.one_object(schema, everything)
        if self._name in ("csv", "tsv", "jsonl", "parquet", "arrow"):
            self._doubts += diagnostics.web_addresses(schema, everything)
        if splits.stratify and columns.label not in columns.kept:
            raise UsageError("--stratify needs one class for each row. Name their column with --label.")
        timeline, fits = Timeline.of(self._settings.times, splits), _fits(self._settings)
        keyed = replace(columns, label=None) if self._label_in_key else columns
        self._divider = Divider(Splitter(splits, "rows"), keyed, timeline)
        label, self._label_kind = None, None
        if columns.label in columns.kept and columns.label and self._words:
            narrow = _narrowed(schema, columns.label)
            label = Shaping.of(narrow)
            sampled = survey.sampled_rows(narrow, sample)
            seen = [label(rows).column(0).chunk(0) for _, rows in sampled if rows.count]
            kind = "int" if columns.label in columns.buckets else leaf_of(schema.kind_of(columns.label))
            if kind in ("text", "marker"):
                self._label_kind, self._sorted = "words", labels.is_sorted(seen)
                schema = schema if survey_types or fits else narrow
            elif kind in ("int", "bool") and columns.label not in columns.log1p:
                self._label_kind = "ids" if labels.are_class_ids(seen) else "numbers"
                self._sorted = labels.is_sorted(seen)
        # An edit must know every class beforehand, also where they are numbers.
        words = self._label_kind == "words" or bool(self._label_kind and self._settings.edits.relabels)
        scan = Scan(self._reading(schema), label if words else None, self._divider if fits else None)
        self.scan = scan if words or fits or survey_types else None

    def _reading(self, schema: Schema) -> Schema:
        return replace(schema, format=schema.format.for_workers())

    def _beyond_sample(self, format: Format, error: UsageError | None) -> Iterator[tuple[Input, Run]]:
        """Where to look for the column that `error` misses, which few objects or files may have, or for any."""
        if format.sparse or error is None:
            return self._planner.runs()
        return ((each, run) for each in self._planner.inputs for run in format.probes(each.file, 1000))

    def _without_sample(self, schema: Schema, sample: list[Rows]) -> Schema:
        if rejects := [reject for rows in sample for reject in rows.rejects]:
            place = f"{self._planner.inputs[0].file.path}, {schema.format.unit} {rejects[0].number}"
            raise DataError(
                f"no row can be read as {self._name}. {place}: {rejects[0].detail}. Check --format."
            )
        schema = survey.learned(schema, self._beyond_sample(schema.format, None))
        if not schema.kinds:
            raise DataError(f"there is no record to write: {self._planner.inputs[0].file.path} has no rows.")
        return schema

    def _with_options(self, schema: Schema, sample: survey.Sample) -> Schema:
        settings = self._settings
        folders = {name: "empty" for each in self._planner.inputs for name, _ in each.partitions}
        try:
            columns = columns_of(folders | dict(schema.kinds), settings)
        except UsageError as error:
            everything = survey.learned(schema, self._beyond_sample(schema.format, error))
            if everything.kinds == schema.kinds:
                raise
            return self._with_options(everything, sample)
        needed = {*columns.kept, columns.key, columns.split, columns.time}
        unused = frozenset(name for name in schema.kinds if name not in needed and name not in columns.opened)
        by_content = not (columns.key or columns.time) and settings.splits.divides(None)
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

    def described(self, splitter: Splitter, timeline: Timeline | None = None) -> Ranges:
        """`timeline` has been fitted to the shares, if there are any."""
        settings, schema, columns = self._settings, self._schema, self._schema.columns
        notes, warnings = [*self._notes, survey.kinds_note(schema)], [*self._warnings, *self._doubts]
        notes += survey.marks_notes(schema)
        label = columns.label and columns.stored_as(columns.label)
        classes, numbered, open_classes = Classes(), False, False
        if self._label_kind == "words":
            words = self._found.classes
            numbered, classes = words is not None, Classes.found(set(words or ()), settings.known_classes)
            said = f"the ids of its {counted(len(classes), 'class', 'classes')}" if numbered else "text"
            notes.append(f'the label "{label}" is stored as {said}')
        elif self._label_kind and columns.label:
            names = [] if columns.label in columns.buckets else self._class_labels.names_of(columns.label)
            classes = Classes.from_ids({name: at for at, name in reversed(list(enumerate(names)))})
            open_classes = bool(names) or self._label_kind == "ids"
            if settings.edits.changes_classes and settings.source.classes:
                raise UsageError(
                    f'--classes would name the numbers in "{label}" after the edit has changed them. '
                    "Name them with --rename-classes instead, as in 0=cat,1=dog."
                )
            if settings.edits.relabels:
                ids = {*map(int, self._found.distinct or ()), *settings.known_classes.ids}
                classes = classes.with_ids(
                    {number: str(number) for number in ids if number >= 0 or not names}
                )
        if (numbered or open_classes) and settings.splits.shuffle is None and self._sorted:
            warnings.append(f'the rows are sorted by "{label}", which is bad for training. Add --shuffle.')
        stop = self._planner.stop
        resolved = schema.to_json() | ({} if self._words else {"words": False})
        resolved |= {"limit": list(astuple(stop))} if stop else {}
        if timeline:
            resolved |= {"time": list(timeline.starts)}
            notes.append(timeline.note(schema.kind_of(columns.time or "") in ("text", "date", "timestamp")))
        shaped = any(getattr(settings.tables, name) for name in TableOptions.SHAPING) or schema.marks
        described = shaped or settings.prepares_columns or self._style != Style()
        info = SourceInfo(
            self._name,
            self._planner.size,
            schema.format.unit,
            label,
            classes,
            open_classes,
            resolved | dict(splitter.resolved),
            files={COLUMNS: RawColumns.of(schema, self._style).to_bytes()} if described else {},
            columns=tuple(map(columns.stored_as, columns.kept)),
            texts=tuple(
                columns.stored_as(n)
                for n in columns.kept
                if schema.kind_of(n) == "text" and n not in columns.buckets
            ),
            transient=tuple(map(columns.stored_as, columns.transient)),
            shuffle_records=bool(settings.splits.shuffle),
            notes=tuple(notes),
            warnings=(*warnings, *splitter.warnings),
            named_in_records=open_classes and not classes and TEXT_BESIDE.get(label or "") in columns.kept,
        )
        stated = {
            columns.stored_as(name): each for name, each in self._stated.items() if name in columns.kept
        }
        shaping = replace(self._shaping, declared=stated | self._shaping.declared)
        reader = TableReader(
            self._reading(schema),
            shaping,
            replace(self._divider, splitter=splitter, timeline=timeline or self._divider.timeline),
        )
        return TableRanges(self._planner, info, reader, schema.wanted, numbered)

    def check_splits(self) -> "TableSource":
        if not self._schema.columns.split:
            self._settings.splits.check_divides({each.split for each in self._planner.inputs})
        return self


class _Glance(TableSource):
    """Reads nothing but a sample, and so refuses a name only if no later row or file can have that column."""

    def __init__(self, *arguments: Any, all_files: bool) -> None:
        self._all_files = all_files
        super().__init__(*arguments)
        if all_files:
            self.check_splits()

    def _beyond_sample(self, format: Format, error: UsageError | None) -> Iterator[tuple[Input, Run]]:
        few = self._all_files and len(self._planner.inputs) <= survey.SAMPLED_FILES
        if error and few and not format.sparse:
            raise error
        raise _BeyondSample


def _fits(settings: SourceSettings) -> bool:
    """Whether all rows must be seen before one has its split."""
    return settings.splits.fits or bool(settings.times.split_by_time and not settings.times.split_at)


def _narrowed(schema: Schema, name: str) -> Schema:
    """Reads one column, and those with a declared type, since they decide which rows are rejected."""
    only = frozenset({name, *schema.columns.opened, *schema.columns.declared}) - schema.wanted.skipped
    return replace(schema, columns=replace(schema.columns, kept=(name,)), only=only)


class Tables(Source):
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
        groups = SourceOptions, TableOptions, PictureOptions, FitOptions, TokenOptions, TimeOptions
        of_formats = map(formats.flags_for, self.formats)
        flags = flags_of(*groups).difference(["--files", "--skip-missing"], DECODING, *of_formats)
        return flags.union(SPLIT_COLUMNS, formats.flags_for(self.format))

    def advice(self, flag: str) -> str:
        return "Leave it out, or give --format."

    def check(self, listings: Sequence[Listing]) -> None:
        if not all(listing.files for listing in listings) or self.format in BUNDLED:
            return
        settings = replace(self.settings, source=replace(self.settings.source, limit=None))
        format, inputs = formats.FORMATS[self.format](settings.tables), inputs_of(listings, self.format)[0]
        all_files = not any(listing.more for listing in listings)
        with contextlib.suppress(_BeyondSample):
            _Glance(self.format, format, inputs, settings, [], [], all_files=all_files)

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        splits, fits = self.settings.splits, _fits(self.settings)
        timeline = Timeline.of(self.settings.times, splits)
        source = listed.whole().map(
            lambda each: reduce(TableSource.revised, hints, self._open(each).check_splits())
        )
        surveys = sum(isinstance(hint, Mapping) and bool(hint.get("late")) for hint in hints) > 1
        # The second pass has nothing to do unless the first has widened a type, which one column hardly can.
        passes = 2 if fits or surveys else 1 if self.settings.source.label else 0
        guesses, results = None, []
        for number in range(1, passes + 1):
            sections = source.flow(TableSource.sections_to_scan)
            guesses = guesses or guessed(sections)
            scan = source.map(lambda each: each.scan)
            found = cuts_of(sections, guesses, spread=True).map(lambda cut, scan: scan(cut), scan)
            found = found.kept() if fits else found
            findings = found.map(lambda each: [each] * isinstance(each, Findings)).summary(Findings.sum)
            source = source.map(TableSource.scanned, findings)
            results.append((number, found))
        source = source.map(TableSource.scanned_alone)
        scans = source.map(lambda each: each.scans)
        inputs = source.flow(lambda each: each.inputs_alone() if fits and each.scans > passes else ())
        if fits:
            inputs = inputs.plus(*(found.map(partial(_inputs, number), scans) for number, found in results))
        if timeline and fits:
            plain = source.map(lambda _: Splitter(splits, "rows"))
            return RangeIndex(
                source.map(TableSource.described, plain, timeline.fitted(plain, inputs)), guesses
            )
        splitter = splitter_for(splits, source, inputs, "rows")
        return RangeIndex(source.map(TableSource.described, splitter), guesses)

    def _open(self, listings: Sequence[Listing]) -> TableSource:
        format, settings = self.format, self.settings
        if all(listing.value is None for listing in listings):
            inputs, notes, warnings = inputs_of(listings, format)
            if format == "documents" and any(
                isinstance(each.file, Bundle) and each.file.columns for each in inputs
            ):
                shuffle = settings.splits.shuffle is not False
                source = replace(settings.source, label=settings.source.label or LABEL)
                settings = replace(settings, source=source, splits=replace(settings.splits, shuffle=shuffle))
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
        return TableSource(format, InMemory(settings.tables, tables), inputs, settings, [], [])


def _inputs(number: int, found: Findings | pa.Table, scans: int) -> list[pa.Table]:
    """Only those of the last pass were read as the final types."""
    return [found] if number == scans and isinstance(found, pa.Table) else []
