"""What the transforms of a job share: their error handling, their coder, and two ways to move elements."""

import contextlib
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apache_beam as beam
from apache_beam.metrics import Metrics

from tfshard.core.base.errors import TfshardError
from tfshard.core.dataset import failure
from tfshard.core.dataset.chunks import ChunkBatch
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.monitor import Monitor, monitor_named
from tfshard.core.dataset.plan import Plan, stored_plan
from tfshard.core.dataset.staging import Staged

NAMESPACE = "tfshard"


class PickleCoder(beam.coders.Coder):
    def encode(self, value: Any) -> bytes:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)

    def decode(self, encoded: bytes) -> Any:
        return pickle.loads(encoded)

    def estimate_size(self, value: Any) -> int:
        """Beam samples sizes between fused steps too, and would pickle megabytes to learn one."""
        return 1 << 20


beam.coders.registry.register_coder(ChunkBatch, PickleCoder)


class _Stateless(beam.DoFn):
    def __dir__(self) -> list[str]:
        """Beam looks for state and timers in the signature of every method, over and over. Ours have none."""
        return ["process"]


class Each(_Stateless):
    """As `beam.FlatMap`, which takes several times as long to put into a graph."""

    def __init__(self, function: Callable[[Any], Iterable[Any]]) -> None:
        super().__init__()
        self._function = function

    def process(self, element):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201 (Beam would read the hints)
        return self._function(element)


class JobFn(_Stateless):
    """Stops soon after another worker has failed or another run has taken over, and hands on its own error."""

    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self.context = context

    def setup(self) -> None:
        os.environ.update(self.context.payers)

    def handle(self, element: Any) -> Iterable[Any]:
        raise NotImplementedError

    def process(self, element):  # type: ignore[no-untyped-def]  # noqa: ANN001, ANN201 (Beam would read the hints)
        with self.watching():
            yield from self.handle(element)

    @property
    def monitor(self) -> Monitor | None:
        return monitor_named(self.context.monitor) if self.context.monitor else None

    @property
    def plan(self) -> Plan:
        return monitor.plan if (monitor := self.monitor) else stored_plan(self.context)

    def each_worker(self) -> Iterator[tuple[int, None]]:
        """For `Spread`, to wake every worker of a local job."""
        return ((worker, None) for worker in range(self.context.run.worker_count))

    def check_owner(self) -> None:
        self.context.scratch.check()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        monitor = self.monitor
        try:
            if monitor:
                monitor.check()
            self.check_owner()
            yield
        except Exception as error:
            if monitor:
                monitor.fail(error)
            elif isinstance(error, TfshardError):
                failure.record(self.context, error)
            raise

    def counted(self, staged: Staged, *, reused: bool = False) -> Staged:
        if monitor := self.monitor:
            monitor.count(staged, reused=reused)
            return staged
        counts = {f"inputs_{outcome}": count for outcome, count in staged.tally.inputs.items()}
        counts |= {"records": staged.tally.records, "source_bytes": staged.size}
        for name, count in counts.items():
            Metrics.counter(NAMESPACE, name).inc(count)
        return staged


class Spread(beam.PTransform):
    """Deals (number, value) pairs out to the workers. Reshuffle's random keys deal a few of them unevenly."""

    def expand(self, numbered: beam.PCollection) -> beam.PCollection:
        grouped = numbered | beam.GroupByKey().with_input_types(tuple[int, Any])
        return grouped | "Values" >> beam.ParDo(Each(_values))


class Together(beam.PTransform):
    """One iterable of all elements, which a cluster streams to one worker."""

    def expand(self, elements: beam.PCollection) -> beam.PCollection:
        keyed = elements | "Key" >> beam.ParDo(Each(_under_one_key)).with_output_types(tuple[int, Any])
        return keyed | beam.GroupByKey()


def _values(group: Any) -> Any:
    return group[1]


def _under_one_key(element: Any) -> Any:
    return [(0, element)]
