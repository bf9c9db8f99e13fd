"""Whole commands on gs:// and s3://, against real servers behind a proxy that fails."""

import json
import os
import re
from urllib.parse import parse_qs, unquote

import numpy as np
import pytest
from PIL import Image

import tfshard
from tests import sources
from tests.readback import records_of
from tests.servers.proxy import Fault, flaky, once
from tests.servers.transfer import contents, same_files, upload
from tfshard.core import storage
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.storage.buckets import bucket as buckets
from tfshard.pipelines import cluster

PICTURES = 1100
ROWS = "id,name\n" + "".join(f"{row},name {row % 17}\n" for row in range(30_000))


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(buckets, "PAUSES", [0.001] * len(buckets.PAUSES))


@pytest.fixture(scope="module")
def pictures(tmp_path_factory):
    folder, chance = tmp_path_factory.mktemp("pictures"), np.random.default_rng(0)
    for number in range(PICTURES):
        (folder / "ab"[number % 2]).mkdir(exist_ok=True)
        Image.fromarray(chance.integers(256, size=(8, 8, 3), dtype=np.uint8)).save(
            folder / "ab"[number % 2] / f"{number}.png"
        )
    return folder


def done(outcome):
    assert outcome.code == 0, outcome.err
    return outcome


def test_over_a_page_of_pictures_converts_through_failures_to_the_local_bytes(
    cli, bucket, proxy, pictures, tmp_path
):
    upload(pictures, f"{bucket}/in")
    done(cli("convert", pictures, tmp_path / "out", "--shards", 3))
    proxy.fault = flaky(0.1)
    done(cli("convert", f"{bucket}/in", f"{bucket}/out", "--shards", 3))
    assert set(proxy.faults) == {Fault.BUSY, Fault.DROP, Fault.LOSE, Fault.CUT}
    assert same_files(f"{bucket}/out", tmp_path / "out")


@pytest.mark.parametrize("scheme", ["gs"])
def test_small_pictures_are_fetched_many_at_a_time(cli, bucket, proxy, pictures, tmp_path):
    upload(pictures / "a", f"{bucket}/in")
    proxy.reset()
    proxy.latency = 0.05
    done(cli("convert", f"{bucket}/in", tmp_path / "out"))
    assert len(records_of(tmp_path / "out")) == PICTURES // 2
    assert proxy.rounds < PICTURES // 2 / 8


def test_a_shuffled_table_is_resharded_and_read_by_every_command(cli, bucket, proxy, tmp_path):
    (tmp_path / "rows.csv").write_text(ROWS)
    storage.write(f"{bucket}/rows.csv", ROWS.encode())
    proxy.fault = flaky(0.05)
    outputs = []
    for root in (tmp_path, bucket):
        done(cli("convert", f"{root}/rows.csv", f"{root}/out", "--shuffle", "--split", "train=0.8,test=0.2"))
        done(cli("reshard", f"{root}/out", f"{root}/again", "--shards", 3))
        commands = (["count"], ["head", "-n", 2], ["inspect"], ["verify"])
        shown = [done(cli(*words, f"{root}/again", "--json")).out for words in commands]
        shown.append(done(cli("count", f"{root}/again/train-*.gz", "--json")).out)
        outputs.append([text.replace(str(root), "") for text in shown])
    assert same_files(f"{bucket}/out", tmp_path / "out")
    assert same_files(f"{bucket}/again", tmp_path / "again")
    assert outputs[0] == outputs[1]
    done(cli("report", f"{bucket}/again", "--output", f"{bucket}/report.html"))
    assert b"30,000" in storage.read(f"{bucket}/report.html")


def test_an_outage_during_an_overwrite_leaves_a_whole_dataset_and_the_rerun_finishes(cli, bucket, proxy):
    storage.write(f"{bucket}/rows.csv", ROWS.encode())
    done(cli("convert", f"{bucket}/rows.csv", f"{bucket}/out", "--limit", 10))
    again = ["convert", f"{bucket}/rows.csv", f"{bucket}/out", "--overwrite"]

    def copying(request):
        return (
            Fault.BUSY
            if "rewriteTo" in request.target or "x-amz-copy-source" in request.head.lower()
            else None
        )

    proxy.fault = copying
    failed = cli(*again)
    assert (failed.code, "HTTP 503" in failed.err, "Traceback" in failed.err) == (1, True, False)
    proxy.reset()
    assert len(list(tfshard.open(f"{bucket}/out")["train"])) == 30_000
    checked = cli("verify", f"{bucket}/out")
    assert (checked.code, "run its command again" in checked.err) == (1, True)
    done(cli(*again))
    done(cli("verify", f"{bucket}/out"))
    assert tfshard.open(f"{bucket}/out").records == 30_000
    assert not [name for name in contents(f"{bucket}/out") if name.startswith("_work")]


