"""The scan of a labelling tool's export, where each file annotates many images."""

import functools
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tfshard.core.base.errors import UsageError
from tfshard.core.index.counts import Counts, Remarks
from tfshard.core.index.flow import joined
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.index.numbering import Declared
from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.sources.annotations.entries import Document, Entries, Scan
from tfshard.core.sources.annotations.extras import with_typed_extras
from tfshard.core.sources.annotations.files import folder_of, stem
from tfshard.core.sources.annotations.image_finder import Home, with_images
from tfshard.core.sources.annotations.options import BoxFormat
from tfshard.core.sources.options import SourceSettings
from tfshard.core.storage import File


class Export(NamedTuple):
    """One file, which is the document of this number."""

    document: int
    file: File
    split: str | None
    home: Home


class Tool(NamedTuple):
    """Attributes:
    parts: Cuts a file into whatever `entries` takes. Each part pickles.
    entries: Takes a part, its export, and whether to keep outlines. It counts the classes that are `declared`.
    """

    name: str
    recognises: Callable[[File], bool]
    box_format: BoxFormat
    parts: Callable[[Export], Iterable[Any]]
    entries: Callable[[Any, Export, bool], Entries]


def scan_exports(tool: Tool, listed: Listed, settings: SourceSettings) -> Scan:
    def candidates(batch: FileBatch, places: list[Listing]) -> Iterator[list[tuple[int, File]]]:
        alone = places[batch.source].is_file
        yield [(batch.source, file) for file in batch.files if alone or tool.recognises(file)]

    exports = (
        listed.files.map(candidates, listed.places)
        .summary(joined)
        .map(functools.partial(_exports, tool.name), listed.places)
    )
    parts = exports.flow(iter).spread().map(lambda each: ((part, each) for part in tool.parts(each))).spread()
    masks = settings.detection.masks
    entries = parts.map(lambda pair: [tool.entries(pair[0], pair[1], masks)])
    homes = exports.map(lambda own: [each.home for each in own])
    entries, notes = with_typed_extras(with_images(entries, homes, listed, settings))
    return entries, exports.map(
        lambda own, notes: functools.partial(_documents, tool.box_format, own, notes), notes
    )


def _exports(tool: str, candidates: list[tuple[int, File]], places: list[Listing]) -> list[Export]:
    exports: list[Export] = []
    for source, place in enumerate(places):
        files = sorted((file for at, file in candidates if at == source), key=lambda file: file.name)
        if not files:
            raise UsageError(f"there is no export of {tool} in {place.root}. Name its file as the source.")
        for file in files:
            several = len(places) > 1 or len(files) > 1 or "/" in file.name
            split = place.split or (DATA_FILES.split_in(file.name) if several else None)
            subsets = [stem(file.name), posixpath.basename(posixpath.dirname(file.name))]
            exports.append(Export(len(exports), file, split, Home(folder_of(file, place), subsets)))
    return exports


def _documents(
    box_format: BoxFormat, exports: Sequence[Export], notes: list[str], counts: Counts, remarks: Remarks
) -> list[Document]:
    remarks.notes += notes
    documents = []
    for each in exports:
        places = sorted(counts.of(f"declared in {each.document}"))
        names = dict.fromkeys(name for _, name in places)
        ids = {name: number for number, name in enumerate(names, 1)}
        documents.append(Document(each.file.path, box_format, Declared(ids), "item"))
    return documents
