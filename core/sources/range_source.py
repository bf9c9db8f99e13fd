"""Sources whose files each hold many records, such as tables. They are read in ranges, in their own order."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from tfshard.core.base.hashing import hash_text
from tfshard.core.dataset.chunks import RefChunk, chunks_in_order
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.index.flow import HASH, Flow, Summary, joined
from tfshard.core.index.items import ORIGIN
from tfshard.core.index.listing import Listed, Listing
from tfshard.core.records.batch import Ref
from tfshard.core.sources.source import Contents, Index, Reader, Source, SourceInfo
from tfshard.core.steps.step import Step


class Ranges(Protocol):
    """An opened source. It pickles."""

    info: SourceInfo
    reader: Reader

    def refs(self) -> Iterator[Ref]:
        """Every ref in output order, with --limit applied. Locally, workers read while this still runs."""

    @property
    def closing_steps(self) -> tuple[Step, ...]:
        return ()

    def revised(self, hint: Any) -> "Ranges":
        return self

    def origins(self) -> Iterator[Ref]:
        """One ref for each key, found without reading any data."""
        return self.refs()

    def refs_of(self, ids: Container[int]) -> Iterator[Ref]:
        """The refs that have one of these ledger ids."""
        return (ref for ref in self.refs() if ref_id(ref) in ids)


class RangeSource(Source):
    def open(self, listings: Sequence[Listing]) -> Ranges:
        raise NotImplementedError

    def index(self, listed: Listed, hints: Sequence[Any] = ()) -> Index:
        def opened(listings: Sequence[Listing]) -> Ranges:
            ranges = self.open(listings)
            for hint in hints:
                ranges = ranges.revised(hint)
            return ranges

        return RangeIndex(listed.whole().map(opened))


@dataclass(frozen=True)
class RangeIndex(Index):
    ranges: Summary[Ranges]

    @property
    def contents(self) -> Summary[Contents]:
        return self.ranges.map(lambda each: Contents(each.info, each.reader, each.closing_steps))

    def origins(self) -> Flow[pa.Table]:
        return self.ranges.flow(_origins)

    def chunks(self, only: Flow[pa.Table] | None = None) -> Flow[RefChunk]:
        if only is None:
            return self.ranges.flow(lambda each: chunks_in_order(each.refs(), each.info.size))
        chosen = only.map(lambda rows: [rows.select(["id", "size"]).to_pylist()]).summary(joined)
        return self.ranges.flow(_chunks_of, chosen)


def _origins(ranges: Ranges) -> Iterator[pa.Table]:
    rows = [{HASH: hash_text(ref.key), "size": ref.size, "id": ref_id(ref)} for ref in ranges.origins()]
    yield pa.Table.from_pylist(rows, ORIGIN)


def _chunks_of(ranges: Ranges, rows: list[dict[str, int]]) -> Iterator[RefChunk]:
    return chunks_in_order(ranges.refs_of({row["id"] for row in rows}), sum(row["size"] for row in rows))
