"""Every file is read and written through here. A path is taken literally, except by `glob`."""

import functools
import glob as local_glob
import itertools
import operator
import os
import posixpath
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, BinaryIO, TypeVar

from tfshard.core.base.errors import UsageError
from tfshard.core.storage import ahead, lease, sampling
from tfshard.core.storage.archives import members
from tfshard.core.storage.compression import without_compression_suffix
from tfshard.core.storage.errors import Busy, Refused, StoreError
from tfshard.core.storage.file import File
from tfshard.core.storage.lock import locked
from tfshard.core.storage.partition import Partition
from tfshard.core.storage.parts import Part, check_unchanged, read_all, read_many
from tfshard.core.storage.patterns import split_glob
from tfshard.core.storage.stores import is_local, same_store, store_of, who_pays
from tfshard.core.storage.streams import (
    compression_in,
    open_inflated,
    open_listed,
    open_seekable,
    read_inflated,
    read_listed,
)

if TYPE_CHECKING:
    from tfshard.core.storage.buckets.assembling import Parts

__all__ = [
    "Busy",
    "File",
    "Part",
    "Partition",
    "Refused",
    "StoreError",
    "check_unchanged",
    "compression_in",
    "is_local",
    "lease",
    "locked",
    "members",
    "open_inflated",
    "open_listed",
    "open_seekable",
    "read_all",
    "read_inflated",
    "read_listed",
    "read_many",
    "who_pays",
    "without_compression_suffix",
]

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BY_NAME = operator.attrgetter("name")
_MANY_FILES, _DELETING_THREADS = 200, 16


def is_on_disk(file: File) -> bool:
    """Whether it is a file of its own on this machine, and not an object or a part of another file."""
    return type(file) is File and is_local(file.path)


def absolute(path: str | os.PathLike[str]) -> str:
    text = os.fspath(path)
    if "\0" in text:
        raise UsageError(f"{text!r} cannot be a path, as it holds a zero byte. Check it.")
    return store_of(text).absolute(text)


def join(folder: str, *names: str) -> str:
    return posixpath.join(folder, *names)


def parent(path: str) -> str:
    """The folder that holds `path`. A bucket is its own parent, as `/` is."""
    return path if not is_local(path) and path.count("/") == 2 else posixpath.dirname(path)


def stat(path: str) -> File | None:
    """The file at `path`; None when there is none, or it is a folder."""
    return store_of(path).stat(absolute(path))


def is_folder(path: str) -> bool:
    return store_of(path).is_folder(absolute(path))


def is_glob(path: str) -> bool:
    return local_glob.has_magic(path)


def names_in(folder: str) -> list[str]:
    """The names of the files and folders directly in `folder`; none if it does not exist."""
    return store_of(folder).names_in(absolute(folder))


def partition_of(folder: str, skip: Sequence[str] = (), depth: int | None = None) -> Partition:
    """The files below `folder`, following links, outside the folders in `skip`. Nothing is listed yet."""
    return store_of(folder).partition_of(absolute(folder), tuple(map(absolute, skip)), depth)


def scan(partition: Partition) -> Iterator[list[File] | Partition]:
    """Batches of files in no order, and further partitions that any worker may scan. Each file comes once."""
    return partition.scan()


def walk(folder: str, skip: Sequence[str] = (), depth: int | None = None) -> list[File]:
    """All the files of `partition_of`, in name order."""
    files: list[File] = []
    partitions = [partition_of(folder, skip, depth)]
    while partitions:
        scanned = list(itertools.chain(*concurrently(folder, lambda each: list(scan(each)), partitions)))
        partitions = [each for each in scanned if isinstance(each, Partition)]
        files += (file for each in scanned if isinstance(each, list) for file in each)
    return sorted(files, key=_BY_NAME)


def sample(
    folder: str, skip: Sequence[str] = (), depth: int | None = None, most: int = 20_000
) -> tuple[list[File], bool]:
    """Up to `most` of the files that `walk` gives, in name order, and whether they are all of them.

    Each folder and each extension has a share. The names read and the requests made are bounded.
    """
    files, whole = sampling.sample(
        partition_of(folder, skip, depth), most, functools.partial(concurrently, folder)
    )
    return sorted(files, key=_BY_NAME), whole


def starting_with(folder: str, prefix: str) -> list[File]:
    """The files directly in `folder` whose names start with `prefix`; none if it does not exist."""
    if is_local(folder) and not is_folder(folder):
        return []
    partition = partition_of(folder)
    return sorted(partition.files(partition.entries("", sys.maxsize, prefix).files), key=_BY_NAME)


