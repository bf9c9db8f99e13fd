"""Runs one command, and prints how much of it only one core could do.

python -m benchmarks.serial_job PY_SPY WORD...
"""

import contextlib
import importlib
import io
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfshard.cli.main import main
from tfshard.core.base import startup
from tfshard.core.index import stage, worker_processes

SAMPLES_A_SECOND = 100
# Whatever a worker does here, it does beside the others. The GIL that a thread holds meanwhile is counted apart.
_SHARED = (
    (stage.Share, "do"),
    (worker_processes._RemoteShare, "_ask"),
    (worker_processes.WorkerProcesses, "share"),
)

_changes: list[tuple[float, int]] = []


def _noted(function: Callable[..., Any]) -> Callable[..., Any]:
    def noting(*arguments: Any) -> Any:
        _changes.append((time.perf_counter(), 1))
        try:
            return function(*arguments)
        finally:
            _changes.append((time.perf_counter(), -1))

    return noting


def _timeline(start: float, end: float) -> tuple[float, float]:
    """The seconds with fewer than two workers at work, and the seconds that one worker would have needed."""
    alone = work = 0.0
    busy, before = 0, start
    for moment, change in [*sorted(_changes), (end, 0)]:
        alone += (moment - before) * (busy < 2)
        work += (moment - before) * max(busy, 1)
        busy, before = busy + change, moment
    return alone, work


def measure(py_spy: str, words: list[str], samples: Path) -> dict[str, float]:
    startup.own_process()
    with startup.importing_beam(local=True):
        for module in ("pipelines.runner", f"cli.{words[0]}"):
            importlib.import_module(f"tfshard.{module}")
    for owner, name in _SHARED:
        setattr(owner, name, _noted(getattr(owner, name)))
    flags = f"record --gil --nonblocking --format raw --rate {SAMPLES_A_SECOND} --pid {os.getpid()}"
    with subprocess.Popen([py_spy, *flags.split(), "--output", samples], stdout=subprocess.PIPE) as spy:
        assert spy.stdout
        spy.stdout.readline()
        start = time.perf_counter()
        with contextlib.redirect_stdout(io.StringIO()):
            code = main(words)
        alone, work = _timeline(start, time.perf_counter())
        spy.send_signal(signal.SIGINT)
        spy.communicate()
    if code or spy.returncode:
        raise SystemExit("the job failed, or py-spy may not watch this process.")
    held = sum(int(line.rpartition(" ")[2]) for line in samples.read_text().splitlines())
    return {"work": work, "gil": held / SAMPLES_A_SECOND, "alone": alone}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(sys.argv[1], sys.argv[2:], Path(folder, "samples"))))
