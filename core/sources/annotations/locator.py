"""Finds the image that an annotation names. A folder is listed once, which beats a request an image."""

import contextlib
import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.index.listing import Listing
from tfshard.core.sources.annotations.entries import NO_IMAGE, Entry
from tfshard.core.sources.annotations.names import is_absolute, stem
from tfshard.core.sources.images.names import has_image_name
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part

BY_BASE_NAME = "image found by its base name"

_IMAGE_FOLDERS = ("images", "JPEGImages", "Images", "img", "data")
_SAMPLE_NAMES = 32


class Locator:
    """`root` is --root. With it, images are looked for nowhere else."""

    def __init__(self, listings: Sequence[Listing], root: str | None) -> None:
        if root and not storage.is_folder(root):
            raise UsageError(f"--root {root} is not a folder. Check its path.")
        self.root = storage.absolute(root) if root else None
        self._files = {file.path: file for listing in listings for file in listing.files}
        self._listed: dict[str, list[File]] = {}
        for file in self._files.values():
            if isinstance(file, Part):
                self._listed.setdefault(storage.parent(file.path), []).append(file)
        self._stems: dict[str, dict[str, list[File]]] = {}
        self._stores = {_store(path) for path in (self.root, *(each.root for each in listings)) if path}
        self._any_store = any(listing.value is not None for listing in listings)

    def file(self, path: str) -> File | None:
        if found := self._files.get(path):
            return found
        path = normal(path)
        if path not in self._files:
            self.files_in(storage.parent(path))
        return self._files.get(path)

    def files_in(self, folder: str) -> list[File]:
        if folder not in self._listed:
            try:
                files = (
                    storage.walk(folder, depth=1)
                    if self.reaches(folder) and storage.is_folder(folder)
                    else []
                )
            except PermissionError:
                files = []
            self._listed[folder] = self.add(files)
        return self._listed[folder]

    def add(self, files: list[File]) -> list[File]:
        """The files, each as it was first seen: a listing's name for it depends on where it began."""
        return [self._files.setdefault(file.path, file) for file in files]

    def reaches(self, path: str) -> bool:
        """A path inside an annotation file cannot send the job to a store that the user did not name."""
        return "\0" not in path and (self._any_store or _store(path) in self._stores)

    def by_stem(self, folder: str, name: str) -> File | None:
        """The one image in `folder` that is called `name` before its extension."""
        if folder not in self._stems:
            self._stems[folder] = defaultdict(list)
            for file in self.files_in(folder):
                if has_image_name(file.name):
                    self._stems[folder][_composed(stem(file.name))].append(file)
        found = self._stems[folder].get(_composed(name), ())
        return found[0] if len(found) == 1 else None

    def folders_near(self, folder: str, subsets: Iterable[str] = ()) -> list[str]:
        """Where the images of annotations in `folder` usually are. `subsets` are such as `train2017`."""
        bases = [self.root] if self.root else [folder, storage.parent(folder)]
        inner = ["", *_IMAGE_FOLDERS]
        places = [(base, images, subset) for base in bases for subset in (*subsets, "") for images in inner]
        # Names may repeat from split to split, so only the annotations' own folder beats the subset's.
        places.sort(key=lambda place: (place != (bases[0], "", ""), not place[2]))
        return list(dict.fromkeys(storage.join(*filter(None, place)) for place in places))

    def locate(self, entries: Sequence[Entry], folders: Sequence[str], origin: str) -> None:
        """Gives each entry its file and a name with no absolute path, or else its problem."""
        wanted = [entry for entry in entries if not entry.problem]
        if not wanted:
            return
        folder = self.best_folder([entry.name for entry in wanted], folders)
        prefix, first = folder.rstrip("/") + "/", wanted[0].name
        for entry in wanted:
            entry.file = self._files.get(prefix + entry.name) or self._search(entry, folder)
        if not any(entry.file for entry in wanted):
            raise DataError(
                f"none of the images that {origin} names was found, such as {first} in {folder}. "
                "Give their folder with --root."
            )

    def best_folder(self, names: Sequence[str], folders: Sequence[str]) -> str:
        """One folder serves a whole document, so that a missing image is not replaced by a namesake."""
        names = [name.replace("\\", "/") for name in names[:: len(names) // _SAMPLE_NAMES + 1]]
        if all(is_absolute(name) and self._exactly(folders[0], name) for name in names):
            return folders[0]
        hits = {}
        for folder in folders:
            # These are guesses, and some lie outside the folder that the user named and has rights to.
            with contextlib.suppress(storage.Refused):
                hits[folder] = sum(
                    2 if self._exactly(folder, name) else bool(self._loosely(folder, name)) for name in names
                )
            if hits.get(folder) == 2 * len(names):
                break
        if any(hits.values()):
            return max(hits, key=hits.__getitem__)
        return (None if self.root else self._folder_holding(names)) or folders[0]

    def _folder_holding(self, names: Sequence[str]) -> str | None:
        """The one folder in sight that has the most of these names."""
        endings = tuple("/" + name for name in names)
        paths = [path for path in self._files if path.endswith(endings)]
        top = Counter(
            path.removesuffix(end) for path in paths for end in endings if path.endswith(end)
        ).most_common(2)
        return top[0][0] if len(top) == 1 or (top and top[0][1] > top[1][1]) else None

    def _search(self, entry: Entry, folder: str) -> File | None:
        stated = entry.name.replace("\\", "/")
        file = self._exactly(folder, stated)
        if file is None and (file := self._loosely(folder, stated)):
            entry.repairs += (BY_BASE_NAME,)
        if file is None:
            where = "" if is_absolute(stated) else f" in {folder}"
            entry.problem = Rejected(NO_IMAGE, f"there is no {entry.name}{where}")
        entry.name = posixpath.basename(stated) if is_absolute(stated) else posixpath.normpath(stated)
        return file

    def _exactly(self, folder: str, name: str) -> File | None:
        if not is_absolute(name):
            return self.file(storage.join(folder, name))
        if name[1:3] == ":/":
            return None
        return self.file(storage.absolute(name) if storage.is_local(name) else name)

    def _loosely(self, folder: str, name: str) -> File | None:
        """For a path from another machine, and for an extension that is missing or has changed."""
        inner, base = posixpath.split(name)
        place = storage.join(folder, inner)
        if is_absolute(name) or not self.files_in(normal(place)):
            place = folder
        return self.file(storage.join(place, base)) or self.by_stem(
            normal(place), stem(base) if has_image_name(base) else base
        )


def normal(path: str) -> str:
    """Without `.`, `..` and doubled slashes."""
    store, separator, rest = path.rpartition("://")
    return store + separator + posixpath.normpath(rest)


def _store(path: str) -> str:
    return "" if storage.is_local(path) else path.partition("://")[0]


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return unicodedata.normalize("NFC", name)
