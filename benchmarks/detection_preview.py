"""A preview's estimates against the job itself, and the report's time."""

import json
import os
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from benchmarks.measure import CACHE, TFSHARD, run, scratch
from benchmarks.results import Figure, Table


def photos(folder: Path) -> None:
    """6,000 JPEGs: hard links to 100 that differ in size and detail."""
    random = np.random.default_rng(0)
    for at in range(6000):
        path = folder / f"class{at % 10}" / f"{at}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        if at >= 100:
            os.link(path.with_name(f"{at % 100}.jpg"), path)
            continue
        detail, width = map(int, random.integers((20, 500), (120, 1100)))
        noise = Image.fromarray(random.integers(256, size=(detail, detail, 3), dtype=np.uint8))
        noise.resize((width, width * 3 // 4), Image.Resampling.BICUBIC).save(path, quality=90)


def rows(folder: Path) -> None:
    """Six million rows of numbers and words."""
    random, count = np.random.default_rng(0), 6_000_000
    words = pa.array([f"word{at}" for at in range(5000)])
    columns = {f"number{at}": random.integers(10 ** (at + 1), size=count) for at in range(8)}
    columns |= {f"word{at}": words.take(random.integers(len(words), size=count)) for at in range(6)}
    folder.mkdir(parents=True)
    pyarrow.csv.write_csv(pa.table(columns), folder / "rows.csv")


def generated(make: Callable[[Path], None]) -> Path:
    folder = CACHE / "preview" / make.__name__
    if not folder.exists():
        partial = folder.with_suffix(f".{os.getpid()}")
        make(partial)
        partial.rename(folder)
    return folder


def estimates() -> Iterator[Table]:
    table = []
    for make, flags in ((photos, []), (photos, ["--resize", "384", "--clahe"]), (rows, [])):
        with scratch() as folder:
            # A preview writes its page to the current folder.
            command = ("env", "-C", folder, *TFSHARD, "convert", generated(make), "out", *flags, "--json")
            preview, job = run(*command, "--preview"), run(*command)
            report = run(*TFSHARD, "report", folder / "out", "--output", folder / "report.html")
        guess, real = json.loads(preview.stdout), json.loads(job.stdout)
        shares = (guess[key] / real[key] for key in ("records", "bytes"))
        guessed = (Figure(share, ".2f") for share in (*shares, guess["seconds"] / job.seconds))
        table.append(
            [" ".join([make.__name__, *flags]), *guessed, Figure(preview.seconds), Figure(report.seconds)]
        )
    header = "job", "estimated over real: records", "size", "time", "preview, seconds", "report, seconds"
    yield Table("preview", header, table)
