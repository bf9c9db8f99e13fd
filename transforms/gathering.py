"""All that was staged, on one worker."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.gathering import Pack, renumbered, unpacked
from tfshard.core.dataset.staging import Staged
from tfshard.transforms.base import JobFn, Together

PARTS_A_PACK = 1000


class GatherStaged(beam.PTransform):
    """Gives one element, for `parts_in`."""

    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self._context = context

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        return staged | "Pack" >> beam.ParDo(_Pack(self._context)) | Together()


def parts_in(element: Any, branches: Sequence[int] | None) -> tuple[Iterator[Staged], Sequence[int]]:
    """With the branches that must be complete. None stands for batches that have no place, which become branch 0."""
    parts = unpacked(element[1])
    return (renumbered(parts), [0]) if branches is None else (parts, branches)


class _Pack(JobFn):
    def start_bundle(self) -> None:
        self._pack = Pack()

    def handle(self, part: Staged) -> Iterator[bytes]:
        self._pack.add(part)
        if len(self._pack) == PARTS_A_PACK:
            yield self._pack.to_bytes()
            self._pack = Pack()

    def finish_bundle(self) -> Iterator[Any]:
        with self.watching():
            if self._pack:
                yield GlobalWindows.windowed_value(self._pack.to_bytes())
