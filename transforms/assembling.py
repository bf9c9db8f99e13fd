"""The end of every job: lay out, assemble, commit."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import apache_beam as beam

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.assembly import assemble
from tfshard.core.dataset.commit import Claim, commit
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Draft, Outline, draft
from tfshard.core.dataset.manifest import Shard
from tfshard.core.reading.collection import shard_file
from tfshard.core.reading.verifying import verify_file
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
        self._lay_out, self._assemble = _LayOut(context, fixed), _Assemble(context, verify)

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        laid = (
            staged | self._gather | "LayOut" >> beam.ParDo(self._lay_out).with_outputs("draft", main="plans")
        )
        shards = laid.plans | Spread() | "Assemble" >> beam.ParDo(self._assemble)
        return (laid.draft, shards) | beam.Flatten()


class _LayOut(JobFn):
    def __init__(self, context: JobContext, fixed: _Fixed | None) -> None:
        super().__init__(context)
        self._fixed = fixed

    def handle(self, element: Any) -> Iterator[Any]:
        outline, branches = self._fixed or (self.plan.outline, self.plan.assembled)
        made, plans = draft(*parts_in(element, branches), outline, self.context)
        yield beam.pvalue.TaggedOutput("draft", made)
        yield from enumerate((plan, made.folder) for plan in plans)


class _Assemble(JobFn):
    def __init__(self, context: JobContext, verify: bool) -> None:
        super().__init__(context)
        self._verify = verify

    def handle(self, element: Any) -> Iterator[Shard]:
        plan, folder = element
        shard = assemble(plan, folder, self.context)
        assembled = replace(shard, path=self.context.scratch.signed(shard.path))
        file = shard_file(folder, assembled, self.context.sharding.compression)
        if self._verify and (problems := verify_file(file)):
            raise DataError(f"{problems[0]} Nothing was published. Delete {folder}, and run again.")
        yield shard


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
