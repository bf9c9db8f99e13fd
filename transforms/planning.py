"""From a plan to its chunks, and from chunks to batches."""

import pickle
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
import cloudpickle

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import Chunk, ChunkBatch, Plan, loads
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.monitor import monitor_named
from tfshard.core.dataset.staging import already_staged
from tfshard.core.sources.source import Reader
from tfshard.core.storage.reader_cache import close_cursors
from tfshard.transforms.base import JobFn, Spread


class PlanChunks(beam.PTransform):
    """The chunks of a plan, spread over the workers. No listing enters the job graph.

    Local workers take the next chunk whenever they are free, so none waits and no chunk is held in a shuffle.
    """

    def __init__(self, plan: Plan, context: JobContext) -> None:
        super().__init__()
        self._plan, self._context = plan, context

    def expand(self, begin: Any) -> beam.PCollection:
        context, start = self._context, begin | beam.Impulse()
        if context.monitor:
            monitor_named(context.monitor).offer(self._plan.branch, self._plan.chunks())
            workers = start | "Workers" >> beam.ParDo(_EachWorker(context)) | Spread()
            return workers | "Take" >> beam.ParDo(_TakeChunks(context, self._plan.branch))
        packed = cloudpickle.dumps(self._plan)
        path = context.scratch.staged(f"plan-{digest(packed.hex())}")
        storage.write(path, packed)
        return start | "Expand" >> beam.ParDo(_ExpandPlan(context, path)) | Spread()


class _EachWorker(JobFn):
    def handle(self, element: Any) -> Iterator[tuple[int, None]]:
        return ((worker, None) for worker in range(self.context.run.worker_count))


class _TakeChunks(JobFn):
    def __init__(self, context: JobContext, branch: int) -> None:
        super().__init__(context)
        self._branch = branch

    def handle(self, element: Any) -> Iterator[Chunk]:
        assert self.monitor
        return self.monitor.take(self._branch)


class _ExpandPlan(JobFn):
    def __init__(self, context: JobContext, path: str) -> None:
        super().__init__(context)
        self._path = path

    def handle(self, element: Any) -> Iterator[tuple[int, Chunk]]:
        try:
            packed = storage.read(self._path)
        except FileNotFoundError:
            raise DataError(
                f"a worker cannot see {self._path}. Use a bucket, or a disk that every machine has at the same path."
            ) from None
        return enumerate(pickle.loads(packed).chunks())


class ReadBatches(beam.PTransform):
    """Gives `loads` for the chunks that must be read, and `staged` for those that take no work."""

    def __init__(self, reader: Reader, context: JobContext) -> None:
        super().__init__()
        self._read = _Read(context, reader)

    def expand(self, chunks: beam.PCollection) -> dict[str, beam.PCollection]:
        outputs = chunks | beam.ParDo(self._read).with_outputs("staged", main="loads")
        outputs.loads.element_type = ChunkBatch
        return {"loads": outputs.loads, "staged": outputs.staged}


class _Read(JobFn):
    def __init__(self, context: JobContext, reader: Reader) -> None:
        super().__init__(context)
        self._reader = reader

    def handle(self, chunk: Chunk) -> Iterator[Any]:
        parts = already_staged(self.context, chunk)
        if parts is None:
            yield from loads(chunk, self._reader(chunk.refs) if chunk.refs else ())
        for part in parts or ():
            yield beam.pvalue.TaggedOutput("staged", self.counted(part, reused=not chunk.copied))

    def finish_bundle(self) -> None:
        # A local worker has one bundle. A cluster's has many, and goes on reading where the last one ended.
        if self.context.monitor:
            close_cursors()
