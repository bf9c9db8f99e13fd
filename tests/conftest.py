import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import cloudpickle
import pytest

from tests.needs import need

pytest_plugins = ["tests.servers.fixtures"]

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")


@pytest.fixture(scope="session")
def shared_data():
    """The public test data, which lies beside the checkout or where TFSHARD_DATA says."""
    folder = Path(os.environ.get("TFSHARD_DATA", Path(__file__).parents[2] / "shared" / "data"))
    need(folder.is_dir(), "the public test data is not here; set TFSHARD_DATA")
    return folder


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@dataclass
class Outcome:
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capfd):
    """Runs a tfshard command in this process."""
    from tfshard.cli.main import main

    def run(*words):
        capfd.readouterr()
        code = main([str(word) for word in words])
        return Outcome(code, *capfd.readouterr())

    return run


@pytest.fixture
def command():
    """Runs a tfshard command in a process of its own, which costs a second or two."""

    def run(*words, **options):
        arguments = [sys.executable, "-m", "tfshard", *map(str, words)]
        done = subprocess.run(arguments, capture_output=True, text=True, timeout=300, **options)
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test that needs an object store is slow, if only because its server must start."""
    for module in {item.module for item in items if hasattr(item.module, "tf")}:
        # Every worker process would otherwise import TensorFlow, along with the module of a test's step.
        cloudpickle.register_pickle_by_value(module)
    for item in items:
        scheme = getattr(item, "callspec", None) and item.callspec.params.get("scheme")
        if scheme in ("gs", "s3"):
            item.add_marker("slow")


@pytest.fixture
def planned_by_workers(monkeypatch):
    """Options under which any source is planned as a large one is on a cluster: by Beam, here in this process."""
    from tfshard.core.jobs import planning

    monkeypatch.setattr(planning, "SMALL_SOURCE_BYTES", -1)
    return {"beam_options": ["--direct_runner_bundle_repeat=1"]}


@pytest.fixture
def in_processes(monkeypatch):
    """Local workers get their processes as if any source were large. Gives those that have been started."""
    from tfshard.core.index import spill, worker_processes, workers

    started = []

    class Noted(worker_processes.Child):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            started.append(self._process)

    monkeypatch.setattr(worker_processes, "Child", Noted)
    monkeypatch.setattr(workers, "MANY_INPUTS", 1)
    monkeypatch.setattr(spill, "HELD_BYTES", 1000)
    yield started
    assert [process for process in started if process.poll() is None] == []
