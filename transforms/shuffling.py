"""Staged segments to staged blocks in shuffled order."""

from collections.abc import Iterator
from typing import Any

import apache_beam as beam

from tfshard.core.dataset import shuffle
from tfshard.core.dataset.chunks import ChunkBatch
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.staging import Staged, already_staged
from tfshard.transforms.base import JobFn, Spread
from tfshard.transforms.gathering import GatherStaged, parts_in
from tfshard.transforms.stages import StageBlocks


class ShufflePlanned(beam.PTransform):
    """Shuffles the branches that the plan says, and lets the others pass."""

    def __init__(self, context: JobContext) -> None:
        super().__init__()
        self._context = context

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        sorted_out = staged | beam.ParDo(_ByBranch(self._context)).with_outputs("segments", main="blocks")
        return (sorted_out.blocks, sorted_out.segments | ShuffleRecords(self._context)) | beam.Flatten()


class _ByBranch(JobFn):
    def handle(self, part: Staged) -> Iterator[Any]:
        yield beam.pvalue.TaggedOutput("segments", part) if part.place.branch in self.plan.shuffled else part


class ShuffleRecords(beam.PTransform):
    """Makes one branch, numbered like the first, of the plan's shuffled ones, or of batches that have no place."""

    def __init__(self, context: JobContext, *, placed: bool = True) -> None:
        super().__init__()
        self._context, self._placed = context, placed

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        context = self._context
        planned = (
            staged
            | GatherStaged(context)
            | beam.ParDo(_PlanGroups(context, self._placed)).with_outputs("staged", main="tasks")
        )
        tasks = planned.tasks | Spread()
        if context.monitor:
            done = tasks | beam.ParDo(_SortFromFiles(context)).with_outputs("staged", main="loads")
            loads, reused = done.loads, [done.staged]
            loads.element_type = ChunkBatch
        else:
            keyed = tasks | beam.ParDo(_SendSegments(context)).with_output_types(tuple[int, Any])
            loads, reused = (
                keyed | beam.GroupByKey() | beam.ParDo(_SortGroup(context)).with_output_types(ChunkBatch),
                [],
            )
        return (planned.staged, loads | StageBlocks(context), *reused) | beam.Flatten()


class _PlanGroups(JobFn):
    def __init__(self, context: JobContext, placed: bool) -> None:
        super().__init__(context)
        self._placed = placed

    def handle(self, element: Any) -> Iterator[Any]:
        parts, branches = parts_in(element, self.plan.shuffled if self._placed else None)
        tally, groupings = shuffle.plan_groups(parts, branches, self.context)
        yield beam.pvalue.TaggedOutput("staged", tally)
        if monitor := self.monitor:
            readers = ((grouping, shuffle.SegmentFiles(pieces)) for grouping, pieces in groupings)
            monitor.offer("groups", ((g, files, *span) for g, files in readers for span in g.spans()))
            yield from ((worker, None) for worker in range(self.context.run.worker_count))
        else:
            # A task with no piece announces its grouping's groups, so that an empty one is still seen.
            yield from enumerate(
                (grouping, *placed) for grouping, pieces in groupings for placed in enumerate([None, *pieces])
            )


class _SortFromFiles(JobFn):
    def handle(self, element: Any) -> Iterator[Any]:
        assert self.monitor
        for grouping, files, span, groups in self.monitor.take("groups"):
            earlier = [already_staged(self.context, grouping.chunk(group)) for group in groups]
            if all(earlier):
                yield from (
                    beam.pvalue.TaggedOutput("staged", part) for parts in earlier for part in parts or ()
                )
                continue
            for group, blocks in shuffle.local_groups(grouping, files, span, groups, self.context):
                yield from shuffle.sorted_loads(grouping, group, blocks, self.context)


class _SendSegments(JobFn):
    def handle(self, task: Any) -> Iterator[tuple[int, Any]]:
        grouping, place, piece = task
        first = grouping.first.number
        if piece is None:
            yield from ((first + group, (place, grouping)) for group in range(grouping.count))
            return
        blocks = list(shuffle.SegmentFiles([piece]).read(range(grouping.segments)))
        for group, block in shuffle.by_group(blocks, grouping, self.context).items():
            yield first + group, (place, block)


class _SortGroup(JobFn):
    def handle(self, element: Any) -> Iterator[ChunkBatch[Any]]:
        number, placed = element
        grouping, *blocks = (value for _, value in sorted(placed, key=lambda each: each[0]))
        return shuffle.sorted_loads(grouping, number - grouping.first.number, blocks, self.context)
