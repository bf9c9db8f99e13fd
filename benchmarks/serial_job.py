"""Runs one command, and prints how much of it only one core could do.

python -m benchmarks.serial_job PY_SPY WORD...
"""

import contextlib
import importlib
import io
import json
import os
import re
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
from tfshard.core.steps.processes.child import Child

SAMPLES_A_SECOND = 100
# A worker is at work while it is in one of these. Anywhere else, it or the launching thread works alone.
_SHARED = ((stage.Share, "do"), (worker_processes._RemoteShare, "_ask"))
# Stacks that hold the GIL even while two workers are at work: in those functions, or on a thread of their own.
_BESIDE = re.compile(r"\.noting \(|\b_worker \(|\.show \(|Console\.progress \(")

_changes: list[tuple[float, int]] = []
# Waiting for a process to start is a part of start-up. It counts as so many workers, to be told from work.
_STARTING = 1000


def _noted(function: Callable[..., Any], weight: int = 1) -> Callable[..., Any]:
    def noting(*arguments: Any) -> Any:
        _changes.append((time.perf_counter(), weight))
        try:
            return function(*arguments)
        finally:
            _changes.append((time.perf_counter(), -weight))

    return noting


def _timeline(start: float, end: float) -> tuple[float, float]:
    """The seconds with fewer than two workers at work, and the seconds that one worker would have needed."""
    alone = work = 0.0
    busy, before = 0, start
    for moment, change in [*sorted(_changes), (end, 0)]:
        alone += (moment - before) * (busy < 2)
        work += (moment - before) * (max(busy, 1) if busy < _STARTING else busy % _STARTING)
        busy, before = busy + change, moment
    return alone, work


def measure(py_spy: str, words: list[str], samples: Path) -> dict[str, float]:
    startup.own_process()
    with startup.importing_beam(local=True):
        for module in ("pipelines.runner", f"cli.{words[0]}"):
            importlib.import_module(f"tfshard.{module}")
    for owner, name in _SHARED:
        setattr(owner, name, _noted(getattr(owner, name)))
    Child.finish_loading = _noted(Child.finish_loading, _STARTING)  # type: ignore[method-assign]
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
    held = [line.rpartition(" ")[::2] for line in samples.read_text().splitlines()]
    gil = sum(int(count) for _, count in held) / SAMPLES_A_SECOND
    beside = sum(int(count) for stack, count in held if _BESIDE.search(stack)) / SAMPLES_A_SECOND
    return {"work": work, "gil": gil, "serial": alone + beside}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(sys.argv[1], sys.argv[2:], Path(folder, "samples"))))
