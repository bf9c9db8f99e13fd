import random

import pytest

from tests.servers.proxy import Fault, flaky, once
from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.storage.buckets.address import locate
from tfshard.core.storage.buckets.bucket import Write

DATA = random.Random(0).randbytes(4_000_000)


def test_over_a_thousand_objects_are_listed_read_and_removed_through_a_flaky_network(bucket, proxy):
    names = [f"{number:04}.jpg" for number in range(1050)]
    proxy.fault = flaky(0.1)
    list(storage.concurrently(bucket, lambda name: storage.write(f"{bucket}/{name}", name.encode()), names))
    assert storage.names_in(bucket) == names
    assert list(storage.read_many(storage.walk(bucket))) == [name.encode() for name in names]
    storage.remove_all([file.path for file in storage.walk(bucket)])
    assert storage.walk(bucket) == []
    assert set(proxy.faults) == {Fault.BUSY, Fault.DROP, Fault.LOSE, Fault.CUT}


def test_small_files_take_one_request_each_and_do_not_wait_for_each_other(bucket, proxy):
    storage.write(f"{bucket}/a", b"a")
    files = storage.walk(bucket) * 100
    proxy.reset()
    proxy.latency = 0.2
    assert list(storage.read_many(files)) == [b"a"] * 100
    assert len(proxy.requests) == 100
    assert proxy.rounds <= 10


@pytest.mark.parametrize("fault", [Fault.BUSY, Fault.DROP, Fault.LOSE, Fault.CUT])
def test_a_failed_download_is_made_again(bucket, proxy, fault):
    storage.write(f"{bucket}/a", DATA[:1000])
    [file] = storage.walk(bucket)
    for read in (lambda: storage.read(file.path), lambda: storage.read_listed(file)):
        proxy.fault = once(fault)
        assert read() == DATA[:1000]
    assert proxy.faults == [fault, fault]


@pytest.mark.parametrize("scheme", ["gs"])
def test_a_download_that_fails_its_checksum_is_made_again(bucket, proxy):
    storage.write(f"{bucket}/a", b"content")
    proxy.fault = once(Fault.FLIP)
    assert storage.read(f"{bucket}/a") == b"content"
    assert proxy.faults == [Fault.FLIP]


def test_an_outage_stops_the_job_and_is_not_taken_for_bad_files(bucket, proxy):
    storage.write(f"{bucket}/a", b"a")
    files = storage.walk(bucket)
    proxy.fault = lambda request: Fault.BUSY
    with pytest.raises(storage.StoreError, match=f"{bucket}/a: the store failed 12 times .*503.* again"):
        list(storage.read_many(files))


def test_a_stream_never_mixes_two_versions(bucket):
    storage.write(f"{bucket}/a", DATA)
    with storage.open_file(f"{bucket}/a") as stream:
        assert stream.read(10) == DATA[:10]
        storage.write(f"{bucket}/a", DATA[::-1])
        with pytest.raises(DataError, match="changed while it was being read"):
            stream.read()


def test_a_stream_reads_ahead_in_growing_pieces_and_fetches_each_byte_once(bucket, proxy):
    storage.write(f"{bucket}/a", DATA)
    proxy.reset()
    with storage.open_file(f"{bucket}/a") as stream:
        assert b"".join(iter(lambda: stream.read(4096), b"")) == DATA
    assert len(proxy.requests) <= 10
    assert proxy.downloaded == len(DATA)


def test_a_look_at_both_ends_of_a_file_does_not_download_the_middle(bucket, proxy):
    storage.write(f"{bucket}/a", DATA)
    proxy.reset()
    with storage.open_file(f"{bucket}/a") as stream:
        for start in (0, len(DATA) - 8, len(DATA) - 200_000):
            stream.seek(start)
            assert stream.read(8) == DATA[start : start + 8]
    assert len(proxy.requests) == 2
    assert proxy.downloaded < len(DATA) / 5


@pytest.mark.parametrize("scheme", ["gs"])
def test_a_folder_marker_is_no_file_and_a_doubled_slash_is_part_of_a_key(bucket):
    store, prefix = locate(bucket)
    for key in ("marker/", "a//b"):
        store.put(Write.new(f"{prefix}/{key}", None), key.encode())
    files = storage.walk(bucket)
    assert [file.name for file in files] == ["a//b"]
    assert storage.is_folder(f"{bucket}/marker")
    assert storage.read_listed(files[0]) == b"a//b"
