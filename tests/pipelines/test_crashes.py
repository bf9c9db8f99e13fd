"""A few of the crash points. `make test-crashes` tries a thousand of each kind."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.crashes.faults import FAULTS

pytestmark = pytest.mark.slow


def struck(*words):
    command = [sys.executable, "-m", "tests.crashes", *words]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-4000:]
    return {fault: int(count) for fault, count in re.findall(r"(\w+): (\d+) struck", done.stdout)}


def test_a_job_that_is_killed_interrupted_or_out_of_room_harms_nothing_and_its_rerun_gives_the_same_bytes():
    counts = struck("--points", "8", "--faults", *FAULTS)
    assert all(counts[fault] >= 4 for fault in FAULTS), counts


@pytest.mark.exhaustive
def test_users_files_under_names_like_ours_outlast_every_job_and_every_kill():
    assert struck("--points", "16", "--faults", "kill", "--plant")["kill"] >= 12
