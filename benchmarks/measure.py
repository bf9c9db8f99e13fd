"""What the benchmarks share: running a command under a clock, and peers' environments."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

CACHE = Path(os.environ.get("TFSHARD_BENCH_DIR", Path(tempfile.gettempdir()) / "tfshard-benchmarks"))
"""Generated inputs and peers' environments are kept here between runs."""

DATA = Path(os.environ.get("TFSHARD_DATA", Path(__file__).parents[2] / "shared" / "data"))
TFSHARD = (sys.executable, "-m", "tfshard")


@dataclass(frozen=True)
class Run:
    """`peak_bytes` is the resident size of all its processes together; off Linux, of the largest one."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    stdout: str


def run(*command: object, offline: bool = False) -> Run:
    """Times a whole command. `offline` gives it a network namespace that has only loopback."""
    words = [str(word) for word in command]
    if offline:
        words = [
            "unshare",
            "--map-root-user",
            "--net",
            "sh",
            "-c",
            'ip link set lo up && exec "$@"',
            "-",
            *words,
        ]
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
        # An installed package has its bytecode, so a checkout may keep its own.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
        # What an earlier command has left to write must not slow this one.
        os.sync()
        start = time.perf_counter()
        process = subprocess.Popen(
            words, stdout=out, stderr=err, env=environment, cwd=Path(__file__).parents[1]
        )
        with _watching(process.pid) as sampled:
            _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        if process.returncode:
            raise SystemExit(f"{' '.join(words)} failed:\n{err.read()[-4000:]}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Run(seconds, usage.ru_utime + usage.ru_stime, max(peak, *sampled), out.read())


@contextlib.contextmanager
def _watching(pid: int) -> Iterator[list[int]]:
    """Its one item is the most that the process and its descendants have held, looked at 20 times a second."""
    most, ended = [0], threading.Event()

    def watch() -> None:
        while not ended.wait(0.05):
            sizes = list(_sizes(pid))
            # They map the same libraries, which count once.
            most[0] = max(most[0], sum(own for own, _ in sizes) + max((each for _, each in sizes), default=0))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield most
    finally:
        ended.set()
        thread.join()


def _sizes(pid: int) -> Iterator[tuple[int, int]]:
    """For each process, the resident bytes of its own and those of the files that it maps."""
    with contextlib.suppress(OSError, KeyError):
        status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
        own, shared, files = (
            1024 * int(status[f"Rss{kind}"].split()[0]) for kind in ("Anon", "Shmem", "File")
        )
        yield own + shared, files
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                for child in Path(f"/proc/{pid}/task/{thread}/children").read_text().split():
                    # Until it has started its own program, a child shows its parent's memory.
                    if (
                        Path(f"/proc/{child}/cmdline").read_bytes()
                        != Path(f"/proc/{pid}/cmdline").read_bytes()
                    ):
                        yield from _sizes(int(child))


def peer_python(name: str, *requirements: str) -> Path:
    """The interpreter of a peer's own environment, which is made on first use."""
    folder = CACHE / "environments" / name
    python = folder / "bin" / "python"
    if not (folder / "ready").exists():
        uv = (sys.executable, "-m", "uv")
        subprocess.run([*uv, "venv", "--quiet", "--clear", "--python", sys.executable, folder], check=True)
        subprocess.run([*uv, "pip", "install", "--quiet", "--python", python, *requirements], check=True)
        (folder / "ready").touch()
    return python


@contextlib.contextmanager
def scratch() -> Iterator[Path]:
    CACHE.mkdir(parents=True, exist_ok=True)
    folder = Path(tempfile.mkdtemp(dir=CACHE))
    try:
        yield folder
    finally:
        shutil.rmtree(folder)


def converted(source: object, *flags: object) -> Run:
    """The whole command, into a folder that is then deleted. Its output is the summary, as JSON."""
    with scratch() as folder:
        return run(*TFSHARD, "convert", source, folder / "out", "--json", *flags)
