"""Finds the images that a list names. Each folder is listed once, which beats a request for each image."""

import contextlib
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.counts import some_of
from tfshard.core.index.listing import FileBatch, Listed, Listing, Location, is_hidden, list_location
from tfshard.core.index.local_flow import Workers, items_of
from tfshard.core.sources.images import names
from tfshard.core.sources.images.sheet import Sheet, words_of
from tfshard.core.sources.images.trees import holds_archives, images_in
from tfshard.core.sources.selection import IMAGES, Selection
from tfshard.core.storage import File

NOT_FOUND = "image not found"

_IMAGE_WORDS = frozenset({"image", "img", "photo", "picture", "jpeg", "jpg", "png", "train", "test", "val"})
_Index = dict[str, list[File]]


@dataclass(frozen=True)
class Place:
    """Where the images of one column are. `matches` gives the files that a path in it could mean."""

    folder: str
    matches: Callable[[str], list[File]]

    def find(self, stated: str) -> File | Rejected:
        found = self.matches(stated)
        if len(found) > 1:
            return Rejected("several images match", f"{stated} could be {some_of([f.name for f in found])}")
        if found:
            return found[0]
        if re.match("https?://", stated):
            return Rejected(NOT_FOUND, f"{stated} is a web address, and nothing is downloaded")
        return Rejected(
            NOT_FOUND, f"there is no {stated}" + f" in {self.folder}" * (not _is_absolute(stated))
        )

    def hits(self, sample: Sequence[str]) -> int:
        return sum(bool(self.matches(stated)) for stated in sample)


class Finder:
    """`root` is --root, and `beside` are folders or archives that were given as sources beside the list."""

    def __init__(
        self, root: str | None, beside: Sequence[Listing] = (), selection: Selection = IMAGES
    ) -> None:
        self._selection = selection
        self._beside = list(beside)
        self._root = None
        if root and storage.is_folder(root):
            self._root = storage.absolute(root)
        elif root and names.is_archive(root) and storage.stat(root):
            self._beside.append(list_location(Location(root)))
        elif root:
            raise UsageError(f"--root {root} is neither a folder nor an archive. Check its path.")
        self._listed: dict[str, _Index] = {}
        self._searched: dict[str | None, Place] = {}

    @property
    def is_rooted(self) -> bool:
        return bool(self._root or self._beside)

    def place(self, sheet: Sheet, column: str, sample: Sequence[str]) -> Place:
        """One place serves a whole column, so that a missing image is never replaced by a namesake."""
        if self._beside:
            return self._anywhere(sheet.split)
        base = self._root or sheet.folder
        places = [self._in(base, sheet)]
        if places[0].hits(sample) * 2 <= len(sample):
            if not self._root and all("/" in _slashed(stated) for stated in sample):
                # A guess, outside the folder that the user named and has rights to.
                with contextlib.suppress(storage.Refused):
                    if (above := self._in(storage.parent(base), sheet)).hits(sample):
                        places.append(above)
            places += self._likeliest_below(base, sheet, column, sample)
        best = max(places, key=lambda place: place.hits(sample))
        return self._anywhere(None) if self._root and not best.hits(sample) else best

    def unlisted(self, used: Iterable[File]) -> list[str]:
        """The images that lie beside those that were used."""
        paths = {file.path for file in used}
        indexes = [self._listed.get(folder, {}) for folder in sorted(set(map(storage.parent, paths)))]
        files = {file.path: file for index in indexes for found in index.values() for file in found}
        return [f.name for f in files.values() if f.path not in paths and names.has_image_name(f.name)]

    def _likeliest_below(self, base: str, sheet: Sheet, column: str, sample: Sequence[str]) -> list[Place]:
        """Looks in folders such as images/, or train_images/ for train.csv."""
        own = {*words_of(posixpath.splitext(names.file_name(sheet.name))[0]), *words_of(sheet.split or "")}
        wanted = set(words_of(column))
        ranked = []
        for name in sorted(storage.names_in(base)):
            words = set() if "." in name else set(words_of(name))
            if words & (own | wanted | _IMAGE_WORDS) and storage.is_folder(storage.join(base, name)):
                place = self._in(storage.join(base, name), sheet)
                if hits := place.hits(sample):
                    ranked.append(
                        ((hits * 2 > len(sample), len(words & own), len(words & wanted), hits), place)
                    )
        best = [place for rank, place in ranked if rank == max(rank for rank, _ in ranked)]
        if len(best) > 1:
            raise UsageError(
                f"the images that {sheet.path} names are in both {best[0].folder} and {best[1].folder}. "
                "Choose one with --root."
            )
        return best

    def _in(self, base: str, sheet: Sheet) -> Place:
        # A path in someone's list cannot send the job to a store that the user did not name.
        stores = {_store(base), _store(sheet.folder)} if sheet.name else None
        prefix = base.rstrip("/") + "/"

        def matches(stated: str) -> list[File]:
            stated = stated.removeprefix("file://")
            path = _normal(stated if _is_absolute(stated) else prefix + stated)
            if "\0" in path or _store(path) not in (stores or ("", "gs", "s3")):
                return []
            folder, name = posixpath.split(path)
            found = self._index(folder).get(_composed(name), [])
            if not found and "\\" in stated:
                return matches(_slashed(stated))
            return [
                replace(f, name=f.path.removeprefix(prefix)) if f.path.startswith(prefix) else f
                for f in found
            ]

        return Place(base, matches)

    def _index(self, folder: str) -> _Index:
        if folder not in self._listed:
            try:
                files = storage.walk(folder, depth=1) if storage.is_folder(folder) else []
            except PermissionError:
                files = []
            self._listed[folder] = _indexed(file for file in files if not is_hidden(file.name))
        return self._listed[folder]

    def _anywhere(self, split: str | None) -> Place:
        """By the end of their paths: for archives, for subfolders, and for paths from another machine."""
        if split in self._searched:
            return self._searched[split]
        listings = [each for each in self._beside if split and each.split == split]
        listings = listings or self._beside or [list_location(Location(self._root))]
        places = Workers().known(listings)
        batches = places.flow(lambda own: (FileBatch(at, list(each.files)) for at, each in enumerate(own)))
        files = [
            file
            for each in items_of(images_in(Listed.of(places, batches), self._selection))
            for file in each.images
        ]
        index = _indexed(files)

        def matches(stated: str) -> list[File]:
            *folders, name = _normal(_slashed(stated)).split("/")
            found = [(file, file.name.split("/")[:-1]) for file in index.get(_composed(name), [])]
            return [file for file, own in found if own == folders] or [
                file
                for file, own in found
                if all(a == b for a, b in zip(own[::-1], folders[::-1], strict=False))
            ]

        first = listings[0]
        self._searched[split] = Place(first.files[0].path if holds_archives(first) else first.root, matches)
        return self._searched[split]


def _indexed(files: Iterable[File]) -> _Index:
    """By name, and by name without its extension."""
    index = defaultdict(list)
    for file in files:
        name = _composed(names.file_name(file.name))
        for key in {name, names.without_extension(name)}:
            index[key].append(file)
    return index


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or "://" in path


def _normal(path: str) -> str:
    store, separator, rest = path.rpartition("://")
    return store + separator + posixpath.normpath(rest)


def _store(path: str) -> str:
    return path.rpartition("://")[0]
