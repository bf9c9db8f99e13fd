"""From what the user typed to the files that it means: all of them as a flow, and a sample to decide by."""

import os
import re
import urllib.parse
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.index.flow import Flow, More, Summary, joined, report
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.records.arrow_types import usable
from tfshard.core.records.spool import StandardInput
from tfshard.core.storage import File
from tfshard.core.storage.compression import is_hidden as is_hidden
from tfshard.core.storage.patterns import split_glob

SAMPLED_FILES = 4096
# Of each extension, the sample also has this many of the largest files, and as many of the first.
_OF_EACH_KIND = 4
_MOST_KINDS = 200
_NAME, _SIZE, _RANK = attrgetter("name"), attrgetter("size"), itemgetter(0)


class NoSource(UsageError):
    """A source is not there, or is empty."""


@dataclass(frozen=True)
class Location:
    """One source as it was given: a path or glob, or a Python value, and the split that it names."""

    target: Any
    split: str | None = None

    @classmethod
    def parse(cls, text: str) -> "Location":
        """Reads `train=a.csv` as a named split, unless a file has that very name."""
        name, equals, target = text.partition("=")
        if equals and SPLIT_NAME.fullmatch(name) and not os.path.lexists(text.split("/")[0]):
            return cls(target, name)
        return cls(text)


@dataclass(frozen=True)
class Listing:
    """What a location holds.

    Attributes:
        root: The folder that the files' names are relative to.
        files: In name order; a sample, if `more` is not 0. Empty for a Python value.
        more: How many other files it has, at the least.
        target: What the user typed.
        pattern: What the names must match, for a glob; `depth` is how many levels of folders that spans.
        is_file: The location named one file, and was neither a folder nor a glob.
        hidden: How many hidden and system files were left out.
        value: The Python value, or None.
        shadowed: The members of an archive whose name a later one has too.
    """

    split: str | None
    root: str = ""
    files: Sequence[File] = ()
    is_file: bool = False
    hidden: int = 0
    value: Any = None
    shadowed: Sequence[File] = ()
    more: int = 0
    target: str = ""
    pattern: re.Pattern[str] | None = None
    depth: int | None = None

    @property
    def is_walked(self) -> bool:
        return self.value is None and not self.is_file

    def holds(self, path: str) -> bool:
        """Whether the location means this file, or an archive that has it."""
        if self.is_file:
            return f"{path}/".startswith(f"{self.files[0].path}/")
        below = path.removeprefix(f"{self.root}/")
        return self.is_walked and below != path and bool(not self.pattern or self.pattern.fullmatch(below))

    def covers(self, folder: str) -> bool:
        """Whether listing the location finds every file of this folder."""
        return self.is_walked and not self.pattern and f"{folder}/".startswith(f"{self.root}/")


class FileBatch(NamedTuple):
    """Some files of the location at `source`, in any order."""

    source: int
    files: list[File]
    hidden: Sequence[File] = ()

    def __reduce__(self) -> tuple[Any, ...]:
        """Plain files pickle several times as fast as columns."""
        if not self.files or set(map(type, self.files)) != {File}:
            return FileBatch, tuple(self)
        return _from_columns, (self.source, list(zip(*map(astuple, self.files), strict=True)), self.hidden)


def _from_columns(source: int, columns: list[Any], hidden: Sequence[File]) -> FileBatch:
    return FileBatch(source, list(map(File, *columns)), hidden)


@dataclass(frozen=True)
class Listed:
    """Some locations, listed once.

    Attributes:
        places: What each is, with its files unless it is a folder or a glob.
        files: A kept flow.
        sample: The same on every runner. Files that differ only in their extension are sampled together.
    """

    places: Summary[list[Listing]]
    files: Flow[FileBatch]
    sample: Summary[list[Listing]]

    @classmethod
    def of(cls, places: Summary[list[Listing]], files: Flow[FileBatch]) -> "Listed":
        kept = files.kept()
        return cls(places, kept, kept.map(_sampled).summary(_merged).map(_listings, places))

    def whole(self) -> Summary[list[Listing]]:
        """Every file in one place, for a source whose files are few beside its records."""
        return self.files.map(lambda batch: [[batch]]).summary(joined).map(_whole, self.places)


class _Sample(NamedTuple):
    files: int
    hidden: int
    spread: list[tuple[int, str, File]]
    rare: dict[str, list[File]]


def folder_values(name: str) -> tuple[tuple[str, str | None], ...]:
    """The columns that a file's folders stand for, as Spark and Hive write `year=2024/part-0`."""
    folders = (folder.partition("=") for folder in name.split("/")[:-1])
    return tuple(
        (column, None if value == "__HIVE_DEFAULT_PARTITION__" else urllib.parse.unquote(value))
        for column, equals, value in folders
        if column and equals
    )


def locate(location: Location) -> Listing:
    """Tells a file, a folder, a glob and a Python value apart. Nothing is listed."""
    path, split = location.target, location.split
    if isinstance(path, StandardInput) and path.path and (copy := storage.stat(path.path)):
        files = [copy.renamed(path.NAME + path.suffix)]
        return Listing(split, storage.absolute("."), files, is_file=True, target=path.NAME)
    if not isinstance(path, str):
        return Listing(
            split, value=usable(pa.table(path)) if isinstance(path, pa.Table | pa.RecordBatch) else path
        )
    if file := storage.stat(path):
        return Listing(split, storage.parent(file.path), [file], is_file=True, target=path)
    if storage.is_folder(path):
        return Listing(split, storage.absolute(path), target=path)
    if not storage.is_glob(path):
        raise NoSource(f"{path} does not exist. Check the path of the source.")
    root, pattern, depth = split_glob(path, storage.is_folder)
    place = Listing(split, storage.absolute(root), target=path, pattern=pattern, depth=depth)
    if not storage.is_folder(root):
        raise _empty(place)
    return place


