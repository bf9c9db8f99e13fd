"""From the tasks of an export to its finished folder."""

from collections.abc import Callable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tfshard.core.dataset.chunks import Chunk
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.scratch import has_marker
from tfshard.core.jobs.exports.exporter import Done
from tfshard.core.jobs.exports.job import ExportPlan
from tfshard.transforms.base import NAMESPACE, JobFn, Together


class ExportFiles(beam.PTransform):
    """`then` is called once the export is in place."""

    def __init__(self, context: JobContext, then: Callable[[None], None] | None) -> None:
        super().__init__()
        self._write, self._finish = _Write(context), _Finish(context, then)

    def expand(self, chunks: beam.PCollection) -> beam.PCollection:
        return chunks | "Write" >> beam.ParDo(self._write) | Together() | "Finish" >> beam.ParDo(self._finish)


class _Write(JobFn):
    def handle(self, chunk: Chunk) -> Iterator[Done]:
        plan, monitor, left = self.plan, self.monitor, chunk.size
        assert isinstance(plan, ExportPlan)
        for each in plan.write(chunk, self.context):
            self.check_owner()
            records = each if isinstance(each, int) else 0
            size = min(chunk.refs[0].detail.share_of(records), left) if isinstance(each, int) else left
            left -= size
            if monitor:
                monitor.check()
                monitor.advance(size, records)
            else:
                Metrics.counter(NAMESPACE, "records").inc(records)
            if isinstance(each, Done):
                yield each


class _Finish(JobFn):
    def __init__(self, context: JobContext, then: Callable[[None], None] | None) -> None:
        super().__init__(context)
        self._then = then

    def check_owner(self) -> None:
        """A second attempt may find all done and the marker gone."""

    def handle(self, element: Any) -> Iterator[str]:
        if has_marker(self.context.output):
            plan = self.plan
            assert isinstance(plan, ExportPlan)
            plan.finish(list(element[1]), self.context)
        if self._then:
            self._then(None)
        yield self.context.output
