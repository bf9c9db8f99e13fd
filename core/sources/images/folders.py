"""Images whose folders name their splits and classes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.base.units import counted
from tfshard.core.index.census import Census
from tfshard.core.index.counts import Counts, storable_text
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import Item, Scanned, position_of
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.index.split_names import IMAGES
from tfshard.core.media.kinds import AUDIO, VIDEO
from tfshard.core.sources.images import mask_layout, masks, names, sidecars
from tfshard.core.sources.images.findings import IMAGE, ImageFindings
from tfshard.core.sources.images.layout import NOT_CLASSES, meanings
from tfshard.core.sources.images.mask_classes import LARGEST_LIST, LIST_NAMES
from tfshard.core.sources.images.mask_layout import MaskLayout, folder_of
from tfshard.core.sources.images.mask_names import holds_inputs
from tfshard.core.sources.images.trees import Tree, TreeFiles, counts_of, images_in, left_out, or_claimed
from tfshard.core.sources.images.voc_lists import is_list, lines_of_lists
from tfshard.core.sources.item_source import Findings
from tfshard.core.sources.options import SourceSettings
from tfshard.core.sources.strays import stray_warnings
from tfshard.core.steps.image.coordinates import coordinate_warnings
from tfshard.core.storage import File
from tfshard.core.storage.parts import why_shadowed


@dataclass(frozen=True)
class _Layout:
    """Attributes:
    meaning: The split and the class of each folder of inputs.
    prefix: Comes before its images' names.
    """

    meaning: Mapping[str, tuple[str | None, str | None]]
    prefix: str
    masks: MaskLayout


@dataclass(frozen=True, kw_only=True)
class _FolderFindings(ImageFindings):
    doubts: Sequence[str]

    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        counts = census.counts
        notes, warnings = sidecars.remarks(counts, self.settings)
        source = self.settings.source
        chosen = source.files or source.decoder or counts["claimed files"]
        # Whoever has chosen the files knows of the others.
        warnings += [] if chosen else stray_warnings(counts)
        if count := counts["extra"]:
            warnings.append(
                f"left out {counted(count, 'picture')} ({counts.some('extra')}) whose folder or name is that of "
                "masks or of a tool's output. To convert every picture as an input, give --plain-folders."
            )
        return [*notes, *left_out(counts, not (chosen or self.settings.selection))], [*warnings, *self.doubts]

    def class_lists(self, census: Census) -> Sequence[File]:
        return [file for _, _, file in census.counts.examples.get("class lists", ())]


def scan_folders(listed: Listed, settings: SourceSettings) -> tuple[Flow[Scanned], Summary[Findings]]:
    files, given = images_in(listed, settings.selection), masks.given_masks(listed, settings)
    if not settings.selection:
        files = or_claimed(files)
    if given:
        files = files.map(_without_masks, given.place)
    found = files.map(lambda each: [mask_layout.survey(each), each.counts]).summary(Counts.sum)
    likely = found.map(lambda own: set() if _is_plain(settings) else mask_layout.likely_trees(own))
    stems = files.only_if(likely).map(mask_layout.by_stem, likely)
    pairs = stems.grouped().map(mask_layout.pairs).summary(Counts.sum)
    layouts = found.map(functools.partial(_layouts, settings=settings), pairs)
    unpaired = files.map(_items, layouts)
    unpaired, columns = sidecars.with_sidecars(unpaired, files.map(_beside), settings)
    scopes = layouts.map(lambda own: [tree for tree, layout in own.items() if layout.masks.has_masks])
    scanned = masks.paired(unpaired, given, scopes)
    if len(settings.sources) > 1:
        scanned = scanned.kept()
        scanned = scanned.plus(scanned.map(_by_path).grouped().map(_refuse_repeats))
    return scanned, layouts.map(functools.partial(_findings, settings), columns)


def _is_plain(settings: SourceSettings) -> bool:
    """Whether no file is a mask."""
    return settings.images.plain_folders or settings.kind in (AUDIO, VIDEO)


def _findings(settings: SourceSettings, layouts: dict[Tree, _Layout], columns: sidecars.Columns) -> Findings:
    doubts = list(dict.fromkeys(line for layout in layouts.values() for line in layout.masks.warnings))
    names = [*columns.stored_as.values()]
    doubts += coordinate_warnings(columns.leaves, settings.steps, "Move them in a --step of your own.")
    return _FolderFindings(
        "images",
        settings,
        declared=columns.declared,
        optional=(*names, sidecars.text_feature(settings)),
        doubts=doubts,
    )


def _without_masks(files: TreeFiles, place: Listing) -> Iterator[TreeFiles]:
    yield files._replace(images=[file for file in files.images if not place.holds(file.path)])


def _beside(files: TreeFiles) -> Iterator[tuple[str, Sequence[File]]]:
    yield str(files.tree), files.others


def _layouts(found: Counts, pairs: Counts, settings: SourceSettings) -> dict[Tree, _Layout]:
    folders: dict[Tree, set[str]] = {}
    for tree, folder in sorted(found.of("inputs"), key=repr):
        folders.setdefault(tree, set()).add(folder)
    if not folders:
        only = f", only {found.some('other')}" if found["other"] else ""
        what, advice = "images", "Check the source."
        if globs := settings.source.files:
            what, advice = f"files like {' or '.join(globs)}", "Check the source and --files."
        elif settings.kind:
            what = settings.kind.noun
        elif decoder := settings.source.decoder:
            what, advice = f"files that {decoder} takes", "Check the source, or name them with --files."
        raise UsageError(f"there are no {what} in {settings.sources[0].target}{only}. {advice}")
    layouts, plain = {}, _is_plain(settings)
    by_tree = mask_layout.by_tree(found, pairs)
    for tree, every in folders.items():
        own_masks = MaskLayout() if plain else mask_layout.layout_of(*by_tree[tree])
        own = every - own_masks.folders - own_masks.left_out
        split, label = _named_by_root(tree, own, [other for other in folders if other.split == tree.split])
        # Cityscapes has a folder for each city.
        by_city = own_masks.has_masks and all("leftImg8bit" in folder.split("/") for folder in own)
        class_folder = "none" if by_city else settings.images.class_folder
        fallback = label if class_folder != "none" else None
        meaning = {
            folder: (in_split, storable_text(in_class or fallback or "") or None)
            for folder, (in_split, in_class) in meanings(
                own, class_folder, named=split, wrapped=bool(tree.archive)
            ).items()
        }
        labels = {name for _, name in meaning.values()}
        for folder, (own_split, name) in meaning.items() if not plain else ():
            for_inputs = own_masks.has_masks and len(labels) == 1 and holds_inputs(name or "")
            if for_inputs or str(name).lower() == "jpegimages":
                meaning[folder] = own_split, None
        prefix = f"{tree.name}/" if len(folders) > 1 and tree.name else ""
        layouts[tree] = _Layout(meaning, prefix, own_masks)
    return layouts


def _items(files: TreeFiles, layouts: dict[Tree, _Layout]) -> Iterator[masks.Unpaired]:
    tree, layout, items, beside, extras = files.tree, layouts.get(files.tree), [], list[File](), list[File]()
    start, before = position_of(tree.source, tree.archive), f"{tree.split}=" if tree.split else ""
    told_apart = layout is not None and bool(layout.masks.has_masks or layout.masks.left_out)
    for file in files.images:
        assert layout
        if told_apart and (role := layout.masks.role_of(file)) != "image":
            (beside if role == "mask" else extras).append(file)
            continue
        name = storable_text(layout.prefix + file.name)
        detail = (IMAGE,), {"image/filename": name}
        position, meaning = start + position_of(file.name), layout.meaning[folder_of(file)]
        items.append(
            Item(before + name, position, file.path, (file,), name, None, *meaning, None, None, detail)
        )
    counts, scope, lines = files.counts, None, []
    if layout and layout.masks.has_masks:
        unselected = set(mask_layout.pictures_of(files)[len(files.images) :])
        beside += unselected
        used = unselected | {
            file for file in files.others if is_list(file) or LIST_NAMES.fullmatch(file.name)
        }
        counts = counts_of([file for file in files.others if file not in used]) if used else counts
        scope, lines = str(tree), [] if tree.split else list(lines_of_lists(files.others))
    counts = Counts.sum([counts])
    counts.add_each("extra", (file.name for file in extras))
    lists = (file for file in files.others if LIST_NAMES.fullmatch(file.name) and file.size <= LARGEST_LIST)
    counts.add_each("class lists", ((file.name.count("/"), file.path, file) for file in lists))
    for number, file in enumerate(files.shadowed):
        position = start + position_of(file.name, number)
        items.append(Item(f"{file.name} (earlier)", position, file.path, split=tree.split, detail=((), {})))
        items[-1].reject(why_shadowed(file))
    yield masks.Unpaired(Scanned(items, counts), scope, beside, lines, str(tree))


def _named_by_root(tree: Tree, folders: set[str], siblings: Sequence[Tree]) -> tuple[str | None, str | None]:
    """A shell expands data/* to several sources, whose own names are then the splits or the classes."""
    roots = [names.file_name(sibling.name) for sibling in siblings if sibling.name]
    name = names.file_name(tree.name)
    if len(set(roots)) < 2 or not name:
        return tree.split, None
    if not tree.split and all(map(IMAGES.split_called, roots)):
        return IMAGES.split_called(name), None
    flat = folders == {""} and not tree.archive and name.lower() not in NOT_CLASSES
    return tree.split, name if flat else None


def _by_path(scanned: Scanned) -> Iterator[pa.Table]:
    items = [item for item in scanned.items if item.name]
    yield keyed(hash_texts(f"{item.split}={item.file}" for item in items), (item.file for item in items))


def _refuse_repeats(table: pa.Table) -> list[Any]:
    for paths in values_by_hash(table):
        if len(set(paths)) < len(paths):
            raise UsageError(f"{paths[0]} is in two of the sources. Give each image once.")
    return []
