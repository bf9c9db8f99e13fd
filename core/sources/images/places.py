"""Where the images that a list names are. A sample of a column chooses one place for all of it."""

import contextlib
import functools
import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.index.counts import some_of
from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.sources.finding import ANYWHERE, Files, Probe, Wanted, normal
from tfshard.core.sources.images import names
from tfshard.core.sources.images.image_table import ImageTable, words_of
from tfshard.core.sources.images.trees import holds_archives
from tfshard.core.steps.skip_missing import NOT_FOUND
from tfshard.core.storage import File

_IMAGE_WORDS = frozenset({"image", "img", "photo", "picture", "jpeg", "jpg", "png", "train", "test", "val"})
_IMAGE_WORDS |= {"audio", "wav", "clip", "video", "recording", "dicom", "scan", "volume"}
# A relative path that is normal as it stands, as nearly all are.
_PLAIN = re.compile(r"(?:[^./\\:\0][^/\\:\0]*/)*[^./\\:\0][^/\\:\0]*")
_NAMES_READ = 20_000


@dataclass(frozen=True)
class Place:
    """Attributes:
    stores: Where a path may lead. A list cannot send the job to a store that the user did not name.
    searched: Files are matched by the end of their paths instead: for archives, for subfolders, and for paths
        from another machine. They must be `within` these locations, if there are any.
    holds_images: The column has images themselves too, so its bytes are never a path.
    endings: The extensions of a decoder's files, which a path may lack.
    """

    folder: str
    stores: tuple[str, ...] = ()
    searched: bool = False
    within: tuple[Listing, ...] = ()
    holds_images: bool = False
    endings: tuple[str, ...] = ()

    def wanted(self, stated: str) -> list[Wanted]:
        """What a path could mean, the likelier first."""
        meant = self._meant(stated)
        if not self.endings or stated.endswith(self.endings):
            return meant
        return [(folder, name + end) for folder, name in meant for end in (*self.endings, "")]

    def _meant(self, stated: str) -> list[Wanted]:
        if self.searched:
            return [(ANYWHERE, names.file_name(normal(_slashed(stated))))]
        if _PLAIN.fullmatch(stated):
            folder, _, name = (self._prefix + stated).rpartition("/")
            return [(folder or "/", name)]
        stated = stated.removeprefix("file://")
        path = normal(stated if _is_absolute(stated) else self._prefix + stated)
        if "\0" in path or _store(path) not in self.stores:
            return []
        return [posixpath.split(path), *(self._meant(_slashed(stated)) if "\\" in stated else ())]

    def matches(self, stated: str, files: Files) -> list[File]:
        for folder, name in self.wanted(stated):
            found, prefix = files.named(folder, name), self._prefix
            if self.searched and found:
                return self._by_ending(stated, found)
            if found := [
                file.renamed(file.path[len(prefix) :]) if file.path.startswith(prefix) else file
                for file in found
                if not is_hidden(file.name)
            ]:
                return found
        return []

    @functools.cached_property
    def _prefix(self) -> str:
        return self.folder.rstrip("/") + "/"

    def find(self, stated: str, files: Files) -> File | Rejected:
        found = self.matches(stated, files)
        if len(found) > 1:
            return Rejected("several images match", f"{stated} could be {some_of([f.name for f in found])}")
        if found:
            return found[0]
        if re.match("https?://", stated):
            return Rejected(NOT_FOUND, f"{stated} is a web address, which only --download fetches")
        return Rejected(
            NOT_FOUND, f"there is no {stated}" + f" in {self.folder}" * (not _is_absolute(stated))
        )

    def _by_ending(self, stated: str, files: list[File]) -> list[File]:
        folders = normal(_slashed(stated)).split("/")[:-1]
        inside = (f for f in files if not self.within or any(each.holds(f.path) for each in self.within))
        found = [(file, file.name.split("/")[:-1]) for file in inside]
        return [file for file, own in found if own == folders] or [
            file for file, own in found if all(a == b for a, b in zip(own[::-1], folders[::-1], strict=False))
        ]


