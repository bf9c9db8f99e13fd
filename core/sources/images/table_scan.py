"""Scans tables of images: a sample of the rows says what the columns are, and then each row becomes an item."""

import contextlib
import copy
import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.units import counted
from tfshard.core.index.census import Census
from tfshard.core.index.classes import Classes
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.items import Item, Scanned
from tfshard.core.index.listing import FileBatch, Listed, Listing, Location, list_places, locate
from tfshard.core.index.split_names import names_splits
from tfshard.core.records.batch import Ref
from tfshard.core.sources.downloads.files import is_address
from tfshard.core.sources.finding import Found, match_key, with_files
from tfshard.core.sources.images import masks, names
from tfshard.core.sources.images.box_hints import box_warnings
from tfshard.core.sources.images.column_options import ColumnOptions
from tfshard.core.sources.images.findings import ImageFindings
from tfshard.core.sources.images.image_table import ImageTable, samples_of, text_of
from tfshard.core.sources.images.labels import is_label, label_facts, label_warnings
from tfshard.core.sources.images.lists import read_batches
from tfshard.core.sources.images.memory import ImageStore
from tfshard.core.sources.images.places import Place, PlaceChooser
from tfshard.core.sources.images.roles import Roles, roles_of
from tfshard.core.sources.images.rows import Plan, paths_in, scanned
from tfshard.core.sources.images.trees import images_in
from tfshard.core.sources.item_source import Findings, RefMaker
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.selection import counting_foreign
from tfshard.core.sources.source import Contents
from tfshard.core.steps.image.coordinates import coordinate_warnings
from tfshard.core.steps.skip_missing import NOT_FOUND
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part


def scan_tables(
    format: str, listed: Listed, settings: SourceSettings
) -> tuple[Flow[Scanned], Summary[Findings]]:
    batches, tables = read_batches(format, listed, settings)
    samples = samples_of(batches, tables.map(len))
    anywhere, endings, beside = None, settings.selection.endings, tables.map(lambda own: own.beside)
    if settings.source.root or len(settings.sources) > 1:
        anywhere, chooser = _searched(listed, beside, samples, settings)
        draft = samples.map(
            lambda own, given: _plan(own, settings, PlaceChooser(given[0], given[1], given[2], endings)),
            chooser,
        )
    else:
        draft = samples.map(lambda own: _plan(own, settings, PlaceChooser(endings=endings)))
    batches = batches.map(lambda batch, plan: [plan.prepared(batch)], draft)
    plan = draft.map(_with_labels, label_facts(batches, draft.map(lambda own: own.roles)))

    # Images in a file that is read from front to back must not be shuffled by the join, so they pass it by.
    whole = batches.map(lambda b, plan: [] if _has_paths(b, plan) else [scanned(b, Found(), plan)], plan)
    asking = batches.map(lambda b, plan: [(b, plan.places[b.source])] * _has_paths(b, plan), plan)
    nearby = listed.files.map(lambda batch, searched: [batch] * (batch.source not in searched), beside)
    found, unwanted = with_files(
        asking, lambda pair: paths_in(*pair), replace(listed, files=nearby), anywhere
    )
    items = whole.plus(found.map(lambda pair, plan: [scanned(pair[0][0], pair[1], plan)], plan))
    if given := masks.given_masks(listed, settings):
        items = masks.paired(items.map(lambda each: [masks.Unpaired(each)]).kept(), given)
    else:
        items = items.map(counting_foreign)
    return items, plan.map(
        functools.partial(_findings, format), samples, unwanted, tables.map(lambda own: own.images)
    )


