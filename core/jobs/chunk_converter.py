"""A chunk's whole way from its refs to its staged blocks, for a local worker's process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce

from tfshard.core.base.features import Features
from tfshard.core.dataset.chunks import Chunk
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.plan import Plan
from tfshard.core.dataset.staging import Staged, Stager, already_staged
from tfshard.core.index.spill import SpillFile
from tfshard.core.index.stage import Sink
from tfshard.core.jobs.conversion import encoded, stepped
from tfshard.core.steps.step import Step


class ChunkConverter(Sink):
    """Does what the DoFns from `ReadBatches` to `StageBlocks` do, so that no record has to leave the process."""

    def __init__(self, plan: Plan, steps: Sequence[Step], context: JobContext, spill: SpillFile) -> None:
        self._plan, self._steps, self._context = plan, steps, context
        self._stager = Stager(context)
        self._features: Features | None = None

    def take(self, items: Iterator[Chunk]) -> list[tuple[Staged, bool]]:
        """Each part, and whether an earlier run had staged it."""
        return [(self._lightened(part), reused) for chunk in items for part, reused in self._staged(chunk)]

    def _lightened(self, part: Staged) -> Staged:
        """The job need hear of the same features only once, and it reads every worker's parts with one core."""
        if part.tally.features == self._features:
            return replace(part, tally=replace(part.tally, features=None))
        self._features = part.tally.features
        return part

    def _staged(self, chunk: Chunk) -> Iterator[tuple[Staged, bool]]:
        if (parts := already_staged(self._context, chunk)) is not None:
            yield from ((part, not chunk.copied) for part in parts)
            return
        for load in self._plan.read(chunk):
            self._context.scratch.check()
            load = encoded(reduce(stepped, self._steps, load), self._plan)
            yield from ((part, False) for part in self._stager.add(load))
