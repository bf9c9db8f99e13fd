"""Real tables through the whole command, against pyarrow's reading of the source and three readers of the shards."""

import datetime as dt
import gzip
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import tfshard
from tests.readback import dataset_bytes, manifest_of, parse, payloads_of, records_of, rejects_of
from tfshard.core.dataset import shuffle
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources import range_source
from tfshard.core.sources.tables import planning
from tfshard.core.sources.tables.byte_ranges import TextFormat

EPOCH = dt.datetime(1970, 1, 1)


def single(value):
    if isinstance(value, dt.datetime):
        return (value - EPOCH) // dt.timedelta(microseconds=1)
    if isinstance(value, str):
        return value.encode()
    return value if isinstance(value, int | bytes) else float(np.float32(float(value)))


def flat(name, value):
    """(feature, value) for each single value, however deep it lies. A map's entries are pairs."""
    if isinstance(value, dict | tuple):
        for key, each in (
            value.items() if isinstance(value, dict) else zip(("key", "value"), value, strict=True)
        ):
            yield from flat(f"{name}/{key}" if name else key, each)
    elif isinstance(value, list):
        for each in value:
            yield from flat(name, each)
    elif value is not None:
        yield name, single(value)


def comparable(pairs):
    return sorted(
        ((name, repr(value + 0 if isinstance(value, int) else value)) for name, value in pairs),
        key=lambda pair: pair[0],
    )


def assert_equal(records, table):
    assert len(records) == len(table)
    for record, row in zip(records, table.to_pylist(), strict=True):
        values = (
            (name, each)
            for name, items in record.items()
            for each in items
            if "/lengths" not in name and "/nulls" not in name
        )
        assert comparable(values) == comparable(flat("", row))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "chicago_taxi/data.csv",
        "criteo/criteo_sample.txt",
        "penguins/penguins.csv",
        "tinyshakespeare/input.txt",
    ],
)
def test_three_readers_give_back_the_source_value_by_value(cli, shared_data, tmp_path, name):
    import apache_beam as beam
    from apache_beam.io.tfrecordio import ReadFromTFRecord
    from tfx_bsl.coders.example_coder import ExamplesToRecordBatchDecoder

    from tfshard.pipelines.local import local_pipeline

    source, out = shared_data / "tables" / name, tmp_path / "out"
    assert cli("convert", source, out, "--shards", 3).code == 0
    if "shakespeare" in name:
        expected = pa.table({"text": source.read_text().splitlines()})
    else:
        expected = pyarrow.csv.read_csv(
            source, convert_options=pyarrow.csv.ConvertOptions(null_values=["", "NA"])
        )
        expected = pa.table(
            {
                n: without_blanks(column)
                for n, column in zip(expected.column_names, expected.columns, strict=True)
            }
        )
    payloads = payloads_of(out)
    assert_equal(list(map(parse, payloads)), expected)
    assert_equal(
        [
            {n: v or [] for n, v in row.items()}
            for row in ExamplesToRecordBatchDecoder().DecodeBatch(payloads).to_pylist()
        ],
        expected,
    )
    with local_pipeline(beam.pipeline.PipelineOptions([]), 1) as pipeline:
        read = pipeline | ReadFromTFRecord(str(out / "*.tfrecord.gz")) | beam.combiners.ToList()
        _ = read | beam.Map(
            lambda found, path: path.write_text(repr(sorted(found))) and None, tmp_path / "beam"
        )
    assert (tmp_path / "beam").read_text() == repr(sorted(payloads))


def without_blanks(column):
    """pyarrow reads an empty cell of text as an empty text."""
    return (
        pa.array([each or None for each in column.to_pylist()], pa.string())
        if column.type == pa.string()
        else column
    )


@pytest.mark.slow
def test_every_parquet_file_equals_pyarrows_reading(shared_data, tmp_path):
    files = sorted((shared_data / "tables/parquet").glob("*.parquet"))
    assert len(files) == 14
    for path in files:
        tfshard.convert(path, tmp_path / path.name, format="parquet")
        assert_equal(records_of(tmp_path / path.name), pq.read_table(path))


@pytest.fixture(scope="module")
def numbers(tmp_path_factory):
    path = tmp_path_factory.mktemp("numbers") / "numbers.csv"
    path.write_text("n,user,word\n" + "".join(f"{n},{n % 501},w{n * n % 1000}\n" for n in range(60_000)))
    return path


@pytest.mark.slow
def test_a_shuffle_is_global_seeded_and_the_same_when_groups_do_not_fit_in_memory(
    numbers, tmp_path, monkeypatch
):
    def order(name, **options):
        tfshard.convert(numbers, tmp_path / name, shuffle=True, **options)
        return np.array([record["n"][0] for record in records_of(tmp_path / name)])

    first = order("first", workers=1)
    assert sorted(first) == list(range(60_000))
    tenths = np.histogram2d(np.arange(60_000), first, 10)[0]
    assert tenths.min() > 480 and tenths.max() < 720
    assert not np.array_equal(order("seeded", seed=1), first)
    monkeypatch.setattr(shuffle, "GROUP_BYTES", 100_000)
    monkeypatch.setattr(shuffle, "_MOST_SEGMENTS", 16)
    assert np.array_equal(order("spilled", workers=2), first)


