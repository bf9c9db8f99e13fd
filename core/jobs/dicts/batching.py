"""Loose records as batches, and a batch's rejects as records again."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tfshard.core.index.splits import DEFAULT_SPLIT
from tfshard.core.records.batch import Assignment, Batch, Inputs, Record, Reject

# Two blocks or more, and still small enough for a worker's cache.
_BATCH_BYTES = 4_000_000
_BATCH_RECORDS = 2048
# Measuring every record would cost as much as encoding it, which matters only for small ones.
_SMALL_RECORD = 4096
_MEASURE_EVERY = 32


class Batcher:
    """Holds records until they are enough for a batch."""

    def __init__(self) -> None:
        self._held: list[Any] = []
        self._bytes = self._latest = 0

    def add(self, record: Any) -> bool:
        """Says whether the batch is full. The record is copied, as a generator may yield one dict again, changed."""
        record = record.copy() if type(record) is dict else as_dict(record)
        if self._latest > _SMALL_RECORD or len(self._held) % _MEASURE_EVERY == 0:
            self._latest = _size(record)
        self._held.append(record)
        self._bytes += self._latest
        return self._bytes >= _BATCH_BYTES or len(self._held) >= _BATCH_RECORDS

    def take(self) -> list[Any]:
        held, self._held, self._bytes = self._held, [], 0
        return held


def as_dict(record: Any) -> Any:
    """A mapping, a named tuple or a `beam.Row` as a new dict; anything else as it is."""
    if isinstance(record, Mapping):
        return dict(record)
    return dict(record._asdict()) if hasattr(record, "_asdict") else record


def batch_of(records: Sequence[Any]) -> Batch:
    """Each record is an input, numbered by its position."""
    fit = [at for at, record in enumerate(records) if type(record) is dict]
    rejects = [
        Reject(0, at, "not a dict", f"it is of type {type(record).__name__}")
        for at, record in enumerate(records if len(fit) < len(records) else ())
        if type(record) is not dict
    ]
    zeros = np.zeros(len(fit), np.int32)
    inputs = Inputs(zeros, Assignment((DEFAULT_SPLIT,), zeros), np.array(fit, np.int64))
    return Batch.read([records[at] for at in fit], inputs, rejects)


def rejected(batch: Batch, records: Sequence[Any]) -> list[Record]:
    """The elements of a rejects output."""
    return [
        {"record": records[reject.number or 0], "reason": reject.reason, "detail": reject.detail}
        for reject in batch.rejects
    ]


def with_quoted_rejects(batch: Batch, records: Sequence[Any]) -> Batch:
    """A position in a batch means nothing to the user, so the list of rejects shows each record's start."""
    quoted = [
        replace(
            reject,
            number=None,
            detail=f"{reject.detail}; in {quote(records[reject.number or 0])}".lstrip("; "),
        )
        for reject in batch.rejects
    ]
    return replace(batch, rejects=tuple(quoted))


def quote(record: Any) -> str:
    brief = reprlib.Repr()
    brief.maxdict, brief.maxstring, brief.maxother = 12, 80, 40
    if isinstance(record, dict):
        record = {name: value[:16] if isinstance(value, bytes) else value for name, value in record.items()}
    return brief.repr(record)


def _size(value: Any) -> int:
    if isinstance(value, dict):
        return sum(map(_size, value.values())) + 16 * len(value)
    if isinstance(value, str | bytes | bytearray):
        return len(value)
    if isinstance(value, list | tuple):
        return len(value) * _size(value[0]) if value else 0
    return getattr(value, "nbytes", 4)
