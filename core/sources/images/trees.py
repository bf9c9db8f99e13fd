"""Folders, globs, single files and archives, all seen as trees of image files."""

import functools
import posixpath
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tfshard.core import storage
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow
from tfshard.core.index.listing import FileBatch, Listed, Listing, is_hidden
from tfshard.core.media import decoders
from tfshard.core.sources.images import names
from tfshard.core.sources.selection import IMAGES, Installed, Selection, outnumber
from tfshard.core.storage import File

_AT_ONCE = 4096


class Tree(NamedTuple):
    """They sort in the order of the sources. `name` is that of its folder or archive."""

    source: int
    name: str
    split: str | None
    archive: str = ""


class TreeFiles(NamedTuple):
    """Some files of a tree, with names relative to it.

    Attributes:
        counts: Of what is left out: `other` files, and an archive's `hidden` files.
        shadowed: The images of an archive whose name a later one has too.
        others: The files that are counted as `other`.
    """

    tree: Tree
    images: Sequence[File]
    counts: Counts
    shadowed: Sequence[File] = ()
    others: Sequence[File] = ()


class _Root(NamedTuple):
    """`start`: where the name of a single file begins in its path."""

    tree: Tree
    holds_archives: bool
    start: int | None = None


def images_in(listed: Listed, selection: Selection = IMAGES) -> Flow[TreeFiles]:
    """A kept flow. Whatever `selection` takes counts as an image."""
    roots = listed.sample.map(lambda sample: _roots(sample, selection))
    # A folder of archives is one batch, and each archive is to be listed by a worker of its own.
    packed = listed.files.only_if(roots.map(lambda each: any(root.holds_archives for root in each)))
    archives = packed.map(_archives, roots).spread().map(lambda each: _members(each[0], each[1], selection))
    return listed.files.map(functools.partial(_plain_files, selection), roots).plus(archives).kept()


def or_claimed(files: Flow[TreeFiles]) -> Flow[TreeFiles]:
    """Where there is hardly an image, the files that installed decoders claim take their place."""
    if not decoders.installed():
        return files

    def sums(pairs: list[tuple[int, int]]) -> tuple[int, int]:
        return sum(first for first, _ in pairs), sum(second for _, second in pairs)

    def resorted(each: TreeFiles, installed: Installed) -> TreeFiles:
        made = _sorted_out(each.tree, [*each.images, *each.others], installed.takes)
        made.counts.add("claimed files", len(made.images))
        return made

    def tried(each: TreeFiles, installed: Installed | None) -> Iterator[tuple[TreeFiles, TreeFiles | None]]:
        yield each, resorted(each, installed) if installed and (each.images or each.others) else None

    counts = files.map(lambda each: [(len(each.others), len(each.images))]).summary(sums)
    both = files.map(tried, counts.map(lambda pair: Installed.load() if outnumber(*pair) else None)).kept()
    counts = both.map(lambda pair: [(len(pair[1].images), len(pair[0].images))] if pair[1] else []).summary(
        sums
    )
    return both.map(lambda pair, total: [(outnumber(*total) and pair[1]) or pair[0]], counts).kept()


def holds_archives(listing: Listing) -> bool:
    return IMAGES.holds_archives(listing)


def left_out(counts: Counts, only_images: bool = True) -> list[str]:
    parts = []
    if (count := counts["other"] - sum(counts.of("stored").values())) > 0:
        what = counted(count, "file that is not an image", "files that are not images")
        what = what if only_images else counted(count, "other file")
        parts.append(what + f" ({counts.some('other')})" * (count == counts["other"]))
    if counts["hidden"]:
        parts.append(counted(counts["hidden"], "hidden or system file"))
    return ["left out " + " and ".join(parts)] if parts else []


def _roots(listings: Sequence[Listing], selection: Selection) -> list[_Root]:
    roots = [
        _Root(Tree(source, names.file_name(listing.root), listing.split), selection.holds_archives(listing))
        for source, listing in enumerate(listings)
    ]
    # A shell expands photos/*/*.jpg to single files, which should mean what the quoted glob means.
    loose = [at for at, listing in enumerate(listings) if listing.is_file and not roots[at].holds_archives]
    for number, split in enumerate(dict.fromkeys(listings[at].split for at in loose), len(listings)):
        own = [at for at in loose if listings[at].split == split]
        folder = posixpath.commonprefix([listings[at].files[0].path for at in own]).rpartition("/")[0]
        for at in own:
            roots[at] = _Root(Tree(number, "", split), False, len(folder) + 1)
    return roots


def _archives(batch: FileBatch, roots: list[_Root]) -> Iterator[tuple[Tree, File]]:
    root = roots[batch.source]
    for file in batch.files if root.holds_archives else ():
        if names.is_archive(file.name):
            yield root.tree._replace(name=names.archive_stem(file.name), archive=file.name), file


def _plain_files(selection: Selection, batch: FileBatch, roots: list[_Root]) -> Iterator[TreeFiles]:
    tree, holds_archives, start = roots[batch.source]
    if holds_archives:
        others = [file for file in batch.files if not names.is_archive(file.name)]
        yield TreeFiles(tree, (), counts_of(others), others=others)
    else:
        files = [file.renamed(file.path[start:]) for file in batch.files] if start else batch.files
        yield _sorted_out(tree, files, selection.takes)


def _members(tree: Tree, archive: File, selection: Selection) -> Iterator[TreeFiles]:
    found, shadowed = storage.members(archive)
    shown, earlier = ([file for file in each if not is_hidden(file.name)] for each in (found, shadowed))
    for start in range(0, len(shown), _AT_ONCE):
        yield _sorted_out(tree, shown[start : start + _AT_ONCE], selection.takes)
    rest = _sorted_out(tree, earlier, selection.takes)
    rest.counts.add("hidden", len(found) + len(shadowed) - len(shown) - len(earlier))
    yield TreeFiles(tree, (), rest.counts, rest.images)


def _sorted_out(tree: Tree, files: Sequence[File], takes: Callable[[File], bool]) -> TreeFiles:
    images: list[File] = []
    others: list[File] = []
    for file in files:
        (images if takes(file) else others).append(file)
    return TreeFiles(tree, images, counts_of(others), others=others)


def counts_of(files: Sequence[File]) -> Counts:
    counts = Counts()
    counts.add_each("other", (file.name for file in files))
    return counts
