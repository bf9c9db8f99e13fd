"""Folders, globs, single files and archives, all seen as trees of image files."""

import posixpath
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfshard.core.base.units import counted
from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.sources.images import names
from tfshard.core.storage import File
from tfshard.core.storage.archives import members


@dataclass(frozen=True)
class Tree:
    """Attributes:
    name: That of its folder or archive.
    images: In name order, with names relative to it.
    others: The names of the files that are not images.
    hidden: How many hidden files its archive held.
    shadowed: The images of its archive whose name a later one has too.
    """

    name: str
    split: str | None
    images: Sequence[File]
    others: Sequence[str] = ()
    hidden: int = 0
    is_archive: bool = False
    shadowed: Sequence[File] = ()


def trees_of(listings: Sequence[Listing]) -> list[Tree]:
    trees = []
    loose: dict[str | None, list[File]] = defaultdict(list)
    for listing in listings:
        if holds_archives(listing):
            trees += [_archive(file, listing.split) for file in listing.files if names.is_archive(file.name)]
            if others := [file.name for file in listing.files if not names.is_archive(file.name)]:
                trees.append(Tree("", listing.split, (), others))
        elif listing.is_file:
            loose[listing.split] += listing.files
        else:
            trees.append(_tree(names.file_name(listing.root), listing.split, listing.files))
    # A shell expands photos/*/*.jpg to single files, which should mean what the quoted glob means.
    for split, files in loose.items():
        start = len(posixpath.commonprefix([file.path for file in files]).rpartition("/")[0]) + 1
        named = sorted((replace(file, name=file.path[start:]) for file in files), key=lambda file: file.name)
        trees.append(_tree("", split, named))
    return trees


def holds_archives(listing: Listing) -> bool:
    """An archive among images is only a stray file."""
    return any(names.is_archive(file.name) for file in listing.files) and not any(
        names.has_image_name(file.name) for file in listing.files
    )


def left_out(trees: Sequence[Tree]) -> list[str]:
    others = [name for tree in trees for name in tree.others]
    parts = []
    if others:
        what = counted(len(others), "file that is not an image", "files that are not images")
        parts.append(f"{what} ({names.some_of(others)})")
    if hidden := sum(tree.hidden for tree in trees):
        parts.append(counted(hidden, "hidden or system file"))
    return ["left out " + " and ".join(parts)] if parts else []


def _archive(file: File, split: str | None) -> Tree:
    found, shadowed = members(file)
    shown = [member for member in found if not is_hidden(member.name)]
    tree = _tree(names.archive_stem(file.name), split, shown)
    earlier = _tree("", split, [member for member in shadowed if not is_hidden(member.name)])
    hidden = len(found) + len(shadowed) - len(shown) - len(earlier.images) - len(earlier.others)
    others = [*tree.others, *earlier.others]
    return replace(tree, others=others, hidden=hidden, is_archive=True, shadowed=earlier.images)


def _tree(name: str, split: str | None, files: Sequence[File]) -> Tree:
    images, others = [], []
    for file in files:
        if names.is_image(file):
            images.append(file)
        else:
            others.append(file.name)
    return Tree(name, split, images, others)
