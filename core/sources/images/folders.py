"""Images whose folders name their splits and classes."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.census import Census
from tfshard.core.index.counts import Counts, storable_text
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import Item, Scanned, position_of
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.index.split_names import IMAGES
from tfshard.core.sources.images import masks, names
from tfshard.core.sources.images.findings import IMAGE, ImageFindings
from tfshard.core.sources.images.layout import NOT_CLASSES, meanings
from tfshard.core.sources.images.trees import Tree, TreeFiles, counts_of, images_in, left_out, or_claimed
from tfshard.core.sources.item_source import Findings
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.parts import why_shadowed

_Folders = dict[Tree, set[str]]
"""Those that hold each tree's images."""


@dataclass(frozen=True)
class _Layout:
    """Attributes:
    meaning: The split and the class of each folder of images. The tree's other folders hold masks.
    prefix: Comes before its images' names.
    """

    meaning: Mapping[str, tuple[str | None, str | None]]
    prefix: str
    has_masks: bool


@dataclass(frozen=True)
class _FolderFindings(ImageFindings):
    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        counts, notes = (
            census.counts,
            left_out(census.counts, not (self.settings.selection or census.counts["claimed files"])),
        )
        if counts["lists"] and not (counts.of("label") or counts["paired"]):
            notes.append(
                f"the images have no labels; to take them from {counts.first('lists')}, give it as the source"
            )
        return notes, []


def scan_folders(listed: Listed, settings: SourceSettings) -> tuple[Flow[Scanned], Summary[Findings]]:
    files, given = images_in(listed, settings.selection), masks.given_masks(listed, settings)
    if not settings.selection:
        files = or_claimed(files)
    if given:
        files = files.map(_without_masks, given.place)
    found = files.map(lambda each: [(_folders(each), each.counts)]).summary(_added)
    folders, others = found.map(lambda pair: pair[0]), found.map(lambda pair: pair[1])
    unselected = {"masks"} if settings.selection else set()
    likely = folders.map(
        lambda each: {tree for tree, own in each.items() if masks.may_hold_masks(own | unselected)}
    )
    # Whether images/ and masks/ mean that shows only once an image and a mask are found to share a name.
    stems = files.only_if(likely).map(_stems, likely)
    beside = stems.grouped().map(_paired_trees).summary(lambda sets: set().union(*sets))
    layouts = folders.map(functools.partial(_layouts, settings=settings), beside, others)
    scanned = masks.paired(files.map(_items, layouts), given, beside)
    if len(settings.sources) > 1:
        scanned = scanned.kept()
        scanned = scanned.plus(scanned.map(_by_path).grouped().map(_refuse_repeats))
    return scanned, layouts.map(lambda _: _FolderFindings("images", settings))


def _folder_of(file: File) -> str:
    return file.name.rpartition("/")[0]


def _without_masks(files: TreeFiles, place: Listing) -> Iterator[TreeFiles]:
    yield files._replace(images=[file for file in files.images if not place.holds(file.path)])


def _folders(files: TreeFiles) -> _Folders:
    return {files.tree: set(map(_folder_of, files.images))} if files.images else {}


def _added(parts: list[tuple[_Folders, Counts]]) -> tuple[_Folders, Counts]:
    united: _Folders = {}
    for part, _ in parts:
        for tree, folders in part.items():
            united.setdefault(tree, set()).update(folders)
    return united, Counts.sum([counts for _, counts in parts])


def _unselected_masks(files: TreeFiles) -> list[File]:
    """--files and a decoder choose the inputs, and those still take their masks."""
    return [f for f in files.others if names.has_image_name(f.name) and masks.is_mask_folder(_folder_of(f))]


def _stems(files: TreeFiles, likely: set[Tree]) -> Iterator[pa.Table]:
    if files.tree in likely:
        own = [*files.images, *_unselected_masks(files)]
        stems = (f"{files.tree}{masks.stem_of(file.name)}" for file in own)
        yield keyed(hash_texts(stems), ((files.tree, masks.is_mask_folder(_folder_of(f))) for f in own))


def _paired_trees(table: pa.Table) -> Iterator[set[Tree]]:
    yield {values[0][0] for values in values_by_hash(table) if len(set(values)) > 1}


def _layouts(
    folders: _Folders, beside: set[Tree], others: Counts, settings: SourceSettings
) -> dict[Tree, _Layout]:
    if not folders:
        found = f", only {others.some('other')}" if others["other"] else ""
        what, advice = "images", "Check the source."
        if globs := settings.source.files:
            what, advice = f"files like {' or '.join(globs)}", "Check the source and --files."
        elif decoder := settings.source.decoder:
            what, advice = f"files that {decoder} takes", "Check the source, or name them with --files."
        raise UsageError(f"there are no {what} in {settings.sources[0].target}{found}. {advice}")
    layouts, class_folder = {}, settings.images.class_folder
    for tree, every in folders.items():
        own = {folder for folder in every if not (tree in beside and masks.is_mask_folder(folder))}
        split, label = _named_by_root(tree, own, [other for other in folders if other.split == tree.split])
        fallback = label if class_folder != "none" else None
        meaning = {
            folder: (in_split, storable_text(in_class or fallback or "") or None)
            for folder, (in_split, in_class) in meanings(
                own, class_folder, named=split, wrapped=bool(tree.archive)
            ).items()
        }
        prefix = f"{tree.name}/" if len(folders) > 1 and tree.name else ""
        layouts[tree] = _Layout(meaning, prefix, tree in beside)
    return layouts


def _items(files: TreeFiles, layouts: dict[Tree, _Layout]) -> Iterator[masks.Unpaired]:
    tree, layout, items, beside = files.tree, layouts.get(files.tree), [], []
    start, before = position_of(tree.source, tree.archive), f"{tree.split}=" if tree.split else ""
    for file in files.images:
        assert layout
        if (meaning := layout.meaning.get(_folder_of(file))) is None:
            beside.append(file)
            continue
        name = storable_text(layout.prefix + file.name)
        detail = (IMAGE,), {"image/filename": name}
        position = start + position_of(file.name)
        items.append(
            Item(before + name, position, file.path, (file,), name, None, *meaning, None, None, detail)
        )
    counts = files.counts
    if layout and layout.has_masks and (unselected := set(_unselected_masks(files))):
        beside += unselected
        counts = counts_of([file for file in files.others if file not in unselected])
    for number, file in enumerate(files.shadowed):
        position = start + position_of(file.name, number)
        items.append(Item(f"{file.name} (earlier)", position, file.path, split=tree.split, detail=((), {})))
        items[-1].reject(why_shadowed(file))
    yield masks.Unpaired(Scanned(items, counts), str(tree) if layout and layout.has_masks else None, beside)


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