def list_places(places: Summary[list[Listing]], skip: Sequence[str] = ()) -> Listed:
    """Has the workers list them, without going into the folders in `skip`."""

    def starts(listings: list[Listing]) -> Iterator[Any]:
        for source, place in enumerate(listings):
            if place.files:
                yield FileBatch(source, list(place.files))
            elif place.is_walked:
                yield source, place.pattern, storage.partition_of(place.root, skip, place.depth)

    return Listed.of(places, places.flow(starts).expand(_scanned))


def glance_at(place: Listing, skip: Sequence[str] = ()) -> Listing:
    """A sample that takes a bounded time, for a launcher. It is `Listed`'s own if it turns out to be everything."""
    if place.files or not place.is_walked:
        return place
    files, complete = storage.sample(place.root, skip, place.depth)
    batch = _batch(0, place.pattern, files)
    if not (complete or batch.files):
        return replace(place, more=1)
    (listing,) = _listings(_merged(_sampled(batch)), [place])
    return listing if complete else replace(listing, more=listing.more + 1)


def sample_rank(path: str) -> int:
    """A sample has the files of the lowest ranks, so one of names that is drawn alike finds its files there."""
    return zlib.crc32(path.rpartition("/")[2].partition(".")[0].encode("utf-8", "surrogateescape"))


def _scanned(task: Any) -> Iterator[FileBatch | More[Any]]:
    if isinstance(task, FileBatch):
        yield task
        return
    source, pattern, partition = task
    for found in storage.scan(partition):
        if isinstance(found, list):
            report("files listed", len(found))
            yield _batch(source, pattern, found)
        else:
            yield More((source, pattern, found))


def _batch(source: int, pattern: re.Pattern[str] | None, files: list[File]) -> FileBatch:
    shown: list[File] = []
    hidden: list[File] = []
    for file in files:
        if pattern is None or pattern.fullmatch(file.name):
            (hidden if is_hidden(file.name) else shown).append(file)
    return FileBatch(source, shown, hidden)


def _sampled(batch: FileBatch) -> list[dict[int, _Sample]]:
    files, by_ending = batch.files, defaultdict(list)
    rare: dict[str, list[File]] = defaultdict(list)
    for file in files:
        by_ending[file.name[file.name.rfind(".") :]].append(file)
    for ending, own in by_ending.items():
        if ending[0] == "." and ending[1:].isalpha():
            rare[ending[1:].lower()] += own
    names = list(map(_NAME, files))
    spread = list(zip(map(sample_rank, names), names, files, strict=True))
    return [{batch.source: _trimmed(_Sample(len(files), len(batch.hidden), spread, rare))}]


def _merged(parts: list[dict[int, _Sample]]) -> dict[int, _Sample]:
    by_source = defaultdict(list)
    for part in parts:
        for source, sample in part.items():
            by_source[source].append(sample)
    return {source: own[0] if len(own) == 1 else _trimmed(_added(own)) for source, own in by_source.items()}


def _added(samples: list[_Sample]) -> _Sample:
    rare: dict[str, list[File]] = defaultdict(list)
    for sample in samples:
        for kind, own in sample.rare.items():
            rare[kind] += own
    files, hidden = sum(each.files for each in samples), sum(each.hidden for each in samples)
    return _Sample(files, hidden, joined([each.spread for each in samples]), rare)


def _trimmed(sample: _Sample) -> _Sample:
    def few(files: list[File]) -> list[File]:
        by_name = sorted(files, key=_NAME)
        return list({*by_name[:_OF_EACH_KIND], *sorted(by_name, key=_SIZE, reverse=True)[:_OF_EACH_KIND]})

    rare = {kind: few(sample.rare[kind]) for kind in sorted(sample.rare)[:_MOST_KINDS]}
    spread = sample.spread
    if len(spread) > SAMPLED_FILES:
        ranks = np.fromiter(map(_RANK, spread), np.int64, len(spread))
        low = np.flatnonzero(ranks <= np.partition(ranks, SAMPLED_FILES - 1)[SAMPLED_FILES - 1])
        spread = sorted(map(spread.__getitem__, low.tolist()))[:SAMPLED_FILES]
    return sample._replace(spread=spread, rare=rare)


def _listings(samples: dict[int, _Sample], places: list[Listing]) -> list[Listing]:
    def listing(place: Listing, sample: _Sample) -> Listing:
        files = {file for *_, file in sample.spread}.union(*sample.rare.values())
        return _filled(place, list(files), sample.hidden, sample.files - len(files))

    return [listing(place, samples.get(at, _Sample(0, 0, [], {}))) for at, place in enumerate(places)]


def _whole(batches: list[FileBatch], places: list[Listing]) -> list[Listing]:
    own = defaultdict(list)
    for batch in batches:
        own[batch.source].append(batch)
    return [
        _filled(place, joined([each.files for each in own[at]]), sum(len(each.hidden) for each in own[at]), 0)
        for at, place in enumerate(places)
    ]


def _filled(place: Listing, files: list[File], hidden: int, more: int) -> Listing:
    if not files and place.value is None:
        raise _empty(place)
    return replace(
        place, files=sorted(files, key=lambda file: file.name), hidden=place.hidden + hidden, more=more
    )


def _empty(place: Listing) -> NoSource:
    return NoSource(f"there are no files in {place.target}. Check the path of the source.")
