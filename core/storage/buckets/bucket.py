"""What each store must do for one bucket, and how its failures are retried and reported."""

import contextlib
import errno
import math
import random
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeVar

from tfshard.core.base.errors import UsageError
from tfshard.core.storage.errors import Refused, StoreError

Result = TypeVar("Result")

ABSENT = "absent"
"""As the version that a write expects: there must be no such object."""

WRITER = "tfshard-write"
"""The metadata key under which an object names the write that made it."""

CONNECTIONS = 512
"""How many are kept open. More are made when they are needed."""

CONNECT_SECONDS = 10
SILENT_SECONDS = 60

PAUSES = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 4.0, 8.0, 15.0, 15.0, 15.0)
"""Seconds before each retry, on average: a minute in all, which outlasts a store's throttling."""

_RETRIES_OF_A_STRANGER = 5
"""An address that has never answered is more likely mistyped than down."""

NO_ANSWER = 0
_TRANSIENT = {NO_ANSWER, 408, 429, 500, 502, 503, 504}


@dataclass(frozen=True, slots=True)
class Stored:
    """An object.

    Attributes:
        writer: Known only to `stat`, and only if tfshard wrote it.
        encoded: The store keeps it compressed, and `size` is not that of the file.
    """

    key: str
    size: int
    version: str
    writer: str = ""
    encoded: bool = False


@dataclass(frozen=True)
class Page:
    """Part of a listing. `folders` end with a slash, and `marker` leads to the next page, if any."""

    objects: list[Stored]
    folders: list[str]
    marker: str | None


@dataclass(frozen=True, slots=True)
class Piece:
    """Bytes of an object, with the size and version of the whole."""

    data: bytes
    size: int
    version: str


@dataclass(frozen=True)
class Write:
    """`expected` is the version that must be there, ABSENT, or None for any; `writer` is unique."""

    key: str
    expected: str | None
    writer: str

    @classmethod
    def new(cls, key: str, expected: str | None) -> "Write":
        return cls(key, expected, uuid.uuid4().hex)


class Failure(Exception):
    """One request failed, with an HTTP status or NO_ANSWER."""

    def __init__(self, status: int, cause: str) -> None:
        super().__init__(cause)
        self.status = status


class Unsupported(StoreError):
    """The store does not know a header or an operation."""


class Upload(ABC):
    """An object sent in parts, numbered from 1, which nobody sees before `finish`."""

    parts_at_once: int

    @abstractmethod
    def send(self, number: int, start: int, data: bytes) -> None: ...

    @abstractmethod
    def finish(self, number: int, start: int, data: bytes) -> None:
        """Sends the last part, which is never empty, once all the others have arrived."""

    @abstractmethod
    def abort(self) -> None:
        """Frees the parts, with one attempt."""


class Assembly(ABC):
    """An object that is made of parts in the order that they are given, and that nobody sees before `publish`."""

    @abstractmethod
    def send(self, data: bytes) -> None: ...

    @abstractmethod
    def copy(self, key: str, span: range) -> None:
        """From the same bucket. `span` ends with the object, and is all of it if the bucket has no `least_part`."""

    @abstractmethod
    def publish(self, checksum: int) -> None:
        """`checksum` is the CRC32C of the whole, for a store that can compare it."""

    @abstractmethod
    def close(self) -> None:
        """Frees whatever is left of the parts."""


