"""Gives each shard a range of records. It sees totals for each chunk and split, never records or blocks."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfshard.core.base.hashing import hash_text
from tfshard.core.dataset.options import DEFAULT_SHARD_SIZE, ShardOptions
from tfshard.core.dataset.pieces import Piece, Take
from tfshard.core.dataset.staging import Place

Unit = list[Piece]
"""One chunk's pieces of one split. How many there are depends on the runner; their totals do not."""

# Below this many chunks, a night's new records are spread block by block, at the cost of reading indexes.
_FEW_UNITS = 256
_MOST_SMALL_UNITS = 2048
_USUAL_ORDER = {"train": 0, "val": 2, "valid": 2, "validation": 2, "eval": 2, "test": 3}


@dataclass(frozen=True)
class ShardPlan:
    split: str
    name: str
    takes: tuple[Take, ...]

    @property
    def records(self) -> int:
        return sum(take.stop - take.start for take in self.takes)


def lay_out(pieces: Sequence[tuple[Place, Piece]], options: ShardOptions) -> list[ShardPlan]:
    branches: dict[str, dict[int, list[Unit]]] = {}
    for (branch, _), placed in itertools.groupby(pieces, key=lambda each: each[0][:2]):
        units: dict[str, Unit] = {}
        for _, piece in placed:
            units.setdefault(piece.split, []).append(piece)
        for split, unit in units.items():
            branches.setdefault(split, {}).setdefault(branch, []).append(unit)
    return [
        plan
        for split in sorted(branches, key=split_order)
        for plan in _shards(split, _interleaved(list(branches[split].values())), options)
    ]


def split_order(name: str) -> tuple[int, int, str]:
    return _USUAL_ORDER.get(name, 1), len(name), name


def shard_name(split: str, number: int, count: int, options: ShardOptions) -> str:
    digits = max(5, len(str(count)))
    suffix = ".gz" if options.compression == "gzip" else ""
    return f"{split}-{number:0{digits}}-of-{count:0{digits}}.tfrecord{suffix}"


def record_cuts(records: Sequence[int], sizes: Sequence[int], options: ShardOptions) -> list[int]:
    """Where each shard starts among the units' records, and then their total. No shard is empty."""
    record_ends, byte_ends = np.cumsum([0, *records]), np.cumsum([0, *sizes])
    total, size = int(record_ends[-1]), int(byte_ends[-1])
    count = min(total, options.shards or -(-size // (options.shard_size or DEFAULT_SHARD_SIZE)))
    numbers = np.arange(count + 1)
    if options.equal_shards:
        return [total * number // count for number in numbers.tolist()]
    cuts = np.rint(np.interp(numbers * (size / count), byte_ends, record_ends)).astype(np.int64)
    # Each cut lies at least one record after the last, and leaves one for every later shard.
    return (np.minimum(np.maximum.accumulate(cuts - numbers), total - count) + numbers).tolist()


def _shards(split: str, units: list[Unit], options: ShardOptions) -> Iterator[ShardPlan]:
    records = [sum(piece.records for piece in unit) for unit in units]
    cuts = record_cuts(records, [sum(piece.data.length for piece in unit) for unit in units], options)
    pieces = itertools.chain.from_iterable(units)
    piece, used = next(pieces), 0
    for number, (start, stop) in enumerate(itertools.pairwise(cuts)):
        takes = []
        wanted = stop - start
        while wanted:
            if used == piece.records:
                piece, used = next(pieces), 0
            count = min(wanted, piece.records - used)
            takes.append(Take(piece, used, used + count))
            used, wanted = used + count, wanted - count
        yield ShardPlan(split, shard_name(split, number, len(cuts) - 1, options), tuple(takes))


def _interleaved(branches: list[list[Unit]]) -> list[Unit]:
    """Spreads each branch's units evenly among the others', keeping the order within a branch."""
    if len(branches) == 1:
        return branches[0]
    placed: list[tuple[float, Unit]] = []
    for units in branches:
        if len(units) < _FEW_UNITS:
            units = list(_in_small_units(units))
        records = np.array([sum(piece.records for piece in unit) for unit in units])
        # Without an offset of its own, each night's one new block would land in the very middle.
        offset = hash_text(f"{records.sum()}:{sum(p.data.length for unit in units for p in unit)}") / 2**64
        placed += zip((np.cumsum(records) - records * offset) / records.sum(), units, strict=True)
    return [unit for _, unit in sorted(placed, key=lambda each: each[0])]


def _in_small_units(units: list[Unit]) -> Iterator[Unit]:
    """One for each block, or for every few blocks where they are many."""
    indexes = [[piece.read_index() for piece in unit] for unit in units]
    step = -(-sum(len(index) for own in indexes for index in own) // _MOST_SMALL_UNITS)
    for unit, own in zip(units, indexes, strict=True):
        small: dict[int, Unit] = {}
        before = 0
        for piece, index in zip(unit, own, strict=True):
            edges = sorted({0, *range(-before % step, len(index), step), len(index)})
            for start, stop in itertools.pairwise(edges):
                small.setdefault((before + start) // step, []).append(piece.part(index, start, stop)[0])
            before += len(index)
        yield from small.values()