class PlaceChooser:
    """Attributes:
    root: --root, if it is a folder.
    beside: The folders and archives that were given beside the list, or as --root.
    searches_root: It has chosen to search all of `root`, so `files` must know what is there.
    """

    def __init__(
        self,
        root: str | None = None,
        beside: Sequence[Listing] = (),
        known: Sequence[File] = (),
        endings: tuple[str, ...] = (),
    ) -> None:
        self._endings = endings
        self.root, self.beside, self.files = root, beside, Probe(anywhere=known)
        self.searches_root = False

    @property
    def is_rooted(self) -> bool:
        return bool(self.root or self.beside)

    def place(self, table: ImageTable, column: str, sample: Sequence[str]) -> Place:
        """One place serves a whole column, so that a missing image is never replaced by a namesake."""
        if self.beside:
            own = tuple(each for each in self.beside if table.split and each.split == table.split)
            first = (own or self.beside)[0]
            within = tuple(replace(each, files=each.files[:1]) for each in own)
            return Place(
                first.files[0].path if holds_archives(first) else first.root,
                (),
                True,
                within,
                endings=self._endings,
            )
        base = self.root or table.folder
        places = [self._in(base, table)]
        if sample and self.hits(places[0], sample) * 2 <= len(sample):
            if not self.root and all("/" in _slashed(stated) for stated in sample):
                # A guess, outside the folder that the user named and has rights to.
                with contextlib.suppress(storage.Refused):
                    if self.hits(above := self._in(storage.parent(base), table), sample):
                        places.append(above)
            places += self._likeliest_below(base, table, column, sample)
        best = max(places, key=lambda place: self.hits(place, sample))
        if self.root and sample and not self.hits(best, sample):
            self.searches_root = True
            return Place(self.root, searched=True, endings=self._endings)
        return best

    def hits(self, place: Place, sample: Sequence[str]) -> int:
        return sum(bool(place.matches(stated, self.files)) for stated in sample)

    def _likeliest_below(
        self, base: str, table: ImageTable, column: str, sample: Sequence[str]
    ) -> list[Place]:
        """Looks in folders such as images/, or train_images/ for train.csv."""
        own = {*words_of(posixpath.splitext(names.file_name(table.name))[0]), *words_of(table.split or "")}
        wanted = set(words_of(column))
        ranked = []
        for name in _folders_in(base, own | wanted | _IMAGE_WORDS):
            words = set() if "." in name else set(words_of(name))
            if words & (own | wanted | _IMAGE_WORDS) and storage.is_folder(storage.join(base, name)):
                place = self._in(storage.join(base, name), table)
                if hits := self.hits(place, sample):
                    ranked.append(
                        ((hits * 2 > len(sample), len(words & own), len(words & wanted), hits), place)
                    )
        best = [place for rank, place in ranked if rank == max(rank for rank, _ in ranked)]
        if len(best) > 1:
            raise UsageError(
                f"the images that {table.path} names are in both {best[0].folder} and {best[1].folder}. "
                "Choose one with --root."
            )
        return best

    def _in(self, base: str, table: ImageTable) -> Place:
        stores = (_store(base), _store(table.folder)) if table.name else ("", "gs", "s3")
        return Place(base, stores, endings=self._endings)


def _folders_in(base: str, words: set[str]) -> list[str]:
    """Where there are too many names to read, the usual ones are tried too."""
    if not storage.is_folder(base):
        return []
    found = storage.partition_of(base).entries("", _NAMES_READ)
    usual = () if found.whole else (word + end for word in words for end in ("", "s", "_images"))
    return sorted({*(name.rstrip("/") for name in found.folders), *usual})


def _slashed(path: str) -> str:
    return path.replace("\\", "/")


def _is_absolute(path: str) -> bool:
    return path.startswith("/") or "://" in path


def _store(path: str) -> str:
    return path.rpartition("://")[0]
