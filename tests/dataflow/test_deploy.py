"""deploy/dataflow, against the message types of Google's client and a stand-in for gcloud."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from google.cloud import dataflow_v1beta3 as api

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy" / "dataflow"
WORDS = ["--project", "my-project", "--region=europe-west1", "--recipe", "gs://recipes/a/recipe.toml"]
WORDS += ["--read", "photos", "--write", "gs://datasets", "--work", "scratch"]

# Knows what was created, and refuses to create it again.
GCLOUD = """#!/bin/bash
echo "$*" >> "$STATE/calls"
words=" $* "; words=${words/ http / }
name=$(sed -E 's/ (describe|create|update) ([^ @]+).*/ \\2/' <<< "$words" | tr -d ' ')
case $words in
  *" describe "* | *" update "*) test -e "$STATE/$name" ;;
  *" create "*) mkdir "$STATE/$name" ;;
esac
"""


def setup(*words, **options):
    return subprocess.run([DEPLOY / "setup.sh", *words], capture_output=True, text=True, **options)


@pytest.fixture
def gcloud(tmp_path, monkeypatch):
    (tmp_path / "gcloud").write_text(GCLOUD)
    (tmp_path / "gcloud").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("STATE", str(tmp_path))
    return tmp_path / "calls"


def dry_run(*more):
    return [shlex.split(line) for line in setup(*WORDS, *more, "--dry-run", check=True).stdout.splitlines()]


def flags_of(words):
    return dict(word.split("=", 1) for word in words if word.startswith("--") and "=" in word)


def test_the_scheduler_posts_a_valid_launch_with_the_templates_parameters(gcloud):
    request = api.LaunchFlexTemplateRequest.from_json(flags_of(dry_run()[-1])["--message-body"])
    metadata = api.TemplateMetadata.from_json((DEPLOY / "metadata.json").read_text())
    given = request.launch_parameter.parameters
    assert set(given) == {parameter.name for parameter in metadata.parameters}
    assert all(re.match(regex, given[each.name]) for each in metadata.parameters for regex in each.regexes)
    (build,) = [words for words in dry_run() if "flex-template" in words]
    assert request.launch_parameter.container_spec_gcs_path in build
    assert not gcloud.exists()


def test_the_network_the_machines_and_the_timeout_reach_the_launch(gcloud):
    subnetwork = "https://www.googleapis.com/compute/v1/projects/host/regions/europe-west1/subnetworks/data"
    words = [
        "--subnetwork",
        subnetwork,
        "--private-ips",
        "--machine-type=n2-standard-8",
        "--launch-timeout",
        "1800",
    ]
    body = flags_of(dry_run(*words, "--launcher-machine-type", "e2-highmem-4")[-1])["--message-body"]
    launch = api.LaunchFlexTemplateRequest.from_json(body).launch_parameter
    found = launch.environment
    assert (found.subnetwork, found.ip_configuration.name) == (subnetwork, "WORKER_IP_PRIVATE")
    assert (found.machine_type, found.launcher_machine_type) == ("n2-standard-8", "e2-highmem-4")
    assert launch.launch_options == {"ft_launch_timeout_secs": "1800"}


@pytest.mark.parametrize("given", [None, "ci@other.iam.gserviceaccount.com"])
def test_the_build_never_runs_as_the_projects_default_account(gcloud, given):
    calls = dry_run(*["--build-account", given] * bool(given))
    account = given or "tfshard-nightly-build@my-project.iam.gserviceaccount.com"
    (build,) = [flags_of(words) for words in calls if "submit" in words]
    assert build["--service-account"] == f"projects/my-project/serviceAccounts/{account}"
    assert build["--gcs-source-staging-dir"].startswith("gs://scratch/")
    assert any("tfshard-nightly-build" in words for words in calls) == (not given)
    config = yaml.safe_load((DEPLOY / "cloudbuild.yaml").read_text())
    assert config["options"]["logging"] == "CLOUD_LOGGING_ONLY"
    assert "--platform=linux/amd64" in config["steps"][0]["args"]


def test_only_the_output_and_the_work_bucket_can_be_written(gcloud):
    grants = {
        (
            flags["--member"].split(":")[1].split("@")[0],
            flags["--role"],
            words[words.index(verb) + 1].split("@")[0],
        )
        for words in dry_run()
        if (verb := "add-iam-policy-binding") in words and (flags := flags_of(words))
    }
    context, start, build = (f"tfshard-nightly-{part}" for part in ("work", "start", "build"))
    assert grants == {
        (build, "roles/logging.logWriter", "my-project"),
        (build, "roles/artifactregistry.writer", "tfshard-nightly"),
        (build, "roles/storage.objectViewer", "gs://scratch"),
        (context, "roles/dataflow.worker", "my-project"),
        (context, "roles/artifactregistry.reader", "tfshard-nightly"),
        (context, "roles/storage.objectViewer", "gs://photos"),
        (context, "roles/storage.objectViewer", "gs://recipes"),
        (context, "roles/storage.objectAdmin", "gs://datasets"),
        (context, "roles/storage.objectAdmin", "gs://scratch"),
        (start, "roles/dataflow.developer", "my-project"),
        (start, "roles/iam.serviceAccountUser", context),
        (start, "roles/storage.objectViewer", "gs://scratch"),
    }


def test_a_second_run_creates_nothing_and_updates_the_schedule(gcloud):
    setup(*WORDS, check=True)
    assert gcloud.read_text().count(" create ") == 5
    gcloud.unlink()
    setup(*WORDS, "--schedule", "30 3 * * *", check=True)
    calls = gcloud.read_text()
    assert " create " not in calls
    assert re.search(r"scheduler jobs update http .*--schedule=30 3 \* \* \* ", calls)


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (WORDS[2:], "--project is missing"),
        ([*WORDS, "--recipe", 'gs://recipes/a"b.toml'], "--recipe cannot be"),
        ([*WORDS, "--read", "photos/2030"], "--read cannot be"),
        ([*WORDS, "--subnetwork", "data"], "--subnetwork cannot be"),
        ([*WORDS, "--launch-timeout", "30m"], "--launch-timeout cannot be"),
        ([*WORDS, "--zone", "x"], "there is no option --zone"),
        ([*WORDS, "--name"], "--name needs a value"),
    ],
)
def test_a_wrong_argument_is_named_before_any_call(gcloud, words, complaint):
    done = setup(*words)
    assert done.returncode == 2
    assert complaint in done.stderr
    assert not gcloud.exists()


def test_the_image_is_of_the_locked_beam_and_refuses_to_build_with_another():
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", "")
    version, guard = re.search(r"ARG BEAM_VERSION=(\S+)", text)[1], re.search(r"RUN (grep .*)", text)[1]

    def builds(version):
        return (
            subprocess.run(
                ["sh", "-c", guard], cwd=ROOT, env=os.environ | {"BEAM_VERSION": version}
            ).returncode
            == 0
        )

    assert builds(version)
    assert not builds("2.69.0")
    copied = [
        path for line in re.findall(r"^COPY (?!--)(.*) \S+$", text, re.MULTILINE) for path in line.split()
    ]
    assert {"app", "core", "pipelines", "transforms"} < set(copied)
    assert all((ROOT / path).exists() for path in copied)
