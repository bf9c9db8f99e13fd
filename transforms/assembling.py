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
from tfshard.core.dataset.manifest import Manifest, Shard
from tfshard.core.reading.collection import shard_file
from tfshard.core.reading.verifying import verify_file
from tfshard.transforms.base import JobFn, Spread, Together
from tfshard.transforms.gathering import GatherStaged, parts_in


class AssembleShards(beam.PTransform):
    """Gives the draft, and each shard once it is written.

    Args:
        branches: The branches that must be complete. None for batches that have no place, as in a user's pipeline.
        verify: Read each shard back.
    """

    def __init__(
        self, branches: Sequence[int] | None, outline: Outline, context: JobContext, verify: bool = False
    ) -> None:
        super().__init__()
        self._gather = GatherStaged(context)
        self._lay_out, self._assemble = _LayOut(context, branches, outline), _Assemble(context, verify)

    def expand(self, staged: beam.PCollection) -> beam.PCollection:
        laid = (
            staged | self._gather | "LayOut" >> beam.ParDo(self._lay_out).with_outputs("draft", main="plans")
        )
        shards = laid.plans | Spread() | "Assemble" >> beam.ParDo(self._assemble)
        return (laid.draft, shards) | beam.Flatten()


class _LayOut(JobFn):
    def __init__(self, context: JobContext, branches: Sequence[int] | None, outline: Outline) -> None:
        super().__init__(context)
        self._branches, self._outline = branches, outline

    def handle(self, element: Any) -> Iterator[Any]:
        parts, branches = parts_in(element, self._branches)
        made, plans = draft(parts, branches, self._outline, self.context)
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
    """Publishes the dataset, calls `then` with its manifest, and gives its path.

    This is a step of the pipeline because a launcher may exit as soon as the job is submitted.
    """

    def __init__(
        self, claim: Claim, context: JobContext, then: Callable[[Manifest], None] | None = None
    ) -> None:
        super().__init__()
        self._commit = _Commit(context, claim, then)

    def expand(self, assembled: beam.PCollection) -> beam.PCollection:
        return assembled | Together() | beam.ParDo(self._commit)


class _Commit(JobFn):
    def __init__(self, context: JobContext, claim: Claim, then: Callable[[Manifest], None] | None) -> None:
        super().__init__(context)
        self._claim, self._then = claim, then

    def check_owner(self) -> None:
        """The commit does that itself, because a second attempt may find all done and the marker gone."""

    def handle(self, element: Any) -> Iterator[str]:
        parts = list(element[1])
        made = next(part for part in parts if isinstance(part, Draft))
        manifest = made.with_shards(part for part in parts if isinstance(part, Shard))
        commit(manifest, made.folder, self.context, self._claim)
        if self._then:
            self._then(manifest)
        self.context.scratch.release()
        yield self.context.output