def test_nights_publish_roll_back_and_survive_a_lost_answer(cli, bucket, proxy):
    storage.write(f"{bucket}/recipe.toml", b'source = "days"\noutput = "versions"\n')
    storage.write(f"{bucket}/days/1.csv", b"id\n1\n2\n")

    def night():
        line = json.loads(done(cli("nightly", f"{bucket}/recipe.toml")).out)
        return line["status"], line["records"]

    assert [night(), night()] == [("published", 2), ("unchanged", 2)]
    storage.write(f"{bucket}/days/2.csv", b"id\n3\n")
    proxy.fault = once(
        Fault.LOSE, lambda r: r.is_write and ("If-Match" in r.head or "ifGenerationMatch=1" in r.target)
    )
    assert night() == ("published", 3)
    assert proxy.faults == [Fault.LOSE]
    assert sorted(record["id"] for record in tfshard.open(f"{bucket}/versions")["train"]) == [1, 2, 3]
    done(cli("rollback", f"{bucket}/versions"))
    assert tfshard.open(f"{bucket}/versions").records == 2


@pytest.mark.parametrize("scheme", ["s3"])
def test_the_summarys_line_reads_a_dataset_in_s3(cli, bucket, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    storage.write(f"{bucket}/lines.txt", b"one\ntwo\n")
    line = done(cli("convert", f"{bucket}/lines.txt", f"{bucket}/out")).out.splitlines()[-1]
    assert sorted(record["text"].numpy() for record in eval(line)) == [b"one", b"two"]


def test_a_missing_bucket_or_source_is_a_plain_error(cli, bucket, scheme, tmp_path):
    storage.write(f"{bucket}/lines.txt", b"a line\n")
    assert f"{bucket}/gone does not exist" in cli("convert", f"{bucket}/gone", tmp_path / "out").err
    assert (
        f"{scheme}://no-such-bucket"
        in cli("convert", f"{bucket}/lines.txt", f"{scheme}://no-such-bucket/out").err
    )


def test_a_text_file_is_cut_as_on_a_disk_without_a_round_trip_for_each_cut(bucket, proxy, tmp_path):
    (tmp_path / "rows.csv").write_text("\ufeff" + ROWS * 20)
    storage.copy(str(tmp_path / "rows.csv"), f"{bucket}/rows.csv")
    local, remote = (open_source(Recipe.of({"source": f"{root}/rows.csv"})) for root in (tmp_path, bucket))
    proxy.reset()
    proxy.latency = 0.05
    cuts = [(ref.part, ref.size) for ref in remote.refs()]
    assert cuts == [(ref.part, ref.size) for ref in local.refs()]
    assert len(proxy.requests) < len(cuts) / 2


def only_below(*folders):
    """A `Proxy.fault` that is the policy of an account with rights to these folders alone."""
    prefixes = tuple(folder.split("/", 3)[3] + "/" for folder in folders)

    def fault(request):
        path, _, query = request.target.partition("?")
        listed = parse_qs(query).get("prefix", [""])[0]
        key = unquote(re.sub(r"^.*?/tests(/o)?/?", "", path)) or listed
        return None if key.startswith(prefixes) or "uploadType" in query else Fault.FORBID

    return fault


def test_rights_to_the_sources_folder_and_the_outputs_are_enough(cli, bucket, proxy, tmp_path, shared_data):
    upload(sources.pictures(tmp_path / "photos", each=2), f"{bucket}/photos")
    upload(shared_data / "coco", f"{bucket}/coco")
    storage.write(f"{bucket}/secret/a.csv", b"a\n1\n")
    proxy.fault = only_below(*(f"{bucket}/{name}" for name in ("photos", "coco", "out")))
    for source, records in {"photos": 4, "photos/": 4, "photos/*/*.png": 4, "coco": 50}.items():
        done(cli("convert", f"{bucket}/{source}", f"{bucket}/out", "--overwrite"))
        assert f"OK: {records} records" in done(cli("verify", f"{bucket}/out")).out
    assert "access was refused" in cli("convert", f"{bucket}/secret", tmp_path / "out").err


def test_an_object_that_is_listed_but_refused_is_not_taken_for_a_missing_one(bucket, proxy):
    storage.write(f"{bucket}/a", b"a")
    proxy.fault = lambda request: None if "prefix=" in request.target else Fault.FORBID
    assert (storage.stat(f"{bucket}/b"), storage.read_if_there(f"{bucket}/b")) == (None, None)
    for look in (storage.stat, storage.read_if_there):
        with pytest.raises(storage.Refused):
            look(f"{bucket}/a")


def test_every_request_of_a_job_names_who_pays_once_the_user_has_agreed(
    cli, bucket, proxy, scheme, monkeypatch
):
    variable, value, sign = {
        "gs": ("GS_USER_PROJECT", "my-project", "userproject=my-project"),
        "s3": ("AWS_REQUEST_PAYER", "requester", "x-amz-request-payer: requester"),
    }[scheme]
    storage.write(f"{bucket}/rows.csv", ROWS.encode())
    proxy.fault = lambda request: None if sign in f"{request.target}{request.head}".lower() else Fault.FORBID
    assert cli("convert", f"{bucket}/rows.csv", f"{bucket}/out").code == 1
    monkeypatch.setenv(variable, value)
    proxy.faults.clear()
    pipeline_of = cluster.pipeline_of
    # A cluster's workers have an environment of their own.
    monkeypatch.setattr(
        cluster, "pipeline_of", lambda *each: (pipeline_of(*each), os.environ.pop(variable))[0]
    )
    done(cli("convert", f"{bucket}/rows.csv", f"{bucket}/out", "--", "--direct_runner_bundle_repeat=1"))
    assert (tfshard.open(f"{bucket}/out").records, proxy.faults) == (30_000, [])
