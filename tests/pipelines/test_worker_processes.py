"""Jobs whose local workers have processes, against the same jobs on threads."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import tfshard
from tests.contract import EXAMPLES
from tests.golden import sources
from tests.needs import need
from tests.pictures import encoded, noise
from tests.readback import dataset_bytes
from tfshard.core.dataset.monitor import Monitor
from tfshard.core.sources import guessing
from tfshard.pipelines import planner
from tfshard.transforms import assembling

OF_ITEMS = ["images", "image-table", "arrays", "coco", "voc", "yolo", "boxes"]


@pytest.fixture
def folders(tmp_path):
    return EXAMPLES["images"].source(tmp_path / "in")


def an_image(folder):
    return min((folder / "cat").glob("1*"))


@pytest.mark.parametrize(
    "format", [pytest.param(each, marks=[pytest.mark.slow] * (each != "images")) for each in OF_ITEMS]
)
def test_processes_give_the_bytes_of_one_thread(format, tmp_path, in_processes):
    example = EXAMPLES[format]
    source, options = (
        example.source(tmp_path / "in"),
        {"folds": 2, "steps": [tfshard.Resize(8)], **example.grouping},
    )
    tfshard.convert(source, tmp_path / "thread", workers=1, **options)
    assert not in_processes
    tfshard.convert(source, tmp_path / "processes", workers=2, **options)
    assert in_processes
    assert dataset_bytes(tmp_path / "processes") == dataset_bytes(tmp_path / "thread")


@pytest.fixture
def large_rows(monkeypatch, in_processes):
    """Any table counts as large, and is looked through in several spans."""
    monkeypatch.setattr(planner, "MANY_BYTES", 1)
    monkeypatch.setattr(guessing, "SPAN_BYTES", 300_000)
    return in_processes


@pytest.mark.parametrize(
    "options",
    [
        {"shuffle": True, "shards": 3},
        pytest.param({"label": "kind", "stratify": True, "folds": 2}, marks=pytest.mark.slow),
        pytest.param({"limit": 70_000}, marks=pytest.mark.slow),
    ],
)
def test_rows_in_processes_give_the_bytes_of_one_thread(options, tmp_path, large_rows):
    for name, count in (("a", 60_000), ("b", 10), ("c", 40_000)):
        rows = (f'{at},{"xyz"[at % 3]},"{name} line\n{at},x,more"\n' for at in range(count))
        sources.write(tmp_path / f"in/{name}.csv", "id,kind,text\n" + "".join(rows))
    tfshard.convert(tmp_path / "in", tmp_path / "thread", workers=1, **options)
    assert not large_rows
    tfshard.convert(tmp_path / "in", tmp_path / "processes", workers=2, **options)
    assert large_rows
    assert dataset_bytes(tmp_path / "processes") == dataset_bytes(tmp_path / "thread")


@pytest.mark.slow
@pytest.mark.parametrize("compression", ["gzip", "none"])
@pytest.mark.parametrize("foreign", [False, True])
def test_resharding_in_processes_gives_the_bytes_of_one_thread(compression, foreign, tmp_path, large_rows):
    rows = sources.write(tmp_path / "rows.csv", "id\n" + "".join(f"{at}\n" for at in range(300_000)))
    tfshard.convert(rows, tmp_path / "in", workers=1, compression=compression)
    if foreign:
        (tmp_path / "in/manifest.json").unlink()
    for workers in (1, 2):
        tfshard.reshard(tmp_path / "in", tmp_path / str(workers), workers=workers, shards=3)
    assert large_rows
    assert dataset_bytes(tmp_path / "2") == dataset_bytes(tmp_path / "1")


def test_a_table_of_many_rows_and_few_bytes_starts_no_process(tmp_path, in_processes):
    rows = sources.write(tmp_path / "rows.csv", "id,kind\n" + "1,a\n2,b\n" * 10_000)
    assert tfshard.convert(rows, tmp_path / "out", label="kind", workers=2).records == 20_000
    assert not in_processes


def test_nights_in_processes_give_the_bytes_of_one_thread(folders, tmp_path, in_processes):
    recipe, nights = sources.write(tmp_path / "nightly.toml", ""), []
    for _ in range(2):
        for workers in (1, 2):
            line = tfshard.nightly(recipe, source=folders, output=tmp_path / str(workers), workers=workers)
            nights.append((line["removed"], dataset_bytes(tmp_path / str(workers) / line["version"])))
        an_image(folders).unlink()
    assert (nights[0], nights[2], nights[2][0]) == (nights[1], nights[3], 1)
    assert in_processes


def test_what_processes_have_staged_is_used_again(folders, tmp_path, in_processes, monkeypatch, cli):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(assembling, "draft", lambda *_: 1 / 0)
        tfshard.convert(folders, tmp_path / "out", workers=2)
    done = cli("convert", folders, tmp_path / "out", "--workers", 2)
    assert (done.code, "which had done 100%" in done.err) == (0, True)


def test_an_error_in_a_process_reaches_the_user_as_it_is(folders, tmp_path, in_processes, cli):
    an_image(folders).write_bytes(b"no image")
    done = cli("convert", folders, tmp_path / "out", "--workers", 2, "--max-rejected", 0, "--json")
    assert (done.code, "Traceback" in done.err, bool(in_processes)) == (1, False, True)
    assert "--max-rejected" in json.loads(done.out)["error"]


def test_a_killed_process_fails_the_job_and_the_same_call_finishes_it(
    folders, tmp_path, in_processes, monkeypatch
):
    def offer(*arguments, offer=Monitor.offer):
        for process in in_processes:
            process.kill()
        offer(*arguments)

    with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match=r"killed.*same command"):
        patch.setattr(Monitor, "offer", offer)
        tfshard.convert(folders, tmp_path / "out", workers=2)
    assert not (tmp_path / "out/manifest.json").exists()
    assert tfshard.convert(folders, tmp_path / "out", workers=1).records == 37


def test_a_step_of_the_users_keeps_the_workers_in_this_process(folders, tmp_path, in_processes):
    data = tfshard.convert(folders, tmp_path / "out", workers=2, steps=[lambda record: record])
    assert (data.records, in_processes) == (37, [])


@pytest.mark.parametrize("python", ["/no/such/python", "/bin/false"])
def test_threads_do_the_work_where_no_process_can_start(python, folders, tmp_path, in_processes, monkeypatch):
    monkeypatch.setattr(sys, "executable", python)
    assert tfshard.convert(folders, tmp_path / "out", workers=2).records == 37


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_a_job_that_is_stopped(number, tmp_path):
    need(sys.platform == "linux", "it looks for the processes in /proc")
    (tmp_path / "in").mkdir()
    first = sources.write(tmp_path / "first", encoded(noise()))
    for at in range(40_000):
        os.link(first, tmp_path / f"in/{at}.png")
    command = [sys.executable, "-m", "tfshard", "convert", "in", "out", "--workers", "2"]
    with subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE, start_new_session=True) as job:
        while not list(tmp_path.glob("out/**/*.done*")):
            assert job.poll() is None
            time.sleep(0.02)
        children = [each.read_text() for each in Path(f"/proc/{job.pid}/task").glob("*/children")]
        (os.kill if number == signal.SIGKILL else os.killpg)(job.pid, number)
        # The workers have this pipe too, so it ends only when they have.
        said = job.communicate(timeout=60)[1]
    assert len("".join(children).split()) == 2
    assert (job.returncode, b"Traceback" in said) == (-9 if number == signal.SIGKILL else 130, False)
