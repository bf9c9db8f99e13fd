"""The whole convert command on rows and text, beside other ways to write the same records."""

import json
import shutil
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyarrow.parquet

from benchmarks import measure, tables_inputs
from benchmarks.measure import peer_python, run, scratch
from benchmarks.results import Cell, Figure, Table, ratio, whole

# Name, key in tables_peers, and gzip level.
PEERS = (
    ("`TFRecordWriter` loop", "loop", 6),
    ("the loop on 2 processes, gzip 1", "loops", 1),
    ("tfx-bsl + `TFRecordWriter` on 2 processes, gzip 1", "bsl", 1),
    ("Beam `ReadFromText` + `WriteToTFRecord`", "beam", 9),
    ("Ray Data `write_tfrecords`", "ray", 9),
)
READY_TO_TRAIN = "--label label --fill I1..I13=0 --log1p I1..I13 --hash-buckets C1..C26=1000000"


@dataclass(frozen=True)
class Result:
    records: int
    seconds: float
    size: int
    peak: int = 0

    @property
    def rate(self) -> float:
        return self.records / self.seconds

    def row(self, name: str, plain: "Result") -> list[Cell]:
        over = "" if self is plain else ratio(plain.rate / self.rate)
        peak = whole(self.peak / 1e6) if self.peak else ""
        return [name, whole(self.rate), over, whole(self.size / self.records), peak]


def converted(source: Path, *flags: str) -> Result:
    done = measure.converted(source, "--workers", 2, *flags)
    summary = json.loads(done.stdout)
    return Result(summary["records"], done.seconds, summary["bytes"], done.peak_bytes)


def by_peer(key: str, level: int, source: Path) -> Result:
    if key == "ray":
        python = peer_python("ray", "ray[data]", "tensorflow", "crc32c")
    else:
        python = peer_python("tensorflow", "tensorflow", "apache-beam", "tfx-bsl")
    with scratch() as folder:
        (folder / "out").mkdir()
        # In a process namespace of its own, no agent that a peer starts outlives it.
        contained = ("unshare", "--pid", "--fork", "--kill-child", "--mount-proc", python)
        done = run(
            *contained, "-m", "benchmarks.tables_peers", key, source, folder / "out", level, offline=True
        )
        size = sum(path.stat().st_size for path in (folder / "out").iterdir())
    return Result(_rows_in(source), float(done.stdout.split()[-1]), size)


def _rows_in(source: Path) -> int:
    if source.suffix == ".parquet":
        return pyarrow.parquet.read_metadata(source).num_rows
    with source.open("rb") as lines:
        return sum(1 for _ in lines) - (source.suffix == ".csv")


def _compared(
    name: str, make: Callable[..., Path], megabytes: Sequence[int], others: Mapping[str, Result]
) -> Iterator[Table]:
    """The first few peers get the first so many megabytes each."""
    peers = {
        title: by_peer(key, level, make(size * 10**6))
        for (title, key, level), size in zip(PEERS, megabytes, strict=False)
    }
    source, tiny = make(), make(10_000)
    # Once unmeasured, so that the file is in the page cache.
    kernels = [run(sys.executable, "-m", "benchmarks.tables_kernels", source) for _ in range(2)][-1]
    plain, start, seconds = converted(source), converted(tiny), json.loads(kernels.stdout)
    rows = [result.row(title, plain) for title, result in {"tfshard": plain, **others, **peers}.items()]
    yield Table(name, ("program", "records/s", "tfshard's rate over it", "bytes a record", "peak MB"), rows)
    bare, whole_command = seconds.pop("seconds"), plain.seconds - start.seconds
    header = (*seconds, "the kernels", "the command, less start-up", "ratio")
    row = [*map(Figure, (*seconds.values(), bare, whole_command)), ratio(whole_command / bare)]
    yield Table(f"{name} kernels", header, [row])


def _variants(make: Callable[..., Path]) -> dict[str, Result]:
    return {
        "tfshard `--shuffle`": converted(make(), "--shuffle"),
        "tfshard `--level smallest`, on 20 MB": converted(make(20_000_000), "--level", "smallest"),
    }


def clicks() -> Iterator[Table]:
    make = tables_inputs.click_log
    trained = {"tfshard, filled, log1p and hashed": converted(make(), *READY_TO_TRAIN.split())}
    return _compared("click log", make, (10, 20, 100, 20, 10), trained | _variants(make))


def text() -> Iterator[Table]:
    make = tables_inputs.text_lines
    return _compared("text", make, (20, 50, 200, 50, 20), _variants(make))


def jsonl() -> Iterator[Table]:
    return _compared("JSON Lines", tables_inputs.json_lines, (20, 50, 200), {})


def parquet() -> Iterator[Table]:
    return _compared("Parquet", tables_inputs.parquet, (10, 50, 100), {})


def large() -> Iterator[Table]:
    rows = []
    with scratch() as folder:
        if shutil.disk_usage(folder).free < 35e9:
            raise SystemExit(f"{folder} has less than 35 GB free. Set TFSHARD_BENCH_DIR.")
        source = tables_inputs.repeated(tables_inputs.click_log(), 10, folder / "clicks.csv")
        for flags in ((), ("--shuffle",)):
            small, big = converted(tables_inputs.click_log(), *flags), converted(source, *flags)
            name = f"`{flags[0]}`" if flags else "plain"
            rows.append([name, ratio(big.rate / small.rate), ratio(big.peak / small.peak)])
    yield Table("10 GB", ("10 GB over 1 GB", "records/s", "peak memory"), rows)
