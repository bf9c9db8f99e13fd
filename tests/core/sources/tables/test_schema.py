import gzip
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfshard.core.base.errors import DataError
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe


def with_late(cells, usual="7"):
    """A compressed table, whose middle no sample reaches, with some cells at given rows."""
    return gzip.compress(("n,v\n" + "".join(f"{n},{cells.get(n, usual)}\n" for n in range(1000))).encode())


def test_types_come_from_samples_across_the_file(read, runs_of):
    runs_of(500)
    result = read(gzip.decompress(with_late({999: "2.5"})), "t.csv")
    assert (result.column("v")[-2:], result.restarts) == ([7.0, 2.5], [])


@pytest.mark.parametrize(
    ("usual", "late", "values", "kind"),
    [
        ("7", "12.5", [7.0, 12.5], "float"),
        ("7", "x", [b"7", b"x"], "text"),
        ("", "3", [None, 3], "int"),
        ("NA", "3", [None, 3], "int"),
    ],
)
def test_a_late_value_widens_the_column_in_every_record(read, runs_of, usual, late, values, kind):
    runs_of(500)
    result = read(with_late({800: late}, usual), "t.csv.gz")
    assert list(map(repr, result.column("v"))) == list(
        map(repr, [values[0]] * 800 + [values[1]] + [values[0]] * 199)
    )
    (message,) = result.restarts
    assert f't.csv.gz, line 802, column "v": "{late}"' in message
    assert f"--type v={kind}" in message


def test_there_are_never_more_than_two_restarts(read, runs_of):
    runs_of(300)
    result = read(
        gzip.compress(b"".join(b'{"a": 1, "k%d": %d}\n' % (n // 100, n) for n in range(900))), "t.jsonl.gz"
    )
    assert (len(result.restarts), result.records[-1]) == (2, {"a": [1], "k8": [899]})


def test_a_declared_type_rejects_the_row_and_never_restarts(read, runs_of):
    runs_of(500)
    result = read(with_late({800: "12.5", 900: "007", 901: "8.0"}), "t.csv.gz", type="v=int")
    assert (result.restarts, result.rejects) == ([], [(802, "a value of the wrong type")])
    assert (result.details, result.column("v")[899:901]) == (['column "v": "12.5" is not an integer'], [7, 8])


def test_the_types_of_an_earlier_night_are_kept(tmp_path):
    (tmp_path / "a.csv").write_text("n,v\n1,2.5\n")
    earlier = json.loads(json.dumps(open_source(Recipe.of({"source": tmp_path})).info.resolved))
    (tmp_path / "a.csv").write_text("n,v\n1,2\n")
    assert open_source(Recipe.of({"source": tmp_path})).revised(earlier).info.resolved == earlier


def test_files_are_matched_by_the_names_of_their_columns(read, tmp_path):
    files = {
        "0.csv": "",
        "1.csv": "a,b\n1,x\n",
        "2.csv": "b;a;c\ny;2,5;7\n",
        "3.csv": "3,z\n",
        "4.csv": "a,b\n",
        "README.md": "#",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    result = read(tmp_path)
    assert result.records == [
        {"a": [1.0], "b": [b"x"]},
        {"a": [2.5], "b": [b"y"], "c": [7]},
        {"a": [3.0], "b": [b"z"]},
    ]
    assert "1.csv has no c" in result.warnings
    assert "README.md" in result.notes


@pytest.mark.parametrize(
    ("second", "cause"), [("x,y\n1,2\n", "no column in common"), ("1,2,3\n", "3 columns and no header")]
)
def test_files_that_cannot_be_matched_are_named(read, tmp_path, second, cause):
    (tmp_path / "1.csv").write_text("a,b\n1,2\n")
    (tmp_path / "2.csv").write_text(second)
    with pytest.raises(DataError, match=rf"2\.csv.*{cause}"):
        read(tmp_path)


def test_parquet_files_of_different_types_get_one_and_their_folders_are_columns(read, tmp_path):
    for year, values in (("2023", pa.array([1], pa.int8())), ("2024", pa.array([2.5], pa.float32()))):
        (tmp_path / f"year={year}").mkdir()
        pq.write_table(pa.table({"v": values}), tmp_path / f"year={year}/part.parquet")
    (tmp_path / "_SUCCESS").touch()
    result = read(tmp_path)
    assert repr([sorted(each.items()) for each in result.records]) == repr(
        [[("v", [1.0]), ("year", [2023])], [("v", [2.5]), ("year", [2024])]]
    )


def test_a_file_that_no_sample_reaches_may_add_or_lack_a_column_but_not_have_only_others(read, tmp_path):
    for n in range(100):
        (tmp_path / f"{n:03}.csv").write_text({1: "a,b,c\n1,2,3\n", 2: "a,c\n1,4\n"}.get(n, "a,b\n1,2\n"))
    result = read(tmp_path, type="c=text")
    assert (result.column("c")[:4], result.repairs) == (
        [None, b"3", b"4", None],
        {"rows from files that lack a column": 99},
    )
    (tmp_path / "001.csv").write_text("x,y\n1,2\n")
    with pytest.raises(DataError, match=r"001\.csv has no column in common"):
        read(tmp_path)
