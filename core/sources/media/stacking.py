"""Planning for files that make one input together: the frames in a folder, and the slices of a DICOM series.

It also reads the DICOM tag that --group-by may name.
"""

import contextlib
import functools
import io
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
from msgspec import structs

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.base.hashing import digest, hash_texts
from tfshard.core.index.flow import Flow
from tfshard.core.index.grouping import keyed, values_by_hash
from tfshard.core.index.items import Item, Scanned
from tfshard.core.media.image.dicom import Dicom
from tfshard.core.sources.images.names import file_name
from tfshard.core.storage import File
from tfshard.core.storage.parts import place_of

_FILE_NAME = "image/filename"


def stacked(scanned: Flow[Scanned], *, by_series: bool) -> Flow[Scanned]:
    """One item for each folder, or for each series in a folder."""
    scanned = scanned.kept()
    rest = scanned.map(lambda each: [Scanned([item for item in each.items if not item.name], each.counts)])
    return rest.plus(scanned.map(functools.partial(_by_folder, by_series)).grouped().map(_stacks))


def grouped_by_tag(scanned: Scanned, keyword: str) -> Scanned:
    """The tag's value decides each item's split, and is then forgotten."""
    items = [structs.replace(item) for item in scanned.items]
    sound = [item for item in items if item.files and not item.problem]
    for item, header in zip(sound, _headers([item.files[0] for item in sound], [keyword]), strict=True):
        try:
            if isinstance(header, Rejected):
                raise header
            if (value := header.value(keyword)) is None:
                raise Rejected("no group", f"it has no {keyword}")
            item.group = str(value)
        except Rejected as why:
            item.reject(why)
    return Scanned(items, scanned.counts)


def _headers(files: Sequence[File], keywords: Sequence[str]) -> list[Dicom | Rejected]:
    def header(stream: Any) -> Dicom | Rejected:
        try:
            return stream if isinstance(stream, Rejected) else Dicom(stream, keywords)
        except Rejected as why:
            return Rejected(why.reason, why.detail)

    headers: dict[int, Dicom | Rejected] = {}
    for at, file in enumerate(files):
        if storage.is_on_disk(file) and file.size:
            with contextlib.suppress(OSError), storage.open_listed(file) as stream:
                headers[at] = header(stream)
    # A compressed archive can only be read from front to back.
    others = sorted(set(range(len(files))) - headers.keys(), key=lambda at: place_of(files[at]) or ("", at))
    for at, content in zip(others, storage.read_all([files[at] for at in others]), strict=True):
        headers[at] = header(io.BytesIO(content) if isinstance(content, bytes) else content)
    return [headers[at] for at in range(len(files))]


def _by_folder(by_series: bool, scanned: Scanned) -> Iterator[pa.Table]:
    items = [item for item in scanned.items if item.name]
    series: list[str | None] = [""] * len(items)
    if by_series:
        series = list(
            map(_series_of, _headers([i.files[0] for i in items], ["SeriesInstanceUID", "NumberOfFrames"]))
        )
    folders = (f"{item.split}={item.file.rpartition('/')[0]}" for item in items)
    yield keyed(hash_texts(folders), zip(series, items, strict=True))


def _series_of(header: Dicom | Rejected) -> str | None:
    """None for a file that stands alone. Decoding it will tell what is wrong with it, if anything."""
    with contextlib.suppress(Rejected):
        if isinstance(header, Dicom) and header.frames == 1 and (uid := header.value("SeriesInstanceUID")):
            return digest(str(uid))[:8]
    return None


def _stacks(table: pa.Table) -> Iterator[Scanned]:
    made = Scanned()
    for values in values_by_hash(table):
        by_series = defaultdict(list)
        for series, item in values:
            by_series[series].append(item)
        made.items += by_series.pop(None, [])
        made.items += (_stack(items, series, len(by_series) == 1) for series, items in by_series.items())
    yield made


def _stack(items: list[Item], series: str, alone: bool) -> Item:
    items.sort(key=lambda item: natural_order(str(item.name)))
    first, place = items[0], items[0].file.rpartition("/")[0]
    folder = str(first.name).rpartition("/")[0]
    name = (folder or file_name(place)) + f"#{series}" * bool(series)
    stack = structs.replace(
        first,
        key=first.key.removesuffix(str(first.name)) + name,
        name=name,
        file=place,
        files=[item.files[0] for item in items] + [mask for item in items for mask in item.files[1:]],
        # A folder that is one input names that input, and no class.
        label=None if alone and first.label == file_name(place) else first.label,
        detail=(first.detail[0] * len(items), {_FILE_NAME: name}),
        problem=None,
    )
    for item in items:
        if item.problem:
            stack.reject(Rejected(item.problem[0], f"{item.name}: {item.problem[1]}"))
        if item.detail[1].keys() - {_FILE_NAME} or item.label != first.label:
            stack.reject(Rejected("files beside a frame or slice", f"{item.name}; give --sidecars none"))
    return stack


def natural_order(name: str) -> list[Any]:
    """Puts 2.jpg before 10.jpg."""
    return [
        int(part) if at % 2 else part
        for at, part in enumerate(re.split(r"(\d{1,100})", name, flags=re.ASCII))
    ]
