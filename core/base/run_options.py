"""How a job is run. None of this changes the dataset."""

import math
import os
import re
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tfshard.core.base.settings import Settings, coerced, option, parse_duration


def _parse_limit(value: Any) -> int | str:
    if isinstance(value, str) and re.fullmatch(r"\d+(\.\d+)?%", value):
        return value
    if (count := coerced(value, int)) < 0:
        raise ValueError("it must be at least 0")
    return count


@dataclass(frozen=True)
class RunOptions(Settings):
    """Running"""

    workers: int | None = option(
        None, "Workers of a local run.", metavar="N", minimum=1, unset="all cores", recorded=False
    )
    temp_dir: str | None = option(
        None,
        "Where records are staged.",
        metavar="DIR",
        unset="inside the output, or in the cache folder if one machine writes to a bucket",
        recorded=False,
    )
    overwrite: bool = option(False, "Replace the dataset that is in the output folder.", recorded=False)
    lock_timeout: float = option(
        0.0,
        "How long to wait for another job that is writing to the output.",
        metavar="TIME",
        parse=parse_duration,
        unset="do not wait",
        recorded=False,
    )
    max_rejected: int | str | None = option(
        None,
        "Fail when more inputs than this are rejected: a number, or a share such as 5%.",
        metavar="N|N%",
        parse=_parse_limit,
        unset="1% of the inputs, but at least 10 and at most 10,000; with --download, 50%",
        recorded=False,
    )
    runner: str | None = option(
        None,
        "The Beam runner, such as FlinkRunner or DataflowRunner. Its other options go after --.",
        metavar="NAME",
        unset="DirectRunner",
        recorded=False,
    )
    project: str | None = option(None, "Dataflow's Google Cloud project.", metavar="ID", recorded=False)
    region: str | None = option(None, "Dataflow's region.", metavar="NAME", recorded=False)
    temp_location: str | None = option(
        None, "A gs:// folder for Dataflow's own files.", metavar="URL", recorded=False
    )
    wait: bool = option(True, "Wait until a cluster's job has ended.", recorded=False)
    beam_options: tuple[str, ...] = option(
        (),
        "Beam's own options. On the command line they are the words after --.",
        parse=lambda words: tuple(shlex.split(words) if isinstance(words, str) else map(str, words)),
        recorded=False,
    )

    @property
    def worker_count(self) -> int:
        return self.workers or usable_cores()

    @property
    def spill_folder(self) -> str | None:
        """Where nameless temporary files go; None for the system's own folder."""
        return self.temp_dir if self.temp_dir and os.path.isdir(self.temp_dir) else None

    def reject_limit(self, inputs: int | None = None) -> int:
        """How many rejects are allowed; without `inputs`, the most that any number of inputs would allow."""
        if isinstance(self.max_rejected, str):
            return sys.maxsize if inputs is None else int(inputs * float(self.max_rejected[:-1]) / 100)
        if self.max_rejected is not None:
            return self.max_rejected
        return 10_000 if inputs is None else min(max(inputs // 100, 10), 10_000)


def usable_cores(cgroups: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> int:
    """The cores that this process may run on, within its container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    own = [Path(word[4:]) for word in _words(membership) if word.startswith("0::/")] or [Path()]
    quotas = [_words(cgroups / group / "cpu.max") for group in (own[0], *own[0].parents)]
    quotas.append(_words(cgroups / "cpu/cpu.cfs_quota_us") + _words(cgroups / "cpu/cpu.cfs_period_us"))
    limits = [
        math.ceil(int(quota[0]) / int(quota[1])) for quota in quotas if len(quota) == 2 and quota[0].isdigit()
    ]
    return max(1, min([cores, *limits]))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text().split()
    except OSError:
        return []
