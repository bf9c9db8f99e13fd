"""From a job's plan to its chunks, and from chunks to batches."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import apache_beam as beam

from tfshard.core.dataset.chunks import Chunk, ChunkBatch
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.monitor import monitor_named
from tfshard.core.dataset.plan import Plan, hand_over, handed_over
from tfshard.core.dataset.staging import Staged, already_staged
from tfshard.core.index.local_flow import LocalFlow, items_of, value_of
from tfshard.core.jobs.chunk_converter import ChunkConverter
from tfshard.core.jobs.job import Planned
from tfshard.core.steps.step import Step
from tfshard.core.storage.reader_cache import close_cursors
from tfshard.transforms.base import JobFn, Spread
from tfshard.transforms.flows import BeamFlow, BeamSummary, BeamWorkers


class PlanChunks(beam.PTransform):
    """Gives `chunks`, spread over the workers. If the workers plan, `idle` says that they found nothing to do.

    No listing enters the job graph. Local workers take the next chunk whenever they are free, so none waits.
    """

    def __init__(self, planned: Planned | Callable[..., Planned], context: JobContext) -> None:
        super().__init__()
        self._planned, self._context = planned, context

    def __getstate__(self) -> dict[str, Any]:
        """Beam may pickle a composite into the job graph."""
        return vars(self) | {"_planned": None}

    def expand(self, begin: Any) -> dict[str, beam.PCollection]:
        context, planned = self._context, self._planned
        if not isinstance(planned, Planned):
            return _on_workers(planned(BeamWorkers(begin, context).known), context)
        start = begin | beam.Impulse()
        if context.monitor:
            monitor_named(context.monitor).offer("chunks", items_of(planned.chunks))
            workers = start | "Workers" >> beam.ParDo(_EachWorker(context)) | Spread()
            return {"chunks": workers | "Take" >> beam.ParDo(_TakeChunks(context))}
        hand_over(context, "plan", [value_of(planned.plan)])
        hand_over(context, "chunks", items_of(planned.chunks))
        return {"chunks": start | "Expand" >> beam.ParDo(_StoredChunks(context)) | Spread()}


def _on_workers(planned: Planned, context: JobContext) -> dict[str, beam.PCollection]:
    def store(plan: Plan) -> bool:
        hand_over(context, "plan", [plan])
        return bool(plan.branches)

    # No chunk goes on before the plan is there for the steps that follow.
    stored = planned.plan.map(store)
    chunks = planned.chunks.map(lambda chunk, _: [(chunk.number, chunk)], stored)
    assert isinstance(chunks, BeamFlow) and isinstance(stored, BeamSummary)
    idle = stored.flow(lambda busy: [] if busy else ["idle"])
    return {"chunks": chunks.items | Spread(), "idle": idle.items}


class _EachWorker(JobFn):
    def handle(self, element: Any) -> Iterator[tuple[int, None]]:
        return self.each_worker()


class _TakeChunks(JobFn):
    def handle(self, element: Any) -> Iterator[Chunk]:
        assert self.monitor
        return self.monitor.take("chunks")


class ConvertInProcesses(beam.PTransform):
    """Gives what is staged. It stands for all from `PlanChunks` to `StageBlocks` if local workers have processes."""

    def __init__(self, planned: Planned, steps: Sequence[Step], context: JobContext) -> None:
        super().__init__()
        assert isinstance(planned.chunks, LocalFlow) and context.monitor
        converter = partial(ChunkConverter, value_of(planned.plan), steps, context)
        self._context = context
        monitor_named(context.monitor).deal("conversion", *planned.chunks.stage(converter))

    def expand(self, begin: Any) -> beam.PCollection:
        workers = begin | beam.Impulse() | "Workers" >> beam.ParDo(_EachWorker(self._context)) | Spread()
        return workers | "Convert" >> beam.ParDo(_Convert(self._context))


class _Convert(JobFn):
    def handle(self, element: Any) -> Iterator[Staged]:
        assert self.monitor
        return (self.counted(part, reused=reused) for part, reused in self.monitor.results("conversion"))


class _StoredChunks(JobFn):
    def handle(self, element: Any) -> Iterator[tuple[int, Chunk]]:
        return enumerate(handed_over(self.context, "chunks"))


class ReadBatches(beam.PTransform):
    """Gives `batches` for the chunks that must be read, and `staged` for those that take no work."""

    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self._read = _Read(context)

    def expand(self, chunks: beam.PCollection) -> dict[str, beam.PCollection]:
        outputs = chunks | beam.ParDo(self._read).with_outputs("staged", main="batches")
        outputs.batches.element_type = ChunkBatch
        return {"batches": outputs.batches, "staged": outputs.staged}


class _Read(JobFn):
    def handle(self, chunk: Chunk) -> Iterator[Any]:
        parts = already_staged(self.context, chunk)
        if parts is None:
            yield from self.plan.read(chunk)
        for part in parts or ():
            yield beam.pvalue.TaggedOutput("staged", self.counted(part, reused=not chunk.copied))

    def finish_bundle(self) -> None:
        # A local worker has one bundle. A cluster's has many, and goes on reading where the last one ended.
        if self.context.monitor:
            close_cursors()
