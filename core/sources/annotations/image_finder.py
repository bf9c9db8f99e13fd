"""Finds the image that an annotation names. A sample chooses the folder, and a join with its listing does the rest."""

import contextlib
import functools
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.listing import Listed, Listing, sample_rank
from tfshard.core.sources.annotations.entries import NO_IMAGE, Entries, Entry, Samples, lowest
from tfshard.core.sources.annotations.files import is_absolute, unzipped
from tfshard.core.sources.finding import Files, Found, Probe, Wanted, normal, with_files
from tfshard.core.sources.images.names import file_name, has_image_name, without_extension
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File, Part

BY_BASE_NAME = "image found by its base name"

_IMAGE_FOLDERS = ("images", "JPEGImages", "Images", "img", "data")
_SAMPLE_NAMES = 32
_UPLOADED = re.compile(r"[0-9a-f]{8}-[^-]*\.\w+$|[0-9a-f]{8}-(?![0-9a-f]{4}-)")

merged_names = functools.partial(lowest, _SAMPLE_NAMES)


class Home(NamedTuple):
    """Where a document lies. `subsets` are such as `train2017`; None looks for images in `folder` alone."""

    folder: str
    subsets: Sequence[str] | None


class Reach(NamedTuple):
    """Attributes:
    stores: A path inside an annotation file cannot send the job to a store that the user did not name.
    archived: The folders that hold files inside the source's zips.
    """

    stores: frozenset[str] | None
    archived: frozenset[str]

    def allows(self, path: str) -> bool:
        return "\0" not in path and (self.stores is None or _store(path) in self.stores)


class Search:
    """The ways in which a name may mean one of some files."""

    def __init__(self, reach: Reach, files: Files) -> None:
        self._reach, self._files = reach, files
        self._has_files = functools.cache(lambda folder: folder in reach.archived or _has_files(folder))

    def file(self, folder: str, name: str) -> File | None:
        return next((file for file in self._named(folder, name) if file_name(file.path) == name), None)

    def by_stem(self, folder: str, name: str) -> File | None:
        """The one image in `folder` that is called `name` before its extension."""
        found = [f for f in self._named(folder, name) if has_image_name(f.name) and file_name(f.path) != name]
        return found[0] if len(found) == 1 else None

    def exactly(self, folder: str, name: str) -> File | None:
        return self.file(*place) if (place := _place_of(folder, name)) else None

    def loosely(self, folder: str, name: str) -> File | None:
        """For a path from another machine, and for an extension that is missing or has changed."""

        def within(folder: str) -> File | None:
            found = (
                self.file(folder, n) or self.by_stem(folder, without_extension(n)) for n in _own_names(name)
            )
            return next(filter(None, found), None)

        if is_absolute(name) or (place := _place_of(folder, name)) is None or place[0] == folder:
            return within(folder)
        if found := within(place[0]):
            return found
        namesake = within(folder)
        return None if namesake and self._has_files(place[0]) else namesake

    def _named(self, folder: str, name: str) -> list[File]:
        return self._files.named(folder, name) if self._reach.allows(folder) else []


class Sight:
    """What one worker can tell from a sample of the source. With --root, images are looked for nowhere else."""

    def __init__(self, sample: Sequence[Listing], settings: SourceSettings) -> None:
        self.root, self.listings = root_of(settings), list(map(unzipped, sample))
        self._files = [file for listing in self.listings for file in listing.files]
        stores = frozenset(_store(path) for path in (self.root, *(each.root for each in sample)) if path)
        self.reach = Reach(
            None if any(listing.value is not None for listing in sample) else stores,
            frozenset(storage.parent(file.path) for file in self._files if isinstance(file, Part)),
        )
        self.search = Search(self.reach, Probe(self.listings))

    def files_in(self, folder: str) -> list[File]:
        """For a folder that holds few."""
        if folder in self.reach.archived:
            return [file for file in self._files if storage.parent(file.path) == folder]
        try:
            return storage.files_in(folder)
        except PermissionError:
            return []

    def folders_near(self, folder: str, subsets: Iterable[str] = ()) -> list[str]:
        """Where the images of annotations in `folder` usually are."""
        bases = [self.root] if self.root else [folder, storage.parent(folder)]
        inner = ["", *_IMAGE_FOLDERS]
        places = [(base, images, subset) for base in bases for subset in (*subsets, "") for images in inner]
        # Names may repeat from split to split, so only the annotations' own folder beats the subset's.
        places.sort(key=lambda place: (place != (bases[0], "", ""), not place[2]))
        return list(dict.fromkeys(storage.join(*filter(None, place)) for place in places))

    def best_folder(self, names: Sequence[str], folders: Sequence[str]) -> str:
        """One folder serves a whole document, so that a missing image is not replaced by a namesake."""
        names, search = [name.replace("\\", "/") for name in names], self.search
        if all(is_absolute(name) and search.exactly(folders[0], name) for name in names):
            return folders[0]
        hits = {}
        for folder in folders:
            # These are guesses, and some lie outside the folder that the user named and has rights to.
            with contextlib.suppress(storage.Refused):
                hits[folder] = sum(
                    2 if search.exactly(folder, name) else bool(search.loosely(folder, name))
                    for name in names
                )
            if hits.get(folder) == 2 * len(names):
                break
        if any(hits.values()):
            return max(hits, key=hits.__getitem__)
        return (None if self.root else self._folder_holding(names)) or folders[0]

    def _folder_holding(self, names: Sequence[str]) -> str | None:
        """The one folder in sight that has the most of these names."""
        endings = tuple("/" + name for name in names)
        paths = {file.path for file in self._files if file.path.endswith(endings)}
        top = Counter(
            path.removesuffix(end) for path in paths for end in endings if path.endswith(end)
        ).most_common(2)
        return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None


