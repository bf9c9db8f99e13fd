"""Examples and SequenceExamples to Python values and to Arrow.

An Example is a SequenceExample with no feature lists, byte for byte, so one parser serves both.
"""

import functools
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa

from tfshard.core.base.errors import DataError
from tfshard.core.base.features import FeatureType
from tfshard.core.records.decoder import ARROW_TYPES, decode
from tfshard.core.records.framing import FOOTER, HEADER, Framed

LIST_PREFIX = "feature_lists/"
"""Tells a feature list from a context feature of the same name."""

_LISTS_COLUMN = "##SEQUENCE##"
_VALUE_TYPES = {"bytes": "TYPE_BYTES", "float": "TYPE_FLOAT", "int64": "TYPE_INT64"}

Typed = dict[str, tuple[FeatureType | None, bool, list[Any]]]
"""For each feature: its type (None if no value says), whether it is a feature list, and its values."""


class NotAnExample(DataError):
    def __init__(self) -> None:
        super().__init__("the record is neither an Example nor a SequenceExample")

    def __reduce__(self) -> tuple[Any, ...]:
        return NotAnExample, ()


def parse_typed(payload: Any) -> Typed:
    from google.protobuf import message, unknown_fields

    try:
        example = _message_class().FromString(bytes(payload))
    except message.DecodeError:
        raise NotAnExample from None
    # Protobuf passes over fields that it does not know, so any other message would parse as an empty one.
    if len(unknown_fields.UnknownFieldSet(example)) or len(unknown_fields.UnknownFieldSet(example.context)):
        raise NotAnExample
    typed: Typed = {}
    for entry in example.context.entries:
        feature = entry.value
        kind = feature.WhichOneof("kind")
        typed[entry.key] = kind, False, getattr(feature, kind).values[:] if kind else []
    context = set(typed)
    for entry in example.lists.entries:
        kinds = [step.WhichOneof("kind") for step in entry.value.steps]
        steps: list[Any] = [
            getattr(step, k).values[:] if k else [] for step, k in zip(entry.value.steps, kinds, strict=True)
        ]
        name = LIST_PREFIX * (entry.key in context) + entry.key
        typed[name] = next(filter(None, kinds), None), True, steps
    return typed


def payloads(records: Framed) -> list[bytes]:
    data = records.bytes.tobytes()
    offsets = (records.offsets - records.offsets[0]).tolist()
    return [data[start + HEADER : stop - FOOTER] for start, stop in itertools.pairwise(offsets)]


def to_arrow(records: Framed, names: Collection[str] | None = None) -> pa.Table:
    """A list column for each feature, or for those of `names`, null where it is absent.

    A feature list is a list of lists, and a feature that never has a value has Arrow's null type.
    """
    if (columns := decode(records, names)) is not None:
        return table_with(columns, len(records))
    table = library_table(records)
    return table if names is None else table.select([name for name in table.column_names if name in names])


def library_table(records: Framed, exact: bool = True) -> pa.Table:
    """As `to_arrow`, with no code of ours: by tfx-bsl where it is installed, and else more slowly by protobuf.

    Args:
        exact: False will do where only types and lengths matter. tfx-bsl 1.21 cuts the integers of a feature
            list to 32 bits, so records that have such a list otherwise go the slow way.
    """
    serialized = payloads(records)
    if decoder := tfx_decoder():
        try:
            table = _flattened(decoder.DecodeBatch(serialized))
            if not (exact and ("int64", True) in map(column_form, table.schema.types)):
                return table
        except RuntimeError:
            pass  # It does not say which record or feature is at fault, which the slow way does.
    return table_of([parse_typed(payload) for payload in serialized])


def tfx_decoder() -> Any:
    """tfx-bsl's decoder, or None where it is not installed."""
    try:
        from tfx_bsl.cc.tfx_bsl_extension import coders
    except ImportError:
        return None
    return coders.SequenceExamplesToRecordBatchDecoder(_LISTS_COLUMN)


def table_of(rows: Sequence[Typed]) -> pa.Table:
    columns = {}
    for name in sorted({name for row in rows for name in row}):
        forms = {row[name][:2] for row in rows if name in row and row[name][0]}
        if len(forms) > 1:
            kinds = " in some records and ".join(sorted(f"{kind}{' steps' * steps}" for kind, steps in forms))
            raise DataError(f'feature "{name}" holds {kinds} in others, and a feature needs one type.')
        columns[name] = pa.nulls(len(rows))
        for kind, steps in forms:
            assert kind
            column_type = pa.large_list(ARROW_TYPES[kind])
            values = [row[name][2] if any(row.get(name, ())[:2]) else None for row in rows]
            columns[name] = pa.array(values, pa.large_list(column_type) if steps else column_type)
    return table_with(columns, len(rows))


def column_form(column_type: pa.DataType) -> tuple[FeatureType | None, bool]:
    """The type of a column's values, and whether it is a feature list."""
    depth = 0
    while pa.types.is_large_list(column_type):
        column_type, depth = column_type.value_type, depth + 1
    return next((kind for kind, known in ARROW_TYPES.items() if known == column_type), None), depth == 2


def _flattened(batch: pa.RecordBatch) -> pa.Table:
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    lists = columns.pop(_LISTS_COLUMN, None)
    if lists is not None:
        context = set(columns)
        for field, column in zip(lists.type, lists.flatten(), strict=True):
            typed = column if column_form(column.type)[0] else pa.nulls(len(column))
            columns[LIST_PREFIX * (field.name in context) + field.name] = typed
    return table_with(dict(sorted(columns.items())), batch.num_rows)


def table_with(columns: dict[str, pa.Array], rows: int) -> pa.Table:
    """Keeps the row count even with no column."""
    if columns:
        return pa.Table.from_arrays(list(columns.values()), list(columns))
    return pa.Table.from_arrays([pa.nulls(rows)], ["rows"]).select([])


@functools.cache
def _message_class() -> Any:
    """SequenceExample's wire format, declared here because importing TensorFlow for it takes seconds."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    file = descriptor_pb2.FileDescriptorProto(name="tfshard.proto", syntax="proto3")

    def declare(name: str, *fields: tuple[str, str], repeated: bool = False) -> Any:
        message = file.message_type.add(name=name)
        for number, (field, kind) in enumerate(fields, 1):
            typed = (
                {"type": kind} if kind.startswith("TYPE_") else {"type": "TYPE_MESSAGE", "type_name": kind}
            )
            label = "LABEL_REPEATED" if repeated else "LABEL_OPTIONAL"
            message.field.add(name=field, number=number, label=label, **typed)
        return message

    for kind, value_type in _VALUE_TYPES.items():
        declare(f"{kind}List", ("values", value_type), repeated=True)
    feature = declare("Feature", *((kind, f".{kind}List") for kind in _VALUE_TYPES))
    feature.oneof_decl.add(name="kind")
    for field in feature.field:
        field.oneof_index = 0
    declare("Steps", ("steps", ".Feature"), repeated=True)
    for name, value in (("Context", ".Feature"), ("Lists", ".Steps")):
        declare(f"{name}Entry", ("key", "TYPE_STRING"), ("value", value))
        declare(name, ("entries", f".{name}Entry"), repeated=True)
    declare("Record", ("context", ".Context"), ("lists", ".Lists"))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Record"))
