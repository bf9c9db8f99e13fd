"""How each raw column was read, as a dataset keeps it, so that new rows can be read alike."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

import msgspec

from tfshard.core.sources.tables.cells import Style
from tfshard.core.sources.tables.schema import Schema


class RawColumn(msgspec.Struct, frozen=True, omit_defaults=True):
    """Attributes:
    kind: After --lists and --type. The attributes that follow are those options, for this column.
    marks: Between its thousands and before its decimals, where they are not the file's.
    """

    name: str
    stored_as: str
    kind: Any
    type: Literal["int", "float", "float64", "bool", "text", "date", "timestamp"] | None = None
    separator: Annotated[str, msgspec.Meta(min_length=1)] | None = None
    fill: str | None = None
    log1p: bool = False
    hash_buckets: Annotated[int, msgspec.Meta(ge=1, le=2**63 - 1)] | None = None
    marks: Literal[",.", ".,", " ,", " ."] | None = None


class RawColumns(msgspec.Struct, frozen=True, omit_defaults=True):
    """`typed`: the source's values had types of their own, so an empty text was a value."""

    columns: tuple[RawColumn, ...]
    typed: bool = False
    missing: tuple[str, ...] = ()
    decimal: Literal[".", ","] = "."
    grouping: Literal["", ".", ","] = ""

    @classmethod
    def of(cls, schema: Schema, style: Style) -> "RawColumns":
        columns = schema.columns
        marks: Mapping[str, Any] = schema.marks
        declared: Mapping[str, Any] = columns.declared
        described = tuple(
            RawColumn(
                name,
                columns.stored_as(name),
                schema.kind_of(name),
                declared.get(name),
                columns.lists.get(name),
                columns.fill.get(name),
                name in columns.log1p,
                int(columns.buckets[name]) if name in columns.buckets else None,
                marks.get(name),
            )
            for name in columns.kept
            if name not in columns.transient
        )
        numbers: Any = style.decimal, style.grouping
        return cls(
            described, schema.format.typed or schema.format.prose, schema.format.options.missing, *numbers
        )

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self), indent=1) + b"\n"
