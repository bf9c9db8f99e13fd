"""Annotation files, which may lie in the zip that Roboflow or CVAT exported."""

import contextlib
import posixpath
import tempfile
from collections.abc import Iterator, Sequence

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.index.listing import Listing, is_hidden
from tfshard.core.sources.images.parts import Part, read_all
from tfshard.core.storage import File


def unzipped(listing: Listing) -> Listing:
    """A zip file as the folder that it holds; any other listing as it is."""
    if not (listing.is_file and listing.files[0].name.lower().endswith(".zip")):
        return listing
    from tfshard.core.sources.images.archives import members

    archive = listing.files[0]
    files, shadowed = ([file for file in each if not is_hidden(file.name)] for each in members(archive))
    return Listing(listing.split, archive.path, files, shadowed=shadowed)


def contents(files: Sequence[File]) -> Iterator[bytes | Rejected]:
    for data in read_all(files):
        assert isinstance(data, bytes | Rejected)
        yield data


def content(file: File) -> bytes:
    """For a file without which nothing can be converted."""
    data = next(contents([file])) if isinstance(file, Part) else storage.read_listed(file)
    if isinstance(data, Rejected):
        raise DataError(f"{file.path} cannot be read: {data}.")
    return data


@contextlib.contextmanager
def as_plain_file(file: File) -> Iterator[File]:
    """The table reader takes only files of a store."""
    if not isinstance(file, Part):
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        path = storage.join(folder, posixpath.basename(file.name))
        storage.write(path, content(file), sync=False)
        yield storage.stat(path) or file
