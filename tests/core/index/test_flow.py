"""Both kinds of flow against plain Python, and against each other."""

import contextlib
import pickle
from collections import Counter, defaultdict

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pytest
from apache_beam.options.pipeline_options import PipelineOptions

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.index import grouping, sorting, spill
from tfshard.core.index.flow import More, joined, report
from tfshard.core.index.local_flow import items_of, start_on, value_of
from tfshard.core.index.workers import Workers
from tfshard.pipelines.local import local_pipeline
from tfshard.transforms.flows import BeamWorkers


@pytest.fixture
def tiny_memory(monkeypatch):
    """A few thousand rows are then spilled, and spilled again to be divided."""
    monkeypatch.setattr(grouping, "RUN_BYTES", 2000)
    monkeypatch.setattr(grouping, "_TABLE_ROWS", 50)
    monkeypatch.setattr(sorting, "_TASK_BYTES", 1000)
    monkeypatch.setattr(spill, "HELD_BYTES", 1000)


def random_tables(seed):
    """Some hashes repeat, and many share their first byte."""
    random = np.random.default_rng(seed)
    pool = random.integers(2**64, size=400, dtype=np.uint64) >> np.uint64(8) * random.integers(
        2, size=400, dtype=np.uint64
    )
    sizes = random.integers(0, 200, 12)
    return [
        pa.table({"hash": random.choice(pool, size), "value": random.integers(99, size=size)})
        for size in sizes
    ]


def values_by_hash(tables):
    found = defaultdict(list)
    for row in (row for table in tables for row in table.to_pylist()):
        found[row["hash"]].append(row["value"])
    return {key: sorted(values) for key, values in found.items()}


@pytest.mark.parametrize("seed", range(4))
def test_grouping_keeps_every_row_and_never_parts_a_hash(tiny_memory, seed):
    tables = random_tables(seed)
    groups = list(items_of(start_on(Workers(3))(tables).flow(iter).grouped()))
    assert values_by_hash(groups) == values_by_hash(tables)
    hashes = [sorted(values_by_hash([group])) for group in groups]
    assert joined(hashes) == sorted(values_by_hash(tables))
    assert len(groups) > 10


def program(start):
    """Every operation once. It halves numbers until they are 1, six levels deep."""

    def halves(number):
        return [number] if number == 1 else [More(number // 2), More(number - number // 2)]

    ones = start([40, 1]).flow(iter).expand(halves).kept()
    count = ones.summary(sum)
    tables = start(random_tables(9)).flow(iter).spread()
    groups = tables.plus(tables).grouped().map(lambda table, count: [[(table, count)]], count)
    nothing = ones.only_if(start(False)).plus(ones.only_if(count).map(lambda _: [])).summary(sum)
    return groups.summary(joined).map(lambda found, nothing: (found, nothing), nothing)


@pytest.mark.parametrize("kind", ["threads", "processes", "beam"])
def test_a_program_gives_the_same_on_every_kind_of_worker(kind, tmp_path):
    if kind != "beam":
        with contextlib.closing(Workers(2, may_use_processes=kind == "processes")) as workers:
            workers.expect_much()
            found, nothing = value_of(program(start_on(workers)))
    else:
        context, path = JobContext(Scratch.at(str(tmp_path))), tmp_path / "result"
        context.scratch.take()
        with local_pipeline(PipelineOptions([]), 2) as pipeline:
            program(BeamWorkers(pipeline, context).known).items | beam.Map(
                lambda v: path.write_bytes(pickle.dumps(v))
            )
        found, nothing = pickle.loads(path.read_bytes())
    found = [(values_by_hash([table]), count) for table, count in found]
    assert ({count for _, count in found}, nothing) == ({41}, 0)
    assert max(Counter(key for group, _ in found for key in group).values()) == 1
    assert {key: own for group, _ in found for key, own in group.items()} == values_by_hash(
        random_tables(9) * 2
    )


def test_an_error_in_any_thread_is_raised_and_progress_adds_up():
    def counting(number):
        report("numbers", 1)
        if number == 500:
            raise DataError("the five hundredth")
        return [number]

    workers = Workers(3)
    assert value_of(start_on(workers)(range(100)).flow(iter).map(counting).summary(sum)) == 4950
    assert workers.progress == {"numbers": 100}
    with pytest.raises(DataError, match="five hundredth"):
        start_on(workers)(range(10**9)).flow(iter).map(counting).summary(sum)


def test_a_spill_that_cannot_be_written_names_the_way_out(tiny_memory, tmp_path):
    with pytest.raises(DataError, match=r"cannot be written to .*gone.*--temp-dir"):
        start_on(Workers(1, str(tmp_path / "gone")))([b"x" * 2000]).flow(iter).kept()


def test_a_kept_flow_keeps_its_order(tiny_memory):
    numbers = start_on(Workers(3))(range(300)).flow(iter).map(lambda number: [number, -number])
    assert list(items_of(numbers.kept())) == list(items_of(numbers))
