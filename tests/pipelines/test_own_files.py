"""No command replaces or deletes a file that tfshard cannot prove that it wrote. `test_crashes` adds kills."""

import errno
import json
import os
import random
from pathlib import Path

import pytest

import tfshard
from tests import sources
from tests.crashes.planting import harmed, plant
from tests.readback import manifest_of, parse, payloads_in
from tests.servers.transfer import contents, upload
from tfshard.core import storage
from tfshard.core.dataset import assembly, scratch
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.reading.indexes import spare_folder


@pytest.fixture
def rows(tmp_path):
    return sources.table(tmp_path / "rows.csv", range(50))


@pytest.mark.parametrize("scheme", ["file", "gs", pytest.param("s3", marks=pytest.mark.exhaustive)])
def test_every_command_leaves_users_files_as_they_are(cli, scheme, request, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    root = str(tmp_path / "root") if scheme == "file" else request.getfixturevalue("bucket")
    upload(sources.pictures(tmp_path / "photos", each=3), f"{root}/photos")
    storage.write(
        f"{root}/night.toml", b'source = "photos"\noutput = "versions"\n[nightly]\nkeep = 1\ngrace = 0\n'
    )
    storage.write(f"{root}/bad.csv", b"a,b\n1,2\n3\n")
    out, temp = f"{root}/out", ["--temp-dir", f"{root}/temp"]
    for words in (["convert", f"{root}/photos", out, "--shards", 2], ["nightly", f"{root}/night.toml"]):
        assert cli(*words).code == 0
    storage.copy(f"{out}/train-00000-of-00002.tfrecord.gz", f"{root}/foreign/a.tfrecord.gz")
    commands = [
        (1, "convert", f"{root}/bad.csv", out, "--overwrite", "--max-rejected", 0, *temp),
        (0, "convert", f"{root}/photos", out, "--overwrite", "--resize", 8),
        (0, "reshard", out, out, "--overwrite", "--shards", 3, *temp),
        (0, "nightly", f"{root}/night.toml", "--rebuild", "--keep", 2, *temp),
        (0, "rollback", f"{root}/versions"),
        (0, "nightly", f"{root}/night.toml", "--rebuild"),
        (0, "index", f"{root}/foreign/a.tfrecord.gz"),
        (0, "head", out, "--images", f"{root}/pictures"),
        (0, "report", out, "--output", f"{root}/pictures/report.html"),
        (0, "convert", f"{root}/photos", "--preview"),
        *((0, name, out) for name in ("count", "inspect", "verify")),
        (0, "versions", f"{root}/versions"),
    ]
    chance, planted = random.Random(0), {}
    written = [f"{root}/{name}" for name in ("out", "temp", "versions", "foreign", "pictures")]
    for code, *words in commands:
        planted |= plant(written, chance, skip=planted)
        done = cli(*words)
        assert done.code == code, (words, done.err)
        assert not harmed(planted), words
    ours = [file.name for file in storage.walk(root) if file.path not in planted]
    assert not [name for name in ours if "_work/" in name or name.startswith("temp/")]
    assert (
        len([name for name in ours if name.startswith("versions/") and name.endswith("manifest.json")]) == 1
    )


def test_a_source_inside_the_work_folder_is_kept(cli, tmp_path):
    source = sources.table(tmp_path / "out/_work/input.csv", range(5))
    assert cli("convert", source, tmp_path / "out").code == 0
    assert os.listdir(source.parent) == ["input.csv"]


@pytest.mark.parametrize(
    "name",
    [
        *("schema.pbtxt", "_meta/run.json", "_meta", "_work", "_work/tfshard-job.json", "manifest.json"),
        *(
            "train-00001-of-00002.tfrecord.gz",
            "_meta/train-00000-of-00002.tfrecord.gz.index",
            "schema.pbtxt/inner",
        ),
    ],
)
def test_overwrite_stops_at_a_file_of_someone_elses_that_it_would_replace(cli, rows, tmp_path, name):
    out = tmp_path / "out"
    storage.write(str(out / name), b'{"theirs": 1}')
    done = cli("convert", rows, out, "--shards", 2, "--overwrite")
    assert (done.code, (out / name).read_bytes()) == (2, b'{"theirs": 1}'), done.err
    assert not list(out.glob("train-00000-*"))


def test_a_job_that_met_someone_elses_shard_keeps_the_old_dataset_and_goes_on_once_it_is_moved(
    cli, rows, tmp_path
):
    out = tmp_path / "out"
    tfshard.convert(rows, out, limit=7)
    (theirs := out / "train-00001-of-00002.tfrecord.gz").write_text("theirs")
    words = ["convert", rows, out, "--shards", 2, "--overwrite"]
    assert f"holds {theirs.name}, which the dataset would replace" in cli(*words).err
    assert cli("verify", out).out.startswith("OK: 7 records")
    theirs.rename(out / "theirs")
    assert "continued an earlier run" in cli(*words).err
    assert manifest_of(out)["records"] == 50


def test_a_file_that_takes_a_shards_name_after_a_crash_is_not_taken_for_that_shard(
    cli, rows, tmp_path, monkeypatch
):
    def stop(*arguments):
        raise tfshard.DataError("stopped")

    with monkeypatch.context() as patch:
        patch.setattr(storage, "copy", stop)
        assert cli("convert", rows, tmp_path / "out").code == 1
    (theirs := tmp_path / "out/train-00000-of-00001.tfrecord.gz").unlink()
    theirs.write_text("theirs")
    assert (cli("convert", rows, tmp_path / "out").code, theirs.read_text()) == (2, "theirs")


@pytest.mark.parametrize("links", [True, False])
def test_tensorflow_never_sees_old_and_new_shards_of_a_stopped_overwrite(
    cli, rows, tmp_path, monkeypatch, links
):
    def no_link(*arguments):
        raise OSError(errno.EPERM, "Operation not permitted")

    def stop_at_the_second_shard(source, target, copy=storage.copy):
        if target.endswith("train-00001-of-00002.tfrecord.gz"):
            raise tfshard.DataError("stopped")
        copy(source, target)

    def globbed():
        return [
            parse(payload)["id"][0] for path in sorted(out.glob("train-*")) for payload in payloads_in(path)
        ]

    if not links:
        monkeypatch.setattr(os, "symlink", no_link)
    tfshard.convert(rows, out := tmp_path / "out", shards=2)
    # The second stop comes from another dataset, and finds what the first has left.
    for ids in (range(100, 200), range(200, 240)):
        words = ["convert", sources.table(rows, ids), out, "--shards", 2, "--equal-shards", "--overwrite"]
        with monkeypatch.context() as patch:
            patch.setattr(storage, "copy", stop_at_the_second_shard)
            assert cli(*words).code == 1
        assert globbed() == list(ids if links else ids[: len(ids) // 2])
        assert "run its command again" in cli("verify", out).err
    assert (cli(*words).code, cli("verify", out).code, globbed()) == (0, 0, list(ids))
    assert not [path for path in out.rglob("*") if path.is_symlink() or "_work" in path.parts]


def test_the_list_of_rejects_takes_another_name_when_a_users_file_has_its_own(cli, tmp_path):
    (tmp_path / "bad.csv").write_text("a,b\n1,2\n3\n")
    storage.write(theirs := str(tmp_path / "out/_work/rejected.jsonl"), b"theirs")
    said = cli("convert", tmp_path / "bad.csv", tmp_path / "out", "--max-rejected", 0).err
    assert json.loads(Path(said.partition("listed in ")[2].partition(". ")[0]).read_text())["line"] == 3
    assert cli("convert", tmp_path / "bad.csv", tmp_path / "out").code == 0
    assert contents(tmp_path / "out/_work") == {"rejected.jsonl": b"theirs"} and storage.stat(theirs)


def test_a_folder_with_a_work_folder_of_its_own_is_no_unfinished_dataset(cli, tmp_path):
    sources.foreign(tmp_path / "theirs/a.tfrecord", [{"n": [1]}])
    storage.write(str(tmp_path / "theirs/_work/notes.txt"), b"theirs")
    assert cli("count", tmp_path / "theirs").code == 0


def test_a_job_that_fails_before_it_has_staged_anything_leaves_no_folder(cli, rows, tmp_path):
    with pytest.raises(tfshard.DataError, match="raised ZeroDivisionError"):
        tfshard.convert(rows, tmp_path / "out", [tfshard.BatchStep(lambda rows: 1 / 0)])
    assert not (tmp_path / "out").exists()


def test_head_never_replaces_another_picture(cli, tmp_path):
    tfshard.convert(sources.pictures(tmp_path / "photos", each=1), tmp_path / "out")
    words = ["head", tmp_path / "out", "-n", 1, "--images", tmp_path / "pictures"]
    first = Path(json.loads(cli(*words).out)["image/encoded"]["file"])
    picture = first.read_bytes()
    first.write_text("retouched")
    names = {json.loads(cli(*words).out)["image/encoded"]["file"] for _ in range(2)}
    assert contents(first.parent) == {first.name: b"retouched", Path(names.pop()).name: picture}
    assert not names


@pytest.mark.parametrize("kind", ["text", "pipe", "dangling link"])
def test_a_report_replaces_nothing_but_a_report(cli, rows, tmp_path, kind):
    tfshard.convert(rows, tmp_path / "out")
    page = tmp_path / "page.html"
    {"text": lambda: page.write_text("x"), "pipe": lambda: os.mkfifo(page)}.get(
        kind, lambda: page.symlink_to("gone")
    )()
    before = page.lstat()
    assert cli("report", tmp_path / "out", "--output", page).code == 2
    assert page.lstat() == before


def test_an_index_replaces_nothing_but_an_index(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    sources.foreign(tmp_path / "theirs/a.tfrecord", [{"n": [1]}])
    planted = {f"{spare_folder(str(tmp_path / 'theirs'))}/manifest.json": b"{}"}
    for code in (0, 2):
        for path, content in planted.items():
            storage.write(path, content)
        assert (cli("index", tmp_path / "theirs").code, harmed(planted)) == (code, [])
        planted[str(tmp_path / "theirs/manifest.json")] = b"[]"


@pytest.mark.parametrize("scheme", ["s3"])
def test_the_cache_of_shards_replaces_only_its_own_copies(rows, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    train = tfshard.convert(rows, f"{bucket}/out")["train"]
    train.load(2)
    (copy,) = tmp_path.glob("cache/tfshard/shards/*.gz")
    Path(f"{copy}.checked").unlink()
    copy.write_text("theirs")
    with pytest.raises(tfshard.DataError, match="no record of writing"):
        train.load(2)
    assert copy.read_text() == "theirs"


def while_assembling(monkeypatch, action):
    """Runs `action` once, when a job has staged all of its records."""
    waiting, assemble = [action], assembly.assemble
    monkeypatch.setattr(assembly, "assemble", lambda *each: (waiting and waiting.pop()(), assemble(*each))[1])


def test_a_second_job_in_a_bucket_is_refused_and_touches_nothing(command, rows, bucket, monkeypatch):
    seen = []

    def second_job():
        seen.extend(
            [contents(bucket), command("convert", rows, f"{bucket}/out", "--limit", 3), contents(bucket)]
        )

    while_assembling(monkeypatch, second_job)
    assert tfshard.convert(rows, f"{bucket}/out").records == 50
    before, second, after = seen
    assert (second.code, "another job is writing" in second.err, after) == (1, True, before)
    assert not [name for name in contents(f"{bucket}/out") if name.startswith(("_work", "_lease"))]


def test_a_job_that_has_been_taken_over_neither_publishes_nor_deletes(rows, bucket, monkeypatch):
    staged = {}

    def take_over():
        Scratch.at(f"{bucket}/out").take()
        staged.update(contents(f"{bucket}/out/_work"))

    while_assembling(monkeypatch, take_over)
    with pytest.raises(tfshard.DataError, match="another has taken over"):
        tfshard.convert(rows, f"{bucket}/out")
    assert staged and staged.items() <= contents(f"{bucket}/out/_work").items()
    assert storage.names_in(f"{bucket}/out") == ["_work"]


def test_the_workers_of_a_job_that_has_been_taken_over_stop_early(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "CHECK_SECONDS", 0)
    rows = sources.table(tmp_path / "rows.csv", range(60_000))
    (tmp_path / "calls").touch()

    def take_over(table):
        Scratch.at(str(tmp_path / "out")).take()
        (tmp_path / "calls").write_text((tmp_path / "calls").read_text() + ".")
        return table

    with pytest.raises(tfshard.DataError, match="another has taken over"):
        tfshard.convert(rows, tmp_path / "out", [tfshard.BatchStep(take_over)], workers=1)
    assert (tmp_path / "calls").read_text() == "."
