"""Whether a tree of folders holds masks. Names only suggest it: it is so once images and masks share their names."""

import functools
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.counts import Counts
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.split_names import IMAGES
from tfshard.core.sources.images import mask_names, names
from tfshard.core.sources.images.mask_names import Role
from tfshard.core.sources.images.trees import Tree, TreeFiles
from tfshard.core.storage import File


@dataclass(frozen=True)
class MaskLayout:
    """Attributes:
    folders: Those that hold masks.
    by_name: Masks are told by their names too, as in `a_mask.png`.
    left_out: The folders that are named for the layout, and hold neither inputs nor their masks.
    """

    folders: frozenset[str] = frozenset()
    by_name: bool = False
    left_out: frozenset[str] = frozenset()
    warnings: tuple[str, ...] = ()

    @property
    def has_masks(self) -> bool:
        return bool(self.folders or self.by_name)

    def role_of(self, file: File) -> Role:
        folder = folder_of(file)
        if folder in self.left_out:
            return "extra"
        named = mask_names.role_of_name(file.name) if self.has_masks else "image"
        if named == "extra" or (named == "mask" and self.by_name):
            return named
        return "mask" if folder in self.folders else "image"


def folder_of(file: File) -> str:
    return file.name.rpartition("/")[0]


def pictures_of(files: TreeFiles) -> list[File]:
    """--files and a decoder choose the inputs, and those still take their masks."""
    unselected = (f for f in files.others if names.has_image_name(f.name))
    return [*files.images, *(f for f in unselected if mask_names.role_of_folder(folder_of(f)) == "mask")]


def survey(files: TreeFiles) -> Counts:
    """By tree and folder: the `inputs`, the `pictures` with each ending, and those that are `named` as masks."""
    counts, pictures, tree = Counts(), pictures_of(files), files.tree
    for own, are_inputs in ((files.images, True), (pictures[len(files.images) :], False)):
        for (folder, ending), count in Counter((f.name.rpartition("/")[0], f.name[-3:]) for f in own).items():
            counts.add(("pictures", (tree, folder, ending.lower())), count)
            counts.add(("inputs", (tree, folder)), count * are_inputs)
    if mask_names.may_have_roles([file.name for file in pictures]):
        named = (file for file in pictures if mask_names.role_of_name(file.name) == "mask")
        counts.numbers.update(("named", (tree, folder_of(file))) for file in named)
    return counts


def likely_trees(counts: Counts) -> set[Tree]:
    folders = {(tree, folder) for tree, folder, _ in counts.of("pictures")}
    return {tree for tree, _ in counts.of("named")} | {
        t for t, f in folders if mask_names.role_of_folder(f) == "mask"
    }


def by_stem(files: TreeFiles, likely: set[Tree]) -> Iterator[pa.Table]:
    if files.tree in likely:
        role = functools.cache(mask_names.role_of_folder)
        own = [file for file in pictures_of(files) if role(folder_of(file)) != "extra"]
        values = (
            (
                files.tree,
                folder_of(f),
                role(folder_of(f)) == "mask",
                mask_names.role_of_name(f.name) == "mask",
            )
            for f in own
        )
        yield keyed(hash_texts(f"{files.tree}{mask_names.stem_of(file.name)}" for file in own), values)


def pairs(table: pa.Table) -> Iterator[Counts]:
    """By tree and folder, the images that have a mask `beside` them, and those that have one `apart`."""
    counts = Counts()
    for values in values_by_hash(table):
        named, apart = ({folder for _, folder, *signs in values if signs[at]} for at in (1, 0))
        for tree, folder, in_folder, by_name in values:
            if not by_name and folder in named:
                counts.add(("beside", (tree, folder)))
            elif not (by_name or in_folder) and apart:
                counts.add(("apart", (tree, folder)))
    yield counts


def by_tree(
    surveyed: Counts, paired: Counts
) -> dict[Tree, tuple[dict[str, Counter[str]], dict[str, Counter[str]]]]:
    """For `layout_of`: the endings in each folder, and by folder the other counts."""
    trees: dict[Tree, Any] = defaultdict(lambda: (defaultdict(Counter), defaultdict(Counter)))
    for (tree, folder, ending), count in surveyed.of("pictures").items():
        trees[tree][0][folder][ending] += count
    for word, counts in (("named", surveyed), ("beside", paired), ("apart", paired)):
        for (tree, folder), count in counts.of(word).items():
            trees[tree][1][word][folder] += count
    return trees


def layout_of(endings: dict[str, Counter[str]], counts: dict[str, Counter[str]]) -> MaskLayout:
    roles = {folder: mask_names.role_of_folder(folder) for folder in endings}
    extras, masks, plain = ([f for f in roles if roles[f] == role] for role in ("extra", "mask", "image"))
    beside, apart, named = counts["beside"], counts["apart"], counts["named"]
    by_name = bool(beside) and 2 * sum(beside.values()) >= sum(endings[f].total() - named[f] for f in beside)

    def kinds(folders: Sequence[str]) -> set[str]:
        return {ending for folder in folders for ending in endings[folder]}

    # mask/1.jpg beside face/1.jpg are two classes, and masks/1.png beside cats/1.jpg is not.
    unlike = bool(masks) and (not kinds(masks) & kinds(plain) or all(f in named for f in masks))
    as_masks = bool(apart) and (
        all(map(mask_names.holds_inputs, apart)) or (unlike and "jpg" not in kinds(masks))
    )
    # One folder of a collection may bring masks along, and the others none. A split may well have none.
    bare = (f for f in plain if f not in apart and not any(map(IMAGES.split_called, f.split("/"))))
    as_masks = as_masks and sum(endings[folder].total() for folder in bare) <= sum(apart.values())
    if as_masks or by_name:
        return MaskLayout(frozenset(masks if as_masks else ()), by_name, frozenset(extras))
    for_layout = [f for f in masks if any(map(mask_names.is_layout_folder, f.split("/")))]
    among_classes = sum(not mask_names.holds_inputs(folder) for folder in plain) > 1 and not unlike
    left_out = [*extras, *(() if among_classes else for_layout)]
    if not plain and len(left_out) == len(endings):
        return MaskLayout()
    return MaskLayout(
        left_out=frozenset(left_out),
        warnings=_doubts([f for f in masks if f not in left_out], for_layout, apart),
    )


def _doubts(taken: Sequence[str], for_layout: Collection[str], paired: Collection[str]) -> tuple[str, ...]:
    doubtful = sorted(folder for folder in taken if paired or folder in for_layout)
    warning = (
        "the folder {0} was taken for a class. If it holds segmentation masks, give it as --mask-folder."
    )
    return tuple(map(warning.format, doubtful[:1]))