def _searched(
    listed: Listed, beside: Summary[list[int]], samples: Summary[list[ImageTable]], settings: SourceSettings
) -> tuple[Flow[Sequence[File]], Summary[tuple[str | None, list[Listing], list[File]]]]:
    """The images that are matched by the end of their paths, and what to make a `PlaceChooser` of."""

    def root_of(own: list[ImageTable], beside: list[int]) -> tuple[str | None, list[Listing]]:
        """--root if it is a folder, and its listing if it must be searched."""
        if not (root := settings.source.root):
            return None, []
        if not storage.is_folder(root):
            if not (names.is_archive(root) and storage.stat(root)):
                raise UsageError(f"--root {root} is neither a folder nor an archive. Check its path.")
            return None, [locate(Location(root))]
        trial = PlaceChooser(storage.absolute(root), endings=settings.selection.endings)
        with contextlib.suppress(UsageError):
            beside or _plan(own, settings, trial)
        return trial.root, [locate(Location(root))] * trial.searches_root

    def renumbered(batch: FileBatch, beside: list[int]) -> list[FileBatch]:
        return [batch._replace(source=beside.index(batch.source))] if batch.source in beside else []

    def choosing(known: list[File], root: tuple[str | None, list[Listing]], own: list[Listing]) -> Any:
        return (
            root[0],
            own[: len(own) - len(root[1])] if root[0] else own,
            sorted(known, key=lambda f: f.path),
        )

    root = samples.map(root_of, beside)
    rooted = list_places(root.map(lambda pair: pair[1]), settings.written)
    listings = listed.sample.map(
        lambda own, at, more: [own[each] for each in at] + more, beside, rooted.sample
    )
    last = rooted.files.map(lambda batch, at: [batch._replace(source=len(at))], beside)
    files = listed.files.map(renumbered, beside).plus(last)
    images = images_in(Listed(listings, files, listings), settings.selection).map(lambda each: [each.images])
    keys = samples.map(lambda own: _keys(own, settings.selection.endings))
    known = images.map(lambda own, keys: [[f for f in own if match_key(f.name) in keys]], keys)
    return images, known.summary(joined).map(choosing, root, listings)


def _keys(samples: list[ImageTable], endings: tuple[str, ...]) -> set[str]:
    cells = (cell for table in samples for column in table.columns for cell in table.sample(column))
    place = Place("", searched=True, endings=endings)
    return {match_key(name) for c in cells if not isinstance(c, Part) for _, name in place.wanted(text_of(c))}


def _plan(samples: list[ImageTable], settings: SourceSettings, chooser: PlaceChooser) -> Plan:
    if not any(table.numbers for table in samples):
        raise DataError(f"{samples[0].path} has no rows. Check the source.")
    columns, splits = _columns_of(samples), settings.splits
    options = ColumnOptions(settings.tables, columns)
    samples = list(map(options.retyped, samples))
    roles = roles_of(samples, settings, chooser, options.stored_as)
    group = splits.key or (splits.group_by if splits.group_by in columns else None)
    needed = (group, "--key" if splits.key else "--group-by"), (splits.split_column, "--split-column")
    places: list[dict[str, Place]] = [{} for _ in samples]
    for table in (table for table in samples if table.numbers):
        for column, flag in needed:
            if column and not table.split:
                table.require(column, flag)
        masked = [roles.mask] if roles.mask in table.columns and table.sample(roles.mask) else []
        for column in (*roles.images, *masked):
            cells = table.sample(column)
            paths = [text_of(cell) for cell in cells if not isinstance(cell, Part)]
            place = chooser.place(table, column, [path for path in paths if not is_address(path)])
            places[table.source][column] = replace(place, holds_images=len(paths) < len(cells))
    named = (text_of(cell) for table in samples if table.in_folder for cell in table.written(roles.images[0]))
    by_folder = (
        len({path.partition("/")[0] for path in named if "/" in path}) > 1 and settings.source.label != "none"
    )
    if by_folder and roles.guessed_in is not None:
        roles = replace(roles, labels=(), guessed_in=None)
    own = [list(table.columns) for table in samples]
    return Plan(settings, options, roles, group, own, places, class_folders=by_folder)


def _with_labels(plan: Plan, facts: Counts) -> Plan:
    roles, options = plan.roles, copy.deepcopy(plan.options)
    if roles.guessed_in is not None and not is_label(facts):
        return replace(plan, roles=replace(roles, labels=()))
    label = roles.labels[0] if len(roles.labels) == 1 and not plan.settings.images.label_separator else None
    if label and (options.is_decimal(label) or facts["values"]):
        return replace(plan, options=options, target=options.stored_as.setdefault(label, label))
    return plan


def _columns_of(samples: list[ImageTable]) -> list[str]:
    return list(dict.fromkeys(column for table in samples for column in table.columns))


