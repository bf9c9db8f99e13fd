"""Reading from buckets: the commands, and the local copies behind `load`."""

import json

import pytest

import tfshard
from tests.foreign import flip_byte, numbered
from tests.servers.proxy import flaky
from tfshard.core import storage
from tfshard.core.reading.collection import RecordFile
from tfshard.loading import copies

s3_only = pytest.mark.parametrize("scheme", ["s3"])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache/tfshard/shards"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return tfshard.convert(
        [{"n": n} for n in range(60)], tmp_path_factory.mktemp("data") / "out", shards=3
    ).path


def uploaded(folder, bucket):
    for file in storage.walk(str(folder)):
        storage.copy(file.path, f"{bucket}/{file.name}")
    return bucket


def loaded(split, **options):
    return [record["n"] for record in split.load(**options).as_numpy_iterator()]


@pytest.mark.parametrize("foreign", [False, True])
def test_every_command_and_reader_works_on_a_bucket_that_fails_now_and_then(
    cli, bucket, proxy, dataset, tmp_path, foreign
):
    uploaded(numbered(tmp_path / "data", [20, 20, 20], "gzip") if foreign else dataset, bucket)
    proxy.fault = flaky(0.05)
    for path, records in ((bucket, 60), (f"{bucket}/train-0000[01]*", 40)):
        assert json.loads(cli("count", path, "--json").out)["records"] == records
    assert list(json.loads(cli("inspect", bucket, "--json").out)["features"]) == ["n"]
    assert cli("head", bucket, "--start", 41, "-n", 1).out == '{"n": 41}\n'
    assert cli("index", bucket).code == (0 if foreign else 2)
    done = cli("verify", bucket)
    assert (done.out, done.err) == ("OK: 60 records in 3 files.\n", "")
    split = tfshard.open(bucket)["train"]
    assert split[59] == {"n": 59}
    assert loaded(split) == [record["n"] for record in split] == list(range(60))


@s3_only
def test_a_host_fetches_only_its_own_shards_and_only_once(bucket, proxy, dataset, cache):
    split = tfshard.open(uploaded(dataset, bucket))["train"]
    assert loaded(split, shard=(1, 3)) == list(range(20, 40))
    assert len(list(cache.glob("*.gz"))) == 1
    proxy.reset()
    assert loaded(split, shard=(1, 3)) == list(range(20, 40))
    assert proxy.downloaded == 0


@s3_only
def test_a_copy_that_was_changed_is_fetched_again(bucket, dataset, cache):
    split = tfshard.open(uploaded(dataset, bucket))["train"]
    loaded(split)
    for copy in cache.glob("*.gz"):
        flip_byte(copy, 60)
    assert loaded(split) == list(range(60))


@s3_only
def test_a_damaged_object_is_refused_and_not_kept(bucket, dataset, cache):
    split = tfshard.open(uploaded(dataset, bucket))["train"]
    storage.write(split.files[0].path, bytes(split.files[0].size))
    with pytest.raises(tfshard.DataError, match=r"00000-of-00003.* does not have the size and checksum"):
        split.load(shard=(0, 3))
    assert list(cache.iterdir()) == list(cache.glob("in-use-*"))


@s3_only
def test_a_foreign_file_that_was_replaced_is_not_read_from_its_old_copy(bucket, tmp_path):
    for size in (3, 5):
        assert loaded(tfshard.open(uploaded(numbered(tmp_path / "data", [size]), bucket))["train"]) == list(
            range(size)
        )


def test_tensorflow_is_given_gs_paths_themselves_unless_an_emulator_stands_in(monkeypatch):
    monkeypatch.setattr(copies, "_fetch", lambda file: None)
    file = RecordFile("gs://tests/a.tfrecord", "a.tfrecord", 1, "1", "none")
    assert copies.readable_paths([file]) != [file.path]
    monkeypatch.delenv("STORAGE_EMULATOR_HOST")
    assert copies.readable_paths([file]) == [file.path]


@s3_only
def test_a_load_makes_room_among_the_copies_of_earlier_programs(bucket, dataset, cache, monkeypatch):
    cache.mkdir(parents=True)
    (cache / "old.gz").write_bytes(bytes(100_000))
    (cache / "old.gz.checked").write_text("100000:1")
    monkeypatch.setenv("TFSHARD_CACHE_SIZE", "100kB")
    assert loaded(tfshard.open(uploaded(dataset, bucket))["train"]) == list(range(60))
    assert len(list(cache.glob("*.gz"))) == 3 and not (cache / "old.gz").exists()