def root_of(settings: SourceSettings) -> str | None:
    root = settings.source.root
    if root and not storage.is_folder(root):
        raise UsageError(f"--root {root} is not a folder. Check its path.")
    return storage.absolute(root) if root else None


def with_images(
    batches: Flow[Entries], homes: Summary[list[Home]], listed: Listed, settings: SourceSettings
) -> Flow[Entries]:
    """Gives each entry its file and a name with no absolute path, or else its problem."""

    def chosen(names: Samples, homes: list[Home], sample: list[Listing]) -> tuple[Reach, dict[int, str]]:
        sight, folders = Sight(sample, settings), {}
        for document, ranked in names.items():
            folder, subsets = homes[document]
            near = [sight.root or folder] if subsets is None else sight.folders_near(folder, subsets)
            folders[document] = sight.best_folder([name for *_, name in ranked], near)
        return sight.reach, folders

    batches = batches.kept()
    folders = batches.map(_names).summary(merged_names).map(chosen, homes, listed.sample)
    parts = batches.map(lambda batch, own: [_Part(batch, own[0], _own(batch, own[1]))], folders)
    return with_files(parts, _wanted, listed)[0].map(_located)


def check_found(paths: Sequence[str], counts: Counts, skip_missing: bool) -> None:
    """`paths` are those of the documents."""
    if skip_missing and counts.of("found"):
        return
    for document in sorted(counts.of("missing").keys() - counts.of("found").keys()):
        _, name, folder = counts.first(("missing", document))
        raise DataError(
            f"none of the images that {paths[document]} names was found, such as {name} in {folder}. "
            "Give their folder with --root."
        )


class _Part(NamedTuple):
    batch: Entries
    reach: Reach
    folders: dict[int, str]

    def sought(self) -> Iterator[tuple[Entry, str, str]]:
        """Each entry that needs an image, with its folder and its name."""
        sound = (entry for entry in self.batch.entries if not (entry.problem or entry.file))
        return ((entry, self.folders[entry.document], entry.name.replace("\\", "/")) for entry in sound)


def _own(batch: Entries, folders: dict[int, str]) -> dict[int, str]:
    return {at: folders[at] for at in {e.document for e in batch.entries if not (e.problem or e.file)}}


def _names(batch: Entries) -> Iterator[Samples]:
    names: dict[int, list[Any]] = defaultdict(list)
    for entry in batch.entries:
        if not (entry.problem or entry.file):
            names[entry.document].append((sample_rank(entry.name), entry.position, entry.name))
    yield merged_names([names])


def _wanted(part: _Part) -> Iterator[Wanted]:
    for _, folder, name in part.sought():
        yield from ((folder, each) for each in _own_names(name))
        if "/" in name and (place := _place_of(folder, name)) and part.reach.allows(place[0]):
            yield place


def _located(given: tuple[_Part, Found]) -> Iterator[Entries]:
    part, search = given[0], Search(given[0].reach, given[1])
    counts = part.batch.counts
    for entry, folder, name in part.sought():
        entry.file = search.exactly(folder, name)
        if entry.file is None and (file := search.loosely(folder, name)):
            entry.file, entry.repairs = file, (*entry.repairs, BY_BASE_NAME)
        if entry.file:
            counts.add(("found", entry.document))
        else:
            where = "" if is_absolute(name) else f" in {folder}"
            entry.problem = Rejected(NO_IMAGE, f"there is no {entry.name}{where}")
            counts.add_each(("missing", entry.document), [(entry.position, entry.name, folder)])
        if "/" in name:
            entry.name = file_name(name) if is_absolute(name) else posixpath.normpath(name)
        if entry.file and [file_name(entry.file.path)] == _own_names(name)[1:]:
            entry.name = file_name(entry.file.path)
    yield part.batch


def _own_names(path: str) -> list[str]:
    """Label Studio puts eight digits before the name of a file that was uploaded to it."""
    name = file_name(path)
    return [name, name[9:]] if _UPLOADED.match(name) else [name]


def _place_of(folder: str, name: str) -> Wanted | None:
    if "/" not in name:
        return folder, name
    if name[1:3] == ":/" or "\0" in name:
        return None
    if not is_absolute(name):
        name = storage.join(folder, name)
    elif storage.is_local(name):
        name = storage.absolute(name)
    return storage.parent(path := normal(name)), file_name(path)


def _has_files(folder: str) -> bool:
    try:
        return "\0" not in folder and storage.is_folder(folder) and bool(storage.sample(folder, (), 1, 1)[0])
    except PermissionError:
        return False


def _store(path: str) -> str:
    return "" if storage.is_local(path) else path.partition("://")[0]
