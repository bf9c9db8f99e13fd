"""An object that the server puts together from bytes that are sent, and from objects that it has already."""

import contextlib
import io
from collections.abc import Callable, Iterator
from typing import Any

from tfshard.core.storage.buckets.address import locate
from tfshard.core.storage.buckets.bucket import Assembly, Bucket, Write
from tfshard.core.storage.buckets.writing import PART_BYTES


def least_part(target: str, sources: str, size: int) -> int | None:
    bucket = locate(target)[0]
    same = target.split("/")[:3] == sources.split("/")[:3]
    return bucket.least_part if same and size <= bucket.most_assembled else None


@contextlib.contextmanager
def assembling(path: str, spare: Callable[[], str]) -> Iterator["Parts"]:
    bucket, key = locate(path)
    write = Write.new(key, None)
    with contextlib.closing(bucket.assemble(write, lambda: locate(spare())[1])) as assembly:
        yield Parts(bucket, write, assembly)


class Parts:
    """The object's content, from front to back."""

    def __init__(self, bucket: Bucket, write: Write, assembly: Assembly) -> None:
        self._bucket, self._write, self._assembly = bucket, write, assembly
        self._held = io.BytesIO()

    @property
    def shortfall(self) -> int:
        """How many more bytes must be written before a copy may follow."""
        held = self._held.tell()
        return held and max(self._bucket.least_part - held, 0)

    def write(self, data: Any) -> None:
        self._held.write(data)
        if self._held.tell() >= PART_BYTES:
            self._send()

    def copy(self, path: str, start: int, length: int) -> None:
        """Appends the rest of an object from `start`, which is 0 unless there has been a shortfall."""
        self._send()
        self._assembly.copy(locate(path)[1], range(start, start + length))

    def publish(self, checksum: int) -> None:
        """`checksum` is the CRC32C that the whole must have."""
        self._send()
        self._bucket.commit(self._write, lambda: self._assembly.publish(checksum))

    def _send(self) -> None:
        if data := self._held.getvalue():
            self._held = io.BytesIO()
            self._assembly.send(data)
