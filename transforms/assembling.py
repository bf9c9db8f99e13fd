"""The end of every job: lay out, assemble, commit."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import apache_beam as beam

from tfshard.core.dataset.commit import Claim, commit
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Draft, Outline, draft
from tfshard.core.dataset.manifest import Shard
from tfshard.core.index.stage import one_by_one
from tfshard.core.jobs.shard_assembler import ShardAssembler
from tfshard.transforms.base import JobFn, Spread, Together
from tfshard.transforms.gathering import GatherStaged, parts_in

_Fixed = tuple[Outline, Sequence[int] | None]


class AssembleShards(beam.PTransform):
    """Gives the draft, and each shard once it is written.

    Args:
        fixed: For a user's pipeline, which has no plan: the outline, and the branches that must be complete.
            None for those stands for batches that have no place.
        verify: Read each shard back.
    """

    def __init__(self, context: JobContext, fixed: _Fixed | None = None, verify: bool = False) -> None:
        super().__init__()
        self._gather = GatherStaged(context)
        self._lay_out, self._assemble = _LayOut(context, fixed, verify), _Assemble(context, verify)

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        laid = (
            staged | self._gather | "LayOut" >> beam.ParDo(self._lay_out).with_outputs("draft", main="plans")
        )
        shards = laid.plans | Spread() | "Assemble" >> beam.ParDo(self._assemble)
        return (laid.draft, shards) | beam.Flatten()


class _LayOut(JobFn):
    def __init__(self, context: JobContext, fixed: _Fixed | None, verify: bool) -> None:
        super().__init__(context)
        self._fixed, self._verify = fixed, verify

    def handle(self, element: Any) -> Iterator[Any]:
        outline, branches = self._fixed or (self.plan.outline, self.plan.assembled)
        made, plans = draft(*parts_in(element, branches), outline, self.context)
        yield beam.pvalue.TaggedOutput("draft", made)
        shards = ((plan, made.folder) for plan in plans)
        if monitor := self.monitor:
            monitor.deal("shards", *one_by_one(partial(ShardAssembler, self.context, self._verify), shards))
        yield from self.each_worker() if monitor else enumerate(shards)


class _Assemble(JobFn):
    def __init__(self, context: JobContext, verify: bool) -> None:
        super().__init__(context)
        self._assembler = ShardAssembler(context, verify)

    def handle(self, element: Any) -> Iterable[Shard]:
        return self.monitor.results("shards") if self.monitor else self._assembler.take(iter([element]))


class CommitManifest(beam.PTransform):
    """Publishes the dataset, calls `then` with its manifest or, if there is none to publish, None, and gives its path.

    This is a step of the pipeline because a launcher may exit as soon as the job is submitted.
    """

    def __init__(self, claim: Claim, context: JobContext, then: Callable[[Any], None] | None = None) -> None:
        super().__init__()
        self._commit = _Commit(context, claim, then)

    def expand(self, assembled: beam.PCollection) -> beam.PCollection:
        return assembled | Together() | beam.ParDo(self._commit)


class _Commit(JobFn):
    def __init__(self, context: JobContext, claim: Claim, then: Callable[[Any], None] | None) -> None:
        super().__init__(context)
        self._claim, self._then = claim, then

    def check_owner(self) -> None:
        """The commit does that itself, because a second attempt may find all done and the marker gone."""

    def handle(self, element: Any) -> Iterator[str]:
        parts = list(element[1])
        made, manifest = next((part for part in parts if isinstance(part, Draft)), None), None
        if made:
            manifest = made.with_shards(part for part in parts if isinstance(part, Shard))
            commit(manifest, made.folder, self.context, self._claim)
        else:
            self.context.scratch.clear()
        if self._then:
            self._then(manifest)
        self.context.scratch.release()
        yield self.context.output
