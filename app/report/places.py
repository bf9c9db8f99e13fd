"""Where in a source a preview looks."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from tfshard.core.jobs.planning import OpenSource
from tfshard.core.records.batch import Ref

_LISTING_SECONDS = 1.0
# Neighbours are read together, as a job reads them, but few enough that many places are visited.
_GROUP_REFS = 16
_GROUP_BYTES = 1_000_000
# A ref of a table may hold its rows.
_KEPT_BYTES = 256_000_000


@dataclass(frozen=True)
class Places:
    """Attributes:
    groups: Neighbouring refs, in an order whose every beginning is spread over what was listed.
    complete: They are the whole source.
    listing_seconds: What listing the whole source would take.
    """

    groups: list[list[Ref]]
    complete: bool
    listing_seconds: float


def places_in(source: OpenSource) -> Places:
    """From all of the source, or from as much as can be listed in a moment."""
    began, stride, listed, held, ended = time.perf_counter(), 1, 0, 0, True
    kept: list[list[Ref]] = []
    for number, group in enumerate(_grouped(source.refs())):
        listed += _size(group)
        if number % stride == 0:
            kept.append(group)
            held += _size(group)
        if held > _KEPT_BYTES and len(kept) > 1:
            kept, stride = kept[::2], stride * 2
            held = sum(map(_size, kept))
        if time.perf_counter() - began > _LISTING_SECONDS and listed < source.info.size:
            ended = False
            break
    seconds = (time.perf_counter() - began) * (1 if ended else source.info.size / max(listed, 1))
    order = sorted(range(len(kept)), key=lambda at: f"{at:032b}"[::-1])
    return Places([kept[at] for at in order], ended and stride == 1, seconds)


def _grouped(refs: Iterable[Ref]) -> Iterator[list[Ref]]:
    group: list[Ref] = []
    for ref in refs:
        group.append(ref)
        if len(group) == _GROUP_REFS or _size(group) >= _GROUP_BYTES:
            yield group
            group = []
    if group:
        yield group


def _size(refs: list[Ref]) -> int:
    return sum(ref.size for ref in refs)
