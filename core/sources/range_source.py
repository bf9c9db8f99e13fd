"""Sources whose files each hold many records, such as tables. They are read in ranges, in their own order."""

import itertools
from collections import Counter
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from tfshard.core.base.hashing import hash_text
from tfshard.core.dataset.chunks import Guesses, RefChunk, Section, numbered, sections_of
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.index.chunks import chunk_bytes
from tfshard.core.index.flow import HASH, Flow, Summary, joined
from tfshard.core.index.items import ORIGIN
from tfshard.core.index.local_flow import LocalFlow, LocalSummary, items_of
from tfshard.core.records.batch import Ref
from tfshard.core.sources.guessing import guessed_ahead
from tfshard.core.sources.source import Contents, Index, Reader, SourceInfo
from tfshard.core.steps.step import Step

# What one worker looks through for cuts: a second or two from a bucket.
SPAN_BYTES = 128_000_000
# With this many compressed files, there are enough for each worker to inflate and convert its own.
_MANY_FILES = 8


class Ranges(Protocol):
    """An opened source. It pickles."""

    info: SourceInfo
    reader: Reader

    def refs(self) -> Iterator[Ref]:
        """Every ref in output order, with --limit applied. A large file is one, with an `Uncut`."""

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return ()

    @property
    def opening_steps(self) -> tuple[Step, ...]:
        return ()

    def origins(self) -> Iterator[Ref]:
        """One ref for each key, found without reading any data."""
        return self.refs()

    def refs_of(self, ids: Container[int]) -> Iterator[Ref]:
        """The refs that have one of these ledger ids."""
        return (ref for ref in self.refs() if ref_id(ref) in ids)


class Cut(NamedTuple):
    """The refs of a chunk, which comes `part` chunks into its section."""

    section: int
    part: int
    refs: list[Ref]


@dataclass(frozen=True)
class RangeIndex(Index):
    """`guesses` are those that an earlier pass over the source has made, by key."""

    ranges: Summary[Ranges]
    guesses: Summary[dict[str, Guesses]] | None = None

    @property
    def contents(self) -> Summary[Contents]:
        return self.ranges.map(
            lambda each: Contents(each.info, each.reader, each.closing_steps, None, each.opening_steps)
        )

    def origins(self) -> Flow[pa.Table]:
        return self.ranges.flow(_origins)

    def chunks(self, only: Flow[pa.Table] | None = None) -> Flow[RefChunk]:
        if only is None:
            sections = self.ranges.flow(lambda each: sections_of(each.refs(), each.info.size))
        else:
            chosen = only.map(lambda rows: [rows.select(["id", "size"]).to_pylist()]).summary(joined)
            sections = self.ranges.flow(_chosen_sections, chosen)
        if isinstance(sections, LocalFlow):
            return self.ranges.flow(lambda _: numbered(cut.refs for cut in _local_cuts(sections)))
        cuts = cuts_of(sections, guessed(sections, self.guesses)).kept()
        counts = cuts.map(lambda cut: [Counter([cut.section])]).summary(_added)
        firsts = counts.map(lambda each: [0, *itertools.accumulate(each[at] for at in range(len(each)))])
        return cuts.map(_numbered, firsts)


def rough_size(size: int) -> int:
    """Between half of it and all of it. Like the size of a chunk, it stays as it is when one file is added."""
    unit = chunk_bytes(0)
    return unit << (max(size // unit, 1).bit_length() - 1)


def is_read_whole(size: int, compressed: bool, source_size: int) -> bool:
    """Whether a file is not worth cutting, so that one worker converts all of it."""
    return size <= chunk_bytes(source_size) or (compressed and size * _MANY_FILES <= rough_size(source_size))


def guessed(
    sections: Flow[Section], known: Summary[dict[str, Guesses]] | None = None
) -> Summary[dict[str, Guesses]] | None:
    """Has a cluster's workers look for the cuts of the largest files, each in a span of its own."""
    if isinstance(sections, LocalFlow):
        return None
    found = sections.map(_spans, *filter(None, [known])).spread().map(_guess)
    return (found.plus(known.flow(lambda each: [each])) if known else found).summary(_merged)


def cuts_of(
    sections: Flow[Section], guesses: Summary[dict[str, Guesses]] | None, *, spread: bool = False
) -> Flow[Cut]:
    """On a cluster each file is cut by a worker of its own, which has all of its cuts unless they are `spread`."""
    if isinstance(sections, LocalFlow):
        return LocalSummary(sections.workers, sections).flow(_local_cuts)
    assert guesses
    cuts = sections.spread().map(cuts_in, guesses)
    return cuts.spread() if spread else cuts


def _local_cuts(sections: LocalFlow[Section]) -> Iterator[Cut]:
    """Threads convert a run while its bytes are still at hand, so they read a file once and need no guesses."""
    workers, items = sections.workers, items_of(sections)
    pairs = guessed_ahead(items, workers.count) if workers.use_processes else ((each, {}) for each in items)
    return (cut for section, guesses in pairs for cut in cuts_in(section, guesses))


def cuts_in(section: Section, guesses: Mapping[str, Guesses]) -> Iterator[Cut]:
    return (Cut(section.number, part, refs) for part, refs in enumerate(section.chunks(guesses)))


def _spans(section: Section, known: Container[str] = ()) -> Iterator[tuple[Ref, int, int]]:
    if section.uncut and section.uncut.guess and (ref := section.refs[0]).key not in known:
        starts = range(0, ref.size, SPAN_BYTES) if ref.size > SPAN_BYTES else ()
        yield from ((ref, start, start + SPAN_BYTES) for start in starts)


def _guess(span: tuple[Ref, int, int]) -> Iterator[dict[str, Guesses]]:
    ref, start, stop = span
    yield {ref.key: ref.detail.guess(start, stop)}


def _merged(parts: list[dict[str, Guesses]]) -> dict[str, Guesses]:
    merged: dict[str, Guesses] = {}
    for key, guesses in (pair for part in parts for pair in part.items()):
        merged.setdefault(key, {}).update(guesses)
    return merged


def _added(parts: list[Counter[int]]) -> Counter[int]:
    total: Counter[int] = Counter()
    for part in parts:
        total.update(part)
    return total


def _numbered(cut: Cut, firsts: list[int]) -> Iterator[RefChunk]:
    number = firsts[cut.section] + cut.part
    yield RefChunk(number, number + 1 == firsts[-1], cut.refs)


def _origins(ranges: Ranges) -> Iterator[pa.Table]:
    rows = [{HASH: hash_text(ref.key), "size": ref.size, "id": ref_id(ref)} for ref in ranges.origins()]
    yield pa.Table.from_pylist(rows, ORIGIN)


def _chosen_sections(ranges: Ranges, rows: list[dict[str, int]]) -> Iterator[Section]:
    return sections_of(ranges.refs_of({row["id"] for row in rows}), sum(row["size"] for row in rows))
