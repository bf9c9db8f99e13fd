"""WriteDataset against Examples built in a Map and written by WriteToTFRecord.

Both get the same dicts from the same generator, on Beam's in-process engine with one worker, and write gzip.
"""

import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import apache_beam as beam
from apache_beam.options.pipeline_options import PipelineOptions

import tfshard
from benchmarks.measure import scratch
from benchmarks.results import Table, ratio, whole
from tfshard.pipelines.local import local_pipeline
from tfshard.transforms import WriteDataset

DISTINCT = 20_000
Record = dict[str, Any]


def click(chance: random.Random) -> Record:
    numbers = {f"i{column}": int(chance.expovariate(0.01)) for column in range(13)}
    words = {
        f"c{column}": f"{chance.randrange(10 ** (column % 5 + 1)) * 2654435761 % 2**32:08x}"
        for column in range(26)
    }
    return {"label": chance.randrange(2), **numbers, **words}


def review(chance: random.Random) -> Record:
    text = " ".join(f"word{int(chance.paretovariate(0.5))}" for _ in range(12))
    return {"id": chance.randrange(10**9), "stars": chance.random(), "text": text}


def embedding(chance: random.Random) -> Record:
    return {"id": chance.randrange(10**9), "vector": [chance.random() for _ in range(128)]}


SHAPES: dict[str, tuple[Callable[[random.Random], Record], int]] = {
    "40 columns of a click log": (click, 200_000),
    "an id, a score and a line of text": (review, 800_000),
    "an id and 128 floats": (embedding, 200_000),
}
_distinct: list[Record] = []


def generate(_: object, count: int) -> Iterator[Record]:
    from benchmarks.cluster_write import (
        _distinct as records,  # Beam's copy of this function has globals of its own
    )

    return (records[number % DISTINCT] for number in range(count))


class ToExample(beam.DoFn):
    """Fills one message in place, without the usual nested constructors and their copies."""

    def setup(self) -> None:
        from tensorflow.core.example.example_pb2 import Example

        self._example = Example

    def process(self, record: Record) -> Iterator[bytes]:
        example = self._example()
        features = example.features.feature
        for name, value in record.items():
            if isinstance(value, str):
                features[name].bytes_list.value.append(value.encode())
            elif isinstance(value, int):
                features[name].int64_list.value.append(value)
            else:
                features[name].float_list.value.extend(value if isinstance(value, list) else [value])
        yield example.SerializeToString()


def seconds_of(sink: Callable[[Path], beam.PTransform], count: int) -> float:
    with scratch() as folder:
        started = time.perf_counter()
        with local_pipeline(PipelineOptions([]), 1) as pipeline:
            pipeline | beam.Impulse() | beam.FlatMap(generate, count) | sink(folder)
        seconds = time.perf_counter() - started
        assert tfshard.open(folder).records == count
    return seconds


def write_dataset() -> Iterator[Table]:
    import tensorflow  # noqa: F401 (so that the peer's time does not include it)

    rows, records = [], _distinct
    for name, (make, count) in SHAPES.items():
        chance = random.Random(0)
        records[:] = [make(chance) for _ in range(DISTINCT)]
        schema = {
            key: list[float] if isinstance(value, list) else type(value) for key, value in records[0].items()
        }
        sinks: list[Callable[[Path], beam.PTransform]] = [
            lambda out: (
                beam.ParDo(ToExample())
                | beam.io.WriteToTFRecord(f"{out}/part", file_name_suffix=".tfrecord.gz")
            ),
            WriteDataset,
            lambda out, schema=schema: WriteDataset(out, schema=schema),  # type: ignore[misc]
        ]
        peer, *ours = (seconds_of(sink, count) for sink in sinks)
        rows.append((name, whole(count / peer), *(ratio(peer / own) for own in ours)))
    header = "records", "`Map` + `WriteToTFRecord`, records/s", "`WriteDataset` over it", "with `schema=`"
    yield Table("WriteDataset", header, rows)
