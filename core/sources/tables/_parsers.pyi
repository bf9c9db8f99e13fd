from typing import Any

import numpy as np
from numpy.typing import NDArray

def cut(data: Any, target: int, final: bool, dialect: Any) -> tuple[int, int]:
    """The end of the first row that reaches `target`, or -1 if that takes more data; and the lines before it."""

def first_invalid(data: Any) -> int:
    """The offset of the first byte that is not UTF-8, or the length."""

def first_rows(data: Any, dialect: Any, count: int) -> list[tuple[list[str], int, int, int, int, bool, bool]]:
    """Rows of any width: cells, start, end, lines, quoted cells, whether blank, whether broken."""

def parse(
    data: Any, dialect: Any, style: Any, kinds: list[int], line: int
) -> tuple[list[tuple[list[Any], int, int] | None], NDArray[np.int64], list[tuple[int, int, int]], int]:
    """Columns, each row's line, faults (line, cause, cells), and the number of blank rows.

    A column is its Arrow buffers and its counts of values and of markers; None if a cell is not of its kind.
    """

def parse_flat_objects(
    data: Any, names: list[bytes], kinds: list[int]
) -> tuple[int, list[tuple[list[Any], int]]] | None:
    """The count of lines, and each column's Arrow buffers and count of values. None as objects.h says."""

def split_lines(data: Any, lone_cr: bool) -> tuple[NDArray[np.int32], NDArray[np.uint8], NDArray[np.bool_]]:
    """Offsets and text without the line ends, and which lines are UTF-8. The others are left empty."""

def read_cells(
    offsets: NDArray[np.int32], data: Any, style: Any, kind: int
) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
    """Each cell's class, and unless `kind` is TEXT the 8 bytes of its value as that kind."""

def class_of(cell: str, style: Any) -> int: ...

class JsonItems:
    """Rewrites a JSON array, or objects one after another, to one item a line, in blocks cut anywhere."""

    def __init__(self, array: bool) -> None: ...
    @property
    def closed(self) -> bool: ...
    def rewrite(self, data: Any) -> bytes: ...
