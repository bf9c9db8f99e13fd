import random
import tracemalloc

import pytest

from tests.servers import programs
from tests.servers.proxy import Fault, flaky, once
from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.storage.buckets import s3, writing
from tfshard.core.storage.buckets.bucket import Upload

PART = 5 << 20
"""The smallest that S3 takes."""

DATA = random.Random(0).randbytes(2 * PART + 1000)
SIZES = pytest.mark.parametrize("size", [10, PART + 1], ids=["one request", "in parts"])


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(writing, "PART_BYTES", PART)
    monkeypatch.setattr(s3, "COPY_PART_BYTES", PART)


def publishes(request):
    """Whether this is the request that makes an object visible."""
    if "uploadType=resumable" in request.target:
        return "x-goog-hash" in request.head.lower()
    return (
        request.is_write and "partNumber=" not in request.target and not request.target.endswith("?uploads")
    )


@pytest.mark.parametrize("size", [PART, 2 * PART, len(DATA)])
def test_a_large_file_arrives_whole_through_a_flaky_network(bucket, proxy, size):
    proxy.fault = flaky(0.3, seed=size)
    with storage.writing(f"{bucket}/a") as stream:
        for start in range(0, size, 3_000_001):
            stream.write(memoryview(DATA)[start : min(start + 3_000_001, size)])
        assert stream.tell() == size
        assert storage.stat(f"{bucket}/a") is None
    assert storage.read_listed(*storage.walk(bucket)) == DATA[:size]
    assert proxy.faults


def test_an_upload_holds_only_a_few_parts(bucket, monkeypatch):
    class Nowhere(Upload):
        parts_at_once = 4
        send = finish = abort = lambda *arguments: None

    monkeypatch.setattr(type(writing.locate(bucket)[0]), "begin", lambda *arguments: Nowhere())
    tracemalloc.start()
    with storage.writing(f"{bucket}/a") as stream:
        for _ in range(20):
            stream.write(DATA)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * PART


def test_an_abandoned_upload_leaves_nothing(bucket, proxy, scheme):
    with pytest.raises(KeyError), storage.writing(f"{bucket}/a") as stream:
        stream.write(DATA)
        raise KeyError
    assert proxy.requests[-1].method == "DELETE"
    assert storage.walk(bucket) == []
    if scheme == "s3":
        assert not programs.s3_client(proxy.port).list_multipart_uploads(Bucket="tests").get("Uploads")


@SIZES
@pytest.mark.parametrize("replace", [False, True])
def test_a_write_whose_answer_was_lost_is_no_conflict(bucket, proxy, size, replace):
    proxy.fault = once(Fault.LOSE, publishes)
    storage.write(f"{bucket}/a", DATA[:size], replace=replace)
    assert proxy.faults == [Fault.LOSE]
    assert storage.read(f"{bucket}/a") == DATA[:size]


@SIZES
def test_a_file_that_appears_during_a_write_is_a_conflict_even_with_the_same_bytes(bucket, proxy, size):
    with pytest.raises(FileExistsError), storage.writing(f"{bucket}/a", replace=False) as stream:
        stream.write(DATA[:size])
        storage.write(f"{bucket}/a", DATA[:size])
        theirs = storage.stat(f"{bucket}/a")
        proxy.fault = once(Fault.DROP, publishes)
    assert storage.stat(f"{bucket}/a") == theirs


def test_a_swap_whose_answer_was_lost_has_succeeded(bucket, proxy):
    for expected, data in ((None, b"1"), (b"1", b"2"), (b"2", None)):
        proxy.fault = once(Fault.LOSE, publishes)
        assert storage.swap(f"{bucket}/LATEST", expected, data)
    assert proxy.faults == [Fault.LOSE] * 3
    assert storage.walk(bucket) == []


def test_a_swap_that_is_overtaken_after_its_read_fails(bucket, monkeypatch):
    storage.write(path := f"{bucket}/LATEST", b"1")
    store = writing.locate(path)[0]
    get = store.get

    def overtaken(*arguments):
        found = get(*arguments)
        storage.write(path, b"theirs")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(store, "get", overtaken)
        assert not storage.swap(path, b"1", b"ours")
    assert storage.read(path) == b"theirs"


def test_a_large_copy_stays_on_the_server(bucket, proxy, scheme):
    storage.write(f"{bucket}/a", DATA)
    storage.write(f"{bucket}/b", b"old")
    proxy.reset()
    proxy.fault = flaky(0.3, seed=4)
    storage.copy(f"{bucket}/a", f"{bucket}/b")
    assert proxy.downloaded < 20_000
    parts = {request.target for request in proxy.requests if "partNumber=" in request.target}
    assert len(parts) == (3 if scheme == "s3" else 0)
    assert storage.read(f"{bucket}/b") == DATA


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_store_with_no_condition_on_copied_parts_or_on_deletes_is_enough(bucket, proxy):
    """As Cloudflare documents for R2."""
    storage.write(f"{bucket}/a", DATA)
    storage.write(f"{bucket}/lease", b"1")

    def like_r2(request):
        head = request.head.lower()
        lacking = "x-amz-copy-source-if-" in head or (request.method == "DELETE" and "if-match" in head)
        return Fault.UNSUPPORTED if lacking else None

    proxy.fault = like_r2
    storage.copy(f"{bucket}/a", f"{bucket}/b")
    assert not storage.swap(f"{bucket}/lease", b"2", None)
    assert storage.swap(f"{bucket}/lease", b"1", None)
    assert (storage.names_in(bucket), storage.read(f"{bucket}/b")) == (["a", "b"], DATA)


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_copy_whose_source_changes_between_its_parts_is_not_published(bucket, monkeypatch):
    storage.write(f"{bucket}/a", DATA)
    copy = s3._Upload.copy

    def overtaken(upload, number, *arguments):
        copy(upload, number, *arguments)
        if number == 1:
            storage.write(f"{bucket}/a", DATA[::-1])

    monkeypatch.setattr(s3._Upload, "copy", overtaken)
    with pytest.raises(DataError, match="changed while it was being read"):
        storage.copy(f"{bucket}/a", f"{bucket}/b")
    assert storage.names_in(bucket) == ["a"]


@SIZES
@pytest.mark.parametrize("scheme", ["s3"])
def test_a_directory_bucket_gets_crc32_in_place_of_md5(bucket, proxy, monkeypatch, size):
    monkeypatch.setattr(writing.locate(bucket)[0], "is_directory", True)
    storage.write(f"{bucket}/a", DATA[:size])
    heads = [request.head.lower() for request in proxy.requests if request.method == "PUT"]
    assert heads and all("x-amz-checksum-crc32:" in head and "content-md5" not in head for head in heads)
    assert storage.read(f"{bucket}/a") == DATA[:size]
    assert s3.S3Bucket("data--usw2-az1--x-s3", None).is_directory
