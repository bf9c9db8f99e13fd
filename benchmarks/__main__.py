"""Runs benchmarks, and writes their tables into docs/benchmarks. A name such as `images` means all that start so."""

import argparse
import importlib
import pickle
import sys
from pathlib import Path

from benchmarks.measure import run, scratch
from benchmarks.results import Figure, Table, markdown, publish

BENCHMARKS = (
    *("images.small", "images.photos", "images.fundus", "images.step", "images.memory", "images_circles.accuracy"),
    *("media.decoding", "media.memory", "media.downloading"),
    *("tables.clicks", "tables.text", "tables.jsonl", "tables.parquet", "tables.large", "tables_deflate.libraries"),
    *("preparing.fitting", "preparing.packing", "preparing.duplicates"),
    *("cores.serial", "cores.two_workers", "disk.peaks"),
    *("reading.counting", "reading.random_access", "reading.decoded", "reading_load.loading"),
    *("resharding.reshard", "resharding.nightly", "resharding.resume", "editing.clicks"),
    *("detection_coco.planning", "detection_preview.estimates", "python_sources.generator"),
    *("bounds.growing", "bounds.columns", "scale.memory"),
    *("cluster_scale.lone_steps", "cluster_workers.from_disk", "cluster_workers.from_buckets"),
    *("cluster_write.write_dataset", "cluster_shares.on_flink", "cluster_shares.submitting"),
    *("stores_obstore.downloads",),
)  # fmt: skip
# Beam's Java servers listen on every interface, whichever host they are told.
_OFFLINE = {"cluster_shares.on_flink", "cluster_shares.submitting"}


def once(name: str) -> list[Table]:
    """In a new process, as a child's peak memory starts from its parent's."""
    with scratch() as folder:
        run(sys.executable, "-m", "benchmarks", name, "--into", folder / "tables", offline=name in _OFFLINE)
        return pickle.loads((folder / "tables").read_bytes())


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__, epilog=" ".join(BENCHMARKS))
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--once", action="store_true", help="print the tables of one run, and change no page")
    parser.add_argument("--into", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.into:
        module, function = arguments.names[0].split(".")
        tables = getattr(importlib.import_module(f"benchmarks.{module}"), function)()
        arguments.into.write_bytes(pickle.dumps(list(tables)))
        return
    if unknown := [
        given for given in arguments.names if not any(each.startswith(given) for each in BENCHMARKS)
    ]:
        parser.error(f"there is no benchmark {unknown[0]}. See --help.")
    for name in (each for each in BENCHMARKS if each.startswith(tuple(arguments.names or [""]))):
        first = once(name)
        varies = any(isinstance(cell, Figure) for table in first for row in table.rows for cell in row)
        runs = [first, *(once(name) for _ in range(2 * (varies and not arguments.once)))]
        for tables in zip(*runs, strict=True):
            print(f"{tables[0].name}\n{markdown(tables)}", flush=True)
            if not arguments.once:
                publish(tables)


if __name__ == "__main__":
    main()
