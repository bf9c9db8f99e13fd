"""What every format of rows has in common: it cuts a file into runs, and reads a run as Arrow columns."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.dataset.chunks import Guesses
from tfshard.core.records.batch import Reject
from tfshard.core.sources.tables import cells
from tfshard.core.sources.tables.column_types import Kind
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.storage import File

_SHOWN_CHARACTERS = 60


@dataclass(frozen=True)
class Run:
    """Some whole rows of a file.

    Attributes:
        start: Where it lies: a byte offset, a row group or a row. With `length`, only its format reads it.
        number: The line or row that it starts with.
        share: Its part of the file's size.
        layout: What its format found out about the file.
        data: Its content, where the planner had to read that anyway.
        seekable: It can be read again from the file, so `data` does not travel to other machines.
    """

    file: File
    start: int
    length: int
    number: int
    share: int
    layout: Any = None
    data: Any = field(default=None, repr=False, compare=False)
    seekable: bool = True

    @property
    def held_bytes(self) -> int:
        return 0 if self.seekable else self.length

    def __getstate__(self) -> dict[str, Any]:
        data = None if self.seekable else self.data
        if isinstance(data, pa.Table):
            # A slice would be pickled with the whole of its buffers.
            data = data.take(np.arange(len(data)))
        return vars(self) | {"data": bytes(data) if isinstance(data, memoryview) else data}


@dataclass(frozen=True)
class Wanted:
    """Which columns to read, and as what.

    Attributes:
        loose: These come as their kind, or else as text, and are never widened.
        closed: Columns that `kinds` lacks are skipped too.
        new: The kind that a column which `kinds` lacks starts from.
    """

    kinds: Mapping[str, Kind] = field(default_factory=dict)
    loose: frozenset[str] = frozenset()
    skipped: frozenset[str] = frozenset()
    closed: bool = False
    new: Kind = "empty"

    def kind(self, name: str) -> Kind | None:
        """None for a column that is not read."""
        return None if name in self.skipped else self.kinds.get(name, None if self.closed else self.new)


@dataclass(frozen=True)
class Widening:
    """A column needs a wider kind than was wanted, because of this value."""

    kind: Kind
    number: int
    value: Any


@dataclass
class Rows:
    """A run as it was read. Every row of the run is in `numbers` or in `rejects`.

    Attributes:
        hashed_as: What decides a row's split in place of a column that has JSON numbers as text: the column with
            each number in its shortest form. For numbers with marks between thousands, it is their text. A row
            keeps its split in every release.
    """

    columns: dict[str, pa.Array]
    numbers: NDArray[np.int64]
    rejects: list[Reject] = field(default_factory=list)
    widenings: dict[str, Widening] = field(default_factory=dict)
    repairs: Counter[str] = field(default_factory=Counter)
    warnings: tuple[str, ...] = ()
    style: cells.Style = field(default_factory=cells.Style)
    hashed_as: dict[str, pa.Array] = field(default_factory=dict)

    @property
    def count(self) -> int:
        return len(self.numbers) + len(self.rejects)

    @property
    def table(self) -> pa.Table:
        return pa.table(self.columns or {"": pa.nulls(len(self.numbers))})

    def reject(self, failures: Mapping[int, tuple[str, str]]) -> None:
        """Takes out the rows at some positions, each with its reason and detail."""
        if failures:
            self.rejects += [Reject(0, int(self.numbers[at]), *why) for at, why in failures.items()]
            kept = np.delete(np.arange(len(self.numbers)), list(failures))
            self.columns = {name: column.take(kept) for name, column in self.columns.items()}
            self.hashed_as = {name: column.take(kept) for name, column in self.hashed_as.items()}
            self.numbers = self.numbers[kept]

    def first(self, count: int) -> "Rows":
        if count >= self.count:
            return self
        refused = [reject.number or 0 for reject in self.rejects]
        stop = np.sort(np.concatenate([self.numbers, refused]))[count]
        kept = int(np.searchsorted(self.numbers, stop))
        return replace(
            self,
            columns={name: column[:kept] for name, column in self.columns.items()},
            hashed_as={name: column[:kept] for name, column in self.hashed_as.items()},
            numbers=self.numbers[:kept],
            rejects=[reject for reject in self.rejects if reject.number < stop],
        )

    def widen(self, name: str, kind: Kind, needed: Kind) -> None:
        """For a column whose kind the format fixes."""
        if kind != needed:
            self.widenings[name] = Widening(needed, int(self.numbers[0]) if len(self.numbers) else 1, None)

    def read_cells(
        self, name: str, texts: pa.Array, kind: Kind, numbers: NDArray[np.int64] | None = None
    ) -> pa.Array:
        """Text cells as `kind`, or as the wider kind that they need. `numbers` has the line of each."""
        if kind == "text":
            return texts
        needed, cause = cells.widened(texts, kind, self.style)
        if needed != kind:
            number = (self.numbers if numbers is None else numbers)[cause]
            self.widenings[name] = Widening(needed, int(number), texts[cause].as_py())
        values, classes = cells.read_as(texts, needed, self.style)
        self.repairs[cells.MARKERS_READ] += int(np.count_nonzero(classes == cells.MARKER))
        return values


@dataclass(frozen=True)
class Format(ABC):
    """One way to keep rows in files.

    Attributes:
        typed: Its values have types of their own, and are not just text.
        sparse: Each row names its own columns.
        prose: Text that it gives is text on purpose, and no number in disguise.
        enterable: A plain file can be entered at any offset, to `guess` its runs.
    """

    typed: ClassVar[bool] = False
    sparse: ClassVar[bool] = False
    prose: ClassVar[bool] = True
    enterable: ClassVar[bool] = False

    options: TableOptions

    @property
    def unit(self) -> str:
        """What the numbers of its rows count."""
        return "line"

    @abstractmethod
    def runs(self, file: File) -> Iterator[Run]:
        """At least one, cut by the file alone. Their shares add up to its size."""

    @abstractmethod
    def probes(self, file: File, size: int) -> Iterator[Run]:
        """About `size` bytes of rows, from across the file where it can be entered in the middle."""

    @abstractmethod
    def read(self, run: Run, wanted: Wanted) -> Iterator[Rows]:
        """The rows of a run, a bounded amount at a time."""

    def guess(self, file: File, start: int, stop: int) -> Guesses:
        """The runs that probably begin between two offsets."""
        return {}

    def chained(self, file: File, guesses: Guesses) -> Iterator[Run]:
        """The same as `runs`, without reading those that were guessed."""
        return self.runs(file)

    def parts(self, run: Run, wanted: Wanted) -> Iterator[Run]:
        """Runs that carry its rows to other workers, if it is too long for one."""
        yield run

    def count(self, run: Run) -> int:
        return sum(rows.count for rows in self.read(run, Wanted(closed=True)))

    def notes(self, run: Run) -> list[str]:
        """What was detected, for the summary."""
        return []

    def schema_of(self, file: File) -> pa.Schema | None:
        """With its metadata, where the file has any."""
        return None

    def following(self, run: Run) -> "Format":
        """This format, for a source whose first file starts with `run`."""
        return self

    def for_workers(self) -> "Format":
        """Without whatever only the planner needs."""
        return self


def shown(value: Any) -> str:
    text = str(value)
    text = text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "..."
    return '"' + "".join(each if each.isprintable() else repr(each)[1:-1] for each in text) + '"'
