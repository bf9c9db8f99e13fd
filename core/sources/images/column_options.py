"""--columns, --drop, --type and --rename, on the columns that are stored beside the images."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.features import Feature, Features
from tfshard.core.records.storable import FLOAT64
from tfshard.core.sources.images.image_table import ImageTable, is_empty, text_of
from tfshard.core.sources.tables.names import chosen
from tfshard.core.sources.tables.options import TableOptions

_DECLARED = {"float": Feature("float"), "float64": FLOAT64}


class ColumnOptions:
    """As in a table, options name a column as its file does, also where it is renamed.

    Attributes:
        stored_as: The feature's name for each column that is kept.
        kinds: Those that --type gives to columns.
        declared: The features that were given a type of decimals.
    """

    def __init__(self, options: TableOptions, columns: Sequence[str]) -> None:
        renamed = {chosen([old], columns, "--rename")[0]: new for old, new in options.rename}
        self.stored_as = {name: renamed.get(name, name) for name in kept_columns(options, columns)}
        if len(set(self.stored_as.values())) < len(self.stored_as):
            raise UsageError("--rename gives two columns one name. Choose another.")
        self.kinds = {name: kind for item, kind in options.type for name in chosen([item], columns, "--type")}
        for name, kind in self.kinds.items():
            if kind not in ("text", *_DECLARED):
                raise UsageError(
                    f"--type {name}={kind}: beside images, the kinds are text, float and float64."
                )
        self.declared: Features = {
            self.stored_as.get(name, name): _DECLARED[kind]
            for name, kind in self.kinds.items()
            if kind != "text"
        }

    def is_decimal(self, column: str) -> bool:
        return self.kinds.get(column) in _DECLARED

    def retyped(self, table: ImageTable) -> ImageTable:
        columns = dict(table.columns)
        for name in self.kinds.keys() & columns.keys():
            if self.kinds[name] == "text":
                columns[name] = [None if is_empty(cell) else text_of(cell) for cell in table.written(name)]
            else:
                cells = zip(table.numbers, columns[name], strict=True)
                columns[name] = [_decimal(cell, table, name, number) for number, cell in cells]
        return replace(table, columns=columns)

    def features(self, columns: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
        return {self.stored_as[name]: cells for name, cells in columns.items() if name in self.stored_as}


def kept_columns(options: TableOptions, columns: Sequence[str]) -> list[str]:
    dropped = set(chosen(options.drop, columns, "--drop"))
    kept = set(chosen(options.columns, columns, "--columns") or columns)
    return [name for name in columns if name in kept and name not in dropped]


def _decimal(cell: Any, table: ImageTable, column: str, number: int) -> Any:
    if isinstance(cell, list | np.ndarray | pa.Array):
        return [_decimal(each, table, column, number) for each in cell]
    try:
        return None if is_empty(cell) else float(cell)
    except (TypeError, ValueError):
        raise DataError(
            f'{table.path}, {table.unit} {number}, column "{column}": {cell!r} is not a number. '
            "Mend it, or leave out --type."
        ) from None
