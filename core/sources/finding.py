"""Finds the files that lists and annotations name.

A sample is looked up directly, to choose the folders. All the rest is joined with the listings of those folders,
so each is listed once, and no worker holds more than its own share.
"""

import errno
import functools
import posixpath
import secrets
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar

import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, More, Summary, report
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.listing import FileBatch, Listed, Listing, is_hidden
from tfshard.core.sources.images.names import IMAGE_EXTENSIONS, file_name, has_image_name, without_extension
from tfshard.core.storage import File
from tfshard.core.storage.file import flattened, restored

T = TypeVar("T")
Wanted = tuple[str, str]
"""A folder, as `normal` gives it, and a name in it."""

_Asked = dict[str, set[str]]

ANYWHERE = "*"
"""Stands for a folder, to search all the files that were given as `anywhere`. They keep their whole names."""

_PROBED_FILES = 1000
_ENDINGS = ["", *(f".{case}" for each in sorted(IMAGE_EXTENSIONS) for case in (each, each.upper()))]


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
        complete = [each for each in listings if each.is_walked and not (each.more or each.pattern)]
        self._found, self._asked_for = Found(), functools.cache(_asked_for)
        self._small: dict[str, bool] = {ANYWHERE: True}
        self._add(ANYWHERE, anywhere)
        for file in (file for listing in complete for file in listing.files):
            self._small[storage.parent(file.path)] = True
            self._add(storage.parent(file.path), [_in_its_folder(file)])

    def named(self, folder: str, name: str) -> list[File]:
        try:
            if folder not in self._small:
                there = "\0" not in folder and storage.is_folder(folder)
                files, self._small[folder] = (
                    storage.sample(folder, (), 1, _PROBED_FILES) if there else ([], True)
                )
                self._add(folder, files if self._small[folder] else ())
            return self._found.named(folder, name) if self._small[folder] else self._asked_for(folder, name)
        except OSError as error:
            if isinstance(error, PermissionError) or error.errno == errno.ENAMETOOLONG:
                return []
            raise

    def _add(self, folder: str, files: Iterable[File]) -> None:
        for file in files:
            self._found.files.setdefault(_key(folder, file.name), []).append(file)


def _asked_for(folder: str, name: str) -> list[File]:
    if not name or "\0" in name:
        return []
    if file := storage.stat(storage.join(folder, name)):
        return [_in_its_folder(file)]
    forms = sorted({name, _composed(name), unicodedata.normalize("NFD", name)})
    # A bucket finds a prefix with one request. A disk would have to read the whole folder.
    endings = _ENDINGS if storage.is_local(folder) else [""]
    paths = (storage.join(folder, form + ending) for form in forms for ending in endings)
    found = list(filter(None, map(storage.stat, paths)))
    if not (found or storage.is_local(folder)):
        found = [file for form in forms for file in storage.starting_with(folder, f"{form}.")]
    return _called(name, map(_in_its_folder, found))


def with_files(
    parts: Flow[T],
    wanted: Callable[[T], Iterable[Wanted]],
    listed: Listed,
    anywhere: Flow[Sequence[File]] | None = None,
) -> tuple[Flow[tuple[T, Found]], Summary[Counts]]:
    """Each part with the files that it wants. The counts are of the `unwanted` images that lie beside those.

    The flow may be used more than once without being kept.

    Args:
        parts: Batches of a few thousand rows.
        wanted: It may ask for several candidates, and for folders that do not exist.
        listed: Folders within these locations are not listed again.
    """

    def asking(part: T) -> Iterator[tuple[pa.Table, _Asked]]:
        asked: _Asked = defaultdict(set)
        for folder, name in wanted(part):
            asked[folder].add(name)
        # Any number will do that no other part has. Its questions and its answers both carry this one.
        yield keyed([secrets.randbits(64)], [(part,)]), asked

    asked = parts.map(asking).spread()
    files = files_in(asked.map(lambda pair: [pair[1].keys() - {ANYWHERE}]), listed).map(_by_key)
    if anywhere:
        files = files.plus(anywhere.map(lambda each: _by_key(each, ANYWHERE)))
    answers = files.plus(asked.map(_questions)).grouped().map(_answers).kept()
    both = asked.map(lambda pair: [pair[0]]).plus(answers.map(lambda pair: [pair[0]]))
    unwanted = answers.map(lambda pair: [pair[1]]).grouped().map(_beside_wanted).summary(Counts.sum)
    return both.grouped().map(_reunited), unwanted


