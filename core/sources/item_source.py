"""Sources in which each input stands alone, such as an image. One planner labels, splits and orders them all."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol

import pyarrow as pa

from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.dataset.ledger import ref_ids
from tfshard.core.index.arranging import Arrangement, arrange
from tfshard.core.index.census import Census, Keying, take_census
from tfshard.core.index.chunks import RowChunk, in_chunks
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.items import ROW, Item, Scanned, items_in
from tfshard.core.index.listing import Listed
from tfshard.core.records.batch import Ref
from tfshard.core.sources.source import Contents, Index, Source
from tfshard.core.sources.splitting import splitter_for

RefMaker = Callable[[Item], Ref]
"""For an item that has its split. It pickles, and the fingerprints that it gives must never change."""


class Findings(Protocol):
    """What a source has learnt besides its items. It pickles."""

    @property
    def columns(self) -> Collection[str]:
        """The names that --group-by may mean. If it means one, the scan has set each item's `group`."""

    def shuffles(self, census: Census) -> bool:
        """Whether such items are shuffled unless the user says otherwise."""

    def open(self, census: Census, splits: Sequence[str]) -> tuple[Contents, RefMaker]:
        """The planner fills in the info's `size` and `shuffle_records`, and adds its own warnings."""


class ItemSource(Source):
    keying: ClassVar[Keying] = Keying()

    def scan(self, listed: Listed) -> tuple[Flow[Scanned], Summary[Findings]]:
        raise NotImplementedError

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        options, limit = self.settings.splits, self.settings.source.limit
        scanned, findings = self.scan(listed)
        rows, census = take_census(scanned, findings.map(lambda each: each.columns), options, self.keying)
        shuffle = findings.map(
            lambda each, census: each.shuffles(census) if options.shuffle is None else options.shuffle, census
        )
        rows, arrangement = arrange(rows, census, shuffle, options, limit, self.keying, splitter_for)

        def opened(
            own: Findings, census: Census, made: Arrangement, shuffled: bool
        ) -> tuple[Contents, RefMaker]:
            contents, ref_of = own.open(census, made.splits)
            info = replace(
                contents.info,
                size=made.size,
                columns=(*contents.info.columns, *sorted(own.columns)),
                shuffle_records=shuffled and census.counts["sequential"] > 0,
                warnings=(*contents.info.warnings, *census.warnings(options), *made.warnings),
            )
            return replace(contents, info=info), ref_of

        both = findings.map(opened, census, arrangement, shuffle)
        return _ItemIndex(rows, both.map(lambda pair: pair[0]), both.map(lambda pair: pair[1]))


@dataclass(frozen=True)
class _ItemIndex:
    rows: Flow[pa.Table]
    contents: Summary[Contents]
    ref_of: Summary[RefMaker]

    def origins(self) -> Flow[pa.Table]:
        return self.rows.map(_with_ids, self.ref_of)

    def chunks(self, only: Flow[pa.Table] | None = None) -> Flow[RefChunk]:
        rows = self.rows if only is None else only.map(lambda table: [table.select(ROW.names)]).kept()
        return in_chunks(rows).map(_refs, self.ref_of)


def _with_ids(rows: pa.Table, ref_of: RefMaker) -> Iterator[pa.Table]:
    yield rows.append_column("id", pa.array(ref_ids(map(ref_of, items_in(rows)))))


def _refs(chunk: RowChunk, ref_of: RefMaker) -> Iterator[RefChunk]:
    yield RefChunk(chunk.number, chunk.last, list(map(ref_of, items_in(chunk.rows))))
