"""One schema for tables that come one after another, and whose columns may appear or widen on the way."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence

import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.records.nested import Lists, decoded, is_list, whole

_Key = tuple[str, int]
"""A column's name, and how many columns before it have that name too."""


class CommonSchema:
    """The narrowest schema that holds every table added so far.

    With `mixed_as_text`, a column that has numbers in one table and words in another is text, and no error.
    """

    def __init__(self, *, mixed_as_text: bool) -> None:
        self._mixed_as_text = mixed_as_text
        self._types: dict[_Key, pa.DataType] = {}
        self._declared: dict[_Key, pa.DataType] = {}
        self._metadata: dict[bytes, bytes] | None = None
        self._rows = 0

    def add(self, table: pa.Table) -> None:
        self._metadata = self._metadata or table.schema.metadata
        for key, column in zip(_keys(table.schema), table.columns, strict=True):
            known = self._types.setdefault(key, pa.null())
            self._declared[key] = column.type
            if known == column.type:
                continue
            try:
                self._types[key] = self._wider(known, _type_of_values(whole(column)))
            except pa.ArrowException:
                raise DataError(
                    f'feature "{key[0]}" holds {known} up to row {self._rows:,} and {column.type} after it, which '
                    "one feature cannot store. Give it numbers, text, bytes, or lists of one of those."
                ) from None
        self._rows += len(table)

    @property
    def schema(self) -> pa.Schema:
        fields = []
        for key, kind in self._types.items():
            leaf = kind
            while is_list(leaf):
                leaf = _inner(leaf)
            # A column that never had a value keeps the type that it was declared with.
            with contextlib.suppress(pa.ArrowException):
                kind = self._wider(kind, self._declared[key]) if pa.types.is_null(leaf) else kind
            fields.append((key[0], kind))
        return pa.schema(fields, self._metadata)

    def _wider(self, one: pa.DataType, other: pa.DataType) -> pa.DataType:
        if one == other or pa.types.is_null(other):
            return one
        if pa.types.is_null(one):
            return other
        one, other = _plain(one), _plain(other)
        if is_list(one) or is_list(other):
            return pa.large_list(self._wider(_inner(one), _inner(other)))
        if pa.types.is_struct(one) and pa.types.is_struct(other):
            fields = {field.name: field.type for field in one}
            for field in other:
                fields[field.name] = self._wider(fields.get(field.name, pa.null()), field.type)
            return pa.struct(fields)
        if pa.types.is_timestamp(one) and pa.types.is_timestamp(other):
            # A zone only says how an instant is shown, and an offset changes twice a year.
            other = pa.timestamp(other.unit, one.tz)
        for flag, number in ((one, other), (other, one)):
            if pa.types.is_boolean(flag) and (pa.types.is_integer(number) or pa.types.is_floating(number)):
                return number
        try:
            schemas = [pa.schema([("", kind)]) for kind in (one, other)]
            return pa.unify_schemas(schemas, promote_options="permissive")[0].type
        except pa.ArrowException:
            if not self._mixed_as_text or one.num_fields or other.num_fields:
                raise
        return pa.large_binary() if "binary" in f"{one}{other}" else pa.large_string()


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """`table` in a schema that it was added to."""
    if table.schema == schema:
        return table.replace_schema_metadata(schema.metadata)
    own = dict(zip(_keys(table.schema), table.columns, strict=True))
    columns = []
    for key, kind in zip(_keys(schema), schema.types, strict=True):
        try:
            columns.append(_cast(whole(own[key]), kind) if key in own else pa.nulls(len(table), kind))
        except pa.ArrowException as error:
            raise DataError(
                f'feature "{key[0]}" holds both {own[key].type} and {kind}, and a value would change ({error}). '
                "Give it the same type throughout."
            ) from None
    return pa.Table.from_arrays(columns, schema=schema)


def concatenated(tables: Sequence[pa.Table]) -> pa.Table:
    if any(table.schema != tables[0].schema for table in tables):
        common = CommonSchema(mixed_as_text=True)
        for table in tables:
            common.add(table)
        schema = common.schema
        tables = [conformed(table, schema) for table in tables]
    return pa.concat_tables(tables).combine_chunks()


def _keys(schema: pa.Schema) -> Iterator[_Key]:
    seen: Counter[str] = Counter()
    for name in schema.names:
        yield name, seen[name]
        seen[name] += 1


def _type_of_values(array: pa.Array) -> pa.DataType:
    """Without a value the type says nothing: pandas makes floats of a column of text that is all blank."""
    if array.null_count == len(array):
        return pa.null()
    if is_list(array.type):
        values = Lists.open(array)[1]
        if (inner := _type_of_values(values)) != values.type:
            return pa.large_list(inner)
    return array.type


def _plain(kind: pa.DataType) -> pa.DataType:
    return decoded(pa.nulls(0, kind)).type


def _inner(kind: pa.DataType) -> pa.DataType:
    """A single value among lists counts as a list of one."""
    return Lists.open(pa.nulls(0, kind))[1].type if is_list(kind) else kind


def _cast(array: pa.Array, kind: pa.DataType) -> pa.Array:
    if array.type == kind:
        return array
    if array.null_count == len(array):
        return pa.nulls(len(array), kind)
    array = decoded(array)
    if is_list(kind):
        if is_list(array.type):
            lists, values = Lists.open(array)
            return lists.around(_cast(values, _inner(kind))).cast(kind)
        offsets = pa.array(range(len(array) + 1), pa.int64())
        return pa.LargeListArray.from_arrays(offsets, _cast(array, _inner(kind)), mask=array.is_null())
    if pa.types.is_struct(kind):
        own = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
        children = [_cast(own.get(field.name, pa.nulls(len(array))), field.type) for field in kind]
        return pa.StructArray.from_arrays(children, fields=list(kind), mask=array.is_null())
    if "binary" in str(kind) and "binary" not in str(array.type):
        array = array.cast(pa.large_string())
    return array.cast(kind)
