"""How Flink's two workers share the work on one large source: `python -m benchmarks.cluster_shares [SOURCE...]`.

It needs what `make test-flink` installs, and a network with only loopback, because Beam's job server listens on
every interface: run it under `unshare --map-root-user --net sh -c 'ip link set lo up && exec "$@"' -`.
The job's DoFns are the real ones, wrapped to note their CPU time and their worker.
"""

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
from benchmarks.measure import print_table, scratch
from tests.flink import job_server
from tests.isolation import need_only_loopback
from tfshard.transforms import flows, planning

ROWS = 20_000_000
_LEAST_SECONDS = 0.3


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
    "folders": lambda folder: scale.classes(50_000),
    "flat": lambda folder: scale.flat(50_000),
    "coco": lambda folder: scale.coco(500_000),
    "csv": lambda folder: {"source": table() / "rows.csv"},
    "row-group": lambda folder: {"source": table() / "rows.parquet"},
    "tfrecords": tfrecords,
}


def shares(name: str, options: list[str]) -> Iterator[tuple[str, ...]]:
    with scratch() as folder:
        log, given = Path(os.environ[timed_dofns.LOG]), SOURCES[name](folder)
        log.write_text("")
        with (
            mock.patch.object(flows, "_Each", timed_dofns.Each),
            mock.patch.object(planning, "_Read", timed_dofns.Read),
        ):
            tfshard.convert(output=folder / "out", beam_options=options, **given)
        seconds: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for function, step, bundle, spent in map(str.split, log.read_text().splitlines()):
            seconds[function][step][bundle] += float(spent)
    for function, steps in seconds.items():
        total = sum(bundles.total() for bundles in steps.values())
        if total >= _LEAST_SECONDS or function == "reading":
            busier = sum(max(bundles.values()) for bundles in steps.values()) / total
            yield name, function, f"{total:.1f}", f"{busier:.0%} : {1 - busier:.0%}"


def submission(options: list[str], client: Any) -> None:
    """Of the largest folders. Each job is cancelled at once."""
    rows = []
    for make in (scale.flat, scale.classes, scale.paths, scale.coco):
        given = make(scale.SOURCES[make])
        with scratch() as folder:
            began, used = time.perf_counter(), time.process_time()
            tfshard.convert(output=folder / "out", beam_options=options, wait=False, **given)
            rows.append(
                (make.__name__, f"{time.perf_counter() - began:.1f}", f"{time.process_time() - used:.1f}")
            )
            for job in client.GetJobs(beam_job_api_pb2.GetJobsRequest()).job_info:
                client.Cancel(beam_job_api_pb2.CancelJobRequest(job_id=job.job_id))
    print_table(("5 million", "seconds to submit", "of the launcher's CPU"), rows)


def main(names: list[str]) -> None:
    need_only_loopback("test-flink")
    with (
        scratch() as folder,
        job_server.job_server(job_server.write_jar(folder), folder) as (endpoint, client),
        job_server.WorkerPool(folder) as pool,
    ):
        options = job_server.options_for(endpoint, pool)
        # For the workers, which start with each job.
        os.environ[timed_dofns.LOG] = str(folder / "seconds")
        os.environ["PYTHONPATH"] = os.pathsep.join([str(Path(__file__).parents[1]), *sys.path[1:]])
        for name in names:
            if name == "submission":
                submission(options, client)
            else:
                print_table(
                    ("source", "step", "CPU seconds", "each worker's share"), list(shares(name, options))
                )


if __name__ == "__main__":
    main(sys.argv[1:] or [*SOURCES, "submission"])