def files_in(folder: str) -> list[File]:
    """The files directly in `folder`; none if it does not exist."""
    return [] if is_local(folder) and not is_folder(folder) else walk(folder, depth=1)


def existing(folder: str, names: Iterable[str]) -> list[File]:
    """The files that have these names, which are relative to `folder`. It lists each of their folders once."""
    wanted = set(names)
    return [
        file.renamed(name)
        for below in sorted(set(map(posixpath.dirname, wanted)))
        for file in files_in(join(folder, below))
        if (name := join(below, file.name)) in wanted
    ]


def glob(pattern: str, skip: Sequence[str] = ()) -> tuple[str, list[File]]:
    """The folder before the first wildcard, and the files below it that match. `**` spans folders."""
    root, matcher, depth = split_glob(pattern, is_folder)
    files = walk(root, skip, depth) if is_folder(root) else []
    return absolute(root), [file for file in files if matcher.fullmatch(file.name)]


def open_file(path: str) -> BinaryIO:
    """A seekable stream."""
    return store_of(path).open_file(absolute(path))


def read(path: str, start: int = 0, length: int | None = None) -> bytes:
    """Up to `length` bytes from `start`; fewer if the file ends first."""
    return store_of(path).read(absolute(path), start, length)


def read_if_there(path: str) -> bytes | None:
    try:
        return None if is_local(path) and stat(path) is None else read(path)
    except FileNotFoundError:
        return None


def concurrently(
    near: str,
    function: Callable[[_Item], _Result],
    items: Iterable[_Item],
    size: Callable[[_Item], int] = lambda item: 0,
) -> Iterator[_Result]:
    """`map`, for a function that makes requests to the store of `near`: in a bucket, many run at once.

    `size` is the memory that an item's result takes; those that wait for the consumer are limited.
    """
    if is_local(near):
        return map(function, items)
    return ahead.ahead(function, items, size)


def writing(path: str, *, replace: bool = True, sync: bool = True) -> AbstractContextManager[BinaryIO]:
    """A stream whose file appears whole when the block ends, and not at all if it raises.

    Raises:
        FileExistsError: `replace` is false and the file exists.
    """
    return store_of(path).writing(absolute(path), replace, sync)


def write(path: str, data: bytes, *, replace: bool = True, sync: bool = True) -> None:
    with writing(path, replace=replace, sync=sync) as stream:
        stream.write(data)


def copy(source: str, target: str) -> None:
    """Replaces `target` at one stroke: a hard link on a disk, a copy on the server between buckets."""
    if same_store(source, target):
        store_of(source).copy(absolute(source), absolute(target))
    else:
        with open_file(source) as stream, writing(target) as output:
            while data := stream.read(8 << 20):
                output.write(data)


def least_part(target: str, sources: str, size: int) -> int | None:
    """The fewest bytes that `assembling` can copy at a time from the folder `sources` to a file of about `size`.

    None if it can copy none, as they are not in one bucket or the file would have too many parts.
    """
    if is_local(target):
        return None
    from tfshard.core.storage.buckets import assembling

    return assembling.least_part(target, sources, size)


def assembling(path: str, spare: Callable[[], str]) -> AbstractContextManager["Parts"]:
    """A file in a bucket, into which the server can copy its own objects. `spare` names temporary ones."""
    from tfshard.core.storage.buckets import assembling

    return assembling.assembling(path, spare)


def swap(path: str, expected: bytes | None, data: bytes | None) -> bool:
    """Writes `data` only if the file still holds `expected`, and says whether. None stands for no file."""
    return store_of(path).swap(absolute(path), expected, data)


def remove(path: str) -> None:
    """Deletes a file, if it is there."""
    store_of(path).remove(absolute(path))


def remove_all(paths: Sequence[str]) -> None:
    """Deletes these files. Nothing here deletes a folder's content unseen, as it may hold a user's files too."""
    if len(paths) > _MANY_FILES and is_local(paths[0]):
        # A disk may make each deletion wait until it has given the blocks back.
        shares = [paths[first::_DELETING_THREADS] for first in range(_DELETING_THREADS)]
        list(ahead.ahead(lambda share: list(map(remove, share)), shares))
    elif paths:
        list(concurrently(paths[0], remove, paths))


def remove_empty_folder(folder: str) -> None:
    """Does nothing if there is no such folder, or if anything is in it."""
    store_of(folder).remove_empty_folder(absolute(folder))


def remove_partial_files(folder: str) -> None:
    """Deletes what `writing` left in `folder` when its process was killed."""
    store_of(folder).remove_partial_files(absolute(folder))


def sync_folder(folder: str) -> None:
    """Makes the names that `copy` gave in `folder` survive a power cut."""
    store_of(folder).sync_folder(absolute(folder))
