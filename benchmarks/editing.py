"""Edits, export and diff on the click log."""

import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks.measure import TFSHARD, run, scratch
from benchmarks.results import Figure, Table, ratio, whole
from benchmarks.tables_inputs import click_log

SHARDS = 32


def _loop(job: str, shard: Path, targets: list[Path], level: int) -> float:
    """The seconds for all shards, on as many processes as there are targets."""

    def one(target: Path) -> float:
        words = "-m", "benchmarks.editing_peers", job, shard, target, level
        return float(run(sys.executable, *words, offline=True).stdout)

    with ThreadPoolExecutor() as threads:
        return max(threads.map(one, targets)) * SHARDS / len(targets)


def clicks() -> Iterator[Table]:
    rows = []
    with scratch() as folder:
        data, other = folder / "data", folder / "other"
        run(*TFSHARD, "convert", click_log(), data, "--shards", SHARDS, "--label", "label")
        run(*TFSHARD, "reshard", data, other, "--shards", 10)
        shard = min(data.glob("*.gz"))
        for job, name, words in (
            ("where", "`reshard --where 'I1 > 0'`", ["reshard", data, "OUT", "--where", "I1 > 0"]),
            ("relabel", "`reshard --drop-classes 1`", ["reshard", data, "OUT", "--drop-classes", "1"]),
            ("parquet", "`export --to parquet`", ["export", data, "OUT", "--to", "parquet"]),
            ("diff", "`diff`", ["diff", data, other]),
        ):
            with scratch() as own:
                ours = run(*TFSHARD, *(own / "out" if word == "OUT" else word for word in words))
                peers = _loop(job, shard, [own / "a"], 6), _loop(job, shard, [own / "b", own / "c"], 1)
            rows.append(
                [
                    name,
                    Figure(ours.seconds),
                    whole(ours.peak_bytes / 1e6),
                    *(ratio(each / ours.seconds) for each in peers),
                ]
            )
    yield Table("editing", ("", "seconds", "peak MB", "times the plain loop", "times the fastest peer"), rows)
