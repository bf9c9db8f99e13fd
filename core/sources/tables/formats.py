"""Tells the formats of rows apart, by a file's name and then by its first bytes."""

import posixpath
import re
from collections.abc import Callable

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.sources.tables.avro import Avro
from tfshard.core.sources.tables.cells import Style
from tfshard.core.sources.tables.columnar import ArrowFile, Orc, Parquet
from tfshard.core.sources.tables.delimited import Delimited
from tfshard.core.sources.tables.dialects import dialect_of, first_lines, is_number, usual_width
from tfshard.core.sources.tables.documents import BUNDLED, Aligned, Documents
from tfshard.core.sources.tables.json_rows import JsonRows
from tfshard.core.sources.tables.libsvm import Libsvm
from tfshard.core.sources.tables.lines import Lines
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.rows import Format
from tfshard.core.sources.tables.sqlite import Sqlite
from tfshard.core.sources.tables.text_file import TextFile
from tfshard.core.sources.tables.workbooks import Workbook
from tfshard.core.storage import File
from tfshard.core.storage.compression import SIGNATURE_BYTES, compression_of, is_hidden

FORMATS: dict[str, Callable[[TableOptions], Format]] = {
    "csv": Delimited,
    "tsv": lambda options: Delimited(options, "\t"),
    "jsonl": JsonRows,
    "json": JsonRows,
    "parquet": Parquet,
    "arrow": ArrowFile,
    "excel": Workbook,
    "avro": Avro,
    "orc": Orc,
    "sqlite": Sqlite,
    "text": Lines,
    "libsvm": Libsvm,
    "documents": Documents,
    "aligned": Aligned,
}

_SUFFIXES = {name: name for name in FORMATS if name not in ("text", "excel", *BUNDLED)} | {
    **dict.fromkeys(("xlsx", "xlsm", "xlsb", "xls", "ods"), "excel"),
    "sqlite3": "sqlite",
    "db": "sqlite",
    "geojson": "json",
    "tab": "tsv",
    "psv": "csv",
    "ndjson": "jsonl",
    "jsonlines": "jsonl",
    "pq": "parquet",
    "parq": "parquet",
    "feather": "arrow",
    "arrows": "arrow",
    "ipc": "arrow",
    "svm": "libsvm",
    "svmlight": "libsvm",
}
_MAGIC = {
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\xff\xff\xff\xff": "arrow",
    b"Obj\1": "avro",
    b"SQLite format 3\0": "sqlite",
}
_OLD_WORKBOOK = b"\xd0\xcf\x11\xe0"
_MAGIC_BYTES = max(map(len, _MAGIC))
_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin"}
_LIBSVM = re.compile(rb"[-+\d.,eE]*([ \t]+(qid|\d+):[-+\d.eE]+)+\s*(#.*)?")
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*"([^"\\]|\\.)*"\s*:')
_SNIFFED = 4000
_CONTROLS = re.compile(rb"[\0\x02-\x06\x0e-\x19]")


def flags_for(format: str) -> set[str]:
    """Those that say how a file of this format is written, and which part of it to read."""
    if format in ("csv", "tsv"):
        return set(TableOptions.DIALECT)
    if format == "excel":
        return {
            "--header",
            "--names",
            "--skip-rows",
            "--missing",
            "--max-record-size",
            *TableOptions.PARTS[format],
        }
    is_text = format not in ("parquet", "arrow", "avro", "orc", "sqlite")
    return {
        *("--encoding", "--skip-rows", "--max-record-size") * is_text,
        *TableOptions.PARTS.get(format, ()),
    }


def named_format(file: File) -> str | None:
    return _SUFFIXES.get(posixpath.splitext(storage.without_compression_suffix(file.name.lower()))[1][1:])


def format_of(file: File, options: TableOptions) -> str | None:
    """None for a file that is not text, and no table either."""
    start, named = storage.read_listed(file, 0, SIGNATURE_BYTES), named_format(file)
    compression = compression_of(start)
    members = (
        [each.name for each in storage.members(file).files if not is_hidden(each.name)]
        if compression == "zip"
        else None
    )
    if named == "excel" and (members or start.startswith(_OLD_WORKBOOK)):
        return named
    if (members is not None and len(members) != 1) or start.startswith(_OLD_WORKBOOK):
        if _WORKBOOK_PARTS.intersection(members or ()):
            return "excel"
        if named:
            raise DataError(f"{file.path} is a workbook or a zip file. Give --format excel, or unpack it.")
        return None
    start = storage.read_inflated(file, _MAGIC_BYTES)
    if known := next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None):
        return known
    # Programs save text as .xls, and all kinds of things as .db.
    if named and named not in ("excel", "sqlite"):
        return named
    try:
        head = TextFile.open(file, options.encoding)[1]
    except DataError:
        # Reading it as text will say what is wrong with it.
        start = storage.read_listed(file, 0, _SNIFFED)
        return None if _is_binary(start) and not compression else "text"
    if _is_binary(head):
        return "orc" if start.startswith(b"ORC") else None
    if options.rows:
        return "json"
    if options.delimiter or options.names or options.header is not None:
        return "csv"
    if _JSON.match(head[:_SNIFFED]):
        return "jsonl"
    lines = [line for line in head.splitlines()[:21] if line.strip() and not line.startswith(b"#")]
    lines = lines[:-1] or lines
    if lines and sum(bool(_LIBSVM.fullmatch(line)) for line in lines) * 2 > len(lines):
        return "libsvm"
    return _delimited(head, options) or "text"


def _is_binary(head: bytes) -> bool:
    return len(_CONTROLS.findall(head[:_SNIFFED])) > max(3, len(head[:_SNIFFED]) // 100)


def _delimited(head: bytes, options: TableOptions) -> str | None:
    """Sentences have commas too, so a comma counts only with a column of numbers."""
    dialect = dialect_of(head, options)
    lines = [line for line in first_lines(head, dialect) if not line.blank]
    width, share = usual_width(lines)
    body = [line.cells for line in lines if len(line.cells) == width][1:]
    if width < 2 or share < 0.9 or not body:
        return None
    if dialect.delimiter == "\t":
        return "tsv" if any(cells[0].strip() for cells in body) else None
    numbers = (
        all(is_number(cell, Style()) for cell in column if cell) and any(column)
        for column in zip(*body, strict=True)
    )
    return "csv" if any(numbers) else None
