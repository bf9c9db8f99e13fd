"""`ReadDataset`."""

import os
from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.features import Features
from tfshard.core.base.hashing import digest
from tfshard.core.index.listing import Location
from tfshard.core.reading.collection import RecordFile
from tfshard.core.reading.description import describe
from tfshard.core.reading.finding import find
from tfshard.core.reading.parsing import payloads
from tfshard.core.reading.portions import files_in, portions, runs_of
from tfshard.core.reading.values import RecordValues
from tfshard.transforms.base import NAMESPACE, Spread
from tfshard.transforms.rejecting import RECORD


class ReadDataset(beam.PTransform):
    """Reads a dataset, a nightly root or anyone's TFRecords, as the dicts that iterating over a split gives.

    Every checksum is checked, and damage fails the pipeline.

    Args:
        split: A split's name, or several joined by `+`. By default all are read.
        raw: Give each record's bytes instead.
    """

    def __init__(self, *paths: str | os.PathLike[str], split: str | None = None, raw: bool = False) -> None:
        super().__init__()
        self._paths, self._raw = paths, raw
        self._splits = [name.strip() for name in split.split("+")] if split else []

    def expand(self, begin: Any) -> beam.PCollection:
        collection = find(*self._paths)
        files = files_in(collection, self._splits)
        collection.check(files)
        described = None if self._raw else describe(collection)
        if described and described.kind == "other":
            raise UsageError(
                f"the records in {collection.root} are not Examples. Read their bytes with raw=True."
            )
        # A nightly root is pinned to the version that is the latest now.
        pinned = collection.is_dataset and not any(_located(path).split for path in self._paths)
        paths = [collection.root] if pinned else [_absolute(path) for path in self._paths]
        listed = begin | beam.Impulse() | "List" >> beam.ParDo(_List(paths, self._splits, _name(files)))
        cut = listed | "Files" >> Spread() | "Cut" >> beam.FlatMap(_portions) | beam.Reshuffle()
        read = beam.ParDo(_Read(described.features if described else None))
        return cut | "Read" >> read.with_output_types(bytes if self._raw else RECORD)


class _List(beam.DoFn):
    """Lists again on a worker, because many files would not fit into the job graph."""

    def __init__(self, paths: Sequence[str], splits: Sequence[str], name: str) -> None:
        super().__init__()
        self._paths, self._splits, self._name = paths, splits, name

    def process(self, _: Any) -> Iterator[Any]:
        files = files_in(find(*self._paths), self._splits)
        if _name(files) != self._name:
            raise DataError(f"{', '.join(self._paths)} changed after the pipeline was built. Run it again.")
        yield from enumerate(files)


class _Read(beam.DoFn):
    def __init__(self, features: Features | None) -> None:
        super().__init__()
        self._values = None if features is None else RecordValues(features)

    def process(self, portion: Any) -> Iterator[Any]:
        for run in runs_of(portion):
            Metrics.counter(NAMESPACE, "records_read").inc(len(run))
            yield from map(self._values, payloads(run)) if self._values else payloads(run)


def _portions(file: Any) -> Iterator[Any]:
    return portions(file)


def _name(files: Sequence[RecordFile]) -> str:
    return digest([(file.path, file.size, file.shard and file.shard.crc32c) for file in files])


def _located(path: str | os.PathLike[str]) -> Location:
    return Location.parse(path) if isinstance(path, str) else Location(os.fspath(path))


def _absolute(path: str | os.PathLike[str]) -> str:
    location = _located(path)
    return f"{location.split}=" * bool(location.split) + storage.absolute(location.target)
