"""Brings together what was staged, and proves that no batch is missing or there twice."""

import pickle
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.pieces import Piece
from tfshard.core.dataset.staging import Place, Staged
from tfshard.core.dataset.tally import RejectRow, Tally


@dataclass(frozen=True)
class Gathered:
    """`pieces` are in output order, each with its place."""

    pieces: list[tuple[Place, Piece]]
    tally: Tally


class Pack:
    """Some parts, small enough that one worker can be sent a million.

    Each one's tally names every feature and class, so they are added up and carried by the first.
    """

    def __init__(self, parts: Iterable[Staged] = ()) -> None:
        self._total, self._nothing = Tally(), Tally()
        self._rows: list[tuple[Place, tuple[Piece, ...], Tally]] = []
        for part in parts:
            self.add(part)

    def __len__(self) -> int:
        return len(self._rows)

    def add(self, part: Staged) -> None:
        self._total.add(replace(part.tally, rejects=[]))
        own = Tally(rejects=part.tally.rejects) if part.tally.rejects else self._nothing
        self._rows.append((part.place, part.pieces, own))

    def to_bytes(self) -> bytes:
        (place, pieces, own), *rest = self._rows
        rows = [(place, pieces, replace(self._total, rejects=own.rejects)), *rest]
        return zlib.compress(pickle.dumps(rows, pickle.HIGHEST_PROTOCOL), 1)


def unpacked(packs: Iterable[bytes]) -> Iterator[Staged]:
    return (Staged(*row) for pack in packs for row in pickle.loads(zlib.decompress(pack)))


def gather(parts: Iterable[Staged], branches: Sequence[int]) -> Gathered:
    tally = Tally()
    rows: list[tuple[Place, tuple[Piece, ...], list[RejectRow]]] = []
    for part in parts:
        tally.add(replace(part.tally, rejects=[]))
        rows.append((part.place, part.pieces, part.tally.rejects))
    rows.sort(key=lambda row: row[0])
    _check_complete([place for place, _, _ in rows], branches)
    tally.rejects = [reject for _, _, rejects in rows for reject in rejects]
    pieces = [(place, piece) for place, own, _ in rows for piece in own]
    if (staged := sum(piece.records for _, piece in pieces)) != tally.records:
        raise _lost(f"{tally.records:,} records were encoded and {staged:,} were staged")
    return Gathered(pieces, tally)


def renumbered(parts: Iterable[Staged]) -> Iterator[Staged]:
    """Batches that have no place of their own, as one branch in the order that they came."""
    count = 0
    for count, part in enumerate(parts, 1):
        yield replace(part, place=Place(0, count - 1, 0, 1, True, False))
    yield Staged(Place(0, count, 0, 1, True, True), (), Tally())


def _check_complete(places: Sequence[Place], branches: Sequence[int]) -> None:
    starts = iter([(branch, 0, 0) for branch in sorted(branches)])
    expected = next(starts, None)
    for place in places:
        if place[:3] != expected:
            raise _lost(f"the runner delivered batch {place[:3]} where {expected} was due")
        if not place.ends_chunk:
            expected = place.branch, place.chunk, place.stop
        else:
            expected = next(starts, None) if place.last_chunk else (place.branch, place.chunk + 1, 0)
    if expected is not None:
        raise _lost(f"the runner never delivered batch {expected}")


def _lost(cause: str) -> DataError:
    return DataError(f"{cause}. Nothing was committed. Run the same command again.")
