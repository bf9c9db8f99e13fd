"""Annotation files, which may lie in the zip that Roboflow or CVAT exported."""

from collections.abc import Iterator, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.storage import File
from tfshard.core.storage.parts import read_all


def unzipped(listing: Listing) -> Listing:
    """A zip file as the folder that it holds; any other listing as it is."""
    if not (listing.is_file and listing.files[0].name.lower().endswith(".zip")):
        return listing
    archive = listing.files[0]
    files, shadowed = (
        [file for file in each if not is_hidden(file.name)] for each in storage.members(archive)
    )
    return Listing(listing.split, archive.path, files, shadowed=shadowed)


def contents(files: Sequence[File]) -> Iterator[bytes | Rejected]:
    for data in read_all(files):
        assert isinstance(data, bytes | Rejected)
        yield data


def content(file: File) -> bytes:
    """For a file without which nothing can be converted."""
    return storage.read_inflated(file)
