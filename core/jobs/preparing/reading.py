"""A chunk's records as they are after some steps, for a pass that comes before the job's own."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.index.flow import Flow, report
from tfshard.core.index.local_flow import LocalFlow
from tfshard.core.jobs.conversion import applied
from tfshard.core.records.batch import Batch
from tfshard.core.sources.source import Reader
from tfshard.core.steps.step import Step

# A step's processes outlive a chunk by this long, so that the next chunk finds them running.
_LINGERING_SECONDS = 1.0


@dataclass(frozen=True)
class Reading:
    """`workers` is how many share a process."""

    reader: Reader
    steps: Sequence[Step] = ()
    workers: int = 1

    def __call__(self, chunk: RefChunk, what: str) -> Iterator[Batch]:
        """`what` is shown as progress."""
        started: list[Step] = []
        try:
            for step in (step for step in self.steps if type(step).start is not Step.start):
                step.start(self.workers)
                started.append(step)
            for batch in self.reader(chunk.refs) if chunk.refs else ():
                assert isinstance(batch, Batch)
                report(what, batch.read_count)
                for step in self.steps:
                    batch = applied(step, batch)
                yield batch
        finally:
            for step in started:
                timer = threading.Timer(_LINGERING_SECONDS, step.stop)
                timer.daemon = True
                timer.start()


def dealt_out(chunks: Flow[RefChunk]) -> Flow[RefChunk]:
    """For one pass. Local workers take the chunks as they are cut, so none has to be kept."""
    return chunks if isinstance(chunks, LocalFlow) else chunks.spread()
