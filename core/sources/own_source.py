"""Runs a user's subclass of `tfshard.Source` as a source whose inputs each stand alone."""

import functools
import itertools
import numbers
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import cloudpickle
import msgspec

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import hash_text
from tfshard.core.base.settings import flags_of
from tfshard.core.base.units import counted
from tfshard.core.index.census import Census
from tfshard.core.index.counts import Counts, storable_text
from tfshard.core.index.flow import Flow, More, Summary
from tfshard.core.index.items import Item, Label, Scanned, position_of
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.splits import SPLIT_NAME
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.batch import Ref
from tfshard.core.sources.images.findings import ImageFindings
from tfshard.core.sources.item_source import Findings, ItemSource, RefMaker
from tfshard.core.sources.options import NO_FILES, SourceSettings
from tfshard.core.sources.public import Input
from tfshard.core.sources.selection import is_about_data
from tfshard.core.sources.source import Contents
from tfshard.core.steps.extensions import Extension, blaming
from tfshard.core.storage import File
from tfshard.core.storage.patterns import matches

_AT_ONCE = 2048
# An input that states no size still has to count for something when work is divided.
_USUAL_SIZE = 1000


class _Partition(NamedTuple):
    """`packed` is what the user's `scan` gets. `file` is the one that it came from, if any."""

    packed: bytes
    position: bytes
    split: str | None
    file: File | None


class OwnSource(ItemSource):
    formats = ()

    def __init__(self, extension: Extension, settings: SourceSettings) -> None:
        super().__init__(extension.name, settings)
        self.extension = extension

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        """Each of the user's classes is asked in `recognises`."""
        return None

    @property
    def description(self) -> str:
        return f"the source {self.format}"

    def options(self) -> Collection[str]:
        return {*flags_of(PictureOptions), "--limit", "--classes", "--files", "--decoder-timeout"}

    def takes(self, name: str) -> bool:
        if globs := self.settings.source.files:
            return matches(name, globs)
        own = self.extension.files
        return matches(name, own, re.IGNORECASE) if own else not is_about_data(name)

    def recognises(self, sample: Sequence[Listing]) -> bool:
        paths = [f.path for each in sample for f in each.files if _is_whole(f) and self.takes(f.name)]
        with blaming(f"the source {self.format}, in detect,"):
            return bool(paths and self.extension.own.detect(paths))

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        starts = listed.files.map(self._of_files, listed.places).plus(listed.places.flow(self._of_values))
        findings = _OwnFindings(self.format, self.settings, source=self.extension)
        return starts.expand(self._scanned), listed.places.map(lambda _: findings)

    def _of_files(self, batch: FileBatch, places: list[Listing]) -> Iterator[_Partition | Scanned]:
        place, others = places[batch.source], Scanned()
        for file in batch.files:
            if place.is_file or self.takes(file.name):
                position = position_of(batch.source, file.name)
                yield _Partition(cloudpickle.dumps(file.path), position, place.split, file)
            else:
                others.counts.add_each("other", [file.name])
        yield others

    def _of_values(self, places: list[Listing]) -> Iterator[_Partition]:
        for at, place in enumerate(places):
            if place.value is NO_FILES:
                yield _Partition(cloudpickle.dumps(None), position_of(at), place.split, None)
            elif place.value is not None:
                raise UsageError(
                    f"{self.description} reads files, not a {type(place.value).__name__}. Give a path."
                )

    def _scanned(self, partition: _Partition | Scanned) -> Iterator[Scanned | More[_Partition]]:
        if isinstance(partition, Scanned):
            yield partition
            return
        found = self._found(partition)
        while some := list(itertools.islice(found, _AT_ONCE)):
            scanned = Scanned([each for each in some if isinstance(each, Item)], Counts())
            for item in scanned.items:
                scanned.counts.add("unsized", item.size <= 0)
                item.size = item.size if item.size > 0 else _USUAL_SIZE
            yield scanned
            yield from (More(each) for each in some if isinstance(each, _Partition))

    def _found(self, partition: _Partition) -> Iterator[Item | _Partition]:
        where = f" {partition.file.path}" if partition.file else ""
        with blaming(f"{self.description}, scanning{where},", DataError):
            for at, each in enumerate(self.extension.own.scan(cloudpickle.loads(partition.packed))):
                own = partition._replace(
                    packed=cloudpickle.dumps(each), position=partition.position + position_of(at)
                )
                yield self._item(each, own) if isinstance(each, Input) else _further(own, partition)

    def _item(self, found: Input, place: _Partition) -> Item:
        file, name, split = place.file, storable_text(_text(found.key)), place.split or found.split
        if split is not None and not SPLIT_NAME.fullmatch(split):
            raise ValueError(f"{split!r} cannot name a split: use letters, digits, '_', '.' and '-'")
        if found.version is not None:
            version = repr(found.version)
        else:
            version = file.fingerprint if file else self.extension.identity
        key = f"{storable_text(file.name)}:{name}" if file else name
        return Item(
            f"{place.split}={key}" if place.split else key,
            place.position,
            f"{file.path}:{name}" if file else name,
            name=name,
            group=name if found.group is None else _text(found.group),
            split=split,
            label=_label(found.label),
            detail=(place.packed, version),
            size=int(found.size),
        )


@dataclass(frozen=True, kw_only=True)
class _OwnFindings(ImageFindings):
    source: Extension

    def remarks(self, census: Census) -> tuple[list[str], list[str]]:
        counts = census.counts
        others = counts["other"] and f"{counted(counts['other'], 'other file')} ({counts.some('other')})"
        if not counts["items"]:
            cause = f", and left out {others}" if others else ""
            raise UsageError(
                f"the source {self.format} found no inputs{cause}. Check the source and its scan."
            )
        return [f"left out {others}"] * bool(others), []

    def open(self, census: Census, splits: Sequence[str]) -> tuple[Contents, RefMaker]:
        contents, ref_of = self.opened(census, self.source)
        version = {"the version of the source": self.source.version or f"none in {self.source.identity}"}
        return replace(
            contents, info=replace(contents.info, resolved=version, sized=not census.counts["unsized"])
        ), functools.partial(_ref, ref_of)


def _ref(ref_of: RefMaker, item: Item) -> Ref:
    packed, version = item.detail
    item.detail = (), {}
    ref = ref_of(item)
    item.detail = packed, version
    fingerprint = f"{hash_text(ref.fingerprint + version):016x}"
    return Ref(ref.key, fingerprint, ref.size, ref.file, msgspec.structs.replace(ref.detail, packed=packed))


def _further(partition: _Partition, parent: _Partition) -> _Partition:
    if partition.packed == parent.packed:
        raise ValueError("it gave the partition that it was scanning; an input must be a tfshard.Input")
    return partition


def _is_whole(file: File) -> bool:
    """A member of an archive has no path that the user's code could open."""
    return type(file) is File and file.path.endswith(file.name)


def _text(value: Any) -> str:
    if not isinstance(value, str | numbers.Integral):
        raise TypeError(f"a key, label or group must be text or a whole number, not {value!r}")
    return str(value if isinstance(value, str) else int(value))


def _label(label: Any) -> Label:
    if isinstance(label, list | tuple):
        return tuple(map(_text, label))
    return None if label is None else _text(label)
