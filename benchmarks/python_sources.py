"""Peak memory and time of converting a generator of dicts, at two lengths."""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.measure import run, scratch
from benchmarks.results import Table, whole

LENGTHS = (500_000, 5_000_000)


def sales(count: int) -> Iterator[dict[str, Any]]:
    for at in range(count):
        yield {"id": at, "price": at % 9973 / 100, "shop": f"shop-{at % 1000}", "returned": int(at % 7 == 0)}


def convert(count: int, output: str) -> None:
    import tfshard

    dataset = tfshard.convert(sales(count), output, label="returned", split="train=0.9,test=0.1")
    print(sum(map(len, dataset.values())))


def generator() -> Iterator[Table]:
    rows = []
    for count in LENGTHS:
        with scratch() as folder:
            done = run(sys.executable, "-m", "benchmarks.python_sources", count, folder / "out")
        if int(done.stdout) != count:
            raise SystemExit(f"{done.stdout.strip()} of {count} records were written")
        rows.append([count, whole(done.peak_bytes / 1e6), whole(done.cpu_seconds)])
    yield Table("generator", ("dicts", "peak MB", "CPU seconds"), rows)


if __name__ == "__main__":
    convert(int(sys.argv[1]), sys.argv[2])
