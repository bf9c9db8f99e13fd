"""Finds the files that lists and annotations name.

A sample is looked up directly, to choose the folders. All the rest is joined with the listings of those folders,
so each is listed once, and no worker holds more than its own share.
"""

import posixpath
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, More, Summary, report
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.sources.images.names import file_name, has_image_name, without_extension
from tfshard.core.storage import File

T = TypeVar("T")
Wanted = tuple[str, str]
"""A folder, as `normal` gives it, and a name in it."""

ANYWHERE = "*"
"""Stands for a folder, to search all the files that were given as `anywhere`. They keep their whole names."""

_PROBED_FILES = 5000


class Files(Protocol):
    def named(self, folder: str, name: str) -> list[File]:
        """The files directly in `folder` that are called `name`, or `name` and the extension of an image."""


@dataclass
class Found:
    """Answers for whatever was wanted, and for the same name with any extension of an image."""

    files: dict[str, list[File]] = field(default_factory=dict)

    def named(self, folder: str, name: str) -> list[File]:
        return _called(name, self.files.get(_key(folder, name), ()))


class Probe:
    """Asks the store, for a few names. A folder that is small is listed once, and a large one never."""

    def __init__(self, listings: Sequence[Listing] = (), anywhere: Iterable[File] = ()) -> None:
        """The `listings` that are complete are believed, so an archive's members can be found too."""
        self._complete = [listing for listing in listings if not listing.more and listing.is_walked]
        self._found = Found()
        self._small: dict[str, bool] = {ANYWHERE: True}
        self._add(ANYWHERE, anywhere)
        for file in (file for listing in self._complete for file in listing.files):
            self._small[storage.parent(file.path)] = True
            self._add(storage.parent(file.path), [_in_its_folder(file)])

    def named(self, folder: str, name: str) -> list[File]:
        try:
            if folder not in self._small:
                there = "\0" not in folder and storage.is_folder(folder)
                files, self._small[folder] = (
                    storage.sample(folder, (), 1, _PROBED_FILES) if there else ([], True)
                )
                self._add(folder, files)
            found = self._found.named(folder, name)
            if found or self._small[folder] or "\0" in name:
                return found
            file = storage.stat(storage.join(folder, name))
            return [file] if file else _called(name, storage.starting_with(folder, f"{name}."))
        except PermissionError:
            return []

    def _add(self, folder: str, files: Iterable[File]) -> None:
        for file in files:
            self._found.files.setdefault(_key(folder, file_name(file.name)), []).append(file)


def with_files(
    parts: Flow[T],
    wanted: Callable[[T], Iterable[Wanted]],
    listed: Listed,
    anywhere: Flow[Sequence[File]] | None = None,
) -> tuple[Flow[tuple[T, Found]], Summary[Counts]]:
    """Each part with the files that it wants. The counts are of the `unwanted` images that lie beside those.

    Args:
        parts: Batches of a few thousand rows.
        wanted: It may ask for several candidates, and for folders that do not exist.
        listed: Folders within these locations are not listed again.
    """

    def asking(part: T) -> Iterator[tuple[pa.Table, set[Wanted]]]:
        # Any number will do that no other part has. Its questions and its answers both carry this one.
        yield keyed([secrets.randbits(64)], [part]), set(wanted(part))

    asked = parts.map(asking).spread()
    folders = asked.map(lambda pair: [_folders(pair[1])]).grouped().map(_to_list, listed.places)
    files = folders.expand(_scanned).plus(listed.files.map(_listed_files)).map(_by_key)
    if anywhere:
        files = files.plus(anywhere.map(lambda each: _by_key(each, ANYWHERE)))
    answers = files.plus(asked.map(_questions)).grouped().map(_answers).kept()
    both = asked.map(lambda pair: [pair[0]]).plus(answers.map(lambda pair: [pair[0]]))
    return both.grouped().map(_reunited), answers.map(lambda pair: [pair[1]]).summary(Counts.sum)


def normal(path: str) -> str:
    """Without `.`, `..` and doubled slashes."""
    store, separator, rest = path.rpartition("://")
    return store + separator + posixpath.normpath(rest)


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def _key(folder: str, name: str) -> str:
    while has_image_name(name):
        name = name.rpartition(".")[0]
    return f"{folder}/{_composed(name)}"


def _called(name: str, files: Iterable[File]) -> list[File]:
    name = _composed(name)
    own = ((_composed(file_name(file.name)), file) for file in files)
    return [file for called, file in own if name in (called, without_extension(called))]


def _in_its_folder(file: File) -> File:
    return replace(file, name=file_name(file.name)) if "/" in file.name else file


def _folders(wanted: set[Wanted]) -> pa.Table:
    folders = {folder for folder, _ in wanted} - {ANYWHERE}
    return keyed(hash_texts(folders), folders)


def _to_list(table: pa.Table, places: list[Listing]) -> Iterator[Any]:
    for folder, *_ in values_by_hash(table):
        if "\0" not in folder and not any(place.covers(folder) for place in places):
            yield folder


def _scanned(task: Any) -> Iterator[Any]:
    try:
        if isinstance(task, str) and not storage.is_folder(task):
            return
        for found in storage.scan(storage.partition_of(task, depth=1) if isinstance(task, str) else task):
            report("files listed", len(found) if isinstance(found, list) else 0)
            yield found if isinstance(found, list) else More(found)
    except PermissionError:
        return


def _listed_files(batch: FileBatch) -> Iterator[list[File]]:
    yield list(map(_in_its_folder, (*batch.files, *batch.hidden)))


def _by_key(files: Sequence[File], folder: str | None = None) -> Iterator[pa.Table]:
    keys = [_key(folder or storage.parent(file.path), file_name(file.name)) for file in files]
    yield keyed(hash_texts(keys), zip(keys, files, strict=True))


def _questions(pair: tuple[pa.Table, set[Wanted]]) -> Iterator[pa.Table]:
    part, keys = pair[0]["hash"][0].as_py(), list({_key(*each) for each in pair[1]})
    yield keyed(hash_texts(keys), ((key, part) for key in keys))


def _answers(table: pa.Table) -> Iterator[tuple[pa.Table, Counts]]:
    by_part: dict[int, Found] = defaultdict(Found)
    unwanted = []
    for values in values_by_hash(table):
        by_path = {value.path: value for _, value in values if isinstance(value, File)}
        files = [by_path[path] for path in sorted(by_path)]
        asking = [(key, value) for key, value in values if isinstance(value, int)]
        for key, part in asking if files else ():
            by_part[part].files[key] = files
        unwanted += [] if asking else [file.name for file in files if has_image_name(file.name)]
    counts = Counts()
    counts.add_each("unwanted", unwanted)
    yield keyed(list(by_part), by_part.values()), counts


def _reunited(table: pa.Table) -> Iterator[tuple[Any, Found]]:
    for values in values_by_hash(table):
        found = Found(
            {key: own for each in values if isinstance(each, Found) for key, own in each.files.items()}
        )
        yield from ((part, found) for part in values if not isinstance(part, Found))
