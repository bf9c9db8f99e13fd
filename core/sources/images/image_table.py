"""Columns of values, some of them images or their paths: what lists, Parquet files and arrays all become."""

import heapq
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.records.batch import Reject
from tfshard.core.sources.tables import whole
from tfshard.core.storage.parts import Held

_SAMPLED_CELLS = 32
# A table that is no longer is its own sample. Many tables share four times as many rows.
_SAMPLED_ROWS = 1024


@dataclass
class ImageTable:
    """A table, a batch of its rows, or a sample of them.

    Attributes:
        source: Its place among the tables of the job.
        name: That of its file, with no absolute path.
        path: What a reject calls it.
        folder: Where its relative paths start.
        columns: Python values. An image that the table itself holds is a `Part`.
        numbers: The line or row of each, from 1.
        spelled: A text file's cells as they are written, where `columns` has them as numbers.
        class_names: For a column of class numbers, the names that the file gives them.
        rejects: The rows that could not be read.
        hashed_as: What decides a row's split in place of a column that has JSON numbers as they are written.
        in_folder: It was found in a folder of images, whose subfolders may be classes.
        any_files: Cells that hold a file's bytes and its path are inputs, though they are no images.
    """

    name: str
    path: str
    folder: str
    split: str | None
    columns: dict[str, Sequence[Any]] = field(default_factory=dict)
    numbers: Sequence[int] = ()
    source: int = 0
    unit: str = "row"
    spelled: dict[str, Sequence[Any]] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    rejects: list[Reject] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hashed_as: dict[str, Sequence[Any]] = field(default_factory=dict)
    in_folder: bool = False
    any_files: bool = False

    def written(self, column: str) -> Sequence[Any]:
        """For names, where 1.10 is not 1.1."""
        return self.spelled.get(column, self.columns[column])

    def sample(self, column: str) -> list[Any]:
        """A few cells that are not empty, from all over the column."""
        cells = [cell for cell in self.written(column) if not is_empty(cell)]
        return cells[:: len(cells) // _SAMPLED_CELLS + 1]

    def require(self, column: str, flag: str) -> None:
        if column not in self.columns:
            raise UsageError(
                f'{flag}: {self.path} has no column "{column}", only {", ".join(self.columns)}.'
                f"{nearest(column, self.columns)}"
            )

    def batches(self, start: int = 0, stop: int | None = None) -> Iterator["ImageTable"]:
        """At least one. Not for text files, which are read in batches."""
        for at in range(start, max(len(self.numbers[:stop]), 1), whole.BATCH_ROWS):
            rows = slice(at, at + whole.BATCH_ROWS)
            columns = {name: cells[rows] for name, cells in self.columns.items()}
            yield replace(self, columns=columns, numbers=self.numbers[rows])


class _Sample(NamedTuple):
    """Attributes:
    columns: Where each was first seen.
    filled: The first row that has a value, for each column. These rows are always kept.
    rows: The cells of each, as they were read and as they are written.
    """

    head: ImageTable
    most: int
    columns: dict[str, tuple[int, int]]
    filled: dict[str, int]
    rows: dict[int, dict[str, tuple[Any, Any]]]


def samples_of(batches: Flow[ImageTable], tables: Summary[int]) -> Summary[list[ImageTable]]:
    """Rows from all over each of so many tables, chosen by their numbers, with all of its columns."""
    merged = batches.map(_sampled, tables).summary(_merged)
    return merged.map(lambda samples: [_as_table(samples[source]) for source in sorted(samples)])


def _rank(number: int) -> int:
    """Multiples of the golden ratio are spread evenly, however many of them are taken."""
    return number * 0x9E3779B9 & 0xFFFFFFFF


def _sampled(batch: ImageTable, tables: int) -> Iterator[dict[int, _Sample]]:
    numbers, most = batch.numbers, min(max(4 * _SAMPLED_ROWS // tables, _SAMPLED_CELLS), _SAMPLED_ROWS)
    firsts = {
        name: next((at for at, cell in enumerate(batch.written(name)) if not is_empty(cell)), None)
        for name in batch.columns
    }
    filled = {name: at for name, at in firsts.items() if at is not None}
    kept = {*sorted(range(len(numbers)), key=lambda at: _rank(numbers[at]))[:most], *filled.values()}
    rows: dict[int, dict[str, Any]] = {numbers[at]: {} for at in kept}
    for name, cells in batch.columns.items():
        written = batch.written(name)
        for at in kept:
            rows[numbers[at]][name] = (
                (Held.of(b""),) * 2 if type(cells[at]) is Held else (cells[at], written[at])
            )
    head = replace(batch, columns={}, numbers=(), spelled={}, rejects=[], hashed_as={})
    columns = {name: (numbers[0] if numbers else 0, at) for at, name in enumerate(batch.columns)}
    yield {
        batch.source: _Sample(head, most, columns, {name: numbers[at] for name, at in filled.items()}, rows)
    }


def _merged(parts: list[dict[int, _Sample]]) -> dict[int, _Sample]:
    def least(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
        return one | {name: min(value, one.get(name, value)) for name, value in other.items()}

    merged: dict[int, _Sample] = {}
    for source, new in (pair for part in parts for pair in part.items()):
        if (old := merged.setdefault(source, new)) is not new:
            rows, filled = old.rows | new.rows, least(old.filled, new.filled)
            rows = {at: rows[at] for at in (*heapq.nsmallest(old.most, rows, _rank), *filled.values())}
            merged[source] = old._replace(columns=least(old.columns, new.columns), filled=filled, rows=rows)
    return merged


def _as_table(sample: _Sample) -> ImageTable:
    table = replace(sample.head, columns={}, numbers=sorted(sample.rows), spelled={})
    for name in sorted(sample.columns, key=sample.columns.__getitem__):
        pairs = [sample.rows[number].get(name, (None, None)) for number in table.numbers]
        table.columns[name] = [cell for cell, _ in pairs]
        if any(isinstance(written, str) for _, written in pairs):
            table.spelled[name] = [written for _, written in pairs]
    return table


def is_empty(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or (isinstance(cell, float) and cell != cell)


def text_of(cell: Any) -> str:
    """A cell as a name. pandas turns whole numbers into floats once one of them is missing."""
    if isinstance(cell, bool) or (isinstance(cell, float) and cell.is_integer()):
        return str(int(cell))
    return (cell.decode("utf-8", "backslashreplace") if isinstance(cell, bytes) else str(cell)).strip()


def words_of(name: str) -> list[str]:
    """`trainLabels` and `train_labels` are both train and label."""
    return [word.lower().removesuffix("s") for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)]