def files_in(folders: Flow[set[str]], listed: Listed) -> Flow[list[File]]:
    """The files directly in these folders, and all of `listed`, each under the last part of its name."""
    unlisted = folders.map(lambda own: [keyed(hash_texts(own), own)]).grouped().map(_to_list, listed.places)
    return unlisted.expand(_scanned).plus(listed.files.map(_listed_files))


def normal(path: str) -> str:
    """Without `.`, `..` and doubled slashes."""
    store, separator, rest = path.rpartition("://")
    return store + separator + posixpath.normpath(rest)


def _composed(name: str) -> str:
    """macOS writes an accent as a character of its own."""
    return name if name.isascii() else unicodedata.normalize("NFC", name)


def match_key(path: str) -> str:
    """What a file and every name that can mean it have in common."""
    name = path.rpartition("/")[2]
    while (parts := name.rpartition("."))[1] and parts[2].lower() in IMAGE_EXTENSIONS:
        name = parts[0]
    return _composed(name)


def _key(folder: str, name: str) -> str:
    return f"{folder}/{match_key(name)}"


def _called(name: str, files: Iterable[File]) -> list[File]:
    name = _composed(name)
    return [
        file
        for file in files
        if file.name == name or name in (called := _composed(file_name(file.name)), without_extension(called))
    ]


def _in_its_folder(file: File) -> File:
    return file.renamed(file_name(file.name)) if "/" in file.name else file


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
    keys = [_key(folder or file.path.rpartition("/")[0] or "/", file.name) for file in files]
    yield keyed(
        hash_texts(keys), ((key, flattened(file), None) for key, file in zip(keys, files, strict=True))
    )


def _questions(pair: tuple[pa.Table, _Asked]) -> Iterator[pa.Table]:
    part = pair[0]["hash"][0].as_py()
    questions = [(_key(folder, name), name, part) for folder, names in pair[1].items() for name in names]
    yield keyed(hash_texts(key for key, _, _ in questions), questions)


def _answers(table: pa.Table) -> Iterator[tuple[pa.Table, pa.Table]]:
    """The files for each part; and for each folder, whether any of its files is wanted, and those that are not."""
    by_part: dict[int, dict[str, list[Any]]] = defaultdict(dict)
    used: set[str] = set()
    unwanted = defaultdict(list)
    for values in values_by_hash(table):
        by_path = {(file := restored(flat)).path: file for _, flat, part in values if part is None}
        if not by_path:
            continue
        files, folder = [by_path[path] for path in sorted(by_path)], values[0][0].rpartition("/")[0]
        for key, name, part in values:
            if part is not None:
                by_part[part][key] = list(map(flattened, files))
                for file in _called(name, files):
                    by_path.pop(file.path, None)
                    used.add(folder)
        for file in by_path.values():
            if has_image_name(file.name) and not is_hidden(file.name):
                unwanted[folder].append(file.name)
    folders = list(used.union(unwanted))
    facts = [(folder in used, _counted(unwanted[folder])) for folder in folders]
    yield keyed(list(by_part), by_part.values()), keyed(hash_texts(folders), facts)


def _counted(unwanted: list[str]) -> Counts | None:
    if not unwanted:
        return None
    counts = Counts()
    counts.add_each("unwanted", unwanted)
    return counts


def _beside_wanted(table: pa.Table) -> Iterator[Counts]:
    used = (facts for facts in values_by_hash(table) if any(wanted for wanted, _ in facts))
    yield Counts.sum([counts for facts in used for _, counts in facts if counts])


def _reunited(table: pa.Table) -> Iterator[tuple[Any, Found]]:
    for values in values_by_hash(table):
        answers = (pair for each in values if isinstance(each, dict) for pair in each.items())
        found = Found({key: list(map(restored, own)) for key, own in answers})
        yield from ((each[0], found) for each in values if isinstance(each, tuple))
