"""The fused middle of a job: steps, encoding and staging, one batch at a time."""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam
from apache_beam.transforms.window import GlobalWindows

from tfshard.core.dataset.chunks import ChunkBatch
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.staging import Staged, Stager
from tfshard.core.jobs.conversion import encoded, stepped
from tfshard.core.records.batch import Batch
from tfshard.core.steps.step import Step
from tfshard.transforms.base import JobFn


class ApplySteps(beam.PTransform):
    """One DoFn for each step."""

    def __init__(self, steps: Sequence[Step], context: JobContext) -> None:
        super().__init__()
        self._steps, self._context = steps, context

    def expand(self, loads: beam.PCollection) -> beam.PCollection:
        for number, step in enumerate(self._steps, 1):
            apply = beam.ParDo(_Apply(self._context, step)).with_output_types(ChunkBatch)
            loads = loads | f"{number} {type(step).__name__}" >> apply
        return loads


class _Apply(JobFn):
    def __init__(self, context: JobContext, step: Step) -> None:
        super().__init__(context)
        self._step = step
        self._started = False

    def handle(self, load: ChunkBatch[Any]) -> Iterator[ChunkBatch[Any]]:
        if isinstance(load.value, Batch) and not self._started:
            self._step.start(self.context.run.worker_count)
            self._started = True
        yield stepped(load, self._step)

    def teardown(self) -> None:
        if self._started:
            self._started = False
            self._step.stop()


class Encode(beam.PTransform):
    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self._encode = _Encode(context)

    def expand(self, loads: beam.PCollection) -> beam.PCollection:
        return loads | beam.ParDo(self._encode).with_output_types(ChunkBatch)


class _Encode(JobFn):
    def handle(self, load: ChunkBatch[Any]) -> Iterator[ChunkBatch[Any]]:
        yield encoded(load, self.plan)


class StageBlocks(beam.PTransform):
    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self._context = context

    def expand(self, loads: beam.PCollection) -> beam.PCollection:
        return loads | beam.ParDo(_Stage(self._context))


class _Stage(JobFn):
    def start_bundle(self) -> None:
        self._stager = Stager(self.context)

    def handle(self, load: ChunkBatch[Any]) -> Iterator[Staged]:
        return map(self.counted, self._stager.add(load))

    def finish_bundle(self) -> Iterator[Any]:
        with self.watching():
            for staged in self._stager.flush():
                yield GlobalWindows.windowed_value(self.counted(staged))
