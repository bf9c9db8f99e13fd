"""Writing objects: whole or not at all, in bounded memory, and on a condition if there is one."""

import contextlib
import io
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, BinaryIO, cast

from tfshard.core.base.errors import UsageError
from tfshard.core.storage.buckets.address import locate
from tfshard.core.storage.buckets.bucket import ABSENT, Bucket, Upload, Write
from tfshard.core.storage.buckets.listing import stat

PART_BYTES = 16 << 20
"""A multiple of 256 KiB for GCS, and over 5 MiB for S3."""

_PARTS_OF_A_SIZE = 1000
"""S3 takes 10,000 parts, so they double in size every so many, which reaches its largest object."""


@contextlib.contextmanager
def writing(path: str, replace: bool, sync: bool) -> Iterator[BinaryIO]:
    bucket, key = _locate_file(path)
    stream = _Stream(bucket, Write.new(key, None if replace else ABSENT))
    try:
        yield cast(BinaryIO, stream)
        stream.publish()
    finally:
        stream.release()


def copy(source: str, target: str) -> None:
    bucket, key = _locate_file(target)
    if source != target:
        bucket.copy(*locate(source), key)


def swap(path: str, expected: bytes | None, data: bytes | None) -> bool:
    bucket, key = _locate_file(path)
    version = ABSENT
    if expected is not None or data is None:
        try:
            current = bucket.get(key, None)
        except FileNotFoundError:
            return expected is None
        if current.data != expected:
            return False
        version = current.version
    try:
        if data is None:
            bucket.delete(key, version)
        else:
            write = Write.new(key, version)
            bucket.commit(write, lambda: bucket.put(write, data))
    except (FileExistsError, FileNotFoundError):
        # A delete that finds nothing is most likely the retry of one whose answer was lost.
        return data is None and stat(path) is None
    return True


def remove(path: str) -> None:
    bucket, key = _locate_file(path)
    with contextlib.suppress(FileNotFoundError):
        bucket.delete(key, None)


def _locate_file(path: str) -> tuple[Bucket, str]:
    bucket, key = locate(path)
    if not key:
        raise UsageError(f"{path} is a bucket, not a file. Add a name to the path.")
    return bucket, key


class _Stream(io.BufferedIOBase):
    """Sends parts in the background as they fill. What fits in one part takes a single request."""

    def __init__(self, bucket: Bucket, write: Write) -> None:
        self._bucket = bucket
        self._write = write
        self._held: list[bytes] = []
        self._written = self._sent = self._parts = 0
        self._upload: Upload | None = None
        self._pool = ThreadPoolExecutor(8, "tfshard-storage")
        self._sending: deque[Future[None]] = deque()

    def writable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._written

    def write(self, data: Any) -> int:
        rest = memoryview(data)
        size = rest.nbytes
        rest = rest.cast("B") if size else memoryview(b"")
        while rest:
            room = (PART_BYTES << self._parts // _PARTS_OF_A_SIZE) - (self._written - self._sent)
            # A full part waits for the byte after it, because the last part must not be empty.
            if not room:
                self._send()
                continue
            self._held.append(bytes(rest[:room]))
            self._written += len(self._held[-1])
            rest = rest[room:]
        return size

    def publish(self) -> None:
        self._wait(0)
        upload, part = self._upload, self._take()
        if upload is None:
            self._bucket.commit(self._write, lambda: self._bucket.put(self._write, part[2]))
        else:
            self._bucket.commit(self._write, lambda: upload.finish(*part))
        self._upload = None

    def release(self) -> None:
        """Gives up an upload that was not published."""
        self._pool.shutdown(cancel_futures=True)
        if self._upload is not None:
            self._upload.abort()

    def _send(self) -> None:
        self._upload = self._upload or self._bucket.begin(self._write)
        self._wait(self._upload.parts_at_once - 1)
        self._sending.append(self._pool.submit(self._upload.send, *self._take()))

    def _take(self) -> tuple[int, int, bytes]:
        part = self._parts + 1, self._sent, b"".join(self._held)
        self._held, self._sent, self._parts = [], self._written, self._parts + 1
        return part

    def _wait(self, left: int) -> None:
        while len(self._sending) > left:
            # A failed part stays, so that it fails `publish` too if the caller swallowed the error.
            self._sending[0].result()
            self._sending.popleft()
