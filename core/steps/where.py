"""--where: a condition in SQL, which DuckDB works out on a batch's columns."""

import json
import re
import threading
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.records.from_dicts import table_of
from tfshard.core.steps.step import Step

_ROW = "__row__"
_UNREPEATABLE = re.compile(r"random|uuid|^now$|^today$|current_|^transaction_|^setseed$|^sleep")
# It reads no file and downloads nothing, and a time means the same on every machine.
_SETTINGS = {
    "threads": 1,
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}
_LISTED = 30
_local = threading.local()


@dataclass(frozen=True)
class Where(Step):
    """As in SQL, a record stays only if the condition is true, which it is not of a missing value.

    Attributes:
        names: Those that the expression mentions, in lower case.
        optional: Features that a batch of pictures may lack altogether.
    """

    name: ClassVar[str] = "where"

    expression: str
    names: frozenset[str]
    optional: frozenset[str] = frozenset()

    @classmethod
    def of(cls, expression: str, optional: Collection[str] = ()) -> "Where":
        import duckdb

        try:
            duckdb.SQLExpression(expression)
            ((text,),) = (
                _connection().execute("SELECT json_serialize_sql(?)", [f"SELECT {expression}"]).fetchall()
            )
        except duckdb.Error as error:
            raise UsageError(
                f"--where is not a condition in SQL: {_cause(error)}. One looks like \"fare > 0 AND city = 'Oslo'\"."
            ) from None
        nodes = list(_nodes(json.loads(text)))
        for node in nodes:
            if node.get("class") == "SUBQUERY" or _UNREPEATABLE.search(node.get("function_name", "")):
                raise UsageError(
                    f"--where cannot use {node.get('function_name', 'a subquery')}: a record alone must decide "
                    "whether it stays, and the same in every run. For a random share, use --split."
                )
        names = frozenset(
            node["column_names"][0].lower() for node in nodes if node.get("class") == "COLUMN_REF"
        )
        return cls(expression, names, frozenset(optional))

    def among(self, features: Collection[str]) -> list[str]:
        """Those that it looks at."""
        return [name for name in features if name.lower() in self.names]

    def apply(self, batch: Batch) -> Batch:
        if not isinstance(batch.data, list):
            known = batch.originals.features if batch.originals else batch.data.column_names
            return batch.keeping(self.rows_in(batch.data, known))
        records = list(map(_as_stored, batch.data))
        known = sorted({name for record in records for name in record} | self.optional)
        names = self.among(known)
        table = table_of([{name: record.get(name) for name in names} for record in records])
        return batch.keeping(self.rows_in(table, known))

    def rows_in(self, table: pa.Table, known: Collection[str]) -> np.ndarray:
        import duckdb

        columns = {name: table[name] for name in self.among(table.column_names)}
        given = _Stream(pa.table({**columns, _ROW: np.arange(table.num_rows)}))
        try:
            rows = _connection().from_arrow(given).filter(duckdb.SQLExpression(self.expression)).project(_ROW)
            return np.sort(np.asarray(rows.fetchnumpy()[_ROW], np.int64))
        except duckdb.BinderException as error:
            raise UsageError(self._unbound(error, known)) from None
        except duckdb.Error as error:
            raise DataError(f"--where fails on a record: {_cause(error)}. Mend the condition.") from None

    def _unbound(self, error: Exception, known: Collection[str]) -> str:
        missing = re.search(r'Referenced column "(.+?)"', str(error))
        if not missing:
            return f"--where does not fit the records: {_cause(error)}."
        listed = ", ".join(list(known)[:_LISTED]) + ", ..." * (len(known) > _LISTED)
        return (
            f"--where names {missing[1]}, and there is no such feature.{nearest(missing[1], known)} Put text in "
            f"single quotes, and a name with a slash or a space in double quotes. There are: {listed}."
        )


@dataclass(frozen=True)
class _Stream:
    """Given a table itself, DuckDB would have Arrow do some of the comparing, by other rules."""

    table: pa.Table

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self.table.__arrow_c_stream__()


def _as_stored(record: Record) -> Record:
    """With what is known of each picture in its place, under the names that it will be stored with."""
    plain = {}
    for key, value in record.items():
        if not isinstance(value, Picture):
            plain[key] = value
            continue
        facts: dict[str, Any] = {"height": value.height, "width": value.width, "channels": value.channels}
        facts["format"] = value.file.header.format if value.file else "raw"
        if value.objects is not None:
            boxes = value.objects.without_masks().features(value.size)
            facts |= {f"object/{name}": values for name, values in boxes.items()}
        plain |= {f"{key}/{name}": fact for name, fact in facts.items()}
    return plain


def _connection() -> Any:
    import duckdb

    if not hasattr(_local, "connection"):
        connection = duckdb.connect(config=dict(_SETTINGS))
        connection.execute("SET TimeZone = 'UTC'").fetchall()
        _local.connection = connection
    return _local.connection


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    if isinstance(tree, dict):
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _cause(error: Exception) -> str:
    return re.sub(r"^[\w ]+ Error: ", "", str(error).splitlines()[0]).rstrip(".!")
