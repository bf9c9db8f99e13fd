"""Cuts a chunk's pictures into batches that are bounded by what the steps make of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.media.notes import Notes
from tfshard.core.records.batch import Assignment, Batch, Inputs, Record, Reject
from tfshard.core.steps.decoded import Decoded, bytes_of
from tfshard.core.steps.image.chain import first_resize
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step

BATCH_BYTES = 16 << 20
"""Every step may hold a copy of a batch's pixels, in every worker. A larger picture is a batch alone."""
BATCH_RECORDS = 512
# What a user's own step makes of a picture is unknown until it has run, so room is left for this much.
_OWN_STEP_BYTES = 1 << 20
_MAY_BE_LARGE = (np.ndarray, bytes, list)


@dataclass(frozen=True)
class Footprint:
    """The most memory that a picture takes on its way through the steps, worked out from its header.

    Attributes:
        steps: The built-in ones.
        side: What pictures are first resized to, which lets large JPEGs share a batch.
        channels: How many are stored, or 0 for as many as a picture has.
        least: The bytes that any picture counts for.
    """

    steps: tuple[PictureStep, ...] = ()
    side: int | None = None
    channels: int = 0
    least: int = 0

    @classmethod
    def of(cls, steps: Sequence[Step], options: PictureOptions) -> "Footprint":
        known = tuple(step for step in steps if isinstance(step, PictureStep))
        least = _OWN_STEP_BYTES if len(known) < len(steps) else 0
        return cls(known, first_resize(steps), options.channels or 0, least)

    def of_record(self, record: Record) -> int:
        size = 0
        for value in record.values():
            if isinstance(value, Picture):
                size += self(value)
            elif len(value) > 1000 if isinstance(value, str) else isinstance(value, _MAY_BE_LARGE):
                size += bytes_of(value)
        return max(size, self.least)

    def __call__(self, picture: Picture) -> int:
        if not self.steps:
            return max(picture.decoded_bytes, self.least)
        masks = picture.mask_bytes // (picture.width * picture.height)
        depth = max(picture.channels, self.channels) * picture.canvas.itemsize + masks
        # A crop that is resized next is never rendered at its own size, though its masks are.
        rendered = self.side is None
        most, sizes = max(picture.working_bytes(self.side), self.least), {picture.size}
        for step in self.steps:
            sizes = {after for size in sizes for after in step.sizes_after(size)}
            rendered = rendered or isinstance(step, Resize)
            most = max(most, *(width * height * (depth if rendered else masks) for width, height in sizes))
        return most


def batches(
    outcomes: Iterable[tuple[Record | Decoded | Rejected, str, int | None]], footprint: Footprint
) -> Iterator[Batch]:
    """`outcomes` has for each ref of a chunk: its records or why it has none, its split, and its line or row."""
    pending = _Pending()
    for position, (made, split, number) in enumerate(outcomes):
        if isinstance(made, Rejected):
            pending.rejects.append(Reject(position, number, made.reason, made.detail))
            continue
        decoded = made if isinstance(made, Decoded) else None
        size = max(made.nbytes, footprint.least) if isinstance(made, Decoded) else footprint.of_record(made)
        steps_done = decoded.steps_done if decoded else None
        full = pending.size + size > BATCH_BYTES or len(pending.inputs) == BATCH_RECORDS
        if pending.inputs and (full or steps_done != pending.steps_done):
            yield pending.taken()
        for at, records in enumerate(made.parts() if isinstance(made, Decoded) else [[made]]):
            if at:
                yield pending.taken()
            pending.add((position, split, number), records, size)
            pending.steps_done, pending.continued = steps_done, at > 0
            if decoded:
                pending.notes.absorb(decoded.notes)
            del records
        if pending.continued:
            yield pending.taken()
    if pending.inputs or pending.rejects:
        yield pending.taken()


class _Pending:
    """The next batch. `steps_done` is None unless its records come from a built-in decoder."""

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.inputs: list[tuple[int, str, int | None]] = []
        self.rejects: list[Reject] = []
        self.size, self.continued = 0, False
        self.steps_done: int | None = None
        self._records: list[Record] = []
        self._counts: list[int] = []
        self.notes = Notes()

    def add(self, origin: tuple[int, str, int | None], records: list[Record], size: int) -> None:
        self.inputs.append(origin)
        self._records += records
        self._counts.append(len(records))
        self.size += size

    def taken(self) -> Batch:
        """Lets go of the records, because a picture that is still held keeps its pixels."""
        numbers, notes = [number for *_, number in self.inputs], self.notes
        inputs = Inputs(
            np.array([position for position, *_ in self.inputs], np.int32),
            Assignment.of([split for _, split, _ in self.inputs]),
            None if None in numbers else np.array(numbers, np.int64),
        )
        batch = Batch(
            self._records,
            np.repeat(np.arange(len(self.inputs)), self._counts),
            inputs,
            len(self.inputs) + len(self.rejects),
            tuple(self.rejects),
            self._counts.count(0),
            notes.repairs,
            frozenset(notes.warnings),
            notes.declared,
            steps_done=self.steps_done or 0,
            continued=self.continued,
        )
        self._clear()
        return batch
