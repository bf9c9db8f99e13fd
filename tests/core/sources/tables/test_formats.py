import io
import json
from importlib.util import find_spec

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.sources.tables import columnar, whole
from tfshard.core.sources.tables.options import TableOptions

TABLE = pa.table({"n": range(500), "s": pa.array(["a", None] * 250).dictionary_encode(), "v": [[1.5]] * 500})
RECORDS = [{"n": [n], "v": [1.5]} | ({} if n % 2 else {"s": [b"a"]}) for n in range(500)]


def streamed(table, stream):
    with pa.ipc.new_stream(stream, table.schema) as writer:
        writer.write_table(table, 120)


def as_json_lines(table, stream):
    stream.writelines(json.dumps(row).encode() + b"\n" for row in table.to_pylist())


WRITERS = {
    "parquet": lambda table, stream: pq.write_table(table, stream, row_group_size=120),
    "feather": lambda table, stream: pyarrow.feather.write_feather(table, stream, chunksize=120),
    "arrow": streamed,
}


@pytest.mark.parametrize("format", WRITERS)
def test_columnar_files_are_known_by_content_read_in_parts_and_refused_when_cut(
    read, runs_of, monkeypatch, format
):
    runs_of(1)
    monkeypatch.setattr(columnar, "RUN_BYTES", 900)
    WRITERS[format](TABLE, stream := io.BytesIO())
    assert read(stream.getvalue(), "data.bin").records == RECORDS
    assert read(stream.getvalue(), "data.bin", limit=130, columns="n").records == [
        {"n": [n]} for n in range(130)
    ]
    with pytest.raises(DataError, match=r"data\.bin cannot be read"):
        read(stream.getvalue()[:-300], "data.bin")


@pytest.mark.parametrize(
    "value",
    [TABLE, *([TABLE.to_pandas()] if find_spec("pandas") else []), TABLE.to_pylist(), TABLE.to_reader],
    ids=lambda v: type(v).__name__,
)
def test_rows_in_memory_give_the_same_records(read, value):
    assert read(value() if callable(value) else value).records == RECORDS


def test_a_dataframe_keeps_its_named_index_its_gaps_and_its_mixed_columns(read):
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(
        {0: pd.array([2**60 + 1, None], "Int64"), "mixed": [1, "x"], "f": [0.5, float("nan")]}
    )
    assert read(frame.rename_axis("row")).records == [
        {"row": [0], "0": [2**60 + 1], "mixed": [b"1"], "f": [0.5]},
        {"row": [1], "mixed": [b"x"]},
    ]


def test_unsigned_integers_beyond_int64_become_text(read):
    table = pa.table({"u": pa.array([1, 2**63], pa.uint64()), "small": pa.array([1, 2], pa.uint64())})
    assert read(table).records == [{"u": [b"1"], "small": [1]}, {"u": [b"9223372036854775808"], "small": [2]}]


def test_libsvm_lines_give_a_label_indices_and_values(read):
    result = read("+1 3:0.5 10:2 # a note\n\n# only a note\n-1 qid:7\t1:1e2\n1\n1 3=4\n0 2:x\n", "a1a.libsvm")
    assert result.records == [
        {"label": [1], "indices": [3, 10], "values": [0.5, 2.0]},
        {"label": [-1], "qid": [7], "indices": [1], "values": [100.0]},
        {"label": [1], "indices": [], "values": []},
    ]
    assert result.rejects == [(6, "a bad LIBSVM line"), (7, "a bad LIBSVM line")]
    assert read("1,4 1:1\n 2:1\n", "t.svm", lists="label=comma").lists("label") == [[1, 4], None]


@pytest.mark.parametrize(
    ("text", "format"),
    [
        ("Well, yes\nNo, never\nAh, so\n", "text"),
        ("one\0 line\n", "text"),
        ("\tindented\n\tlines\n", "text"),
        ("0\t5\tab\n1\t\tcd\n", "tsv"),
        ("a,b\n1,x\n2,y\n", "csv"),
        ("1 1:0.5 7:1\n0 2:1\n", "libsvm"),
        ('{"a": 1}\n', "jsonl"),
        ("[INFO] started\n[INFO] done\n", "text"),
    ],
)
def test_a_file_whose_name_says_nothing_is_known_by_its_lines(read, text, format):
    assert read(text, "data.txt").info.format == format


def test_text_keeps_blank_lines_and_rejects_damaged_ones(read):
    result = read("skip\né \n\n".encode() + b"\xff\n\xc3\xa9nd", "t.txt", skip_rows=1)
    assert (result.column("text"), result.rejects) == (
        ["é ".encode(), b"", "énd".encode()],
        [(4, "invalid bytes")],
    )


def test_what_is_no_table_or_takes_no_such_option_is_refused(read):
    with pytest.raises(UsageError, match="--delimiter does not apply"):
        read('{"a": 1}\n', "t.jsonl", delimiter=";")
    with pytest.raises(DataError, match="has no rows"):
        read("", "t.csv")


def test_a_peek_names_the_columns(tmp_path):
    (tmp_path / "t.csv").write_text("id,v\n01,1\n\n02\n03,2.5\n")
    file = storage.stat(str(tmp_path / "t.csv"))
    assert whole.peek(file, TableOptions()).table.column_names == ["id", "v"]


@pytest.mark.parametrize("name", ["t.parquet", "t.feather", "t.arrow", "t.jsonl", "t.jsonl.zst"])
def test_every_format_is_read_from_a_bucket(read, runs_of, bucket, name):
    runs_of(4000)
    stream = io.BytesIO()
    WRITERS.get(name[2:], as_json_lines)(TABLE, stream)
    data = pa.compress(stream.getvalue(), "zstd", asbytes=True) if name.endswith("zst") else stream.getvalue()
    storage.write(f"{bucket}/{name}", data)
    assert read(f"{bucket}/{name}").records == RECORDS
