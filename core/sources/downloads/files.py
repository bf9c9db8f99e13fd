"""A web address as a file of the index."""

import contextlib
from collections.abc import Generator, Sequence
from typing import ClassVar

from tfshard.core.base.errors import Rejected
from tfshard.core.base.hashing import digest
from tfshard.core.sources.downloads.options import DownloadOptions
from tfshard.core.storage import File
from tfshard.core.storage.parts import Content, Part, read_all

# Its real size is unknown. This puts some hundreds into a chunk, so that many are under way at once.
_NOMINAL_BYTES = 1000


class Download(Part, frozen=True):
    checksum: str | None

    has_exact_size: ClassVar[bool] = False
    is_at_hand: ClassVar[bool] = False

    @classmethod
    def of(cls, address: str, checksum: str | None) -> "Download":
        return cls(address, address, _NOMINAL_BYTES, digest(address, checksum), None, checksum)

    def read(self) -> Content:
        raise Rejected("not downloaded yet")


def is_address(text: str) -> bool:
    return text[:8].lower().startswith(("http://", "https://"))


def without_query(text: str) -> str:
    """A web address up to the end of its file's name. Any other text stays whole."""
    return text.partition("#")[0].partition("?")[0] if is_address(text) else text


def read_or_fetch(
    files: Sequence[File], options: DownloadOptions
) -> Generator[Content | Rejected, None, None]:
    """As `read_all`, for files of which some may be on the web."""
    downloads = [file for file in files if isinstance(file, Download)] if options.download else []
    if not downloads:
        yield from read_all(files)
        return
    from tfshard.core.sources.downloads.client import fetch_all  # needs an extra

    others = read_all([file for file in files if not isinstance(file, Download)])
    with contextlib.closing(
        fetch_all([(each.path, each.checksum) for each in downloads], options)
    ) as fetched:
        yield from (next(fetched if isinstance(file, Download) else others) for file in files)
