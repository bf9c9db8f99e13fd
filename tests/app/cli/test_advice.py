"""No message advises a flag that is then refused."""

import ast
import io
import json
import re
import shlex
import sqlite3
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pictures import encoded, noise, save
from tests.words import word_tokenizer

ROOT = Path(__file__).parents[3]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z\d-]*[a-z\d](?![\w-])")
PHOTO = encoded(noise(0, 4, 6), "JPEG")


def lines(*values):
    return "".join(json.dumps({"n": at, "v": value}) + "\n" for at, value in enumerate(values))


def parquet(**columns):
    pq.write_table(pa.table(columns), stream := io.BytesIO())
    return stream.getvalue()


def workbook(*sheets):
    book = openpyxl.Workbook()
    for number, rows in enumerate(sheets):
        sheet = book.create_sheet(f"s{number}")
        for row in rows:
            sheet.append(row)
    book.save(stream := io.BytesIO())
    return stream.getvalue()


def database():
    connection = sqlite3.connect(":memory:")
    connection.executescript("CREATE TABLE a (x); CREATE TABLE b (y); INSERT INTO a VALUES (1)")
    return connection.serialize()


# The files, the flags that bring the message, and each way to follow it. A way that starts with ! replaces those flags.
CASES = {
    "two readings": ({"a.csv": 'n,v\n1,"1,234"\n2,"5,678"\n'}, "", ["--decimal comma", "--decimal point"]),
    "a word among numbers": ({"a.csv": "v\n1\n2\n3\n?\n"}, "", ["--missing ?", "--type v=float"]),
    "a word among JSON's numbers": ({"a.jsonl": lines("1", "2", "3", "?")}, "", ["--type v=float"]),
    "a word in a sheet": (
        {"a.xlsx": workbook([["v"], [1], [2], [3], ["?"]])},
        "",
        ["--missing ?", "--type v=float"],
    ),
    "two readings in JSON": ({"a.jsonl": lines("1,234", "5,678")}, "", ["--step step.py:same"]),
    "two readings in a sheet": (
        {"a.xlsx": workbook([["n", "v"], [1, "1,234"], [2, "5,678"]])},
        "",
        ["--step step.py:same"],
    ),
    "grouped numbers": ({"a.csv": 'n,v\n1,"1,234,567"\n'}, "", ["--type v=text"]),
    "no header": ({"a.csv": "1,2\n3,4\n"}, "", ["--names a,b", "--header"]),
    "a title": ({"a.csv": "Report\n\na,b\n1,2\n"}, "", ["--skip-rows 2"]),
    "a title and no header": ({"a.csv": "Report\n1,2\n3,4\n5,6\n"}, "", ["--skip-rows 1", "--delimiter ;"]),
    "a stray quote": ({"a.csv": '"a,b\n1,2\n3,4\n'}, "--header --skip-rows 0", ["--no-quotes"]),
    "a repeated name": ({"a.csv": "a,a\n1,2\n"}, "", ["--rename a_2=b"]),
    "Windows-1252": ({"a.txt": "café au lait\n".encode("cp1252")}, "", ["--encoding latin-1"]),
    "a long row": ({"a.jsonl": lines("x" * 99999) * 9}, "--max-record-size 1kb", ["!--max-record-size 1MB"]),
    "digits": ({"a.csv": "v\n0.123456789012\n"}, "", ["--type v=float64", "--type v=float"]),
    "digits in a field": (
        {"a.jsonl": lines({"w": 0.123456789012})},
        "",
        ["--type v/w=float64", "--type v/w=float"],
    ),
    "digits in a list of images": (
        {"a.csv": "file,label,v\np.jpg,a,0.123456789012\n", "p.jpg": PHOTO},
        "",
        ["--type v=float64", "--type v=float"],
    ),
    "digits beside an image": (
        {"d/p.jpg": PHOTO, "d/p.json": '{"v": 0.123456789012}'},
        "",
        ["--type v=float64", "--type v=float"],
    ),
    "nulls in a list": ({"a.jsonl": lines([1, None])}, "", ["--fill v=0"]),
    "nanoseconds": ({"a.parquet": parquet(v=pa.array([1], pa.timestamp("ns")))}, "", ["--type v=int"]),
    "sorted labels": ({"a.csv": "n,v\n" + "1,a\n" * 20 + "1,b\n" * 20}, "--label v", ["--shuffle"]),
    "no label to stratify": ({"a.csv": "n,v\n1,a\n"}, "--stratify --folds 2", ["--label v"]),
    "log1p of text": ({"a.csv": "v\n1\n2\nx\n"}, "--log1p v", ["--type v=float"]),
    "a fill of another type": ({"a.csv": "n,v\n1,1\n2,\n"}, "--fill v=x", ["--type v=text"]),
    "one object": ({"a.json": '{"data": {"items": [{"v": 1}]}}'}, "", ["--rows data/items"]),
    "two sheets": ({"a.xlsx": workbook([["v"], [1]], [["w"], [2]])}, "", ["--sheet s1"]),
    "two tables": ({"a.db": database()}, "", ["--table a", "--query 'SELECT x FROM a'"]),
    "documents": ({"d/pos/a.txt": "good\n", "d/neg/b.txt": "bad\n"}, "", ["--format documents"]),
    "aligned": ({"d/train.en": "one\n", "d/train.de": "eins\n"}, "", ["--format aligned"]),
    "decimals in a vocabulary": ({"a.csv": "v\n0.5\n1.5\n"}, "--vocabulary v", ["!--quantile-buckets v=2"]),
    "infinity": ({"a.csv": "v\n1\ninf\n"}, "--standardize v", ["--where isfinite(v)"]),
    "two texts": ({"a.jsonl": '{"a": "w2", "b": "w3"}\n'}, "--tokenize words.json", ["--text-column a"]),
    "no shares of time": (
        {"a.csv": "v\n1\n2\n"},
        "--split-by-time v",
        ["--split train=0.5,test=0.5", "--split-at test=2"],
    ),
}


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_the_advice_can_be_followed(case, cli, tmp_path, monkeypatch):
    files, flags, ways = CASES[case]
    save(tmp_path, files | {"step.py": "def same(row):\n    return row\n"})
    word_tokenizer(tmp_path)
    monkeypatch.chdir(tmp_path)
    source = next(iter(files)).partition("/")[0]
    said = cli("convert", source, "out", *shlex.split(flags)).err
    followed = {shlex.split(way.lstrip("!"))[0] for way in ways}
    assert followed <= set(FLAG.findall(said)) <= followed | set(FLAG.findall(flags)), said
    for number, way in enumerate(ways):
        done = cli(
            "convert", source, f"out{number}", *shlex.split(way[1:] if way[0] == "!" else f"{flags} {way}")
        )
        assert done.code == 0, done.err


def test_every_flag_that_a_message_names_exists():
    known = set(FLAG.findall((ROOT / "docs/reference.md").read_text()))
    known |= {flag.replace("--", "--no-") for flag in known} | {"--help", "--flag"}
    for path in (ROOT / "core").rglob("*.py"):
        texts = (
            node.value
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.Constant) and not str(node.value).startswith("pip ")
        )
        assert {
            flag for text in texts if isinstance(text, str) and " " in text for flag in FLAG.findall(text)
        } <= known, path
