import contextlib
import json
import os
import pty
import subprocess
import sys
import threading

import pytest

import tfshard
from tests import sources
from tests.readback import dataset_bytes, manifest_of, payloads_of, records_of, rejects_of
from tfshard.core import storage


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return sources.table(tmp_path_factory.mktemp("rows") / "rows.csv", range(60_000))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return sources.pictures(tmp_path_factory.mktemp("photos"), each=30, side=96)


def shards_of(folder, split="train"):
    return manifest_of(folder)["splits"][split]["shards"]


@pytest.mark.parametrize(
    "flags", [[], ["--shuffle", "--split", "train=0.7,test=0.3"], ["--compression", "none"]]
)
def test_rows_give_the_same_bytes_for_any_workers_and_from_any_folder(cli, rows, tmp_path, flags):
    (tmp_path / "rows.csv").write_bytes(rows.read_bytes())
    assert cli("convert", rows, tmp_path / "one", "--shards", 3, "--workers", 1, *flags).code == 0
    assert (
        cli("convert", tmp_path / "rows.csv", tmp_path / "three", "--shards", 3, "--workers", 3, *flags).code
        == 0
    )
    assert dataset_bytes(tmp_path / "one") == dataset_bytes(tmp_path / "three")


def test_images_give_the_same_bytes_for_any_workers(photos, tmp_path):
    for workers in (1, 2):
        tfshard.convert(
            photos, tmp_path / str(workers), [tfshard.Resize(32), tfshard.Clahe()], workers=workers, shards=2
        )
    assert dataset_bytes(tmp_path / "1") == dataset_bytes(tmp_path / "2")


@pytest.mark.parametrize("flags", [[], ["--shuffle"]])
def test_bundles_that_run_twice_change_nothing(cli, rows, tmp_path, flags):
    cli("convert", rows, tmp_path / "once", "--shards", 2, *flags)
    twice = cli(
        "convert", rows, tmp_path / "twice", "--shards", 2, *flags, "--", "--direct_runner_bundle_repeat=1"
    )
    assert twice.code == 0, twice.err
    assert dataset_bytes(tmp_path / "once") == dataset_bytes(tmp_path / "twice")
    assert not (tmp_path / "twice/_work").exists()


def test_rows_keep_their_order_across_shards(rows, tmp_path):
    tfshard.convert(rows, tmp_path / "out", shards=7, limit=20_000)
    assert [record["id"][0] for record in records_of(tmp_path / "out")] == list(range(20_000))


