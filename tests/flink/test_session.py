"""The CronJob's command on a session cluster with the deployed settings, behind a proxy that can fail."""

import itertools
import json
import re
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import requests

import tfshard
from tests.flink.conftest import LINES
from tests.flink.session import PORT, session_cluster, write_uber_jar
from tests.flink.test_manifests import CLUSTER, CRON_JOB
from tests.readback import dataset_bytes
from tests.servers.proxy import Fault, Proxy
from tfshard.core.dataset import run_lock
from tfshard.pipelines import remote_job

LEASE = Path("cluster/_lease.json")


@pytest.fixture(scope="module")
def _session(jar, tmp_path_factory):
    folder = tmp_path_factory.mktemp("session")
    with session_cluster(CLUSTER["spec"]["flinkConfiguration"], folder) as master, Proxy(PORT) as proxy:
        yield master, proxy, write_uber_jar(folder)


class Session:
    def __init__(self, master, proxy, uber_jar, pool):
        self.master, self.proxy = master, proxy
        proxy.reset()
        self._earlier = set()
        self._earlier = set(self.jobs())
        (container,) = CRON_JOB["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
        command, _, *words = container["args"]
        here = [f"--flink_master=127.0.0.1:{proxy.port}", f"--flink_job_server_jar={uber_jar}"]
        here += [f"--environment_config={pool.endpoint}", "--parallelism=2", "--sdk_worker_parallelism=2"]
        self.words = [command, "cluster.toml", *words, *here]

    def ask(self, path):
        return requests.get(f"http://{self.master}/v1/{path}", timeout=30).json()

    def jobs(self):
        """The state of each of this test's jobs, by Flink's own id."""
        return {
            job["id"]: job["status"] for job in self.ask("jobs")["jobs"] if job["id"] not in self._earlier
        }

    def start_until_the_gate(self):
        Path("gate").touch()
        command = [sys.executable, "-m", "tfshard", *self.words]
        launcher = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        wait_until(lambda: Path("gate.reached").exists() or launcher.poll() is not None)
        assert launcher.poll() is None, launcher.stderr.read()
        return launcher


@pytest.fixture
def session(_session, pool, stalling):
    for name in ("local", "cluster"):
        step = '{step = "step", function = "steps.py:slow", version = "1"}'
        Path(f"{name}.toml").write_text(f'source = "long.txt"\noutput = "{name}"\nsteps = [{step}]\n')
    return Session(*_session, pool)


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_poll(request):
    return request.method == "GET" and request.target.startswith("/v1/jobs/")


def test_a_night_outlives_a_killed_worker_and_failed_polls(cli, session, killing):
    assert cli("nightly", "local.toml").code == 0
    killed, turns = killing(), itertools.cycle([Fault.BUSY, Fault.DROP, None])
    session.proxy.fault = lambda request: next(turns) if is_poll(request) else None
    outcome = cli(*session.words)
    assert outcome.code == 0, outcome.err
    assert -9 in killed and Fault.BUSY in session.proxy.faults
    assert dataset_bytes(tfshard.open("cluster").path) == dataset_bytes(tfshard.open("local").path)
    ((job, state),) = session.jobs().items()
    assert f"waiting for Flink job {job} at http://127.0.0.1:{session.proxy.port}/#/job/{job}" in outcome.err
    assert (state, session.ask("jars")["files"], LEASE.exists()) == ("FINISHED", [], False)


def test_ctrl_c_cancels_the_job_on_flink(session):
    launcher = session.start_until_the_gate()
    launcher.send_signal(signal.SIGINT)
    out, err = launcher.communicate(timeout=120)
    ((job, state),) = session.jobs().items()
    Path("gate").unlink()
    assert (launcher.returncode, state, LEASE.exists()) == (130, "CANCELED", False), err
    assert f"cancelling Flink job {job}" in err and json.loads(out)["error"] == "interrupted"


@pytest.mark.exhaustive
def test_the_retry_of_a_killed_pod_waits_for_its_job_and_starts_no_second_one(cli, session, monkeypatch):
    monkeypatch.setattr(run_lock, "RETRY_SECONDS", 0.5)
    with session.start_until_the_gate() as launcher:
        launcher.kill()
    threading.Timer(5, Path("gate").unlink).start()
    outcome = cli(*session.words)
    assert (outcome.code, "waiting for the other job" in outcome.err) == (0, True), outcome.err
    assert [json.loads(outcome.out)[key] for key in ("status", "records")] == ["unchanged", LINES]
    wait_until(lambda: list(session.jobs().values()) == ["FINISHED"])


@pytest.mark.exhaustive
def test_lost_contact_is_no_failure_and_the_lease_holds_until_flink_says_that_the_job_has_ended(
    cli, session, monkeypatch
):
    monkeypatch.setattr(remote_job, "PATIENCE_SECONDS", 2)
    words = [re.sub("--lock-timeout=.*", "--lock-timeout=0", word) for word in session.words]
    Path("gate").touch()
    session.proxy.fault = lambda request: Fault.BUSY if is_poll(request) else None
    lost = cli(*words)
    assert (lost.code, json.loads(lost.out)["status"], "failed" in lost.err) == (1, "unknown", False)
    ((job, _),) = session.jobs().items()
    for _ in ("while Flink does not answer", "while it says that the job runs"):
        busy = json.loads(cli(*words).out)
        assert (busy["status"], job in busy["error"]) == ("busy", True)
        session.proxy.reset()

    requests.patch(f"http://{session.master}/v1/jobs/{job}?mode=cancel", timeout=30)
    wait_until(lambda: session.jobs()[job] == "CANCELED")
    Path("gate").unlink()
    outcome = cli(*words)
    assert outcome.code == 0, outcome.err
    assert [json.loads(outcome.out)[key] for key in ("status", "records")] == ["published", LINES]