def test_workers_do_not_change_the_bytes_and_equal_shards_differ_by_at_most_one(cli, numbers, tmp_path):
    options = ["--split", "train=0.7,test=0.3", "--group-by", "user", "--shards", 7, "--equal-shards"]
    for workers in (1, 2):
        assert cli("convert", numbers, tmp_path / str(workers), "--workers", workers, *options).code == 0
    assert dataset_bytes(tmp_path / "1") == dataset_bytes(tmp_path / "2")
    for split in manifest_of(tmp_path / "1")["splits"].values():
        assert np.ptp([shard["records"] for shard in split["shards"]]) <= 1
    train, test = (
        {record["user"][0] for record in records_of(tmp_path / "1", split)} for split in ("train", "test")
    )
    assert len(train) + len(test) == len(train | test) == 501


def test_a_type_that_changes_beyond_the_sample_is_the_same_in_every_shard(cli, tmp_path):
    rows = [f"{n},{'x' * 100},7\n" for n in range(20_000)]
    rows[19_000], rows[19_500] = "0,late,12.5\n", "short\n"
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress("".join(["n,s,fare\n", *rows]).encode()))
    done = cli("convert", tmp_path / "t.csv.gz", tmp_path / "out", "--shards", 4)
    assert done.code == 0 and 'line 19002, column "fare": "12.5" is not an integer' in done.err
    assert Counter(repr(record["fare"]) for record in records_of(tmp_path / "out")) == {
        "[7.0]": 19_998,
        "[12.5]": 1,
    }
    assert [(row["file"], row["line"]) for row in rejects_of(tmp_path / "out")] == [("t.csv.gz", 19_502)]


def test_exact_doubles_load_as_float64(tmp_path):
    table = pa.table({"time": [1700000000.123456, 0.1], "path": [[41.89204214, 1e300], [2.0, 3.0]]})
    data = tfshard.convert(table, tmp_path, type="time,path=float64")
    batch = next(iter(data["train"].load(batch_size=2)))
    assert batch["time"].numpy().tolist() == table["time"].to_pylist()
    assert batch["path"].numpy().tolist() == table["path"].to_pylist()


@pytest.mark.slow
def test_workers_that_cut_and_scan_files_apart_give_the_local_bytes(
    tmp_path, planned_by_workers, monkeypatch
):
    rows = [f'{n},"line\n{pow(n + 2, 99, 10**150):0150}",{n % 7},{"abc"[n % 3]}\n' for n in range(18_000)]
    rows[17_900], rows[5000] = '1,"late",2.5,rare\n', "short\n"
    (tmp_path / "in").mkdir()
    for name, own in {
        "a.csv": rows[:6000],
        "b.csv": rows[6000:6100],
        "c.csv.gz": rows[6100:],
    }.items():
        data = "".join(["n,s,v,y\n", *own]).encode()
        (tmp_path / "in" / name).write_bytes(gzip.compress(data, 0) if name.endswith("gz") else data)
    options = {"label": "y", "stratify": True, "folds": 2, "shuffle": True}
    tfshard.convert(tmp_path / "in", tmp_path / "local", **options)
    monkeypatch.setattr(range_source, "SPAN_BYTES", 300_000)
    guessed, chained = [], TextFormat.chained

    def spy(format, file, guesses):
        runs = list(chained(format, file, guesses))
        guessed.extend(run.data is None for run in runs if file.name == "a.csv")
        return iter(runs)

    monkeypatch.setattr(TextFormat, "chained", spy)
    tfshard.convert(tmp_path / "in", tmp_path / "cluster", **options, **planned_by_workers)
    assert len(guessed) > 3 and all(guessed)
    assert dataset_bytes(tmp_path / "cluster") == dataset_bytes(tmp_path / "local")
    assert manifest_of(tmp_path / "cluster")["classes"] == ["a", "b", "c", "rare"]
    assert [(row["file"], row["line"]) for row in rejects_of(tmp_path / "cluster")] == [("a.csv", 10_002)]


def test_one_large_row_group_is_decoded_once_and_converted_in_many_chunks(
    tmp_path, planned_by_workers, monkeypatch
):
    monkeypatch.setattr(planning, "_LARGE_RUN", 0)
    numbers = np.random.default_rng(0).integers(0, 2**40, (2, 35_000))
    pq.write_table(pa.table({"x": numbers[0], "y": numbers[1]}), tmp_path / "t.parquet")
    refs = list(open_source(Recipe.of({"source": tmp_path / "t.parquet", "drop": "y"})).refs())
    assert len({ref.part for ref in refs}) == 3 and refs[0].detail.run.data.column_names == ["x"]
    tfshard.convert(tmp_path / "t.parquet", tmp_path / "local", drop="y")
    tfshard.convert(tmp_path / "t.parquet", tmp_path / "cluster", drop="y", **planned_by_workers)
    assert dataset_bytes(tmp_path / "cluster") == dataset_bytes(tmp_path / "local")
    assert [record["x"][0] for record in records_of(tmp_path / "local")] == numbers[0].tolist()
