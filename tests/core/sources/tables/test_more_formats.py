"""Workbooks, Avro, ORC, SQLite, zips, rows inside a JSON object, and numbers with marks between thousands."""

import contextlib
import json
import random
import sqlite3
import uuid
import zipfile
from datetime import date, datetime
from decimal import Decimal

import fastavro
import openpyxl
import pytest

import tfshard
from tests import tool_exports
from tests.golden.sources import rows_of, samples
from tfshard import DataError, UsageError
from tfshard.core.sources.tables import avro
from tfshard.core.sources.tables.json_paths import list_under


@pytest.mark.parametrize(
    "make", [tool_exports.workbook, tool_exports.avro, tool_exports.orc, tool_exports.sqlite]
)
def test_each_format_gives_its_rows_and_names_a_file_that_is_cut_short(read, tmp_path, monkeypatch, make):
    monkeypatch.setattr(avro, "_RUN_BYTES", 400)
    path = make(tmp_path, samples(36))
    wanted = read("".join(json.dumps(row) + "\n" for row in rows_of(samples(36))), "rows.jsonl").records
    assert read(path).records == wanted
    with pytest.raises(DataError, match=path.name):
        read(path.read_bytes()[: path.stat().st_size * 3 // 4], path.name)


def test_a_zipped_csv_with_a_readme_or_the_litter_of_a_mac(read, tmp_path):
    for name, other in (("a.csv.zip", "__MACOSX/._a.csv"), ("b.zip", "README.txt")):
        with zipfile.ZipFile(tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a.csv", "x,y\n1,2\n")
            archive.writestr(other, "about")
        assert read(tmp_path / name).records == [{"x": [1], "y": [2]}]


def test_a_sheet_is_read_by_the_rules_of_csv(read, tmp_path):
    book = openpyxl.Workbook()
    book.active.title = "Empty"
    sheet = book.create_sheet("Sales")
    rows = [
        ["Sales in 2024"],
        [],
        ["code", "share", "day", "note"],
        ["007", 1.234, date(2024, 1, 2), "1,5"],
        ["010", 2, datetime(2024, 1, 3, 4, 5), 'a "b"\nc'],
    ]
    for number, row in enumerate(rows, 2):
        for column, value in enumerate(row, 3):
            sheet.cell(number, column, value)
    book.create_sheet("Notes").append(["only", "this"])
    book.save(path := tmp_path / "book.xlsx")
    found = read(path, type="day=date")
    assert (found.column("code"), found.column("day"), found.column("note")) == (
        [b"007", b"010"],
        [19724, 19725],
        [b"1,5", b'a "b"\nc'],
    )
    assert found.column("share") == pytest.approx([1.234, 2])
    assert (
        'the sheet "Sales", header on line 4' in found.notes and "Choose one with --sheet" in found.warnings
    )
    assert read(path, sheet=3, header=False).records == [{"column1": [b"only"], "column2": [b"this"]}]
    with pytest.raises(UsageError, match="Did you mean Sales"):
        read(path, sheet="Sale")


def test_text_that_is_named_like_a_workbook_or_a_database_is_text(read):
    assert (
        read("a\tb\n1\t2\n", "export.xls").records
        == read("a\tb\n1\t2\n", "export.db").records
        == [{"a": [1], "b": [2]}]
    )


def test_avros_logical_and_nested_types(read, tmp_path):
    kinds = {
        "day": {"type": "int", "logicalType": "date"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 5, "scale": 2},
        "id": {"type": "string", "logicalType": "uuid"},
        "either": ["long", "string"],
        "place": {
            "type": "record",
            "name": "place",
            "fields": [{"name": "at", "type": {"type": "array", "items": "int"}}],
        },
    }
    row = {
        "day": date(1970, 1, 3),
        "price": Decimal("1.50"),
        "id": uuid.UUID(int=1),
        "either": 5,
        "place": {"at": [1, 2]},
    }
    with open(tmp_path / "a.avro", "wb") as stream:
        schema = {
            "type": "record",
            "name": "row",
            "fields": [{"name": n, "type": kind} for n, kind in kinds.items()],
        }
        fastavro.writer(stream, schema, [row, row | {"either": "x"}])
    assert read(tmp_path / "a.avro").records[0] == {
        "day": [2],
        "price": [1.5],
        "id": [str(row["id"]).encode()],
        "either": [b"5"],
        "place/at": [1, 2],
    }


def test_sqlite_is_only_read(read, tmp_path):
    path = tmp_path / "a ?#.db"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.executescript(
            'PRAGMA journal_mode=wal; CREATE TABLE "a""b" (x); CREATE TABLE c (y); INSERT INTO "a""b" VALUES (1), (2.5)'
        )
        with pytest.raises(DataError, match="still in its -wal file"):
            read(path, table="c")
    before = path.read_bytes()
    assert read(path, table='a"b').column("x") == [1, 2.5]
    assert read(path, query='SELECT count(*) AS n FROM "a""b"').records == [{"n": [2]}]
    with pytest.raises(UsageError, match="Name one with --table"):
        read(path)
    for query in (
        "DELETE FROM c",
        f"ATTACH '{tmp_path}/new.db' AS new",
        f"VACUUM INTO '{tmp_path}/new.db'",
        "SELECT random()",
        "SELECT 1; SELECT 2",
    ):
        with pytest.raises(UsageError, match="must be one SELECT"):
            read(path, query=query)
    assert (path.read_bytes(), list(tmp_path.iterdir())) == (before, [path])


@pytest.mark.parametrize("seed", range(20))
def test_the_list_under_a_key_is_found_however_the_text_is_cut(seed):
    chance = random.Random(seed)
    rows = [
        {"rows": [n], "text": chance.choice(['"rows": [', "\\", "]}", "é"])}
        for n in range(chance.randrange(4))
    ]
    members = [
        ("rows", [0]),
        ("text", '"data": {"rows": ['),
        ("other", {"rows": [1]}),
        ("list", [{"data": {"rows": [2]}}]),
        ("data", {"a": [3], "rows": rows}),
    ]
    text = json.dumps(dict(chance.sample(members, 5)), indent=chance.choice([None, 1])).encode()
    size = chance.choice([1, 3, 17, 9999])
    blocks = ((text[at : at + size], at) for at in range(0, len(text), size))
    assert json.loads(b"".join(block for block, _ in list_under(blocks, "data/rows", "a.json"))) == rows


def test_rows_inside_an_object(read):
    text = json.dumps(
        {"type": "FeatureCollection", "bbox": [0, 1], "features": [{"properties": {"n": n}} for n in (1, 2)]}
    )
    assert read(text, "a.geojson", rows="features").column("properties/n") == [1, 2]
    with pytest.raises(UsageError, match="It has lists under bbox, features"):
        read(text, "a.json", rows="data")
    with pytest.raises(DataError, match="cut short"):
        read(text[:-20], "a.json", rows="features")
    with pytest.raises(DataError, match='ends before a list under "features"'):
        read(text[:35], "a.json", rows="features")


@pytest.mark.parametrize("blank", ["", " \n"])
def test_a_blank_file_has_no_rows_under_any_key(tmp_path, blank):
    source = tmp_path / "pages"
    source.mkdir()
    (source / "1.json").write_text(blank)
    with pytest.raises(tfshard.TfshardError, match="has no rows"):
        tfshard.convert(source / "1.json", tmp_path / "none", rows="data")
    (source / "2.json").write_text('{"data": [{"n": 1}, {"n": 2}]}')
    tfshard.convert(source, tmp_path / "out", rows="data")
    assert len(tfshard.open(tmp_path / "out")["train"]) == 2


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["45,571,090", "1,234", "12", "NA"], [45571090, 1234, 12, None]),
        (["1 200,5", "-3", "12\u00a0000"], [1200.5, -3, 12000]),
        (["1.234.567", "5"], [1234567, 5]),
        (["1'200.5", "2.5"], [1200.5, 2.5]),
        (["1,234", "5,678"], None),
        (["192.168.100.200", "10.100.200.100"], None),
        (["45,571,090", "1,2"], None),
    ],
)
def test_numbers_with_one_reading_are_numbers_and_keep_their_split(read, cells, numbers):
    text = "id\tvalue\n" + "".join(f"{at}\t{cell}\n" for at, cell in enumerate(cells * 9))
    found, as_text = (read(text, "a.tsv", folds=5, **more) for more in ({}, {"type": "value=text"}))
    assert found.column("value")[: len(cells)] == (numbers or [cell.encode() for cell in cells])
    assert found.splits == as_text.splits
    if numbers:
        assert read(text, "a.tsv", type="value=float").column("value")[: len(cells)] == pytest.approx(numbers)


def test_an_old_workbook_that_is_damaged_is_named(read):
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        read(b"\xd0\xcf\x11\xe0" + bytes(100), "book.xls")
