"""Annotation files, which may lie in the zip that Roboflow or CVAT exported, and what their names say."""

import codecs
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.base.text import text_of
from tfshard.core.index.listing import FileBatch, Listed, Listing, is_hidden
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.storage import File
from tfshard.core.storage.parts import read_all

BATCH = 4096
_BLOCK_BYTES = 1_000_000


def stem(path: str) -> str:
    name = path.rpartition("/")[2]
    return name.rpartition(".")[0] or name


def is_absolute(path: str) -> bool:
    """Also on the machine that the annotations came from."""
    return path[:1] in ("/", "~") or path[1:3] == ":/" or "://" in path


def split_called(name: str) -> str | None:
    """CVAT's `default` is train."""
    return "train" if name == "default" else DATA_FILES.split_called(name)


def folder_of(file: File, place: Listing) -> str:
    """Standard input is kept in a scratch folder, and its paths start from the current one."""
    return place.root if place.is_file else storage.parent(file.path)


def unzipped(listing: Listing) -> Listing:
    """A zip file as the folder that it holds; any other listing as it is."""
    if not _is_zip(listing):
        return listing
    archive = listing.files[0]
    files, shadowed = (
        [file for file in each if not is_hidden(file.name)] for each in storage.members(archive)
    )
    return Listing(listing.split, archive.path, files, shadowed=shadowed)


def with_zips_as_folders(listed: Listed) -> Listed:
    """The sample keeps each zip as one file, since only the whole of it can answer for a name."""

    def place(each: Listing) -> Listing:
        return Listing(each.split, each.files[0].path) if _is_zip(each) else each

    def members(batch: FileBatch, places: list[Listing]) -> Iterator[FileBatch]:
        if not _is_zip(places[batch.source]):
            yield batch
            return
        files = list(unzipped(places[batch.source]).files)
        yield from (FileBatch(batch.source, files[at : at + BATCH]) for at in range(0, len(files), BATCH))

    def sample(listings: list[Listing], places: list[Listing]) -> list[Listing]:
        return [replace(p, more=0) if p.files else own for own, p in zip(listings, places, strict=True)]

    return Listed(
        listed.places.map(lambda places: list(map(place, places))),
        listed.files.map(members, listed.places),
        listed.sample.map(sample, listed.places),
    )


def _is_zip(listing: Listing) -> bool:
    return listing.is_file and listing.files[0].name.lower().endswith(".zip")


def contents(files: Sequence[File]) -> Iterator[bytes | Rejected]:
    for data in read_all(files):
        assert isinstance(data, bytes | Rejected)
        yield data


def marked_encoding(head: bytes) -> str | None:
    """What the first three bytes of a text show, if anything."""
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if b"\0" in head[:2]:
        return "utf-16-be" if head[0] == 0 else "utf-16-le"
    return "utf-8-sig" if head.startswith(codecs.BOM_UTF8) else None


def blocks_of(file: File) -> Iterator[bytes]:
    """Its content. Text with a marked encoding comes as plain UTF-8."""
    with storage.open_inflated(file) as stream:
        head = stream.read(3)
        read = functools.partial(stream.read, _BLOCK_BYTES)
        blocks = itertools.chain([head + read()], iter(read, b""))
        if encoding := marked_encoding(head):
            yield from map(str.encode, codecs.iterdecode(blocks, encoding, "replace"))
        else:
            yield from blocks
    storage.check_unchanged(file)


def lines_in(file: File) -> Iterator[list[tuple[int, str]]]:
    """Batches of the lines that are not blank, each with its number and without the space around it."""

    def lines() -> Iterator[bytes]:
        last: list[bytes] = []
        for block in blocks_of(file):
            found = b"".join([*last, block]).splitlines(keepends=True)
            yield from found[:-1]
            last = found[-1:]
        yield from last

    numbered = ((at, text) for at, line in enumerate(lines(), 1) if (text := text_of(line).strip()))
    while batch := list(itertools.islice(numbered, BATCH)):
        yield batch
