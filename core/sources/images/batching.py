"""Cuts a chunk's pictures into batches that are bounded in decoded bytes."""

from collections.abc import Iterable, Iterator

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Assignment, Batch, Inputs, Record, Reject

BATCH_BYTES = 32 << 20
"""Every step may hold a copy of a batch's pixels, in every worker. A larger picture is a batch alone."""
BATCH_RECORDS = 128
"""Bounds the pixels of small pictures that a step enlarges."""


def batches(
    outcomes: Iterable[tuple[Record | Rejected, str, int | None]], side: int | None = None
) -> Iterator[Batch]:
    """`outcomes` has for each ref of a chunk: its record or why it has none, its split, and its line or row.

    `side` is what the pictures will first be resized to, which lets large JPEGs share a batch.
    """
    pending: list[tuple[int, Record, str, int | None]] = []
    rejects: list[Reject] = []
    size = 0
    for position, (record, split, number) in enumerate(outcomes):
        if isinstance(record, Rejected):
            rejects.append(Reject(position, number, record.reason, record.detail))
            continue
        more = sum(value.working_bytes(side) for value in record.values() if isinstance(value, Picture))
        if pending and (size + more > BATCH_BYTES or len(pending) == BATCH_RECORDS):
            yield _emptied(pending, rejects)
            size = 0
        pending.append((position, record, split, number))
        size += more
    if pending or rejects:
        yield _emptied(pending, rejects)


def _emptied(pending: list[tuple[int, Record, str, int | None]], rejects: list[Reject]) -> Batch:
    """Takes the records away, because a picture that is still held keeps its pixels."""
    numbers = [number for *_, number in pending]
    inputs = Inputs(
        np.array([position for position, *_ in pending], np.int32),
        Assignment.of([split for _, _, split, _ in pending]),
        None if None in numbers else np.array(numbers, np.int64),
    )
    batch = Batch.read([record for _, record, *_ in pending], inputs, rejects)
    pending.clear()
    rejects.clear()
    return batch
