"""The records that a built-in decoder has made of one input, on their way from its process to a batch."""

import pickle
import tempfile
from collections.abc import Iterator
from typing import Any

from tfshard.core.base.errors import Rejected
from tfshard.core.base.units import size_text
from tfshard.core.media.notes import Notes
from tfshard.core.steps.processes.channel import WithFile

PART_BYTES = 32_000_000
_MOST_TOGETHER = 1_000_000_000

_Record = dict[str, Any]


class Decoded(WithFile):
    """Many records wait in a temporary file, so that none is stored before all of their input has proved sound.

    Attributes:
        steps_done: How many of the recipe's first steps they have been through.
        nbytes: About what they all take in memory.
    """

    def __init__(self, notes: Notes, *, together: bool, folder: str | None = None) -> None:
        """`together`: they must make one batch, because something later may drop or reject only some of them."""
        self.notes, self.steps_done, self.nbytes = notes, 0, 0
        self._together, self._folder = together, folder
        self._records: list[_Record] = []
        self._written = self._held = 0

    def add(self, record: _Record) -> None:
        size = bytes_of(record)
        if self._together and self.nbytes + size > _MOST_TOGETHER:
            raise Rejected(
                "too large for the later steps",
                f"its records take more than {size_text(_MOST_TOGETHER)}; make them smaller or fewer, or convert "
                "first and then run your step, --where or --dedupe on the dataset",
            )
        if not self._together and self._records and self._held + size > PART_BYTES:
            self.file = self.file or tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            pickle.dump(self._records, self.file, pickle.HIGHEST_PROTOCOL)
            self._records, self._held, self._written = [], 0, self._written + 1
        self._records.append(record)
        self._held, self.nbytes = self._held + size, self.nbytes + size

    def parts(self) -> Iterator[list[_Record]]:
        """At least one. They can be had only once."""
        if self.file:
            with self.file as file:
                file.seek(0)
                yield from (pickle.load(file) for _ in range(self._written))
        records, self._records = self._records, []
        yield records


def bytes_of(value: Any) -> int:
    """Roughly what a record or one of its values holds in memory."""
    if isinstance(value, bytes | str):
        return len(value)
    if isinstance(value, dict):
        return sum(map(bytes_of, value.values()))
    if isinstance(value, list | tuple):
        # A number in a list is an object of about 32 bytes.
        return 32 * len(value) + (
            0 if not value or isinstance(value[0], int | float) else sum(map(bytes_of, value))
        )
    return getattr(value, "decoded_bytes", None) or getattr(value, "nbytes", 0)
