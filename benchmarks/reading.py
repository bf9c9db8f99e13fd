"""Counting foreign files and random access."""

import itertools
import json
import shutil
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import deflate
import numpy as np
import tensorflow as tf

import tfshard
from benchmarks.measure import CACHE, DATA, TFSHARD, run, scratch
from benchmarks.results import Cell, Table, ratio, whole
from benchmarks.tables_inputs import GIGABYTE, click_log
from tfshard.core.reading.verifying import read_block_index

FILES = 16
_PEER_RECORDS = 100_000
_COLUMNS = {"4 columns": ["label", "I1", "I2", "C10"], "40 columns": None}


def clicks() -> Path:
    folder = CACHE / "reading-clicks"
    if not (folder / "manifest.json").exists():
        tfshard.convert(click_log(GIGABYTE // 10), folder, shards=8)
    return folder


def foreign_files(columns: list[str] | None, compression: str, size: int) -> Path:
    """`size` bytes on disk, in equal files from TensorFlow's writer."""
    folder = CACHE / f"reading-{len(columns or ())}-{compression or 'PLAIN'}-{size}"
    if not (folder / f"{FILES - 1}.tfrecord").exists():
        source = clicks()
        if columns and not (source := CACHE / "reading-narrow").exists():
            tfshard.convert(click_log(GIGABYTE // 10), source, columns=columns)
        paths = [file.path for file in tfshard.open(source)["train"].files]
        batches = tf.data.TFRecordDataset(paths, "GZIP").repeat().batch(1000).as_numpy_iterator()
        folder.mkdir(parents=True, exist_ok=True)
        first = folder / "0.tfrecord"
        with tf.io.TFRecordWriter(str(first), compression) as writer:
            while first.stat().st_size < size / FILES:
                for payload in next(batches):
                    writer.write(payload)
        for number in range(1, FILES):
            shutil.copy(first, folder / f"{number}.tfrecord")
    return folder


def rate(records: Iterable[Any], most: int) -> float:
    start = time.perf_counter()
    return sum(1 for _ in itertools.islice(records, most)) / (time.perf_counter() - start)


def _counted(name: str, compression: str) -> list[Cell]:
    folder = foreign_files(_COLUMNS[name], compression, GIGABYTE)
    # Once unmeasured, so that the files are in the page cache.
    done = [run(*TFSHARD, "count", folder, "--json") for _ in range(2)][-1]
    records, first = json.loads(done.stdout)["records"], str(folder / "0.tfrecord")
    ours = records / done.seconds
    loop = rate(tf.data.TFRecordDataset(first, compression), _PEER_RECORDS)
    start = time.perf_counter()
    counted = sum(1 for _ in tf.compat.v1.io.tf_record_iterator(first, tf.io.TFRecordOptions(compression)))
    iterator = counted / (time.perf_counter() - start)
    assert counted * FILES == records
    return [
        name,
        compression.lower() or "plain",
        ratio(ours / 1e6),
        ratio(ours / loop),
        ratio(ours / iterator),
    ]


def counting() -> Iterator[Table]:
    rows = [_counted(name, compression) for name in _COLUMNS for compression in ("", "GZIP")]
    peers = "over a loop on `TFRecordDataset`", "over `tf_record_iterator`"
    yield Table("counting", ("records", "files", "million records/s", *peers), rows)


def median_seconds(function: Callable[[Any], Any], values: Iterable[Any]) -> float:
    times = []
    for value in values:
        start = time.perf_counter()
        function(value)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def random_access() -> Iterator[Table]:
    split = tfshard.open(clicks())["train"]
    index, data = read_block_index(split.files[0]), Path(split.files[0].path).read_bytes()
    blocks = [data[start:stop] for start, stop in itertools.pairwise(index.byte_starts)]
    inflating = median_seconds(deflate.gzip_decompress, blocks * 10)
    ours = median_seconds(split.__getitem__, np.random.default_rng(0).integers(len(split), size=1000))
    row = [whole(ours * 1e6), whole(inflating * 1e6), ratio(ours / inflating)]
    yield Table("random access", ("`split[i]`, µs", "inflating one block, µs", "ratio"), [row])


def _epoch_seconds(folder: Path, shuffled: bool) -> tuple[int, float]:
    """From a new sequence, so that no block is at hand."""
    records = tfshard.open(folder)["train"].decoded()
    order = np.random.default_rng(0).permutation(len(records)) if shuffled else np.arange(len(records))
    start = time.perf_counter()
    for number in order.tolist():
        records[number]
    return len(records), time.perf_counter() - start


def decoded() -> Iterator[Table]:
    rows = []
    with scratch() as folder:
        pixels = np.random.default_rng(0).integers(0, 16, (20_000, 32, 32, 3), np.uint8)
        flowers = [{"image": path.read_bytes()} for path in sorted((DATA / "photos").glob("*/*.jpg"))]
        datasets = {
            "click rows": clicks(),
            "raw images of 32 pixels": tfshard.convert(pixels, folder / "raw").path,
            "JPEGs of 64 pixels": tfshard.convert(flowers * 50, folder / "small", resize=64).path,
            "photographs": tfshard.convert(flowers * 10, folder / "photos").path,
        }
        for name, path in datasets.items():
            (count, ordered), (_, shuffled) = (_epoch_seconds(Path(path), each) for each in (False, True))
            rows.append([name, whole(count / ordered), whole(count / shuffled), ratio(ordered / shuffled)])
    yield Table("decoded", ("records", "in order, records/s", "shuffled", "ratio"), rows)
