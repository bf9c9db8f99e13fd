"""Images whose folders name their splits and classes."""

from collections.abc import Sequence

from tfshard.core.base.errors import UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.sources.images import masks, names
from tfshard.core.sources.images.inventory import IMAGE, Entry, Inventory
from tfshard.core.sources.images.layout import NOT_CLASSES, meanings
from tfshard.core.sources.images.trees import Tree, left_out, trees_of
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File
from tfshard.core.storage.parts import why_shadowed


def folder_inventory(listings: Sequence[Listing], settings: SourceSettings) -> Inventory:
    everything = trees_of(listings)
    trees = [tree for tree in everything if tree.images]
    others = [name for tree in everything for name in tree.others]
    if not trees:
        found = f", only {names.some_of(others)}" if others else ""
        raise UsageError(f"there are no images in {settings.sources[0].target}{found}. Check the source.")
    inventory = Inventory(notes=left_out(everything))
    given = masks.given_masks(settings)
    given_paths = {file.path for file in given}
    for tree in trees:
        images, beside = masks.separated([file for file in tree.images if file.path not in given_paths])
        siblings = [other for other in trees if other.split == tree.split]
        entries = _entries(tree, images, siblings, settings.images.class_folder, len(trees) > 1)
        if beside and not given:
            masks.pair(entries, beside, inventory)
        inventory.entries += entries
    if given:
        masks.pair(inventory.entries, given, inventory)
    _refuse_repeats(inventory.entries)
    inventory.entries += [
        Entry(f"{file.name} (earlier)", file.path, {}, {}, None, split=tree.split, problem=why_shadowed(file))
        for tree in trees
        for file in tree.shadowed
    ]
    lists = [name for name in others if names.extension(name) in ("csv", "tsv", "jsonl")]
    if lists and not any(entry.label or entry.mask for entry in inventory.entries):
        inventory.notes.append(
            f"the images have no labels; to take them from {lists[0]}, give it as the source"
        )
    return inventory


def _entries(
    tree: Tree, images: Sequence[File], siblings: Sequence[Tree], class_folder: str, prefixed: bool
) -> list[Entry]:
    folders = {file.name.rpartition("/")[0] for file in images}
    split, label = _named_by_root(tree, folders, siblings)
    meaning = meanings(folders, class_folder, named=split, wrapped=tree.is_archive)
    prefix = f"{tree.name}/" if prefixed and tree.name else ""
    fallback = label if class_folder != "none" else None
    entries = []
    for file in images:
        in_split, in_class = meaning[file.name.rpartition("/")[0]]
        name = names.storable_text(prefix + file.name)
        in_class = in_class or fallback
        entries.append(
            Entry(
                f"{tree.split}={name}" if tree.split else name,
                file.path,
                {IMAGE: file},
                {"image/filename": name},
                name,
                in_class and names.storable_text(in_class),
                in_split,
            )
        )
    return entries


def _named_by_root(tree: Tree, folders: set[str], siblings: Sequence[Tree]) -> tuple[str | None, str | None]:
    """A shell expands data/* to several sources, whose own names are then the splits or the classes."""
    roots = [names.file_name(sibling.name) for sibling in siblings if sibling.name]
    name = names.file_name(tree.name)
    if len(set(roots)) < 2 or not name:
        return tree.split, None
    if not tree.split and all(map(names.split_of_folder, roots)):
        return names.split_of_folder(name), None
    flat = folders == {""} and not tree.is_archive and name.lower() not in NOT_CLASSES
    return tree.split, name if flat else None


def _refuse_repeats(entries: Sequence[Entry]) -> None:
    seen: set[tuple[str, str | None]] = set()
    for entry in entries:
        if (entry.file, entry.split) in seen:
            raise UsageError(f"{entry.file} is in two of the sources. Give each image once.")
        seen.add((entry.file, entry.split))
