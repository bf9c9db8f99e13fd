"""One input as a decoder's process gets it, and opening its files there."""

import contextlib
import io
import tempfile
from collections.abc import Iterator
from typing import IO, NamedTuple

from tfshard.core import storage
from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected
from tfshard.core.records.batch import Record
from tfshard.core.storage import File
from tfshard.core.storage.parts import Content

Given = File | Content
"""A file that the process is to open itself, or what it holds."""

_LARGEST_SENT = 32_000_000
_STEP = 8 << 20


class MediaInput(NamedTuple):
    """Attributes:
    files: By the name of the column that they come from, or "image". Several make one series or one video.
    masks: Those of the first entry.
    features: What planning has found.
    """

    files: dict[str, list[Given]]
    masks: list[Given]
    features: Record


def is_opened_there(file: File) -> bool:
    """Small files from afar are better fetched many at once, by the reader."""
    return storage.is_on_disk(file) or file.size > _LARGEST_SENT


@contextlib.contextmanager
def opened(given: Given, folder: str | None = None) -> Iterator[IO[bytes]]:
    """A stream in which seeking is quick. What is far away or packed is first copied to a temporary file."""
    if not isinstance(given, File):
        if not isinstance(given, bytes):
            raise Rejected("not a file", "it is an array")
        yield io.BytesIO(given)
        return
    with contextlib.ExitStack() as stack:
        stream: IO[bytes]
        try:
            # Opening a pipe would wait for a writer.
            stream = stack.enter_context(storage.open_listed(given) if given.size else _read_empty(given))
        except FileNotFoundError:
            storage.check_unchanged(given)
            raise
        except OSError as error:
            raise Rejected("unreadable file", error.strerror or str(error)) from None
        if not storage.is_on_disk(given):
            source, stream = stream, stack.enter_context(tempfile.TemporaryFile(dir=folder))
            while data := source.read(_STEP):
                stream.write(data)
                watchdog.progress()
            stream.seek(0)
        try:
            yield stream
        finally:
            storage.check_unchanged(given)


def content_of(given: Given) -> Content:
    if not isinstance(given, File):
        return given
    (content,) = storage.read_all([given])
    if isinstance(content, Rejected):
        raise content
    return content


def _read_empty(file: File) -> IO[bytes]:
    content_of(file)
    raise Rejected("empty file")
