"""What every step of a job knows about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from tfshard.core import storage
from tfshard.core.base.run_options import RunOptions
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.dataset.scratch import Scratch


@dataclass(frozen=True)
class JobContext:
    """Small enough to travel inside each DoFn.

    Attributes:
        scratch: Its temporary files, and the dataset's folder.
        seed: Seeds the shuffle of records.
        ledger: Note which ref each record came from, so that a later night can drop it.
        monitor: Names the `Monitor` of a job whose workers are threads of the process that started it.
        attempt: Tells apart what two plans hand to the workers.
        payers: Variables of the launcher that a cluster's workers need too.
    """

    scratch: Scratch
    sharding: ShardOptions = field(default_factory=ShardOptions)
    run: RunOptions = field(default_factory=RunOptions)
    seed: int = 0
    ledger: bool = False
    monitor: str | None = None
    attempt: str = ""
    payers: Mapping[str, str] = field(default_factory=storage.who_pays)

    @property
    def output(self) -> str:
        return self.scratch.output
