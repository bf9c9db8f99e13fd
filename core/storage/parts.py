"""Files that lie inside something else, and reading them alongside plain files."""

import itertools
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, BinaryIO, ClassVar, Union

from isal import isal_zlib

from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import size_text
from tfshard.core.storage.errors import changed
from tfshard.core.storage.file import File
from tfshard.core.storage.stores import is_local, store_of

if TYPE_CHECKING:
    from numpy.typing import NDArray

Content = Union[bytes, "NDArray[Any]"]
"""A file's bytes, or an image's pixels."""

_LARGEST = 2**31
"""No record can be larger."""
_REQUESTS_AT_ONCE = 16


class Part(File, frozen=True):
    """A member of an archive, a cell of a table or a row of an array. Its `path` is only for messages."""

    container: File | None
    has_exact_size: ClassVar[bool] = True
    is_at_hand: ClassVar[bool] = True
    """Planning may read it."""

    @property
    def position(self) -> int | None:
        """Its place in a container that must be read from front to back; None where any order will do."""
        return None

    def read(self) -> Content:
        """Raises Rejected where only this part is bad, and DataError where its container is."""
        raise NotImplementedError

    def open(self) -> BinaryIO | None:
        """A stream, if it can be read without holding all of it."""
        return None


class Held(Part, frozen=True):
    """An image that is already in memory."""

    content: Content

    def __eq__(self, other: object) -> bool:
        """Arrays have no one answer, and may be large."""
        return isinstance(other, Held) and self.content is other.content and self.name == other.name

    def __hash__(self) -> int:
        return hash((self.name, self.size, self.stamp))

    @classmethod
    def of(cls, content: Content, name: str = "") -> "Held":
        if isinstance(content, bytes):
            return cls(name, name, len(content), f"{isal_zlib.crc32(content):x}", None, content)
        return cls(name, name, content.nbytes, "", None, content)

    def read(self) -> Content:
        return self.content


def why_shadowed(file: File) -> Rejected:
    return Rejected("name repeated in the archive", f"a later {file.name} takes its place, as in unpacking")


def place_of(file: File) -> tuple[str, int] | None:
    """What to sort by, if the file must be read in order."""
    if isinstance(file, Part) and file.container and (position := file.position) is not None:
        return file.container.path, position
    return None


def check_unchanged(file: File) -> None:
    if isinstance(file, Part):
        if file.container:
            check_unchanged(file.container)
    elif (now := store_of(file.path).stat(file.path)) is None or now.fingerprint != file.fingerprint:
        raise changed(file.path)


def read_many(files: Sequence[File]) -> Iterator[bytes | OSError]:
    """Each plain file's bytes, in order, or the reason that this one file cannot be read.

    In a bucket it reads ahead, many files at once, up to a fixed number of bytes.

    Raises:
        DataError: A file changed or vanished since it was listed, or the store does not answer.
    """
    for store, run in itertools.groupby(files, lambda file: store_of(file.path)):
        yield from store.read_many(run)


def read_all(files: Sequence[File]) -> Iterator[Content | Rejected]:
    """The content of each file in turn, or why it cannot be had."""
    plain = read_many([file for file in files if type(file) is File and file.size < _LARGEST])
    parts = _read_parts([file for file in files if isinstance(file, Part) and file.size < _LARGEST])
    for file in files:
        if file.size >= _LARGEST:
            yield Rejected("file too large", f"{size_text(file.size)}, and a record holds 2 GB at most")
            continue
        content = next(parts if isinstance(file, Part) else plain)
        if isinstance(content, OSError):
            content = Rejected("unreadable file", content.strerror or str(content))
        yield content


def _read_parts(parts: Sequence[Part]) -> Iterator[Content | Rejected]:
    containers = {part.container.path: part.container for part in parts if part.container}
    far = not all(map(is_local, containers)) and all(part.position is None for part in parts)
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        for count, content in enumerate((threads.map if far else map)(_read_part, parts), 1):
            # Before the last part is handed over, as nobody asks for more after it.
            for container in containers.values() if count == len(parts) else ():
                check_unchanged(container)
            yield content


def _read_part(part: Part) -> Content | Rejected:
    try:
        return part.read()
    except Rejected as why:
        return Rejected(why.reason, why.detail)
