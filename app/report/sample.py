"""What a report reads: the count of every file and class, and records from all over each split."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.reading.collection import Collection, RecordFile, work_on
from tfshard.core.reading.description import SAMPLE_BYTES, Description, describe, description_of
from tfshard.core.reading.stream import Salvage, stream
from tfshard.core.reading.survey import Survey
from tfshard.core.reading.verifying import read_block_index
from tfshard.core.records.blocks import Codec
from tfshard.core.records.framing import Framed

T = TypeVar("T")

_RUN_BYTES = 256_000
# A sample comes from at least this many files, since each file may hold one class.
_LEAST_FILES = 64
_FILES_AT_ONCE = 256
_GLANCED_FILES, _GLANCED_BYTES = 4, 8_000_000
# Parsing has a price for each feature, however few the records, and a run holds few wide ones.
_PARSED_RECORDS = 256
_PARSED_BYTES = 16_000_000


@dataclass
class SplitSample:
    """Attributes:
    counts: The records of each file.
    labels: How often each class occurs in the whole split, by its id.
    """

    files: Sequence[RecordFile]
    counts: list[int] = field(default_factory=list)
    labels: Counter[Any] = field(default_factory=Counter)
    runs: list[Framed] = field(default_factory=list)


@dataclass(frozen=True)
class Sample:
    described: Description
    splits: dict[str, SplitSample]

    @property
    def records(self) -> int:
        return sum(sum(split.counts) for split in self.splits.values())

    @property
    def runs(self) -> list[Framed]:
        return [run for split in self.splits.values() for run in split.runs]


def spread(items: Sequence[T], count: int) -> list[T]:
    """At most `count` items, evenly apart."""
    count = min(count, len(items))
    return [items[at * len(items) // count] for at in range(count)]


def joined(runs: Iterable[Framed]) -> Iterator[Framed]:
    """The same records, in runs that are long enough to parse."""
    held: list[Framed] = []
    records = size = 0
    for run in runs:
        held.append(run)
        records, size = records + len(run), size + len(run.bytes)
        if records >= _PARSED_RECORDS or size >= _PARSED_BYTES:
            yield Framed.join(held)
            held, records, size = [], 0, 0
    if held:
        yield Framed.join(held)


def sample_of(collection: Collection, salvage: Salvage | None = None, budget: int = SAMPLE_BYTES) -> Sample:
    """With a manifest only the sample is read. Other files are read whole, because nothing else counts them."""
    splits = {name: SplitSample(files) for name, files in collection.splits.items()}
    allowed = _allowances(collection, budget)
    manifest = collection.manifest
    if manifest is None or salvage:
        return Sample(_survey(collection, splits, allowed, salvage), splits)
    for name, split in splits.items():
        split.counts = [file.shard.records if file.shard else 0 for file in split.files]
        counts = manifest.splits[name].class_counts if name in manifest.splits else ()
        split.labels = Counter(dict(zip(manifest.classes.ids, counts, strict=False)))
        chosen = [file for file in split.files if file.path in allowed]
        for runs in work_on(lambda file: list(_some_runs(file, allowed[file.path])), chosen):
            split.runs += runs
    return Sample(describe(collection), splits)


def glance(splits: Mapping[str, Sequence[RecordFile]], described: Description) -> Sample:
    """A few runs of each split, and no counts."""
    parts = {name: SplitSample(files) for name, files in splits.items()}
    for part in parts.values():
        files = spread(part.files, _GLANCED_FILES)
        part.runs = [
            run for file in files for run in _some_runs(file, _GLANCED_BYTES // len(files) // len(parts))
        ]
    return Sample(described, parts)


def _allowances(collection: Collection, budget: int) -> dict[str, int]:
    """The files to sample, each with its share of the budget. Every split has one."""

    def size(file: RecordFile) -> int:
        return (file.shard and file.shard.raw_bytes) or file.size

    total, files = sum(map(size, collection.files)) or 1, len(collection.files)
    share = max(budget / total, _LEAST_FILES / files)
    chosen = [f for split in collection.splits.values() for f in spread(split, math.ceil(len(split) * share))]
    chosen_bytes = sum(map(size, chosen)) or 1
    return {file.path: math.ceil(budget * size(file) / chosen_bytes) for file in chosen}


def _some_runs(file: RecordFile, allowed: int) -> Iterator[Framed]:
    """Blocks from all over a shard. A file without blocks can only be sampled from its start."""
    if file.index_path is None:
        for run in map(file.completed, stream(file, run_bytes=_RUN_BYTES)):
            yield run
            if (allowed := allowed - len(run.bytes)) < 0:
                return
        return
    index = read_block_index(file)
    codec = Codec("none" if file.compression == "none" else "gzip")
    for block in spread(range(len(index)), math.ceil(len(index) * allowed / (index.totals()[3] or 1))):
        start, stop = map(int, index.byte_starts[block : block + 2])
        try:
            yield codec.unpack(storage.read(file.path, start, stop - start))
        except DataError as error:
            raise DataError(
                f"{file.path}, the block at byte {start}: {error}. Restore the file, or give --salvage."
            ) from None


def _survey(
    collection: Collection, splits: dict[str, SplitSample], allowed: dict[str, int], salvage: Salvage | None
) -> Description:
    surveys = {name: Survey() for name in splits}
    for name, split in splits.items():
        for start in range(0, len(split.files), _FILES_AT_ONCE):
            some = split.files[start : start + _FILES_AT_ONCE]
            for survey, runs in work_on(lambda f: _read_whole(f, allowed.get(f.path), salvage), some):
                surveys[name].absorb(survey)
                split.counts.append(survey.records)
                split.runs += runs
    whole = Survey()
    for survey in surveys.values():
        whole.absorb(survey)
    described = description_of(collection, whole, sampled=False)
    if collection.manifest:
        described = replace(describe(collection), notes=described.notes)
    for name, survey in surveys.items():
        for (value, _), count in survey.labels.pairs.get(described.label or "", Counter()).items():
            named = isinstance(value, bytes)
            splits[name].labels[
                described.classes.id_of.get(value.decode(errors="replace")) if named else value
            ] += count
    return described


def _read_whole(
    file: RecordFile, allowed: int | None, salvage: Salvage | None
) -> tuple[Survey, list[Framed]]:
    """Keeps every run until that is too much, then every second one, and so on."""
    survey = Survey()
    kept: list[Framed] = []

    def runs() -> Iterator[Framed]:
        stride = 1
        for number, run in enumerate(
            map(file.completed, stream(file, salvage=salvage, run_bytes=_RUN_BYTES))
        ):
            yield run
            if allowed is not None and number % stride == 0:
                kept.append(run)
                if len(kept) > 1 and sum(len(each.bytes) for each in kept) > allowed:
                    kept[:], stride = kept[::2], stride * 2

    for run in joined(runs()):
        survey.add(run)
    return survey, kept
