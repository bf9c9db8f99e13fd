import runpy
import shutil
import threading
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
from apache_beam.portability.api import beam_job_api_pb2
from apache_beam.runners.portability.portable_runner import PortableMetrics

from tests.flink import job_server
from tests.isolation import need_only_loopback
from tests.needs import need

JobState = beam_job_api_pb2.JobState


@pytest.fixture(scope="session")
def jar(tmp_path_factory):
    need(
        shutil.which("java") and any(job_server.LIBRARIES.glob("*.jar")),
        "Flink is missing; run make test-flink",
    )
    # Beam's Java servers listen on every interface, whichever host they are told.
    need_only_loopback("test-flink")
    return job_server.write_jar(tmp_path_factory.mktemp("jar"))


@pytest.fixture(scope="session")
def _service(jar, tmp_path_factory):
    with job_server.job_server(jar, tmp_path_factory.mktemp("flink")) as service:
        yield service


@dataclass
class Flink:
    endpoint: str
    client: Any
    pool: job_server.WorkerPool

    def __post_init__(self):
        self._earlier = {job.job_id for job in self._jobs()}

    @property
    def options(self):
        return job_server.options_for(self.endpoint, self.pool)

    def jobs(self):
        """Those of this test."""
        return [job for job in self._jobs() if job.job_id not in self._earlier]

    def wait(self):
        """The state in which this test's one job ends."""
        for _ in range(600):
            (job,) = self.jobs()
            if job.state in (JobState.DONE, JobState.FAILED, JobState.CANCELLED):
                return JobState.Enum.Name(job.state)
            time.sleep(0.2)
        raise TimeoutError

    def counters(self):
        totals = {}
        for job in self.jobs():
            metrics = PortableMetrics(
                self.client.GetJobMetrics(beam_job_api_pb2.GetJobMetricsRequest(job_id=job.job_id))
            )
            for counter in metrics.query()["counters"]:
                if counter.key.metric.namespace == "tfshard":
                    name = counter.key.metric.name
                    totals[name] = totals.get(name, 0) + counter.attempted
        return totals

    def _jobs(self):
        return self.client.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info


@pytest.fixture
def pool(jar, tmp_path_factory):
    with job_server.WorkerPool(tmp_path_factory.mktemp("workers")) as pool:
        yield pool


@pytest.fixture
def flink(_service, pool):
    return Flink(*_service, pool)


@pytest.fixture(scope="session")
def _samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    runpy.run_path(str(Path(__file__).parents[2] / "docs/examples/samples.py"))["make_samples"](folder)
    return folder


@pytest.fixture
def samples(_samples, tmp_path, monkeypatch):
    """The manual's samples as the current folder, which is not the workers'."""
    monkeypatch.chdir(shutil.copytree(_samples, tmp_path / "here"))
    return Path.cwd()


STEP = """
import pathlib, time

def slow(record):
    if record["text"].startswith("stall") and pathlib.Path({gate!r}).exists():
        pathlib.Path({gate!r} + ".reached").touch()
        while pathlib.Path({gate!r}).exists():
            time.sleep(0.05)
    with open({gate!r} + ".calls", "ab", 0) as calls:
        calls.write(b".")
    return record
"""
LINES = 3000


@pytest.fixture
def stalling(samples):
    """Arguments for a job that stalls on a late line for as long as the gate exists."""
    lines = [
        f"{'stall' if number == LINES - 100 else 'line'} {number} {'x' * 1500}" for number in range(LINES)
    ]
    Path("long.txt").write_text("\n".join(lines) + "\n")
    Path("steps.py").write_text(STEP.format(gate=str(samples / "gate")))
    return ["--step", "steps.py:slow", "--step-version", "1", "--shards", 3]


@pytest.fixture
def killing(pool, samples):
    """Call it, and every SDK worker is killed once the job has reached the gate."""
    ended, killed = threading.Event(), []

    def watch():
        while not ended.wait(0.05):
            if (samples / "gate.reached").exists():
                for worker in list(pool.started.values()):
                    worker.kill()
                    killed.append(worker.wait())
                (samples / "gate").unlink()
                return

    def start():
        Path("gate").touch()
        Path("gate.calls").write_bytes(b"")
        thread.start()
        return killed

    thread = threading.Thread(target=watch)
    yield start
    ended.set()
    thread.join()
