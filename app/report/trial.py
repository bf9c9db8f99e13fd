"""Tries a recipe on parts from all over a source for a moment, and scales what it measures to the whole."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tfshard.core.dataset.rejects import reject_row
from tfshard.core.dataset.tally import RejectRow
from tfshard.core.jobs.conversion import applied, records_of, storable
from tfshard.core.jobs.planning import OpenSource
from tfshard.core.records.batch import Batch, Ref, Reject
from tfshard.core.records.blocks import BLOCK_BYTES, Codec
from tfshard.core.records.framing import Framed
from tfshard.core.steps.step import Step
from tfshard.report.places import Places

_TRIAL_SECONDS = 2.0
_MOST_BYTES = 128_000_000
# A user's step may take a second a record, so a large batch is tried in parts that start small and grow.
_FIRST_PART = 4


@dataclass
class Trial:
    """Reading and converting are measured apart, because slow steps get through only some of what was read.

    Attributes:
        share: How much of the source was read, from 0 to 1.
        read: The inputs in that share; `readable` of them gave a record, and `tried` went through the steps.
        further: How many of the `readable` are only further records that a decoder made of one input.
        stored_bytes: What the `records` of those take in shards.
    """

    share: float = 0.0
    read: int = 0
    readable: int = 0
    tried: int = 0
    further: int = 0
    records: int = 0
    stored_bytes: int = 0
    reading_seconds: float = 0.0
    converting_seconds: float = 0.0
    rejects: list[RejectRow] = field(default_factory=list)
    repairs: Counter[str] = field(default_factory=Counter)
    warnings: set[str] = field(default_factory=set)

    @property
    def whole(self) -> bool:
        return self.share == 1 and self.tried == self.readable

    @property
    def scale(self) -> float:
        """How many inputs of the source each one that was tried stands for."""
        return self.readable / self.tried / self.share if self.tried else 0

    @property
    def rejected(self) -> int:
        unreadable = self.read - self.readable
        return round(unreadable / self.share + (len(self.rejects) - unreadable) * self.scale)

    @property
    def core_seconds(self) -> float:
        """For the whole source, on one core."""
        return self.reading_seconds / self.share + self.converting_seconds * self.scale


def batches_of(source: OpenSource, refs: Sequence[Ref]) -> Iterator[Batch]:
    for batch in source.reader(refs):
        assert isinstance(batch, Batch)
        yield batch


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    """Some records of a batch that was just read, with an account of their own."""
    part = batch.with_data(batch.data[start:stop], np.arange(start, min(stop, len(batch))))
    return replace(
        part,
        read_count=len(np.unique(part.owners)),
        rejects=(),
        filtered=0,
        repairs=Counter(),
        continued=False,
    )


def try_out(source: OpenSource, chain: Sequence[Step], places: Places, codec: Codec) -> Trial:
    """The steps have been started, and have run once, so that no import is timed."""
    trial, deadline = Trial(), time.perf_counter() + _TRIAL_SECONDS
    made: list[Framed] = []
    size, covered, made_bytes, length = 0, 0, 0, _FIRST_PART

    def over() -> bool:
        return bool(trial.tried) and (time.perf_counter() > deadline or made_bytes > _MOST_BYTES)

    def note(batch: Batch, rejects: Sequence[Reject], group: Sequence[Ref]) -> None:
        trial.rejects += [reject_row(reject, group[reject.ref], source.info.unit) for reject in rejects]
        trial.repairs += batch.repairs
        trial.warnings |= batch.warnings

    def store() -> None:
        """Small parts are gathered first, because they would compress worse than a job's blocks."""
        records = made[0] if len(made) == 1 else Framed.join(made)
        trial.records += len(records)
        trial.stored_bytes += sum(len(block.data) for block in codec.blocks(records)) if len(records) else 0
        made.clear()

    for group in places.groups:
        began, converting = time.perf_counter(), trial.converting_seconds
        for batch in batches_of(source, group):
            trial.read += len(batch) + len(batch.rejects)
            trial.readable += len(batch)
            trial.further += len(batch) - len(np.unique(batch.owners)) * (not batch.continued)
            note(batch, batch.rejects, group)
            at = 0
            while at < len(batch) and not over():
                start, part = time.perf_counter(), part_of(batch, at, at + length)
                at += len(part)
                trial.tried += len(part)
                for step in chain:
                    part = applied(step, part)
                part = storable(part)
                made.append(records_of(part)[0])
                made_bytes += len(made[-1].bytes)
                if sum(len(each.bytes) for each in made) >= BLOCK_BYTES:
                    store()
                note(part, part.rejects, group)
                trial.converting_seconds += time.perf_counter() - start
                length = max(int(trial.tried * min(_TRIAL_SECONDS / 4 / trial.converting_seconds, 16)), 1)
        trial.reading_seconds += time.perf_counter() - began - (trial.converting_seconds - converting)
        size, covered = size + sum(ref.size for ref in group), covered + 1
        if over() or time.perf_counter() > deadline + _TRIAL_SECONDS:
            break
    whole = places.complete and covered == len(places.groups)
    trial.share = 1 if whole else max(size, 1) / max(source.info.size, size + 1)
    start = time.perf_counter()
    store()
    trial.converting_seconds += time.perf_counter() - start
    return trial
