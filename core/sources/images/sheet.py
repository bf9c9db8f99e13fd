"""Columns of values, some of them images or their paths: what lists, Parquet files and arrays all become."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tfshard.core.base.errors import Rejected, UsageError, nearest

_SAMPLE_ROWS = 32


@dataclass
class Sheet:
    """Attributes:
    name: That of its file, with no absolute path.
    path: What a reject calls it.
    folder: Where its relative paths start.
    columns: Python values. An image that the sheet itself holds is a `Part`.
    numbers: The line or row of each, from 1.
    spelled: A text file's cells as they are written, where `columns` has them as numbers.
    class_names: For a column of class numbers, the names that the file gives them.
    rejects: The rows that could not be read, by number.
    hashed_as: What decides a row's split in place of a column that has JSON numbers as they are written.
    """

    name: str
    path: str
    folder: str
    split: str | None
    columns: dict[str, Sequence[Any]]
    numbers: Sequence[int]
    unit: str = "row"
    spelled: dict[str, Sequence[Any]] = field(default_factory=dict)
    class_names: dict[str, list[str]] = field(default_factory=dict)
    rejects: list[tuple[int | None, Rejected]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    hashed_as: dict[str, Sequence[Any]] = field(default_factory=dict)

    def written(self, column: str) -> Sequence[Any]:
        """For names, where 1.10 is not 1.1."""
        return self.spelled.get(column, self.columns[column])

    def sample(self, column: str) -> list[Any]:
        """A few cells that are not empty, from all over the column."""
        cells = [cell for cell in self.written(column) if not is_empty(cell)]
        return cells[:: len(cells) // _SAMPLE_ROWS + 1]

    def require(self, column: str, flag: str) -> None:
        if column not in self.columns:
            raise UsageError(
                f'{flag}: {self.path} has no column "{column}", only {", ".join(self.columns)}.'
                f"{nearest(column, self.columns)}"
            )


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
