"""Small inputs that become large, and wide tables."""

import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import TFSHARD, converted, run, scratch
from benchmarks.results import Cell, Figure, Table, whole

# A child's peak starts from its parent's, so the gigabyte of text is written by another process.
WRITE_TEXT = """
import sys, numpy as np, pyarrow as pa, pyarrow.parquet as pq

def repeated(codes, texts):
    return pa.table({"doc": pa.DictionaryArray.from_arrays(pa.array(codes, pa.int32()), texts)})

def write_arrow(name, table, **options):
    with pa.ipc.new_file(f"{folder}/{name}", table.schema, options=pa.ipc.IpcWriteOptions(**options)) as writer:
        writer.write_table(table)

folder, texts = sys.argv[1], [f"{number}" + "lorem ipsum " * 4200 for number in range(5)]
even = repeated(np.arange(20_000) % 5, texts)
skewed = repeated(np.repeat([0, 1], [200_000, 2000]), ["a", texts[0] * 10])
plain = pa.concat_tables([pa.table({"doc": texts[:1] * 1000})] * 20)
pq.write_table(even, f"{folder}/dictionary.parquet", store_schema=False)
pq.write_table(skewed, f"{folder}/skewed.parquet", store_schema=False)
pq.write_table(plain, f"{folder}/delta.parquet", use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY")
write_arrow("dictionary.arrow", even)
write_arrow("zstd-20-batches.arrow", plain, compression="zstd")
write_arrow("zstd-1-batch.arrow", plain.combine_chunks(), compression="zstd")
"""

ENLARGE = """
def enlarge(record):
    return record | {"image": record["image"].repeat(64, 0).repeat(64, 1)}
"""

FIRST_BATCH = """
import sys, time, tensorflow, tfshard
start = time.process_time()
next(iter(tfshard.open(sys.argv[1])["train"].load(2, shuffle=True)))
print(time.process_time() - start)
"""


def growing() -> Iterator[Table]:
    yield Table("growing", ("source", "CPU seconds", "peak MB"), [*_text(), *_images()])


def _text() -> list[list[Cell]]:
    with scratch() as folder:
        run(sys.executable, "-c", WRITE_TEXT, folder)
        cases = [
            *((path,) for path in sorted(folder.iterdir())),
            (folder / "dictionary.parquet", "--shuffle"),
        ]
        return [[f"`{' '.join([path.name, *flags])}`", *_costs(path, *flags)] for path, *flags in cases]


def _images() -> list[list[Cell]]:
    with scratch() as folder:
        (source := folder / "small" / "a").mkdir(parents=True)
        for number, pixels in enumerate(
            np.random.default_rng(0).integers(0, 256, (500, 16, 16, 3), np.uint8)
        ):
            Image.fromarray(pixels).save(source / f"{number}.png")
        (folder / "own.py").write_text(ENLARGE)
        chains = {
            "resize": ["--resize", "1024"],
            "CLAHE, then resize": ["--clahe", "--resize", "1024"],
            "a step of one's own": ["--step", f"{folder}/own.py:enlarge"],
        }
        raw = ["--image-format", "raw", "--compression", "none"]
        return [[f"images: {name}", *_costs(source.parent, *steps, *raw)] for name, steps in chains.items()]


def columns() -> Iterator[Table]:
    costs = []
    for count in (500, 5000):
        with scratch() as folder:
            table, output = folder / "wide.csv", folder / "out"
            names = ",".join(f"c{number}" for number in range(count))
            values = np.random.default_rng(0).integers(0, 999, (500, count))
            np.savetxt(table, values, "%d", ",", header=names, comments="")
            run(*TFSHARD, "convert", table, output)
            report = run(*TFSHARD, "report", output, "-o", folder / "report.html")
            costs.append((report.cpu_seconds, float(run(sys.executable, "-c", FIRST_BATCH, output).stdout)))
    rows = [
        [name, *map(Figure, (narrow, wide, wide / narrow))]
        for name, narrow, wide in zip(("`report`", "the first batch of `load`"), *costs, strict=True)
    ]
    yield Table("columns", ("CPU seconds for 500 rows", "500 columns", "5,000 columns", "ratio"), rows)


def _costs(source: Path, *flags: object) -> list[Figure]:
    done = converted(source, "--workers", 2, *flags)
    return [Figure(done.cpu_seconds), whole(done.peak_bytes / 1e6)]