class Bucket(ABC):
    """Its methods retry. A missing object raises FileNotFoundError, an unmet condition FileExistsError."""

    scheme: str
    access_advice: str
    is_ordered = True
    """It lists keys in order, from any key on, and by any prefix."""
    least_part = 0
    """The least size of every part of an `Assembly` but the last."""
    most_assembled = math.inf

    def __init__(self, name: str) -> None:
        self.name = name
        self.was_refused = False
        self._has_answered = False

    @abstractmethod
    def stat(self, key: str) -> Stored: ...

    @abstractmethod
    def page(
        self,
        prefix: str,
        marker: str | None,
        *,
        shallow: bool,
        limit: int = 1000,
        after: str = "",
        until: str = "",
    ) -> Page:
        """A store may send `after` itself, and keys beyond `until`."""

    def pages(self, prefix: str, *, shallow: bool, limit: int = 1000) -> Iterator[Page]:
        """A page may be empty and still be followed by others."""
        marker = None
        while True:
            page = self.page(prefix, marker, shallow=shallow, limit=limit)
            yield page
            if not (marker := page.marker):
                return

    @abstractmethod
    def get(self, key: str, span: range | None) -> Piece:
        """The bytes in `span`, which is not empty but may lie past the end; or the whole object."""

    def file_size(self, stored: Stored) -> int:
        # A small object comes whole with the first request.
        return self.get(stored.key, range(1 << 20)).size if stored.encoded else stored.size

    @abstractmethod
    def put(self, write: Write, data: bytes) -> None: ...

    @abstractmethod
    def begin(self, write: Write) -> Upload: ...

    @abstractmethod
    def assemble(self, write: Write, spare: Callable[[], str]) -> Assembly:
        """`spare` gives the key for a temporary object."""

    @abstractmethod
    def copy(self, source: "Bucket", source_key: str, key: str) -> None:
        """Copies on the server, from a bucket of the same store."""

    @abstractmethod
    def delete(self, key: str, expected: str | None) -> None: ...

    def url(self, key: str) -> str:
        return f"{self.scheme}://{self.name}/{key}"

    def retried(self, key: str, request: Callable[[], Result]) -> Result:
        """Makes `request` until it stops raising a Failure that may pass."""
        attempts = 0
        while True:
            try:
                result = request()
            except Failure as failure:
                self._has_answered |= failure.status != NO_ANSWER
                attempts += 1
                retries = len(PAUSES) if self._has_answered else _RETRIES_OF_A_STRANGER
                if failure.status not in _TRANSIENT or attempts > retries:
                    raise self._error(key, failure, attempts) from None
                time.sleep(PAUSES[attempts - 1] * random.uniform(0.5, 1.5))
            else:
                self._has_answered = True
                return result

    def looked_up(self, key: str, request: Callable[[], Result]) -> Result:
        """Like `retried`, for a read. Rights to one folder are refused any other name, whether it exists or not."""
        try:
            return self.retried(key, request)
        except Refused:
            if not self._is_no_object(key):
                raise
        self.was_refused = False
        raise self.absent(key)

    def _is_no_object(self, key: str) -> bool:
        """Whether a listing shows that, or the rights are those to a folder of this name."""
        with contextlib.suppress(StoreError):
            return all(stored.key != key for stored in self.page(key, None, shallow=True, limit=10).objects)
        with contextlib.suppress(StoreError):
            self.page(f"{key}/", None, shallow=True, limit=1)
            return True
        return False

    def commit(self, write: Write, publish: Callable[[], None]) -> None:
        """Runs the request that makes `write` visible.

        If an attempt landed but its answer was lost, the retry is refused: the condition no longer
        holds, or the upload is gone. The object itself then says whose write it is.
        """
        try:
            publish()
        except (FileExistsError, FileNotFoundError):
            with contextlib.suppress(FileNotFoundError):
                if self.stat(write.key).writer == write.writer:
                    return
            raise

    def absent(self, key: str) -> FileNotFoundError:
        return FileNotFoundError(errno.ENOENT, "No such file or directory", self.url(key))

    def missing(self) -> UsageError:
        return UsageError(
            f"the bucket {self.scheme}://{self.name} does not exist. Check its name, or create it."
        )

    def _error(self, key: str, failure: Failure, attempts: int) -> Exception:
        url, cause = self.url(key), str(failure).rstrip(". ")
        if failure.status == 404:
            return self.absent(key)
        if failure.status == 412:
            return FileExistsError(errno.EEXIST, "File exists", url)
        if failure.status in (401, 403):
            self.was_refused = True
            return Refused(f"{url}: access was refused ({cause}). {self.access_advice}")
        if failure.status in _TRANSIENT:
            return StoreError(
                f"{url}: the store failed {attempts} times in a row ({cause}). "
                "Check the network and the store's address, and run the command again."
            )
        if failure.status == 501:
            return Unsupported(f"{url}: the store lacks a feature that tfshard needs ({cause}).")
        if "requester pays" in cause.lower():
            return StoreError(
                f"{url}: the requester pays for this bucket. Set GS_USER_PROJECT to the project to bill."
            )
        return StoreError(
            f"{url}: the request was refused ({cause}). Check the path and the bucket's settings."
        )


def byte_range(span: range) -> str:
    return f"bytes={span.start}-{span.stop - 1}"


def piece(data: bytes, content_range: str | None, version: str, span: range | None) -> Piece:
    """What a download brought. A server may ignore the range that was asked for and send everything."""
    if content_range is None:
        return Piece(data if span is None else data[span.start : span.stop], len(data), version)
    size = int(content_range.rpartition("/")[2])
    if span is not None and len(data) != min(span.stop, size) - span.start:
        raise Failure(NO_ANSWER, "the download was cut short")
    return Piece(data, size, version)
