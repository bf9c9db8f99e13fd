import gzip
import json
from typing import Any

import msgspec
import pytest

from tfshard import DataError
from tfshard.core import storage
from tfshard.core.sources.annotations import files, json_lists

SHAPE = json_lists.Shape(dict[str, Any], {"a": list[dict[str, Any]], "b": list[Any]}, kept=["kept"])
DOCUMENT = {
    "info": {"a": [{"x": 1}, {"x": 2}], "text": '"a": ['},
    "a": [{"n": at, "text": ["é]}", '\\"', "\\", '},{"NaN'][at % 4], "deep": [[{}], []]} for at in range(30)],
    "kept": [{"n": 1}, {"n": 2}],
    "b": [1, [2], "three", {}, None, [], 7],
}


def parsed(path):
    *pieces, rest = json_lists.cut(storage.stat(str(path)), SHAPE)
    whole = json_lists.parse(rest, SHAPE, rest)
    for piece in pieces:
        whole[piece.key] += json_lists.parse(piece, SHAPE, rest)
    return whole, pieces


@pytest.mark.parametrize("block", [1, 7, 150, 1_000_000])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252", "gzip"])
def test_the_pieces_make_up_the_file_wherever_blocks_end(tmp_path, monkeypatch, block, encoding):
    monkeypatch.setattr(files, "_BLOCK_BYTES", block)
    text = json.dumps(DOCUMENT, indent=block % 2 or None, ensure_ascii=False)
    (tmp_path / "a").write_bytes(
        gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding)
    )
    whole, pieces = parsed(tmp_path / "a")
    assert whole == DOCUMENT
    assert max(piece.length for piece in pieces) < block + 250
    assert all(piece.data is None for piece in pieces) == (encoding in ("utf-8", "cp1252"))


@pytest.mark.parametrize(
    ("sound", "broken"),
    [
        ('"n": 17,', '"n": 17'),
        ('"n": 17,', '"n: 17,'),
        ('"n": 17,', '"n": [17,'),
        ('},\n  {\n   "n": 17', '}\n  {\n   "n": 17'),
        ('},\n  {\n   "n": 17', '},,\n  {\n   "n": 17'),
        ('}\n ],\n "kept"', '},\n ],\n "kept"'),
        ('"b":', '"b"'),
        ("7\n ]\n}", "7"),
    ],
)
def test_a_fault_has_the_line_and_column_that_python_gives_it(tmp_path, monkeypatch, sound, broken):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 200)
    text = json.dumps(DOCUMENT, indent=1, ensure_ascii=False).replace(sound, broken)
    (tmp_path / "a").write_text(text, "utf-8")
    with pytest.raises(json.JSONDecodeError) as expected:
        json.loads(text)
    with pytest.raises(
        DataError, match=f"line {expected.value.lineno}, column {expected.value.colno} is not"
    ):
        parsed(tmp_path / "a")


def test_an_item_of_the_wrong_type_is_counted_through_the_whole_list(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 200)
    (tmp_path / "a").write_text(json.dumps({"a": [*DOCUMENT["a"], []]}))
    with pytest.raises(msgspec.ValidationError, match=r"\$\.a\[30\]"):
        parsed(tmp_path / "a")
