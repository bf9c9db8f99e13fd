"""The record files that some paths mean."""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Literal, TypeVar, cast

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.run_options import usable_cores
from tfshard.core.dataset.manifest import Manifest, Shard
from tfshard.core.records.decoder import splice
from tfshard.core.records.encoder import encode
from tfshard.core.records.framing import Framed
from tfshard.core.storage import File
from tfshard.core.storage.compression import Compression

FileCompression = Literal["none", "zlib", "arrayrecord"] | Compression

# A request to a bucket mostly waits, so many more run at once than there are cores.
_REMOTE_THREADS = 32
_TF_COMPRESSION = {"none": "", "gzip": "GZIP", "zlib": "ZLIB"}

_Item = TypeVar("_Item", File, "RecordFile")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class RecordFile:
    """Attributes:
    name: Relative to the collection's root.
    stamp: As in `storage.File`; empty for a dataset's shard, which is known from the manifest alone.
    shard: What a manifest says of the file.
    index_path: Its block index. A file from elsewhere has none.
        partitions: The features that its folders stand for, as in `label=1/part-0.tfrecord`.
    """

    path: str
    name: str
    size: int
    stamp: str
    compression: FileCompression
    shard: Shard | None = None
    index_path: str | None = None
    partitions: tuple[tuple[str, int | float | str], ...] = ()

    def partition_records(self, count: int) -> Framed:
        """Examples that hold the `partitions` alone."""
        kinds = {int: pa.int64(), float: pa.float32(), str: pa.large_binary()}
        values = {
            name: pa.scalar(v.encode(errors="surrogateescape") if isinstance(v, str) else v, kinds[type(v)])
            for name, v in self.partitions
        }
        return encode(pa.table({name: pa.repeat(value, count) for name, value in values.items()}))

    @property
    def partition_payload(self) -> bytes:
        """To append to a record: two Examples that are joined parse as one."""
        return bytes(self.partition_records(1).payload(0)) if self.partitions else b""

    def completed(self, records: Framed) -> Framed:
        """Some of its records, with the `partitions` among their features."""
        if not self.partitions:
            return records
        added = self.partition_records(len(records))
        return splice(records, np.arange(len(records)), added, dict(self.partitions)) or records

    def tf_compression(self) -> str:
        """As TensorFlow names it."""
        if self.compression not in _TF_COMPRESSION:
            kind = (
                "an ArrayRecord file"
                if self.compression == "arrayrecord"
                else f"compressed with {self.compression}"
            )
            raise UsageError(
                f"{self.path} is {kind}, which TensorFlow cannot read. Copy it with tfshard reshard."
            )
        return _TF_COMPRESSION[self.compression]

    def size_problem(self) -> str | None:
        """TensorFlow reads a file that was cut between two records as whole, so only its size can tell."""
        now = storage.stat(self.path)
        if now is None:
            return f"{self.path} is missing."
        if now.size != self.size:
            source = "its manifest says" if self.shard else "it had when it was listed"
            return f"{self.path} has {now.size:,} bytes, not the {self.size:,} that {source}."
        return None


def shard_file(folder: str, shard: Shard, compression: str) -> RecordFile:
    """A shard of the dataset in `folder`."""
    path, index_path = storage.join(folder, shard.path), storage.join(folder, shard.index_path)
    return RecordFile(
        path, shard.path, shard.bytes, "", cast(FileCompression, compression), shard, index_path
    )


@dataclass(frozen=True)
class Collection:
    """Attributes:
    manifest: Describes all of the files: a dataset's own, or a fresh one from `tfshard index`.
    is_dataset: The files are exactly one tfshard dataset, and `root` is its folder.
    others: Files that were left out because they hold no records: label maps, JSON.
    lost: A sentence for each file that was indexed, and has since gone or shrunk.
    notes: What the user should hear of how the paths were understood.
    unfinished: The datasets among them whose job has not finished its commit.
    """

    root: str
    splits: Mapping[str, tuple[RecordFile, ...]]
    manifest: Manifest | None = None
    is_dataset: bool = False
    others: tuple[File, ...] = ()
    lost: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    unfinished: tuple[str, ...] = ()

    @property
    def files(self) -> list[RecordFile]:
        return [file for files in self.splits.values() for file in files]

    def check(self, files: Iterable[RecordFile] | None = None) -> None:
        """Raises a DataError if any of `files`, by default all, is missing or has the wrong size."""
        if self.lost:
            raise DataError(f"{_first_of(self.lost)} Restore it, or run tfshard index again.")
        check_sizes(self.files if files is None else files)


def check_sizes(files: Iterable[RecordFile]) -> None:
    if problems := list(filter(None, look_at(RecordFile.size_problem, files))):
        raise DataError(f"{_first_of(problems)} Restore it, or write the records again.")


def _first_of(problems: list[str] | tuple[str, ...]) -> str:
    return problems[0] + (f" ({len(problems):,} files are affected.)" if len(problems) > 1 else "")


def work_on(function: Callable[[_Item], _Result], files: Iterable[_Item]) -> list[_Result]:
    """Maps a function that reads whole files, on all cores."""
    return _map(function, list(files), usable_cores())


def look_at(function: Callable[[_Item], _Result], files: Iterable[_Item]) -> list[_Result]:
    """Maps a function that makes one small request, for which threads pay only in a bucket."""
    return _map(function, list(files), 1)


def _map(function: Callable[[_Item], _Result], files: list[_Item], threads: int) -> list[_Result]:
    if not all(storage.is_local(file.path) for file in files):
        threads = max(threads, _REMOTE_THREADS)
    if threads == 1 or len(files) < 2:
        return list(map(function, files))
    pool = ThreadPoolExecutor(threads)
    try:
        return list(pool.map(function, files))
    finally:
        pool.shutdown(cancel_futures=True)
