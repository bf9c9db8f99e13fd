"""Plain TensorFlow loops over one shard, which print their seconds: `JOB SHARD TARGET GZIP_LEVEL`."""

import hashlib
import sys
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import tensorflow as tf

_COLUMNS = (
    {"label": "int64_list"}
    | {f"I{n}": "int64_list" for n in range(1, 14)}
    | {f"C{n}": "bytes_list" for n in range(1, 27)}
)


def examples(shard: str) -> Iterator[tuple[bytes, Any]]:
    for batch in tf.data.TFRecordDataset(shard, "GZIP").batch(4096).prefetch(2).as_numpy_iterator():
        for payload in batch:
            yield payload, tf.train.Example.FromString(payload)


def filtered(job: str, shard: str, target: str, level: int) -> None:
    with tf.io.TFRecordWriter(target, tf.io.TFRecordOptions("GZIP", compression_level=level)) as writer:
        for payload, example in examples(shard):
            values = example.features.feature["I1" if job == "where" else "label"].int64_list.value
            if values and (values[0] > 0 if job == "where" else values[0] != 1):
                writer.write(payload)


def parquet(shard: str, target: str) -> None:
    columns: dict[str, list[Any]] = {name: [] for name in _COLUMNS}
    for _, example in examples(shard):
        features = example.features.feature
        for name, kind in _COLUMNS.items():
            values = getattr(features[name], kind).value
            columns[name].append(values[0] if values else None)
    pq.write_table(pa.table(columns), target, compression="zstd")


def diff(shard: str) -> None:
    """The features of equal Examples may be stored in any order, so each is serialized again."""
    first, second = (
        Counter(
            hashlib.md5(each.SerializeToString(deterministic=True)).digest() for _, each in examples(shard)
        )
        for _ in range(2)
    )
    assert first == second


def main(job: str, shard: str, target: str, level: str) -> None:
    start = time.perf_counter()
    if job == "parquet":
        parquet(shard, target)
    elif job == "diff":
        diff(shard)
    else:
        filtered(job, shard, target, int(level))
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(*sys.argv[1:])
