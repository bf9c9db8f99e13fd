"""What a store must do, and which store a path belongs to."""

import functools
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from typing import BinaryIO, Protocol

from tfshard.core.storage.file import File
from tfshard.core.storage.local import DISK
from tfshard.core.storage.partition import Partition

_URL = re.compile(r"(?!file://)[a-z][a-z0-9]+://")


class Store(Protocol):
    """Each method keeps the contract of the function of its name in `storage`, for paths that are absolute."""

    def absolute(self, path: str) -> str: ...

    def stat(self, path: str) -> File | None: ...

    def is_folder(self, path: str) -> bool: ...

    def names_in(self, folder: str) -> list[str]: ...

    def partition_of(self, folder: str, skip: tuple[str, ...], depth: int | None) -> Partition: ...

    def open_file(self, path: str) -> BinaryIO: ...

    def read(self, path: str, start: int, length: int | None) -> bytes: ...

    def read_listed(self, file: File, start: int, length: int | None) -> bytes: ...

    def read_many(self, files: Iterable[File]) -> Iterator[bytes | OSError]: ...

    def writing(self, path: str, replace: bool, sync: bool) -> AbstractContextManager[BinaryIO]: ...

    def copy(self, source: str, target: str) -> None: ...

    def swap(self, path: str, expected: bytes | None, data: bytes | None) -> bool: ...

    def remove(self, path: str) -> None: ...

    def remove_empty_folder(self, folder: str) -> None: ...

    def remove_partial_files(self, folder: str) -> None: ...

    def sync_folder(self, folder: str) -> None: ...


def who_pays() -> dict[str, str]:
    """The variables by which the user has agreed to pay for requests to other people's buckets."""
    return {
        name: os.environ[name] for name in ("AWS_REQUEST_PAYER", "GS_USER_PROJECT") if os.environ.get(name)
    }


def is_local(path: str) -> bool:
    return ":" not in path or _URL.match(path) is None


def store_of(path: str) -> Store:
    if is_local(path):
        return DISK
    return _buckets()


@functools.cache
def _buckets() -> Store:
    from tfshard.core.storage.buckets.store import Buckets

    return Buckets()


def same_store(one: str, other: str) -> bool:
    """Whether both are local, or both in buckets of one kind."""
    return (is_local(one) and is_local(other)) or one.partition("://")[0] == other.partition("://")[0]
