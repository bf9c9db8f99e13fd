"""Gives the features of loose dicts one type each, whichever records happen to share a batch."""

import typing
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import pyarrow as pa

from tfshard.core.base.errors import DataError, Rejected, UsageError, nearest
from tfshard.core.base.features import Feature, merge_features
from tfshard.core.jobs.conversion import storable
from tfshard.core.jobs.dicts.batching import batch_of
from tfshard.core.reading.pixels import image_header
from tfshard.core.records.batch import Batch, Record

Schema = dict[str, tuple[str, bool]]
"""For each feature, the kind of its values (a key of `_ARROW`) and whether it is a list."""

_KINDS = {int: "int", bool: "int", float: "float", str: "str", bytes: "bytes"}
_ARROW = {"int": pa.int64(), "float": pa.float32(), "str": pa.large_string(), "bytes": pa.large_binary()}
_WIDER = {"int": "float", "str": "bytes"}


class Described(bytes):
    """Stored pixels that say what they hold, and go on doing so when their record is copied or pickled."""

    feature: Feature

    @classmethod
    def of(cls, data: bytes, feature: Feature) -> Self:
        described = cls(data)
        described.feature = feature
        return described


def parse_schema(given: Mapping[str, Any]) -> Schema:
    schema = {}
    for name, kind in given.items():
        listed = typing.get_origin(kind) is list
        item = typing.get_args(kind)[0] if listed else kind
        if not isinstance(item, type) or item not in _KINDS:
            raise UsageError(
                f'"{name}" cannot be of type {kind!r}. Use int, float, str, bytes, or list[...] of one.'
            )
        schema[name] = _KINDS[item], listed
    return schema


def schema_of(table: pa.Table) -> Schema:
    """Leaves out a feature whose lists are all empty."""
    found = {field.name: _form(field.type) for field in table.schema}
    return {name: (kind, listed) for name, (kind, listed) in found.items() if kind}


def merged(schemas: Iterable[Schema]) -> Schema:
    whole: Schema = {}
    for schema in schemas:
        for name, (kind, listed) in schema.items():
            known, known_listed = whole.get(name, (kind, listed))
            if known not in (kind, _WIDER.get(kind)) and kind != _WIDER.get(known):
                one, other = sorted((known, kind))
                raise DataError(
                    f'feature "{name}" holds {one} in some records and {other} in others. Convert its values to one '
                    "type, or declare it with schema= to have the other records rejected."
                )
            whole[name] = kind if kind == _WIDER.get(known) else known, listed or known_listed
    return whole


def tabled(records: Sequence[Any], schema: Schema | None) -> Batch:
    """The records as columns. With a schema, those that do not fit it are rejected."""
    batch = batch_of(records)
    if schema is None:
        return _columns(batch)
    # Whoever declares a float has accepted float32, and gets no warning about rounding.
    batch = batch.noting(
        declared={name: Feature("float") for name, (kind, _) in schema.items() if kind == "float"}
    )
    try:
        return conformed(_columns(batch), schema)
    except DataError:
        dicts = batch.records()
        unfit = _unfit(dicts, range(len(dicts)), schema)
        outcomes = (unfit.get(at) or [record] for at, record in enumerate(dicts))
        return conformed(_columns(batch.with_outcomes(outcomes)), schema)


def conformed(batch: Batch, schema: Schema) -> Batch:
    table: pa.Table = batch.data
    for name in table.column_names:
        column = _cast(name, table[name], schema)
        at = table.schema.get_field_index(name)
        table = table.remove_column(at) if column is None else table.set_column(at, name, column)
    return storable(batch.with_data(table))


def _columns(batch: Batch) -> Batch:
    dicts, owners = batch.records(), batch.owners
    batch = storable(batch)
    if len(batch) < len(dicts):
        record_of = dict(zip(owners.tolist(), dicts, strict=True))
        dicts = [record_of[owner] for owner in batch.owners.tolist()]
    table: pa.Table = batch.data
    declared = {}
    for name in set().union(*dicts):
        if name not in table.column_names:
            # Empty lists have no type of their own, and get the one that the feature has elsewhere.
            values = [record.get(name) for record in dicts]
            if all(value is None or (hasattr(value, "__len__") and not len(value)) for value in values):
                lists: list[Any] = [
                    None if value is None or isinstance(value, Mapping) else [] for value in values
                ]
                table = table.append_column(name, pa.array(lists, pa.large_list(pa.null())))
        elif _form(table[name].type) == ("bytes", False) and (feature := _pictures(name, dicts)):
            declared[name] = feature
    return replace(batch, data=table).noting(declared=declared)


def _pictures(name: str, dicts: Sequence[Record]) -> Feature | None:
    """What the values are, if every one is a picture."""
    found: dict[str, Feature] = {}
    for value in (record[name] for record in dicts if record.get(name) is not None):
        if isinstance(value, Described):
            one = {name: value.feature}
        elif isinstance(value, bytes) and (header := image_header(value)):
            one = {name: Feature("bytes", content="image", dtype=header.dtype, dims=header.dims)}
        else:
            return None
        found = merge_features(found, one) if found else one
    return found.get(name)


def _form(kind: pa.DataType) -> tuple[str, bool]:
    listed = pa.types.is_list(kind) or pa.types.is_large_list(kind)
    item = kind.value_type if listed else kind
    item = {pa.string(): pa.large_string(), pa.binary(): pa.large_binary()}.get(item, item)
    return next((name for name, known in _ARROW.items() if known == item), ""), listed


def _cast(name: str, column: pa.ChunkedArray, schema: Schema) -> pa.ChunkedArray | None:
    """None for a column with no value, whose type nothing tells."""
    kind, listed = _form(column.type)
    if name not in schema:
        if kind and not (name.endswith("/shape") and name.removesuffix("/shape") in schema):
            raise DataError(f'feature "{name}" is not in the schema.{nearest(name, schema)}')
        return column if kind else None
    wanted, wanted_list = schema[name]
    if not kind and not wanted_list:
        if column.null_count == len(column):
            return None
    elif (wanted_list or not listed) and kind == wanted:
        return column
    elif (wanted_list or not listed) and (
        not kind or wanted == _WIDER.get(kind) or (kind, wanted) == ("bytes", "str")
    ):
        # Whole numbers go through doubles, so that they are rounded, and counted, as decimals are.
        item = pa.float64() if wanted == "float" else _ARROW[wanted]
        try:
            return column.cast(pa.large_list(item) if listed else item)
        except pa.ArrowInvalid as error:
            raise DataError(f'feature "{name}" has a value that is no {wanted}: {error}.') from None
    raise DataError(
        f'feature "{name}" holds {_text(kind, listed)}, and the schema says {_text(wanted, wanted_list)}.'
    )


def _text(kind: str, listed: bool) -> str:
    return f"list[{kind}]" if listed else kind


def _unfit(dicts: Sequence[Record], span: range, schema: Schema) -> dict[int, Rejected]:
    """Halves the records until the guilty ones are alone, as trying each would cost a table for each."""
    try:
        conformed(_columns(batch_of(dicts[span.start : span.stop])), schema)
    except DataError as error:
        if len(span) == 1:
            return {span.start: Rejected("it does not fit the schema", str(error).rstrip("."))}
        half = len(span) // 2
        return _unfit(dicts, span[:half], schema) | _unfit(dicts, span[half:], schema)
    return {}
