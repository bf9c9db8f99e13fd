"""Hashes of inputs' content: to split those that have no name, and to find copies in different splits."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa

from tfshard.core import storage
from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import counted
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import Flow, Summary, joined
from tfshard.core.index.items import items_in
from tfshard.core.storage import File
from tfshard.core.storage.parts import Part, place_of, read_all

_Input = tuple[File, str, str]
"""Its main file, its split and its key."""

_AT_ONCE = 256
_MOST_BYTES = 4_000_000_000
_REQUEST_BYTES = 500_000
"""What one request to a bucket costs, as the bytes that could be read in that time."""
_SAMPLE_BYTES = 4096
# One worker compares them all, and each look costs a seek, whatever the file's size.
_MOST_COMPARED = 200_000


def content_hashes(files: Sequence[File]) -> list[str | None]:
    """None for a file that cannot be read, which converting will reject."""
    hashes: list[str | None] = [None] * len(files)
    order = sorted(range(len(files)), key=lambda at: place_of(files[at]) or ("", 0))
    for start in range(0, len(order), _AT_ONCE):
        some = order[start : start + _AT_ONCE]
        for at, content in zip(some, read_all([files[at] for at in some]), strict=True):
            if not isinstance(content, Rejected):
                data = content if isinstance(content, bytes) else np.ascontiguousarray(content).tobytes()
                hashes[at] = hashlib.sha256(data).hexdigest()[:32]
    return hashes


def leak_warnings(rows: Flow[pa.Table], totals: Summary[Counts]) -> Summary[list[str]]:
    """Warns of identical inputs in different splits. Only files that cheaper signs cannot tell apart are read."""
    compared = totals.map(lambda each: len(each.of("split")) > 1 and each["rows"] <= _MOST_COMPARED)
    return rows.only_if(compared).map(_candidates).summary(joined).map(_leaks, totals)


def _candidates(rows: pa.Table) -> Iterator[list[_Input]]:
    sound = (item for item in items_in(rows) if item.files and item.files[0].size)
    yield [
        (i.files[0], str(i.split), i.key)
        for i in sound
        if not isinstance(i.files[0], Part) or i.files[0].is_at_hand
    ]


def _leaks(images: list[_Input], totals: Counts) -> list[str]:
    if len(totals.of("split")) > 1 and totals["rows"] > _MOST_COMPARED:
        return [_too_many(totals["rows"])]
    images = _straddling(images, [_rough_size(file) for file, *_ in images])
    if all(storage.is_on_disk(file) for file, *_ in images):
        images = _straddling(images, [(file.size, _sample(file)) for file, *_ in images])
    if sum(_cost(file) for file, *_ in images) > _MOST_BYTES:
        return [_too_many(len(images))]
    copies = defaultdict(list)
    for (_, split, key), found in zip(images, content_hashes([file for file, *_ in images]), strict=True):
        copies[found].append((key, split))
    leaks = [sorted(group) for found, group in copies.items() if found and len({s for _, s in group}) > 1]
    if not leaks:
        return []
    first, *rest = min(leaks)
    second = next(copy for copy in rest if copy[1] != first[1])
    return [
        f"{counted(len(leaks), 'image has', 'images have')} identical copies in different splits, such as "
        f"{first[0]} ({first[1]}) and {second[0]} ({second[1]}). Scores will look better than they are: "
        "remove the copies, or keep them together with --group-by."
    ]


def _straddling(images: list[_Input], signs: Sequence[object]) -> list[_Input]:
    """The images that share their sign with one in another split."""
    splits_of = defaultdict(set)
    for (_, split, _), sign in zip(images, signs, strict=True):
        splits_of[sign].add(split)
    return [image for image, sign in zip(images, signs, strict=True) if len(splits_of[sign]) > 1]


def _rough_size(file: File) -> int:
    return file.size if not isinstance(file, Part) or file.has_exact_size else 0


def _sample(file: File) -> int:
    try:
        return hash(storage.read(file.path, file.size // 2, _SAMPLE_BYTES))
    except OSError:
        return 0


def _cost(file: File) -> int:
    return file.size + (0 if storage.is_local(file.path) or place_of(file) else _REQUEST_BYTES)


def _too_many(count: int) -> str:
    return (
        f"identical images in different splits were not looked for: comparing {count:,} would take too long."
    )
