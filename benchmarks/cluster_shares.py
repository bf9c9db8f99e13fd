"""How Flink's two workers share the work on one large source. It needs what `make test-flink` installs.

The job's DoFns are the real ones, wrapped to note their CPU time and their worker.
"""

import contextlib
import os
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import pyarrow.csv
import pyarrow.parquet
from apache_beam.portability.api import beam_job_api_pb2

import tfshard
from benchmarks import scale, timed_dofns
from benchmarks.measure import scratch
from benchmarks.results import Cell, Figure, Table
from tests.flink import job_server
from tests.isolation import need_only_loopback
from tfshard.transforms import flows, planning

ROWS = 20_000_000


def table() -> Path:
    def make(made: Path) -> None:
        parts = sorted(Path(str(scale.rows(ROWS)["source"])).iterdir())
        rows = pyarrow.concat_tables(map(pyarrow.csv.read_csv, parts))
        pyarrow.csv.write_csv(rows, made / "rows.csv")
        pyarrow.parquet.write_table(rows[: ROWS // 4], made / "rows.parquet", row_group_size=ROWS)

    return scale.cached(f"one-file-{ROWS}", make)


def tfrecords(folder: Path) -> dict[str, Any]:
    tfshard.convert(table() / "rows.csv", folder / "plain", limit=ROWS // 10, shards=1, compression="none")
    return {"source": next(folder.glob("plain/*.tfrecord")).rename(folder / "foreign.tfrecord")}


SOURCES: dict[str, Callable[[Path], dict[str, Any]]] = {
    "50,000 images in class folders": lambda folder: scale.classes(50_000),
    "50,000 images in one folder": lambda folder: scale.flat(50_000),
    "COCO, 500,000 boxes": lambda folder: scale.coco(500_000),
    "one CSV file, 20 million rows": lambda folder: {"source": table() / "rows.csv"},
    "one Parquet row group, 5 million rows": lambda folder: {"source": table() / "rows.parquet"},
    "one TFRecord file, 2 million records": tfrecords,
}


def shares(name: str, options: list[str]) -> list[Cell]:
    """The busier worker's share of the CPU time, summed over the steps that plan, and in reading."""
    with scratch() as folder:
        log, given = Path(os.environ[timed_dofns.LOG]), SOURCES[name](folder)
        log.write_text("")
        with (
            # Some of these sources are small enough for the launcher to plan.
            mock.patch("tfshard.core.jobs.planning.SMALL_SOURCE_BYTES", -1),
            mock.patch.object(flows, "_Each", timed_dofns.Each),
            mock.patch.object(planning, "_Read", timed_dofns.Read),
        ):
            tfshard.convert(output=folder / "out", beam_options=options, **given)
        seconds: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for function, step, bundle, spent in map(str.split, log.read_text().splitlines()):
            seconds[function][step][bundle] += float(spent)
    busier = (
        sum(max(bundles.values()) for bundles in steps) / sum(bundles.total() for bundles in steps)
        for steps in (seconds["planning"].values(), seconds["reading"].values())
    )
    return [name, *(Figure(share, ".0%") for share in busier)]


def _submission(options: list[str], client: Any) -> Table:
    """Of the largest folders. Each job is cancelled at once."""
    rows = []
    for make in (scale.flat, scale.classes, scale.paths, scale.coco):
        name, count = scale.SOURCES[make]
        given = make(count)
        with scratch() as folder:
            began = time.perf_counter()
            tfshard.convert(output=folder / "out", beam_options=options, wait=False, **given)
            rows.append((f"{count:,} {name}", Figure(time.perf_counter() - began)))
            for job in client.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info:
                client.Cancel(beam_job_api_pb2.CancelJobRequest(job_id=job.job_id))
    return Table("submission", ("source", "seconds to submit"), rows)


@contextlib.contextmanager
def _flink() -> Iterator[tuple[list[str], Any, Path]]:
    """Its options, its client and a scratch folder."""
    need_only_loopback("test-flink")
    with (
        scratch() as folder,
        job_server.job_server(job_server.write_jar(folder), folder) as (endpoint, client),
        job_server.WorkerPool(folder) as pool,
    ):
        yield job_server.options_for(endpoint, pool), client, folder


def on_flink() -> Iterator[Table]:
    with _flink() as (options, _, folder):
        # For the workers, which start with each job.
        os.environ[timed_dofns.LOG] = str(folder / "seconds")
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path[1:]])
        yield Table("shares", ("source", "planning", "reading"), [shares(name, options) for name in SOURCES])


def submitting() -> Iterator[Table]:
    with _flink() as (options, client, _):
        yield _submission(options, client)
