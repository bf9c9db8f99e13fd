"""A shard's way from its plan to a file that has been checked."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from tfshard.core.base.errors import DataError
from tfshard.core.dataset import assembly
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.layout import ShardPlan
from tfshard.core.dataset.manifest import Shard
from tfshard.core.index.stage import Sink
from tfshard.core.reading.collection import shard_file
from tfshard.core.reading.verifying import verify_file


@dataclass(frozen=True)
class ShardAssembler(Sink):
    """Takes each plan with the draft's folder. With `verify`, it reads each shard back."""

    context: JobContext
    verify: bool

    def take(self, items: Iterator[tuple[ShardPlan, str]]) -> list[Shard]:
        return [self._assembled(*item) for item in items]

    def _assembled(self, plan: ShardPlan, folder: str) -> Shard:
        context = self.context
        context.scratch.check()
        shard = assembly.assemble(plan, folder, context)
        assembled = replace(shard, path=context.scratch.signed(shard.path))
        file = shard_file(folder, assembled, context.sharding.compression)
        if self.verify and (problems := verify_file(file)):
            raise DataError(f"{problems[0]} Nothing was published. Delete {folder}, and run again.")
        return shard
