"""The options of tables and text."""

import codecs
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Pairs, Settings, option, parse_pairs, parse_size

KINDS = ("int", "float", "float64", "bool", "text", "date", "timestamp")
_KIND_SPELLINGS = {
    "int64": "int",
    "integer": "int",
    "float32": "float",
    "double": "float64",
    "str": "text",
    "string": "text",
    "bytes": "text",
}
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "pipe": "|"}
# The parsers address a run of rows with 31 bits.
_LARGEST_RECORD = 1_000_000_000


def _delimiter(value: Any) -> str:
    text = _SEPARATORS.get(value, value)
    if isinstance(text, str) and text.startswith("\\x"):
        text = chr(int(text[2:], 16))
    if not (isinstance(text, str) and len(text) == 1 and text.isascii()) or text in '"\r\n':
        raise ValueError("expected one ASCII character other than a quote, or tab, space or \\xNN")
    return text


def _encoding(value: Any) -> str:
    try:
        "".encode(value)
    except LookupError:
        raise ValueError("expected an encoding such as utf-8, utf-16, cp1252 or shift_jis") from None
    return codecs.lookup(value).name


def _decimal(value: Any) -> str:
    mark = {"point": ".", "comma": ","}.get(value, value)
    if mark not in (".", ","):
        raise ValueError("expected point or comma")
    return str(mark)


def by_column(value: Any) -> Pairs:
    """Also takes `a,b=1`, for `a=1,b=1`."""
    if isinstance(value, Mapping):
        return parse_pairs(value)
    parts = []
    for part in [value] if isinstance(value, str) else value:
        names, equals, rest = part.partition("=") if isinstance(part, str) else ("", "", "")
        *others, last = names.split(",")
        own = parse_pairs([f"{last}={rest}" if equals else part])
        parts += [*((name.strip(), own[0][1]) for name in others), *own]
    return tuple(parts)


def _kinds(value: Any) -> Pairs:
    pairs = tuple((name, _KIND_SPELLINGS.get(kind, kind)) for name, kind in by_column(value))
    if any(kind not in KINDS for _, kind in pairs):
        raise ValueError("the kinds are " + ", ".join(KINDS))
    return pairs


def _buckets(value: Any) -> Pairs:
    pairs = by_column(value)
    if not all(count.isdecimal() and 0 < int(count) < 2**63 for _, count in pairs):
        raise ValueError("expected COLUMNS=N, with N at least 1")
    return pairs


def _separators(value: Any) -> Pairs:
    pairs = tuple((name, _SEPARATORS.get(text, text)) for name, text in by_column(value))
    if not all(text for _, text in pairs):
        raise ValueError("expected COLUMNS=SEPARATOR, such as tags=pipe or ids=space")
    return pairs


@dataclass(frozen=True)
class TableOptions(Settings):
    """Tables and text"""

    DIALECT: ClassVar[tuple[str, ...]] = (
        "--delimiter",
        "--encoding",
        "--header",
        "--names",
        "--skip-rows",
        "--quotes",
        "--decimal",
        "--missing",
        "--max-record-size",
    )
    """The flags that say how delimited text is written."""
    PARTS: ClassVar[Mapping[str, tuple[str, ...]]] = {
        "excel": ("--sheet",),
        "sqlite": ("--table", "--query"),
        "json": ("--rows",),
        "jsonl": ("--rows",),
    }
    """By format, the flags that say which part of a file to read."""
    SHAPING: ClassVar[tuple[str, ...]] = (
        "type",
        "lists",
        "missing",
        "fill",
        "log1p",
        "hash_buckets",
        "rename",
    )
    """The options that change a column's name or values."""

    columns: tuple[str, ...] = option(
        (),
        "The columns to keep. Here and below, C1..C26 is a range of columns and C* a pattern.",
        metavar="COLUMNS",
        unset="all",
    )
    drop: tuple[str, ...] = option((), "Columns to leave out.", metavar="COLUMNS")
    rename: Pairs = option((), "Store a column under another name.", metavar="OLD=NEW")
    type: Pairs = option(
        (),
        f"Read columns as one of {', '.join(KINDS)}. A row whose value does not fit is rejected.",
        metavar="COLUMNS=KIND",
        parse=_kinds,
        unset="detected",
    )
    lists: Pairs = option(
        (), "Split the cells of columns into lists.", metavar="COLUMNS=SEPARATOR", parse=_separators
    )
    missing: tuple[str, ...] = option(
        (),
        "More words that stand for no value in delimited text, such as ? or -999.",
        metavar="WORDS",
        unset="an empty cell; among numbers also NA, N/A, NaN, null and None",
    )
    fill: Pairs = option(
        (), "Store a value in place of missing ones.", metavar="COLUMNS=VALUE", parse=by_column
    )
    log1p: tuple[str, ...] = option(
        (), "Store log(1 + x), and -log(1 - x) for a negative x.", metavar="COLUMNS"
    )
    hash_buckets: Pairs = option(
        (),
        "Store a bucket from 0 to N - 1, as tf.strings.to_hash_bucket_fast gives it.",
        metavar="COLUMNS=N",
        parse=_buckets,
    )
    sheet: str | None = option(
        None,
        "The sheet of a workbook: its name, or its number from 1.",
        metavar="NAME",
        parse=str,
        unset="the first",
        takes="str | int",
    )
    table: str | None = option(
        None, "The table or view of a SQLite file.", metavar="NAME", unset="its only table"
    )
    query: str | None = option(None, "A SELECT whose rows are read from a SQLite file.", metavar="SQL")
    rows: str | None = option(
        None,
        "The key of a JSON object whose list holds the rows; data/items for a nested one.",
        metavar="KEY",
    )
    delimiter: str | None = option(
        None, "The character between cells.", metavar="CHAR", parse=_delimiter, unset="detected"
    )
    encoding: str | None = option(
        None, "The encoding of text files.", metavar="NAME", parse=_encoding, unset="detected"
    )
    header: bool | None = option(None, "Whether the first row names the columns.", unset="detected")
    names: tuple[str, ...] = option(
        (),
        "The names of all the columns, in order; I1..I13 counts up.",
        metavar="NAMES",
        unset="the header, or column1, column2, ...",
    )
    skip_rows: int | None = option(
        None,
        "Lines to skip at the top of each file.",
        metavar="N",
        minimum=0,
        unset="title rows are detected",
    )
    quotes: bool | None = option(None, "Whether double quotes enclose cells.", unset="detected")
    decimal: str | None = option(
        None,
        "The decimal mark. When it is given, the other mark may group thousands.",
        metavar="point|comma",
        parse=_decimal,
        unset="detected",
    )
    max_record_size: int = option(
        256_000_000,
        "Stop at a line or row that is longer than this.",
        metavar="SIZE",
        parse=parse_size,
        minimum=1,
        unset="256MB",
        recorded=False,
    )

    def check(self) -> None:
        if self.table and self.query:
            raise UsageError("--table and --query both say what to read. Give one of them.")
        if self.max_record_size > _LARGEST_RECORD:
            raise UsageError("--max-record-size cannot be more than 1GB.")
