"""Beam's own Dataflow client against stand-ins for the service and for Cloud Storage."""

import json
import os
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

from apache_beam.options.pipeline_options import PipelineOptions

import tfshard
from tests.dataflow.service import JOB_ID, execute, staged_graph
from tests.servers.transfer import contents
from tfshard.core import storage
from tfshard.core.dataset.commit import Claim
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.index.listing import Listing
from tfshard.core.jobs.job import Job, plan_of
from tfshard.core.jobs.planning import Survey
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.images.source import Images
from tfshard.pipelines.cluster import pipeline_of

LAUNCH = Path(__file__).parents[2] / "deploy/dataflow/launch.py"
ROWS = "id,name\n" + "".join(f"{row},name {row % 7}\n" for row in range(2000))


def published(folder):
    return {name: data for name, data in contents(folder).items() if name.endswith((".gz", "manifest.json"))}


def test_no_wait_prints_the_link_and_the_uploads_are_all_that_a_worker_needs(
    command, cli, service, on_dataflow, bucket, tmp_path, elsewhere
):
    storage.write(f"{bucket}/rows.csv", ROWS.encode())
    (tmp_path / "own").mkdir()
    (tmp_path / "own/doubling.py").write_text(
        "def twice(record):\n    return record | {'twice': record['id'] * 2}\n"
    )
    words = ["convert", f"{bucket}/rows.csv", "--step", "doubling:twice", "--shuffle", "--shards", 2]
    assert command(*words, f"{bucket}/local", cwd=tmp_path / "own").code == 0
    outcome = command(*words, f"{bucket}/out", "--no-wait", *on_dataflow, cwd=tmp_path / "own")
    assert outcome.code == 0, outcome.err
    assert "WARNING" not in outcome.err
    assert (
        f"https://console.cloud.google.com/dataflow/jobs/europe-west1/{JOB_ID}?project=my-project"
        in outcome.out
    )
    assert service.paths == ["/v1b3/projects/my-project/locations/europe-west1/jobs"]
    (job,) = service.jobs
    assert job["name"].startswith("tfshard-convert-")
    assert not storage.stat(f"{bucket}/out/manifest.json")

    shutil.rmtree(tmp_path / "own")
    (package,) = [
        each for each in job["environment"]["workerPools"][0]["packages"] if "tfshard" in each["name"]
    ]
    sdist = tmp_path / package["name"]
    sdist.write_bytes(storage.read(package["location"].replace("storage.googleapis.com/", "gs://")))
    with tarfile.open(sdist) as archive:
        needs = archive.extractfile(archive.getnames()[0]).read().decode()
    assert "isal==" in needs
    assert "tensorflow" not in needs
    install = [
        "install",
        "--quiet",
        "--no-index",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        elsewhere,
        sdist,
    ]
    subprocess.run([sys.executable, "-m", "pip", *install], check=True)
    where = [sys.executable, "-c", "import tfshard.core.records._encoder as kernel; print(kernel.__file__)"]
    assert subprocess.check_output(where, cwd=elsewhere, text=True).startswith(str(elsewhere))
    worker = execute(job, elsewhere)
    assert worker.returncode == 0, worker.stderr.decode()
    assert published(f"{bucket}/out") == published(f"{bucket}/local")


def test_waiting_ends_with_the_workers_own_error(command, service, on_dataflow, bucket, elsewhere):
    storage.write(f"{bucket}/rows.csv", f"{ROWS}1,too,many\n".encode())
    service.finish = lambda job: execute(job, elsewhere).returncode == 0
    outcome = command("convert", f"{bucket}/rows.csv", f"{bucket}/out", "--max-rejected", 0, *on_dataflow)
    assert outcome.code == 1
    assert f"waiting for https://console.cloud.google.com/dataflow/jobs/europe-west1/{JOB_ID}" in outcome.err
    assert "rows.csv, line 2002" in outcome.err
    assert "Traceback" not in outcome.err


def test_a_templates_launcher_leaves_the_lease_and_the_publishing_to_the_job(service, bucket, elsewhere):
    storage.write(f"{bucket}/days/1.csv", ROWS.encode())
    storage.write(f"{bucket}/recipe.toml", b'source = "days"\noutput = "versions"\n')

    def launch(night):
        words = [f"--recipe={bucket}/recipe.toml", "--runner=DataflowRunner", "--project=my-project"]
        words += ["--region=europe-west1", "--job_name=tfshard-nightly", f"--temp_location={bucket}/temp"]
        words += [
            f"--template_location={bucket}/{night}/job_object",
            "--sdk_container_image=registry.invalid/tfshard:1",
        ]
        done = subprocess.run([sys.executable, LAUNCH, *words], capture_output=True, text=True, cwd=elsewhere)
        left = storage.stat(f"{bucket}/{night}/job_object")
        return done.returncode, json.loads(done.stdout), left and json.loads(storage.read(left.path))

    code, line, job = launch(1)
    assert (code, line["status"]) == (0, "submitted")
    assert not storage.stat(f"{bucket}/versions/LATEST")
    assert b"registry.invalid/tfshard:1" in staged_graph(job)
    assert not [name for name in contents(f"{bucket}/temp") if name.endswith(".tar.gz")]

    code, line, second = launch(2)
    assert (code, second) == (1, None)
    assert "another job is writing" in line["error"]

    worker = execute(job, elsewhere)
    assert worker.returncode == 0, worker.stderr.decode()
    assert tfshard.open(f"{bucket}/versions").records == 2000
    assert not storage.stat(f"{bucket}/versions/_lease.json")

    code, line, empty = launch(3)
    assert (code, line["status"]) == (0, "unchanged")
    assert execute(empty, elsewhere).returncode == 0
    assert service.jobs == []


def test_a_night_that_is_only_built_gives_its_lease_back(command, service, on_dataflow, bucket):
    storage.write(f"{bucket}/days/1.csv", ROWS.encode())
    storage.write(f"{bucket}/recipe.toml", b'source = "days"\noutput = "versions"\n')
    done = command("nightly", f"{bucket}/recipe.toml", "--no-wait", *on_dataflow, "--dry_run=true")
    assert (done.code, service.jobs) == (0, []), done.err
    assert not storage.stat(f"{bucket}/versions/_lease.json")


def test_the_job_of_a_source_that_workers_list_is_under_a_megabyte(service, bucket, tmp_path):
    recipe = Recipe.of({"source": f"{bucket}/photos", "split": "train=0.9,test=0.1", "stratify": True})
    survey = Survey(Images("images", recipe.for_source()), [Listing(None, f"{bucket}/photos")], None)
    context = JobContext(Scratch.at(f"{bucket}/out"))
    job = Job(
        "convert", lambda start: plan_of(*survey.index(start), recipe), (), context, Claim("command", None)
    )
    words = ["--runner=DataflowRunner", "--project=my-project", "--region=europe-west1", "--dry_run=true"]
    options = PipelineOptions([*words, f"--temp_location={bucket}/temp"])
    made = pipeline_of(job, "dataflow", options, os.fspath(tmp_path)).run(test_runner_api=False).job
    assert 1000 < made.proto_pipeline.ByteSize() + len(made.json()) < 1_000_000