def test_shard_size_sets_the_count_and_shards_are_even(rows, tmp_path):
    tfshard.convert(rows, tmp_path / "out", shard_size="200kB")
    sizes = [shard["bytes"] for shard in shards_of(tmp_path / "out")]
    assert len(sizes) == -(-sum(sizes) // 200_000)
    assert max(sizes) < 1.1 * min(sizes)


def test_no_shard_is_empty(photos, tmp_path):
    tfshard.convert(photos, tmp_path / "out", shards=50, limit=4)
    assert [shard["records"] for shard in shards_of(tmp_path / "out")] == [1, 1, 1, 1]


def test_a_higher_level_is_smaller_and_holds_the_same_records(rows, tmp_path):
    for level in ("fastest", "smallest"):
        tfshard.convert(rows, tmp_path / level, level=level, limit=5000)
    assert shards_of(tmp_path / "smallest")[0]["bytes"] < shards_of(tmp_path / "fastest")[0]["bytes"]
    assert payloads_of(tmp_path / "smallest") == payloads_of(tmp_path / "fastest")


def test_named_splits_share_one_schema(cli, tmp_path):
    sources.table(tmp_path / "a.csv", range(30))
    sources.table(tmp_path / "b.csv", range(30, 40))
    assert cli("convert", f"train={tmp_path}/a*.csv", f"test={tmp_path}/b.csv", tmp_path / "out").code == 0
    assert [record["id"][0] for record in records_of(tmp_path / "out", "test")] == list(range(30, 40))
    assert manifest_of(tmp_path / "out")["splits"]["train"]["records"] == 30


def test_flags_python_and_a_recipe_are_one_recipe(cli, photos, tmp_path):
    cli(
        "convert",
        photos,
        tmp_path / "flags",
        "--resize",
        20,
        "--clahe",
        "--split",
        "train=0.5,test=0.5",
        "--seed",
        3,
    )
    steps = [tfshard.Resize(20), tfshard.Clahe()]
    tfshard.convert(photos, tmp_path / "python", steps, split={"train": 0.5, "test": 0.5}, seed=3)
    (tmp_path / "r.toml").write_text(
        f'source = "{photos}"\noutput = "toml"\nseed = 3\nsplit = {{train = 0.5, test = 0.5}}\n'
        'steps = [{step = "resize", size = 20}, "clahe"]\n'
    )
    cli("convert", "--recipe", tmp_path / "r.toml")
    assert (
        dataset_bytes(tmp_path / "flags")
        == dataset_bytes(tmp_path / "python")
        == dataset_bytes(tmp_path / "toml")
    )
    assert str(tmp_path.parent) not in (tmp_path / "flags/manifest.json").read_text()


def test_the_summarys_line_reads_the_dataset(cli, photos, tmp_path):
    import tensorflow as tf

    done = cli("convert", photos, tmp_path / "it's [here]", "--shards", 3)
    assert "Wrote 60 records in 3 shards" in done.out
    assert sum(1 for _ in eval(done.out.splitlines()[-1].strip(), {"tf": tf})) == 60


def test_overwrite_deletes_the_old_shards_and_nothing_else(cli, rows, tmp_path):
    out = tmp_path / "out"
    cli("convert", rows, out, "--shards", 3, "--limit", 90)
    (out / "notes.txt").write_text("mine")
    assert cli("convert", rows, out, "--limit", 10, "--overwrite").code == 0
    assert sorted(os.listdir(out)) == [
        "_meta",
        "manifest.json",
        "notes.txt",
        "schema.pbtxt",
        shards_of(out)[0]["path"],
    ]
    assert len(payloads_of(out)) == 10


def test_temp_dir_is_used_and_left_empty(photos, tmp_path, monkeypatch):
    written, writing = [], storage.writing
    monkeypatch.setattr(
        storage, "writing", lambda path, **options: written.append(path) or writing(path, **options)
    )
    tfshard.convert(photos, tmp_path / "out", temp_dir=tmp_path / "scratch")
    assert any(path.startswith(str(tmp_path / "scratch")) for path in written)
    assert not os.listdir(tmp_path / "scratch")


def test_all_that_is_committed_has_been_synced(photos, tmp_path, monkeypatch):
    synced, fsync = set(), os.fsync
    monkeypatch.setattr(
        os, "fsync", lambda descriptor: (synced.add(os.fstat(descriptor).st_ino), fsync(descriptor))
    )
    tfshard.convert(photos, tmp_path / "out", shards=2)
    assert {
        path.stat().st_ino for path in [tmp_path, tmp_path / "out", *(tmp_path / "out").rglob("*")]
    } <= synced


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["nowhere", "out"], "nowhere does not exist"),
        (["a.csv", "out", "--shard", "2"], "there is no option --shard. Did you mean --shards?"),
        (["a.csv", "out", "--shards", "0"], "it must be at least 1"),
        (["a.csv", "out", "--split", "a=0.5,b=0.1"], "add up to 1"),
        (["a.csv", "full"], "full is not empty"),
        (["a.csv", "done"], "already holds a dataset. Add --overwrite"),
        (["a.csv", "a.csv"], "is a file"),
        (["a.csv"], "there is no output"),
        (["a.csv", "out", "--", "--no_such_thing=1"], "Beam has no option --no_such_thing"),
    ],
)
def test_wrong_usage_gets_one_line_before_any_work(cli, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    sources.table(tmp_path / "a.csv", range(3))
    sources.table(tmp_path / "full/b.csv", range(3))
    if "done" in words:
        cli("convert", "a.csv", "done")
    before = sorted(tmp_path.rglob("*"))
    done = cli("convert", *words)
    errors = [line for line in done.err.splitlines() if line.startswith("error")]
    assert (done.code, done.out, errors) == (2, "", done.err.splitlines()[-1:])
    assert message in errors[0]
    assert sorted(tmp_path.rglob("*")) == before


def test_rejects_are_listed_and_too_many_commit_nothing(cli, tmp_path):
    photos = sources.pictures(tmp_path / "photos", each=10)
    for number in range(11):
        (photos / "ant" / f"bad{number}.png").write_bytes(b"no picture")
    failed = cli("convert", photos, tmp_path / "out")
    assert failed.code == 1 and "11 of 31 inputs were rejected, and the limit is 10" in failed.err
    assert not (tmp_path / "out/manifest.json").exists()
    done = cli("convert", photos, tmp_path / "out", "--max-rejected", 11, "--json")
    assert json.loads(done.out)["inputs"] == {"read": 31, "converted": 20, "rejected": 11, "filtered": 0}
    assert "11 inputs were rejected" in done.err
    assert {row["file"] for row in rejects_of(tmp_path / "out")} == {
        str(path) for path in photos.glob("ant/bad*")
    }


def test_a_second_job_on_the_same_output_is_refused(cli, photos, tmp_path):
    with storage.locked(str(tmp_path / "out")):
        done = cli("convert", photos, tmp_path / "out")
    assert done.code == 1 and "another job is writing" in done.err


def test_local_workers_run_at_the_same_time(photos, tmp_path, monkeypatch):
    from tfshard.core.dataset.staging import Stager

    meeting, add, met = threading.Barrier(2, timeout=60), Stager.add, set()

    def waiting(self, load):
        if threading.get_ident() not in met and len(met) < 2:
            met.add(threading.get_ident())
            meeting.wait()
        return add(self, load)

    monkeypatch.setattr(Stager, "add", waiting)
    assert tfshard.convert(photos, tmp_path / "out", workers=2).records == 60
    assert len(met) == 2


WATCHED = """
import os, sys
from tfshard.cli.main import program
from tfshard.core.dataset import assembly
plain = assembly.assemble
def assemble(*arguments):
    links = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    print("sockets:", sum("socket:" in link for link in links), "tensorflow:", "tensorflow" in sys.modules)
    return plain(*arguments)
assembly.assemble = assemble
sys.exit(program())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_local_run_opens_no_socket_imports_no_tensorflow_and_makes_no_noise(photos, tmp_path):
    words = [
        sys.executable,
        "-c",
        WATCHED,
        "convert",
        photos,
        tmp_path / "out",
        "--resize",
        "8",
        "--workers",
        "2",
    ]
    done = subprocess.run(words, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout.startswith("sockets: 0 tensorflow: False\nWrote 60 records")
    assert [line for line in done.stderr.splitlines() if "%: " not in line] == []


def test_a_terminal_gets_a_progress_bar(rows, tmp_path):
    ours, theirs = pty.openpty()
    words = [sys.executable, "-m", "tfshard", "convert", rows, tmp_path / "out", "--level", "smallest"]
    job = subprocess.Popen(
        words, stdout=subprocess.DEVNULL, stderr=theirs, env=os.environ | {"TERM": "xterm"}
    )
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while more := terminal.read(4096):
            shown += more
    assert job.wait() == 0
    assert "━" in shown.decode() and "records" in shown.decode()


@pytest.mark.parametrize(
    ("classes", "warning"),
    [
        (["cat", "Cat.", "dog"], "'Cat.' and 'cat' are separate classes"),
        (["caf\u00e9", "cafe\u0301"], r"'cafe\u0301' and 'caf\xe9' are separate classes"),
        (["1", "2", "10", "#REF!"], "but '#REF!' is not"),
        (["B+", "B-", "7"], None),
    ],
)
def test_labels_that_look_like_slips_are_kept_with_a_warning(cli, tmp_path, classes, warning):
    rows = [
        {"path": sources.picture(tmp_path / f"{at}.png", at).name, "label": name}
        for at, name in enumerate(classes)
    ]
    (tmp_path / "list.jsonl").write_text("\n".join(map(json.dumps, rows)))
    done = cli("convert", tmp_path / "list.jsonl", tmp_path / "out")
    assert len(manifest_of(tmp_path / "out")["classes"]) == len(classes)
    assert warning in done.err if warning else "warning" not in done.err


def test_a_terminal_that_has_only_ascii_still_gets_the_summary(command, tmp_path):
    sources.pictures(tmp_path / "in", ["\u732b"], 1)
    done = command(
        "convert", tmp_path / "in", tmp_path / "out", env=os.environ | {"PYTHONIOENCODING": "ascii"}
    )
    assert done.code == 0 and r"\u732b (1)" in done.out