def _has_paths(batch: ImageTable, plan: Plan) -> bool:
    return any(paths_in(batch, plan.places[batch.source]))


@dataclass(frozen=True, kw_only=True)
class _TableFindings(ImageFindings):
    """`path` is that of the first table."""

    path: str
    roles: Roles
    notes: list[str]
    warnings: list[str]
    images: ImageStore

    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        counts, warnings = census.counts, []
        if not counts["sound"] and (first := counts.first("problems")[1])[0] == NOT_FOUND:
            way_out = "Give --download." if "--download" in first[1] else "Give their folder with --root."
            raise UsageError(f"none of the images that {self.path} names was found: {first[1]}. {way_out}")
        if len(self.roles.labels) == 1 and not counts["label lists"]:
            warnings += label_warnings(counts.of("label"), self.roles.labels[0])
        if counts["repeated"] and len(self.roles.images) == 1:
            warnings.append(
                f"{counted(counts['repeated'], 'image is', 'images are')} in more than one row, such as "
                f"{counts.first('repeated')}. Each row became a record of its own."
            )
        return self.notes, warnings + self.warnings

    def open(self, census: Census, splits: Sequence[str]) -> tuple[Contents, RefMaker]:
        contents, ref_of = super().open(census, splits)
        return contents, functools.partial(
            _with_images, ref_of, self.images
        ) if self.images.images else ref_of


def _with_images(ref_of: RefMaker, images: ImageStore, item: Item) -> Ref:
    item.files = list(map(images.restored, item.files))
    return ref_of(item)


def _findings(
    format: str, plan: Plan, samples: list[ImageTable], files: Counts, images: ImageStore
) -> Findings:
    roles, splits, first, columns = plan.roles, plan.settings.splits, samples[0], _columns_of(samples)
    classes = Classes()
    if len(roles.labels) > 1:
        classes = Classes(roles.labels, tuple(range(len(roles.labels))))
    elif roles.labels and not plan.target:
        classes = _named_classes(samples, roles.labels[0])
    took = [
        f"{plan.settings.kind.noun if plan.settings.kind else 'images'} from {' and '.join(roles.images)}"
    ] + [f"masks from {roles.mask}"] * bool(roles.mask)
    if roles.labels:
        took.append(f"{'values to predict' if plan.target else 'labels'} from {', '.join(roles.labels)}")
    elif plan.class_folders:
        took.append("labels from their folders")
    elif not roles.mask and len(columns) > len(roles.images):
        took.append("no labels; name their column with --label")
    notes = [*dict.fromkeys(note for table in samples for note in table.notes), "took " + ", ".join(took)]
    if files["unwanted"]:
        notes.append(
            f"left out {counted(files['unwanted'], 'image')} that no row names ({files.some('unwanted')})"
        )
    warnings = [
        f'the column "{column}" names splits, and was only stored. To use it, give --split-column {column}.'
        for column in (() if splits.split_column or splits.divides(None) or first.split else first.columns)
        if column not in roles.labels and names_splits(first.sample(column))
    ]
    stored = [
        name for column, name in plan.options.stored_as.items() if column not in (*roles.images, roles.mask)
    ]
    inner = [
        f"{c}/{key}"
        for c in stored
        if c in first.columns
        for cell in first.sample(c)[:1]
        if isinstance(cell, dict)
        for key in cell
    ]
    boxes = box_warnings(first, roles.images[0], roles.labels) if format == "image-table" else []
    way_out = "Read them as boxes or keypoints with --annotation-keys, or move them in a --step of your own."
    warnings += boxes + coordinate_warnings([*stored, *inner], plan.settings.steps, way_out)
    own: Any = {"path": first.path, "roles": roles, "notes": notes, "warnings": warnings, "images": images}
    return _TableFindings(
        format, plan.settings, columns, classes, plan.target, first.unit, plan.options.declared, **own
    )


def _named_classes(tables: Sequence[ImageTable], column: str) -> Classes:
    lists = {tuple(table.class_names[column]): table.path for table in tables if column in table.class_names}
    if len(lists) > 1:
        first, second, *_ = lists.values()
        raise DataError(f"{first} and {second} number their classes differently. Convert them apart.")
    return Classes.from_ids({name: at for listed in lists for at, name in reversed(list(enumerate(listed)))})
