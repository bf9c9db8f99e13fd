"""Staged segments to staged blocks in shuffled order."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import apache_beam as beam

from tfshard.core.dataset import shuffle
from tfshard.core.dataset.chunks import ChunkBatch
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.staging import Staged
from tfshard.core.index.stage import one_by_one
from tfshard.core.jobs.group_sorter import GroupSorter, spans_of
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
            done = tasks | beam.ParDo(_SortFromFiles(context))
        else:
            keyed = tasks | beam.ParDo(_SendSegments(context)).with_output_types(tuple[int, Any])
            loads = keyed | beam.GroupByKey() | beam.ParDo(_SortGroup(context)).with_output_types(ChunkBatch)
            done = loads | StageBlocks(context)
        return (planned.staged, done) | beam.Flatten()


class _PlanGroups(JobFn):
    def __init__(self, context: JobContext, placed: bool) -> None:
        super().__init__(context)
        self._placed = placed

    def handle(self, element: Any) -> Iterator[Any]:
        parts, branches = parts_in(element, self.plan.shuffled if self._placed else None)
        tally, groupings = shuffle.plan_groups(parts, branches, self.context)
        yield beam.pvalue.TaggedOutput("staged", tally)
        if monitor := self.monitor:
            sorter = partial(GroupSorter, groupings, self.context)
            monitor.deal("groups", *one_by_one(sorter, spans_of(groupings)))
            yield from self.each_worker()
        else:
            # A task with no piece announces its grouping's groups, so that an empty one is still seen.
            yield from enumerate(
                (grouping, *placed) for grouping, pieces in groupings for placed in enumerate([None, *pieces])
            )


class _SortFromFiles(JobFn):
    def handle(self, element: Any) -> Iterator[Any]:
        assert self.monitor
        return self.monitor.results("groups")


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
