"""Other ways to turn rows into gzip TFRecords. Each runs in an environment that has no tfshard.

    python -m benchmarks.tables_peers PEER SOURCE FOLDER GZIP_LEVEL

prints the seconds that the work took. Imports and the start of worker processes are left out of them,
wherever the peer allows that, because a peer runs on the start of a file only.
"""

import csv
import io
import json
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

CORES = 2

_clocked: list[Path] = []


def example_of(line: str, names: list[str] | None) -> bytes:
    """A line of text, or with `names` a row of the click log."""
    if names is None:
        return example(text=line.encode())
    cells = zip(names, line.split(","), strict=True)
    return example(**{name: cell.encode() if name[0] == "C" else int(cell) for name, cell in cells if cell})


def example(**values: bytes | int) -> bytes:
    import tensorflow as tf

    train = tf.train
    features = {
        name: train.Feature(bytes_list=train.BytesList(value=[value]))
        if isinstance(value, bytes)
        else train.Feature(int64_list=train.Int64List(value=[value]))
        for name, value in values.items()
    }
    return train.Example(features=train.Features(feature=features)).SerializeToString()


def loop(source: Path, part: int, parts: int) -> Iterator[bytes]:
    if source.suffix == ".parquet":
        rows = (row for batch in _batches(source, part, parts) for row in batch.to_pylist())
    else:
        names, lines = _names(source), io.StringIO(_share(source, part, parts).decode())
        if source.suffix != ".jsonl":
            return (example_of(line.rstrip("\n"), names) for line in lines)
        rows = (json.loads(line) for line in lines)
    return (
        example(
            **{
                name: cell.encode() if name[0] == "C" else cell
                for name, cell in row.items()
                if cell is not None
            }
        )
        for row in rows
    )


def bsl(source: Path, part: int, parts: int) -> Iterator[bytes]:
    import pyarrow as pa
    from tfx_bsl.coders.example_coder import RecordBatchToExamples

    for batch in _batches(source, part, parts):
        offsets = pa.array(range(batch.num_rows + 1), pa.int64())
        columns = (
            each.cast(pa.large_binary()) if each.type == pa.string() else each for each in batch.columns
        )
        lists = [pa.LargeListArray.from_arrays(offsets, each, mask=each.is_null()) for each in columns]
        yield from RecordBatchToExamples(pa.record_batch(lists, batch.schema.names))


def _batches(source: Path, part: int, parts: int) -> Iterable[Any]:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    if source.suffix == ".parquet":
        file = pyarrow.parquet.ParquetFile(source)
        return file.iter_batches(4096, range(part, file.num_row_groups, parts), use_threads=False)
    data = pa.BufferReader(_share(source, part, parts))
    if source.suffix == ".jsonl":
        return pyarrow.json.open_json(data, pyarrow.json.ReadOptions(use_threads=False))
    names = _names(source) or ["text"]
    types = {name: pa.large_binary() if name[0] in "Ct" else pa.int64() for name in names}
    return pyarrow.csv.open_csv(
        data,
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False),
        convert_options=pyarrow.csv.ConvertOptions(column_types=types, strings_can_be_null=True),
    )


def written(
    records: Callable[..., Iterator[bytes]], parts: int, source: Path, folder: Path, level: int
) -> float:
    context = multiprocessing.get_context("spawn")
    barrier = context.Barrier(parts + 1)
    workers = [
        context.Process(target=_write, args=(records, source, folder, level, part, parts, barrier))
        for part in range(parts)
    ]
    for worker in workers:
        worker.start()
    barrier.wait(300)
    start = time.perf_counter()
    barrier.wait(3000)
    return time.perf_counter() - start


def _write(records: Any, source: Path, folder: Path, level: int, part: int, parts: int, barrier: Any) -> None:
    try:
        import tensorflow as tf

        # The first record brings in whatever is imported lazily.
        next(records(source, 0, 1000))
        barrier.wait()
        options = tf.io.TFRecordOptions("GZIP", compression_level=level)
        with tf.io.TFRecordWriter(str(folder / f"{part}.gz"), options) as writer:
            for record in records(source, part, parts):
                writer.write(record)
        barrier.wait()
    except BaseException:
        barrier.abort()
        raise


def beam(source: Path, folder: Path, level: int) -> float:
    """Its gzip level cannot be set. The clock starts when its last worker has made one record."""
    import apache_beam
    from apache_beam.options.pipeline_options import PipelineOptions
    from apache_beam.runners.portability.fn_api_runner.fn_runner import FnApiRunner

    from benchmarks import tables_peers

    names = _names(source)
    options = PipelineOptions([], direct_num_workers=CORES, direct_running_mode="multi_processing")
    with apache_beam.Pipeline(FnApiRunner(), options) as pipeline:
        (
            pipeline
            | apache_beam.io.ReadFromText(str(source), skip_header_lines=int(bool(names)))
            | apache_beam.Map(tables_peers.clocked_example, names, folder.parent)
            | apache_beam.io.WriteToTFRecord(str(folder / "part"), file_name_suffix=".gz")
        )
    return (
        max(path.stat().st_mtime for path in folder.iterdir()) - (folder.parent / "started").stat().st_mtime
    )


def clocked_example(line: str, names: list[str] | None, folder: Path) -> bytes:
    first = not _clocked
    example = example_of(line, names)
    if first:
        _clocked.append(folder)
        (folder / "started").touch()
    return example


def ray(source: Path, folder: Path, level: int) -> float:
    """Arrow's gzip stream, whose level cannot be set. A first small job starts its workers."""
    import ray as engine

    engine.init(num_cpus=CORES, include_dashboard=False, logging_level="ERROR", _node_ip_address="127.0.0.1")
    engine.data.DataContext.get_current().enable_progress_bars = False

    def job(path: Path, target: Path) -> float:
        start = time.perf_counter()
        read = engine.data.read_csv if _names(source) else engine.data.read_text
        rows = read(str(path), override_num_blocks=4 * CORES)
        rows.write_tfrecords(str(target), arrow_open_stream_args={"compression": "gzip"})
        return time.perf_counter() - start

    job(_few_rows(source, folder), folder.parent / "idle")
    return job(source, folder)


PEERS: dict[str, Callable[[Path, Path, int], float]] = {
    "loop": lambda *given: written(loop, 1, *given),
    "loops": lambda *given: written(loop, CORES, *given),
    "bsl": lambda *given: written(bsl, CORES, *given),
    "beam": beam,
    "ray": ray,
}


def _names(source: Path) -> list[str] | None:
    if source.suffix != ".csv":
        return None
    with source.open() as stream:
        return next(csv.reader(stream))


def _share(source: Path, part: int, parts: int) -> bytes:
    data = source.read_bytes()
    start, stop = (
        data.find(b"\n", len(data) * each // parts - 1 if each else 0) + 1 for each in (part, part + 1)
    )
    return data[start if part or _names(source) else 0 : stop]


def _few_rows(source: Path, folder: Path) -> Path:
    path = folder.parent / f"few{source.suffix}"
    with source.open("rb") as stream:
        path.write_bytes(b"".join(stream.readlines(50_000)))
    return path


if __name__ == "__main__":
    os.environ |= {"TF_CPP_MIN_LOG_LEVEL": "3", "RAY_USAGE_STATS_ENABLED": "0"}
    print(PEERS[sys.argv[1]](Path(sys.argv[2]), Path(sys.argv[3]), int(sys.argv[4])))
