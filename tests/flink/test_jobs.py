"""Each job on Flink, against the same job on this machine."""

import json
import runpy
import shlex
import shutil
from pathlib import Path

import pytest

import tfshard
from tests.flink.job_server import JVM
from tests.manual import BLOCK, OUTPUT, ROOT, VARIES
from tests.readback import dataset_bytes, manifest_of, records_of, rejects_of
from tests.servers.transfer import contents, upload
from tests.words import spelled, word_tokenizer
from tfshard.core import storage


def done(outcome):
    assert outcome.code == 0, outcome.err
    return outcome


def test_images_through_all_three_steps_give_the_local_bytes_and_counters(cli, flink, samples):
    shutil.copytree("retina", "eyes/sick")
    shutil.copytree("retina", "eyes/well", ignore=shutil.ignore_patterns("1*"))
    Path("eyes/well/torn.jpg").write_bytes(b"\xff\xd8\xff")
    options = ["--crop-circle", "--resize", 128, "--clahe", "--shards", 3, "--split", "train=0.7,test=0.3"]
    done(cli("convert", "eyes", "local", *options))
    done(cli("convert", "eyes", "cluster", *options, "--", *flink.options))
    assert dataset_bytes("cluster") == dataset_bytes("local")
    assert rejects_of("cluster") == rejects_of("local")
    assert len(records_of("cluster")) == 28
    assert len({worker.pid for worker in flink.pool.started.values()}) >= 2
    counters = flink.counters()
    assert (counters["records"], counters["inputs_read"], counters["inputs_rejected"]) == (28, 29, 1)


def test_a_shuffled_table_gives_the_local_bytes(cli, flink, samples):
    rows = "".join(f"{row},{row * 7919 % 1000},name {row % 313}\n" for row in range(200_000))
    Path("rows.csv").write_text(f"id,value,name\n{rows}")
    options = ["--shuffle", "--shards", 4, "--split", "train=0.9,validation=0.1"]
    done(cli("convert", "rows.csv", "local", *options))
    done(cli("convert", "rows.csv", "cluster", *options, "--", *flink.options))
    assert dataset_bytes("cluster") == dataset_bytes("local")
    data = tfshard.open("cluster")
    ids = [each for split in data.values() for each in split.arrow().read_all()["id"].to_pylist()]
    assert sorted(ids) == list(range(200_000))
    assert ids[:100] != sorted(ids[:100])


def test_the_manuals_first_command_prints_what_the_page_shows(command, jar, samples):
    page = (ROOT / "docs/clusters.md").read_text()
    beam = [f"--flink_job_server_jar={jar}", *(f"--job_server_jvm_property={flag}" for flag in JVM)]
    printed = done(command(*shlex.split(BLOCK.search(page)["code"])[1:], *beam)).out
    assert VARIES.sub("", printed.replace(f"{samples}/", "")) == VARIES.sub("", OUTPUT.search(page)[1])


def test_a_reshard_with_a_job_server_that_beam_starts_gives_the_local_bytes(cli, command, jar, samples):
    done(cli("convert", "photos", "first", "--shards", 2))
    done(cli("reshard", "first", "local", "--shards", 7))
    beam = [f"--flink_job_server_jar={jar}", "--flink_master=[local]", "--parallelism=2"]
    beam += [f"--job_server_jvm_property={flag}" for flag in JVM]
    outcome = done(
        command("reshard", "first", "cluster", "--shards", 7, "--runner", "FlinkRunner", "--", *beam)
    )
    assert dataset_bytes("cluster") == dataset_bytes("local")
    assert "Wrote 120 records in 7 shards" in outcome.out
    assert len(outcome.err.splitlines()) == 1, outcome.err


@pytest.mark.parametrize("scheme", ["gs"])
def test_a_night_in_a_bucket_publishes_after_its_launcher_has_gone(cli, flink, samples, bucket):
    late = Path(shutil.move("photos/circle/circle_00.jpg", "late.jpg"))
    upload("photos", f"{bucket}/photos")
    for name in ("local", "cluster"):
        Path(f"{name}.toml").write_text(
            f'source = "{bucket}/photos"\noutput = "{bucket}/{name}"\nshards = 2\n'
        )
        done(cli("nightly", f"{name}.toml"))
    storage.write(f"{bucket}/photos/circle/late.jpg", late.read_bytes())
    storage.remove(f"{bucket}/photos/square/square_03.jpg")
    done(cli("nightly", "local.toml"))

    line = json.loads(done(cli("nightly", "cluster.toml", "--no-wait", "--", *flink.options)).out)
    assert line["status"] == "submitted"
    assert json.loads(cli("nightly", "cluster.toml").out)["status"] == "busy"
    assert flink.wait() == "DONE"

    local, cluster = (tfshard.open(f"{bucket}/{name}") for name in ("local", "cluster"))
    assert cluster.path.endswith(line["version"])
    files = [contents(data.path) for data in (local, cluster)]
    names = ["manifest.json", *(file.name for file in local["train"].files)]
    assert [files[1][name] for name in names] == [files[0][name] for name in names]
    assert json.loads(done(cli("nightly", "cluster.toml")).out)["status"] == "unchanged"


def test_the_example_of_a_users_pipeline_writes_what_it_does_locally(flink, samples):
    Path("photos/circle/torn.jpg").write_bytes(b"no picture")
    main = runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/own_pipeline.py"))["main"]
    main(samples / "photos", samples / "local", ["--runner=FnApiRunner"])
    main(samples / "photos", samples / "cluster", flink.options)
    for split in ("train", "validation"):
        local, cluster = (
            sorted(records_of(out, split), key=lambda r: r["name"]) for out in ("local", "cluster")
        )
        assert cluster == local
    assert manifest_of("cluster")["records"] == 120
    assert Path("cluster-rejects.txt").read_text() == f"{samples}/photos/circle/torn.jpg: not an image\n"


def test_other_peoples_records_are_edited_and_exported_as_on_this_machine(cli, flink, samples):
    done(cli("convert", "shapes", "first", "--shards", 3))
    Path("first/manifest.json").unlink()
    shutil.rmtree("first/_meta")
    edits = ["--drop-classes", "circle", "--where", '"image/width" > 0', "--tile", 200]
    for folder, beam in ("local", []), ("cluster", ["--", *flink.options]):
        done(cli("convert", "first", f"{folder}/data", *edits, *beam))
        done(cli("export", "local/data", f"{folder}/coco", "--to", "coco", *beam))
    assert dataset_bytes("cluster/data") == dataset_bytes("local/data")
    assert contents("cluster/coco") == contents("local/coco")


def test_fits_sequences_and_packing_are_as_on_this_machine(cli, flink, samples):
    Path("words.txt").write_text("".join(spelled(range(2, 2 + n % 90)) + "\n" for n in range(400)))
    jobs = {
        "fitted": [
            "trips.csv",
            "--sequences-by",
            "driver",
            "--vocabulary",
            "payment",
            "--standardize",
            "fare",
        ],
        "packed": ["words.txt", "--tokenize", word_tokenizer(Path()), "--pack", 64, "--dedupe"],
    }
    for name, (source, *flags) in jobs.items():
        with pytest.MonkeyPatch.context() as patch:
            done(cli("convert", source, f"local/{name}", *flags))
            patch.setattr("tfshard.core.jobs.planning.SMALL_SOURCE_BYTES", -1)
            done(cli("convert", source, f"cluster/{name}", *flags, "--", *flink.options))
        assert dataset_bytes(f"cluster/{name}") == dataset_bytes(f"local/{name}")
