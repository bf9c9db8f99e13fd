"""Peak memory and time of converting a generator of dicts, at two lengths.

python -m benchmarks.python_sources
"""

import sys
from collections.abc import Iterator
from typing import Any

from benchmarks.measure import print_table, run, scratch

LENGTHS = (500_000, 5_000_000)


def sales(count: int) -> Iterator[dict[str, Any]]:
    for at in range(count):
        yield {"id": at, "price": at % 9973 / 100, "shop": f"shop-{at % 1000}", "returned": int(at % 7 == 0)}


def convert(count: int, output: str) -> None:
    import tfshard

    dataset = tfshard.convert(sales(count), output, label="returned", split="train=0.9,test=0.1")
    print(sum(map(len, dataset.values())))


def main() -> None:
    rows = []
    for count in LENGTHS:
        with scratch() as folder:
            done = run(sys.executable, "-m", "benchmarks.python_sources", count, folder / "out")
        if int(done.stdout) != count:
            raise SystemExit(f"{done.stdout.strip()} of {count} records were written")
        rows.append(
            [f"{count:,}", f"{done.seconds:.1f}", f"{done.cpu_seconds:.1f}", f"{done.peak_bytes / 1e6:.0f}"]
        )
    print_table(["dicts", "seconds", "CPU seconds", "peak MB"], rows)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        convert(int(sys.argv[1]), sys.argv[2])
    else:
        main()
