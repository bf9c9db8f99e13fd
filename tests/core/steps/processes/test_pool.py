import os
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from tests.needs import need
from tfshard import DataError, UsageError
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.pool import CRASH, Pool


def test_workers_run_at_the_same_time_and_results_keep_their_order(tmp_path):
    def meet(item):
        (tmp_path / str(os.getpid())).touch()
        deadline = time.monotonic() + 60
        while len(list(tmp_path.iterdir())) < 2:
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return item * 2

    with Pool(meet, 2) as pool:
        assert pool.map(range(50)) == list(range(0, 100, 2))


@pytest.mark.parametrize(
    ("ending", "said"),
    [
        (lambda: os.kill(os.getpid(), signal.SIGKILL), "lack of memory"),
        (lambda: os._exit(3), "exited with code 3"),
    ],
)
def test_a_worker_that_dies_fails_only_the_guilty_item(ending, said):
    with Pool(lambda item: ending() if item == 5 else item, 1) as pool:
        results = pool.map(range(12))
    failure = results.pop(5)
    assert failure.kind == CRASH and said in failure.message
    assert results == [*range(5), *range(6, 12)]


def test_a_function_that_always_crashes_stops_the_job():
    with Pool(os._exit, 1) as pool, pytest.raises(DataError, match="keeps crashing"):
        pool.map([1] * 400)


def test_exits_and_results_that_cannot_be_sent_back_are_failures():
    with Pool(lambda item: [lambda: sys.exit(2), threading.Lock, int][item](), 1) as pool:
        left, unsent, fine = pool.submit([0, 1, 2]).result()
    assert (left.kind, type(unsent), fine) == ("SystemExit", Failure, 0)


def test_a_function_that_cannot_be_sent_is_refused_with_the_way_out():
    lock = threading.Lock()
    with pytest.raises(UsageError, match=r"functools\.cache"):
        Pool(lambda item: lock, 1)


def test_a_worker_holds_no_network_socket():
    need(sys.platform == "linux", "it reads /proc")

    def families(_):
        links = {int(path.name): path.resolve().name for path in Path("/proc/self/fd").iterdir()}
        return [
            socket.socket(fileno=os.dup(fd)).family
            for fd, name in links.items()
            if name.startswith("socket:")
        ]

    with Pool(families, 1) as pool:
        assert pool.map([0]) == [[socket.AF_UNIX]]


def test_an_unguarded_scripts_functions_run_and_its_workers_end_with_it(tmp_path):
    (tmp_path / "script.py").write_text(
        "import functools, os, time\n"
        "from tfshard.core.steps.processes.pool import Pool\n"
        "@functools.cache\n"
        "def model(): return 7\n"
        "pool = Pool(lambda wait: time.sleep(wait) or model(), 1)\n"
        "print(pool.map([0]), flush=True)\n"
        "pool.submit([600]); time.sleep(0.2); os.kill(os.getpid(), 9)\n"
    )
    # The worker shares the script's stderr, which stays open for as long as it lives.
    done = subprocess.run(
        [sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120
    )
    assert (done.stdout, done.returncode) == ("[7]\n", -9)
