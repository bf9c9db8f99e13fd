"""Re-sharding, nightly runs and resuming."""

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import image_inputs
from benchmarks.images import FUNDUS_FILES, PHOTO_FILES
from benchmarks.measure import TFSHARD, run, scratch
from benchmarks.results import Figure, Table, ratio
from benchmarks.tables_inputs import click_log

# A click log of this size gives a little over 1 GB of shards.
CLICK_BYTES = 1_650_000_000

# Records come in batches, which is the fastest way to get them into Python.
REWRITE = """
import sys, time, tensorflow as tf
start = time.perf_counter()
with tf.io.TFRecordWriter(sys.argv[2], tf.io.TFRecordOptions("GZIP", compression_level=int(sys.argv[3]))) as writer:
    for batch in tf.data.TFRecordDataset(sys.argv[1], "GZIP").batch(4096).prefetch(2).as_numpy_iterator():
        for payload in batch:
            writer.write(payload)
print(time.perf_counter() - start)
"""
SHARDS = 32


def _rewritten(shard: Path, targets: list[Path], level: int) -> float:
    """The seconds that TensorFlow would take for all shards, on as many processes as there are targets."""

    def rewrite(target: Path) -> float:
        return float(run(sys.executable, "-c", REWRITE, shard, target, level, offline=True).stdout)

    with ThreadPoolExecutor() as threads:
        return max(threads.map(rewrite, targets)) * SHARDS / len(targets)


def reshard() -> Iterator[Table]:
    with scratch() as folder:
        own, foreign = folder / "own", folder / "foreign"
        run(*TFSHARD, "convert", click_log(CLICK_BYTES), own, "--shards", SHARDS)
        shard = min(own.glob("*.gz"))
        foreign.mkdir()
        usual = _rewritten(shard, [first := foreign / "0.tfrecord.gz"], 6)
        for number in range(1, SHARDS):
            shutil.copyfile(first, foreign / f"{number}.tfrecord.gz")
        peers = {
            "TensorFlow reads and rewrites them": usual,
            "the same on 2 processes, gzip 1": _rewritten(first, [folder / "a.gz", folder / "b.gz"], 1),
            "`cp -r` and `sync`": run("sh", "-c", 'cp -r "$0" "$1" && sync', own, folder / "copy").seconds,
        }
        ours = [
            run(*TFSHARD, "reshard", each, f"{each}-new", "--shards", 10).seconds for each in (own, foreign)
        ]
    names = "`reshard`, tfshard's own shards", "`reshard`, TensorFlow's gzip files"
    rows = [[name, ratio(seconds), "", ""] for name, seconds in zip(names, ours, strict=True)]
    rows += [
        [name, ratio(seconds), *(ratio(seconds / each) for each in ours)] for name, seconds in peers.items()
    ]
    yield Table("reshard", ("", "seconds", "over the first row", "over the second"), rows)


def nightly() -> Iterator[Table]:
    rows = []
    for name, source, keys in (
        ("fundus photographs, with the preset", image_inputs.fundus(FUNDUS_FILES), 'preset = "fundus"'),
        ("photos, passed through", image_inputs.photos(PHOTO_FILES), ""),
    ):
        files = sorted(source.glob("*/*.jpg"))
        with scratch() as folder:
            start = _night(folder / "start", files[:1], keys)
            full = _night(folder, files, keys)
            night = _night(folder, files[::100], keys, prefix="new")
            quiet = _night(folder, [], keys)
        rows.append([f"{len(files):,} {name}", *map(Figure, (full, night, quiet, start))])
    yield Table("nightly", ("seconds", "full run", "1% new", "no change", "start-up"), rows)


def _night(folder: Path, files: list[Path], keys: str, prefix: str = "") -> float:
    for file in files:
        link = folder / "source" / file.parent.name / f"{prefix}{file.name}"
        link.parent.mkdir(parents=True, exist_ok=True)
        os.link(file, link)
    (folder / "recipe.toml").write_text(f'source = "source"\noutput = "versions"\n{keys}\n')
    done = run(*TFSHARD, "nightly", folder / "recipe.toml")
    if json.loads(done.stdout)["added"] != len(files):
        raise SystemExit(f"expected {len(files)} new files: {done.stdout}")
    return done.seconds


def resume() -> Iterator[Table]:
    rows = []
    for name, source, flags in (
        ("fundus photographs", image_inputs.fundus(FUNDUS_FILES), ["--preset", "fundus"]),
        ("click log", click_log(CLICK_BYTES), []),
    ):
        with scratch() as folder:
            full = run(*TFSHARD, "convert", source, folder / "whole", *flags).seconds
            words = [*TFSHARD, "convert", str(source), str(folder / "out"), *flags]
            with subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as job:
                goal = 0.9 * sum(shard.stat().st_size for shard in folder.glob("whole/*.gz"))
                while job.poll() is None and _staged(folder / "out") < goal:
                    time.sleep(0.05)
                job.kill()
            if (folder / "out/manifest.json").exists():
                raise SystemExit("the job ended before it was killed.")
            rest = run(*words).seconds
        rows.append([name, Figure(full), Figure(rest), Figure(rest / full, ".0%")])
    yield Table("resume", ("seconds", "full run", "rerun", "share"), rows)


def _staged(output: Path) -> int:
    return sum(file.stat().st_size for file in output.glob("_work/staged/0-*"))
