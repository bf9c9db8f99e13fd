"""The exit code says whether the work was done, whatever has become of the command's streams and threads."""

import io
import os
import re
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfshard
from tests import sources
from tests.readback import manifest_of

STEPS = """
import sys

def talk(value):
    print("x" * 10_000)
    print("y", file=sys.stderr)
    return value
"""
REDIRECTIONS = {"a closed pipe": ">&3 2>&3", "closed streams": "<&- >&- 2>&-", "a full disk": "2>/dev/full"}


def exit_code(redirection, *words, cwd=None):
    """Descriptor 3 is a pipe whose reader has gone."""
    reading, writing = os.pipe()
    os.close(reading)
    script = f'exec 3>&1 >/dev/null; exec "$@" {redirection}'
    with os.fdopen(writing, "wb") as pipe:
        command = ["sh", "-c", script, "-", sys.executable, "-m", "tfshard", *map(str, words)]
        return subprocess.run(command, stdout=pipe, cwd=cwd, timeout=300).returncode


@pytest.mark.slow
@pytest.mark.parametrize("redirection", REDIRECTIONS.values(), ids=REDIRECTIONS)
def test_a_job_finishes_whether_or_not_its_messages_are_read(tmp_path, redirection):
    sources.table(tmp_path / "rows.csv", range(30))
    (tmp_path / "steps.py").write_text(STEPS)
    (tmp_path / "night.toml").write_text('source = "rows.csv"\noutput = "versions"\n')
    steps = ["--batch-step", "steps.py:talk", "--step", "steps.py:talk"]
    assert exit_code(redirection, "convert", "rows.csv", "out", *steps, cwd=tmp_path) == 0
    assert exit_code(redirection, "nightly", "night.toml", cwd=tmp_path) == 0
    assert (manifest_of(tmp_path / "out")["records"], tfshard.open(tmp_path / "versions").records) == (30, 30)

    assert exit_code(redirection, "head", "out", "-n", 30, cwd=tmp_path) == 0
    assert exit_code(redirection, "convert", "rows.csv", "out", "--json", cwd=tmp_path) == 2
    sources.flip_byte(next(tmp_path.glob("out/*.gz")), 100)
    assert exit_code(redirection, "verify", "out", cwd=tmp_path) == 1


def test_a_result_that_could_not_be_saved_is_a_failure(tmp_path):
    tfshard.convert([{"n": 1}], tmp_path / "out")
    assert exit_code(f">/dev/full 2>{tmp_path}/said", "count", tmp_path / "out") == 1
    assert (tmp_path / "said").read_text() == "error: standard output: No space left on device.\n"


@pytest.mark.slow
def test_a_program_with_no_stderr_converts(tmp_path):
    script = "import tfshard; tfshard.convert([{'n': 1}], 'out', [lambda record: print('x') or record])"
    subprocess.run(
        ["sh", "-c", 'exec "$@" 2>&-', "-", sys.executable, "-c", script], cwd=tmp_path, check=True
    )
    assert manifest_of(tmp_path / "out")["records"] == 1


@pytest.fixture
def pictures_in_parquet(tmp_path):
    def cell(number):
        Image.new("RGB", (8, 8), number).save(data := io.BytesIO(), "PNG")
        return {"bytes": data.getvalue(), "path": f"{number}.png"}

    pq.write_table(pa.table({"image": list(map(cell, range(40)))}), path := tmp_path / "train.parquet")
    return path


@pytest.mark.slow
def test_a_parquet_file_of_images_ends_with_code_0_on_one_worker(command, pictures_in_parquet, tmp_path):
    codes = [
        command("convert", pictures_in_parquet, tmp_path / f"out{n}", "--workers", 1).code for n in range(4)
    ]
    assert codes == [0] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="it looks into /proc")
@pytest.mark.parametrize("workers", [1, 2])
def test_a_job_leaves_no_reader_for_a_thread_to_close_at_exit(pictures_in_parquet, tmp_path, workers):
    tfshard.convert(pictures_in_parquet, tmp_path / "out", workers=workers)
    assert str(pictures_in_parquet) not in [
        os.path.realpath(entry.path) for entry in os.scandir("/proc/self/fd")
    ]


CHILD = """
import dataclasses, functools, multiprocessing, sys
import tfshard

@dataclasses.dataclass
class Amount:
    value: int

@functools.cache
def amount():
    return Amount(7)

def add(record):
    return record | {"more": amount().value}

def convert(output):
    data = tfshard.convert("photos", output, [tfshard.Resize(8), tfshard.Clahe(), add], workers=2, shuffle=True)
    assert [record["more"] for record in data["train"]] == [7] * 6

if __name__ == "__main__":
    convert("parent")
    for method in ("fork", "spawn", "forkserver"):
        child = multiprocessing.get_context(method).Process(target=convert, args=[method], daemon=True)
        child.start()
        child.join(90)
        assert child.exitcode == 0, (method, child.exitcode)
"""


@pytest.mark.slow
def test_a_child_of_a_program_that_has_converted_converts_with_the_scripts_own_step(tmp_path):
    sources.pictures(tmp_path / "photos", each=3)
    (tmp_path / "script.py").write_text(CHILD)
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [manifest_of(tmp_path / name)["records"] for name in ("fork", "spawn", "forkserver")] == [6] * 3


@pytest.mark.parametrize("name", ["a\\b", "end\\", "a[1]*?", "a\\[b", "it's", "a\nb", "a\x1bb"])
def test_the_printed_line_reads_the_dataset_whatever_its_path(cli, tmp_path, name):
    import tensorflow as tf

    done = cli("convert", sources.table(tmp_path / "rows.csv", range(9)), tmp_path / name, "--shards", 2)
    assert done.code == 0, done.err
    line = re.search(r"tf\.data\.TFRecordDataset.*", done.out)[0]
    assert len(list(eval(line, {"tf": tf}))) == 9


def test_an_output_path_that_tensorflow_could_not_open_is_refused(cli, tmp_path):
    done = cli("convert", sources.table(tmp_path / "rows.csv", range(9)), tmp_path / "out\udcff")
    assert (done.code, "is not valid UTF-8" in done.err) == (2, True)
