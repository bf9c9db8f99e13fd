import gzip
import json
import pickle

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfshard.core import storage
from tfshard.core.index.local_flow import items_of, start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.core.sources.tables import whole
from tfshard.core.sources.tables.options import TableOptions

CSV = "id,v,w\n" + "01,1,\n" * 9 + "\n02\n03,2.50,\nid,v,w\n04,NA,\n"
OBJECTS = [{"z": None, "a": 1, "o": {"y": 1}}] * 9 + [
    {"b": "x", "a": 1.5, "o": {"x": 2}, "z": 1},
    {"n": None, "b": 7},
]
JSONL = "".join(json.dumps(each) + "\n" for each in OBJECTS) + "{broken\n"


def read(path, options=None, **more):
    files = start_on(Workers(2))([whole.TableFile(storage.stat(str(path)), options or TableOptions())])
    batches, infos = whole.read_tables(files, **more)
    return [pickle.loads(pickle.dumps(batch)) for batch in items_of(batches)], value_of(infos)[0]


def rows_of(batches):
    return dict(
        sorted(pair for b in batches for pair in zip(b.numbers.tolist(), b.table.to_pylist(), strict=True))
    )


@pytest.fixture(params=[4, 40, 4000], autouse=True)
def small_batches(request, runs_of, monkeypatch):
    runs_of(request.param)
    monkeypatch.setattr(whole, "BATCH_ROWS", 3)


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz"])
def test_every_batch_has_the_kinds_of_all_rows_and_the_line_of_each(tmp_path, name):
    (tmp_path / name).write_bytes(gzip.compress(CSV.encode()) if name.endswith("gz") else CSV.encode())
    batches, info = read(tmp_path / name, spelled=True)
    assert (info.kinds, info.rows, info.unit) == ({"id": "text", "v": "float", "w": "empty"}, 11, "line")
    assert len({batch.table.schema for batch in batches}) == 1
    assert max(len(batch.numbers) + len(batch.rejects) for batch in batches) <= 3
    assert {number: row["v"] for number, row in rows_of(batches).items()} == {
        **dict.fromkeys(range(2, 11), 1.0),
        13: 2.5,
        15: None,
    }
    assert sorted(reject.number for batch in batches for reject in batch.rejects) == [12, 14]
    assert {cell for batch in batches for cell in batch.spelled["v"].to_pylist()} == {"1", "2.50", "NA"}


def test_late_keys_of_json_are_columns_of_every_batch(tmp_path):
    (tmp_path / "t.jsonl").write_text(JSONL)
    batches, info = read(tmp_path / "t.jsonl", TableOptions(type=(("a", "text"),)), spelled=True)
    assert info.kinds == {"z": "int", "a": "float", "o": {"y": "int", "x": "int"}, "b": "text", "n": "empty"}
    rows = rows_of(batches)
    assert rows[1] == {"z": None, "a": 1.0, "o": {"y": 1, "x": None}, "b": None, "n": None}
    assert (len(rows), rows[11]["b"]) == (11, "7")
    assert {cell for batch in batches for cell in batch.spelled["a"].to_pylist()} == {"1", "1.5", None}


def test_parquet_and_a_file_without_rows(tmp_path):
    pq.write_table(pa.table({"a": range(8)}), tmp_path / "t.parquet", row_group_size=5)
    assert rows_of(read(tmp_path / "t.parquet")[0]) == {at + 1: {"a": at} for at in range(8)}
    (tmp_path / "t.csv").write_text("name,label\n")
    batches, info = read(tmp_path / "t.csv")
    assert (rows_of(batches), info.rows, list(info.kinds)) == ({}, 0, ["name", "label"])
