"""The branch that brings a version's records into the next: clean blocks are copied, and the others filtered.

Their accounts come through it too, a part at a time.
"""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.hashing import hash_text
from tfshard.core.dataset import ledger
from tfshard.core.dataset.chunks import Encoded
from tfshard.core.dataset.labels import count_labels
from tfshard.core.dataset.manifest import REJECTS, Shard
from tfshard.core.dataset.pieces import PIECE_BYTES, Piece, shard_piece
from tfshard.core.dataset.rejects import read_rejects
from tfshard.core.dataset.tally import Tally
from tfshard.core.dataset.tokens import count_tokens
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.versions.changes import Changes, is_among
from tfshard.core.jobs.versions.version import Version
from tfshard.core.reading.parsing import to_arrow
from tfshard.core.records.batch import Assignment, Ref
from tfshard.core.records.blocks import Codec

_IDS_AT_ONCE = 200_000


class Filtered(NamedTuple):
    """Blocks to unpack, and which of their records stay."""

    piece: Piece
    stays: NDArray[np.bool_]


@dataclass(frozen=True)
class KeptRefs:
    """`unpack`: every record is to be shuffled, so no block can be copied."""

    parent: Version | None
    changes: Changes
    unpack: bool

    @property
    def size(self) -> int:
        return sum(shard.bytes for _, shard in self._shards())

    def __call__(self) -> Iterator[Ref]:
        if self.parent is None or not self.changes.kept:
            return
        inputs: Counter[str] = Counter()
        with_rejects: set[int] = set()
        for number, accounts in enumerate(self.parent.accounts()):
            kept = accounts[~is_among(accounts["id"], self.changes.dropped)]
            inputs.update({outcome: int(kept[outcome].sum()) for outcome in ledger.OUTCOMES})
            with_rejects.update(kept["key"][kept["rejected"] > 0].tolist())
            yield Ref("accounts", "", 0, "", Tally(accounts=[ledger.pack_accounts(kept)]), number)
        yield Ref("tally", "", 0, "", _tally(self.parent, inputs, with_rejects))
        for refs in storage.concurrently(self.parent.folder, self._refs_of, self._shards()):
            yield from refs

    def _shards(self) -> list[tuple[str, Shard]]:
        splits = self.parent.manifest.splits if self.parent and self.changes.kept else {}
        return [(name, shard) for name, entry in splits.items() for shard in entry.shards]

    def _refs_of(self, placed: tuple[str, Shard]) -> list[Ref]:
        assert self.parent
        split, shard = placed
        whole, index = shard_piece(self.parent.folder, split, shard, with_ledger=True)
        parts = whole.cut(index, -(-shard.records // _IDS_AT_ONCE))
        stays = np.concatenate([~is_among(part.read_ids(), self.changes.dropped) for part in parts])
        clean = np.logical_and.reduceat(stays, index.record_starts[:-1]) & (not self.unpack)
        edges = [0, *(np.flatnonzero(np.diff(clean)) + 1).tolist(), len(index)]
        refs = []
        for start, stop in itertools.pairwise(edges):
            run, own_index = whole.part(index, start, stop)
            size = run.data.length if clean[start] else run.raw_bytes
            for piece in run.cut(own_index, -(-size // PIECE_BYTES)):
                detail = (
                    piece
                    if clean[start]
                    else Filtered(piece, stays[piece.first_id :][: piece.records].copy())
                )
                refs.append(
                    Ref(
                        shard.path, shard.crc32c, piece.data.length, piece.data.path, detail, piece.data.start
                    )
                )
        return refs


@dataclass(frozen=True)
class KeptReader:
    """`label` is None when there are no classes to count."""

    codec: Codec
    label: str | None = None
    classes: Classes = field(default_factory=Classes)
    tokens: str | None = None

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Encoded]:
        for ref in refs:
            if isinstance(ref.detail, Tally):
                yield Encoded.of(ref.detail)
            elif self.label or self.tokens or ref.detail.stays.any():
                yield self._filtered(*ref.detail)

    def _filtered(self, piece: Piece, stays: NDArray[np.bool_]) -> Encoded:
        records = piece.read_records(self.codec)
        kept, gone = np.flatnonzero(stays), np.flatnonzero(~stays)

        def splits(count: int) -> Assignment:
            return Assignment((piece.split,), np.zeros(count, np.int32))

        tally = Tally(len(kept))
        if self.label and len(gone):
            lost = count_labels(to_arrow(records.take(gone)), self.label, splits(len(gone)), self.classes)
            tally.labels = {
                split: Counter({n: -count for n, count in each.items()}) for split, each in lost.items()
            }
        if self.tokens and len(gone):
            tally.counts.subtract(
                count_tokens(to_arrow(records.take(gone), [self.tokens]), self.tokens, splits(len(gone)))
            )
        return Encoded(
            records.take(kept) if len(gone) else records, splits(len(kept)), tally, piece.read_ids()[kept]
        )


def _tally(parent: Version, inputs: Counter[str], keys: set[int]) -> Tally:
    """`keys` are those of the kept refs that have rejects."""
    manifest = parent.manifest
    rows = read_rejects(storage.join(parent.folder, REJECTS)) if keys else []
    return Tally(
        inputs=inputs + Counter(read=inputs.total()),
        rejects=[row for row in rows if hash_text(row["key"]) in keys],
        repairs=Counter(manifest.repairs),
        labels={
            name: Counter(dict(zip(manifest.classes.ids, entry.class_counts, strict=False)))
            for name, entry in manifest.splits.items()
        },
        features=manifest.features,
        names=parent.class_names,
        counts=Counter(
            {f"tokens/{name}": entry.tokens for name, entry in manifest.splits.items() if entry.tokens}
        ),
    )
