"""What every step has in common."""

from dataclasses import dataclass
from typing import Any, ClassVar

from tfshard.core.base.settings import Settings
from tfshard.core.records.batch import Batch


@dataclass(frozen=True)
class Step(Settings):
    """A frozen, picklable value that turns one batch into another. Each runs in a DoFn of its own.

    A registered step gets the flag `--NAME`, which takes its first field when that has no default, and a
    flag `--NAME-FIELD` for each other field. The docstring's first line is its help.
    """

    name: ClassVar[str]

    def apply(self, batch: Batch) -> Batch:
        """Called from several threads at once. It must not change the batch that it is given."""
        raise NotImplementedError

    def start(self, workers: int) -> None:
        """Called by each worker before its first batch. `workers` is how many share this process."""

    def stop(self) -> None:
        """Called once for each `start`, also after a failure."""

    @property
    def repeatable(self) -> bool:
        """Whether `to_json` pins down the result, so that an earlier run's work can be reused."""
        return True

    def to_json(self) -> dict[str, Any]:
        return {"step": self.name, **self.recorded(defaults=True)}
