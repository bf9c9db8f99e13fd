"""What every format of export has in common."""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected
from tfshard.core.base.hashing import Hashes
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.reading.columns import typed_columns
from tfshard.core.reading.description import Description
from tfshard.core.reading.parsing import to_arrow
from tfshard.core.reading.portions import Run
from tfshard.core.reading.stream import Damaged

_LISTED = 10


@dataclass(frozen=True)
class Done:
    """What a task has written. `noted` is for the format's `finish`."""

    task: Task
    records: int
    noted: Any = None


@dataclass(frozen=True)
class Exporter:
    """It pickles. A task may be written twice, and then gives the same files.

    Attributes:
        name: That of the output's folder.
        splits: Those that have records.
        described: Exactly, and not from a sample.
        repeated: The sorted hashes, of those that `claims` gives, that more than one record has.
    """

    large_files: ClassVar[bool] = True

    name: str
    splits: tuple[str, ...]
    described: Description
    repeated: Hashes = field(default_factory=lambda: np.empty(0, np.uint64))

    def check(self) -> None:
        """Raises UsageError if the format cannot hold such records."""

    def claims(self, task: Task) -> Iterator[Hashes]:
        """Hashes of the file names and ids that its records want for themselves."""
        return iter(())

    def write(self, task: Task, folder: str, spare: str) -> Iterator[int | Any]:
        """Gives the number of records of each run that is done, and at last perhaps something for `finish`.

        `spare` is a folder for files that only `finish` reads.
        """
        raise NotImplementedError

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        """Writes the files that describe all the others. The tasks are in order."""

    def warnings(self) -> list[str]:
        return []

    def way_back(self) -> list[str]:
        """The flags with which `convert` makes the same records of the export."""
        return ["--label", self.described.label] if self.described.label else []

    def columns(self, run: Run, names: Collection[str]) -> pa.Table:
        with naming(run):
            return typed_columns(to_arrow(run.records, names), self.described.features, names)


def left_out(names: Sequence[str], format: str) -> list[str]:
    listed = ", ".join(names[:_LISTED]) + ", ..." * (len(names) > _LISTED)
    return [f"--to {format} has no place for {listed}. --to parquet keeps every feature."] * bool(names)


@contextlib.contextmanager
def naming(run: Run, at: int | None = None) -> Iterator[None]:
    """Says where a record is that cannot be exported."""
    try:
        yield
    except Damaged:
        raise
    except (Rejected, DataError, pa.ArrowInvalid) as error:
        which = f"record {run.first + at:,}" if at is not None else f"among the records from {run.first:,} on"
        raise DataError(
            f"{run.file.path}, {which}: {str(error).rstrip('.')}. Nothing was exported. "
            "Leave such records out first, with tfshard reshard --where or tfshard convert."
        ) from None
