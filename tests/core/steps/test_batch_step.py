import pyarrow as pa
import pyarrow.compute as pc
import pytest

import tfshard
from tests.readback import manifest_of, records_of
from tfshard import BatchStep
from tfshard.core.base.errors import DataError

TABLE = pa.table({"n": range(10), "pet": ["cat", "dog"] * 5})


def test_a_function_of_columns_sees_the_labels_words_and_its_dropped_rows_are_counted(tmp_path):
    def dogs(table):
        return table.append_column("twice", pc.multiply(table["n"], 2)).filter(pc.equal(table["pet"], "dog"))

    tfshard.convert(TABLE, tmp_path, [BatchStep(dogs)], label="pet")
    assert records_of(tmp_path) == [{"n": [n], "pet": [1], "twice": [2 * n]} for n in range(1, 10, 2)]
    assert manifest_of(tmp_path)["inputs"] == {"read": 10, "converted": 5, "rejected": 0, "filtered": 5}


def test_a_label_that_a_step_turns_into_numbers_keeps_them(tmp_path):
    def numbered(table):
        return table.set_column(1, "pet", pc.if_else(pc.equal(table["pet"], "cat"), 7, 3))

    tfshard.convert(TABLE, tmp_path, [BatchStep(numbered)], label="pet")
    assert [record["pet"] for record in records_of(tmp_path)[:2]] == [[7], [3]]
    assert "cat" not in manifest_of(tmp_path).get("classes", ())


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda table: table["absent"], "raised KeyError"),
        (lambda table: None, "Return a pyarrow.Table"),
        (lambda table: table.select(["n"])[:3], "made 3 rows of 10"),
        (lambda table: table.set_column(2, "__row__", pc.add(table["n"], 5)), "changed the column __row__"),
    ],
)
def test_a_function_that_fails_or_loses_track_of_rows_stops_the_job(tmp_path, function, message):
    with pytest.raises(DataError, match=message):
        tfshard.convert(TABLE, tmp_path / "out", [BatchStep(function)])
    assert not (tmp_path / "out/manifest.json").exists()


@pytest.mark.parametrize(
    "how", [{"split": {"train": 0.8, "test": 0.2}}, {"folds": 3}, {"split_column": "part"}]
)
def test_a_function_that_joins_rows_never_joins_two_splits(tmp_path, how):
    def join(table):
        ids, rows = table["id"].to_pylist(), table["__row__"].to_pylist()
        assert rows == list(range(len(rows)))
        return pa.table({"ids": [ids[at : at + 4] for at in rows[::4]], "__row__": rows[::4]})

    rows = [{"id": at, "part": ["train", "test", "test"][at % 3]} for at in range(400)]
    plain = tfshard.convert(rows, tmp_path / "plain", **how)
    joined = tfshard.convert(rows, tmp_path / "joined", [BatchStep(join)], **how)
    assert len(plain) > 1
    assert {name: [each for row in split for each in row["ids"]] for name, split in joined.items()} == {
        name: [row["id"] for row in split] for name, split in plain.items()
    }
