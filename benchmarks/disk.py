"""The most disk that a job takes."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from benchmarks import image_inputs, tables_inputs
from benchmarks.measure import TFSHARD, run, scratch
from benchmarks.results import Cell, Figure, Table


def _size_of(folder: Path) -> int:
    """Shards are measured before staged files, so that what moves meanwhile is not counted twice."""
    sizes = {}
    for root, _, names in sorted(os.walk(folder)):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                status = os.stat(os.path.join(root, name))
                sizes[status.st_ino] = status.st_blocks * 512
    return sum(sizes.values())


def _row(name: str, source: Path, *flags: object) -> list[Cell]:
    sizes, ended = [0], threading.Event()
    with scratch() as folder:

        def watch() -> None:
            while not ended.wait(0.02):
                sizes.append(_size_of(folder))

        thread = threading.Thread(target=watch)
        thread.start()
        try:
            output = json.loads(run(*TFSHARD, "convert", source, folder / "out", "--json", *flags).stdout)[
                "bytes"
            ]
        finally:
            ended.set()
            thread.join()
    return [name, round(output / 1e6), Figure(max(sizes) / output, ".2f")]


def peaks() -> Iterator[Table]:
    clicks = tables_inputs.click_log()
    rows = [
        _row("click log", clicks),
        _row("click log, 1,000 shards", clicks, "--shards", 1000),
        _row("click log, `--shuffle`", clicks, "--shuffle"),
        _row("20,000 photos", image_inputs.photos(20_000)),
    ]
    yield Table("disk", ("job", "output, MB", "peak over output"), rows)
