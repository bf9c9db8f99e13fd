import bz2
import gzip
import io
import json
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

ROWS = [{"id": at, "kind": "ab"[at % 2]} for at in range(50)]
CSV = ("id,kind\n" + "".join(f"{row['id']},{row['kind']}\n" for row in ROWS)).encode()


def written(write):
    sink = io.BytesIO()
    write(pa.Table.from_pylist(ROWS), sink)
    return sink.getvalue()


def arrow_stream(table, sink):
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)


@pytest.fixture
def pipe(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def files_in(folder):
    return [path for path in Path(folder).rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(CSV),
        bz2.compress("".join(json.dumps(row) + "\n" for row in ROWS).encode()),
        written(pq.write_table),
        gzip.compress(written(pq.write_table)),
        written(arrow_stream),
    ],
    ids=["csv.gz", "jsonl.bz2", "parquet", "parquet.gz", "arrows"],
)
def test_the_format_is_told_by_content(data, pipe, converted):
    pipe(data)
    assert converted("-")["records"] == {"train": ROWS}


def test_a_real_pipe_may_be_one_split_beside_a_file(command, tmp_path):
    Path("test.csv").write_bytes(CSV)
    done = command("convert", "train=-", "test=test.csv", "out", input=CSV.decode() + "50,a\n", cwd=tmp_path)
    assert done.code == 0, done.err
    splits = json.loads(Path("out/manifest.json").read_text())["splits"]
    assert {name: split["records"] for name, split in splits.items()} == {"train": 51, "test": 50}
    assert not [path for path in files_in("out") if "standard-input" in path.name]


def test_a_list_of_images_starts_from_the_current_folder(pipe, converted):
    for name in "abc":
        Image.new("RGB", (4, 4)).save(f"{name}.png")
    pipe(b"file,label\na.png,ant\nb.png,bee\nlost.png,ant\nc.png,bee\n")
    found = converted("-", max_rejected=1)
    assert sorted(row["image/filename"] for row in found["records"]["train"]) == ["a.png", "b.png", "c.png"]
    assert [(each["file"], each["line"]) for each in found["rejects"]] == [("standard input", 4)]


@pytest.mark.parametrize(
    ("data", "words", "message"),
    [
        (b"", ["-"], "standard input is empty"),
        (CSV, ["train=-", "test=-"], "can be read only once"),
        (gzip.compress(CSV)[:-20], ["-"], "error: standard input is damaged or cut short"),
        (CSV, ["-", "--label", "kinds"], "Did you mean kind?"),
    ],
)
def test_a_failure_names_no_copy_and_leaves_none(data, words, message, pipe, cli, tmp_path):
    pipe(data)
    done = cli("convert", *words, "out")
    assert done.code and message in done.err and "standard-input" not in done.err
    assert not files_in(tmp_path)


def test_a_job_that_fails_on_its_rejects_keeps_their_list_and_no_copy(pipe, cli, tmp_path):
    pipe(CSV + b"1,2,3\n")
    done = cli("convert", "-", "out", "--max-rejected", "0")
    assert done.code == 1 and "The first is standard input, line 52" in done.err
    assert not [path for path in files_in(tmp_path) if "standard-input" in path.name]


def test_a_preview_reads_it_too(pipe, cli):
    pipe(CSV)
    done = cli("convert", "-", "--preview", "--json")
    assert json.loads(done.out)["records"] == 50
    assert "standard-input" not in done.err + Path("preview.html").read_text()


def test_a_file_called_dash_is_named_with_its_folder(converted):
    Path("-").write_bytes(CSV)
    assert converted("./-")["records"] == {"train": ROWS}


@pytest.mark.parametrize("source", ["-", "train=-"])
def test_nightly_refuses_it(source, cli):
    Path("nightly.toml").write_text(f'source = "{source}"\noutput = "versions"\n')
    done = cli("nightly", "nightly.toml")
    assert done.code == 2 and "nightly cannot read standard input" in done.err
    assert not Path("versions").exists()


def test_a_list_of_boxes_starts_from_the_current_folder(pipe, converted):
    Image.new("RGB", (8, 8)).save("a.png")
    pipe(b"filename,class,xmin,ymin,xmax,ymax\na.png,ant,1,1,4,4\n")
    (record,) = converted("-")["records"]["train"]
    assert record["image/object/bbox/xmax"] in (0.5, [0.5])
