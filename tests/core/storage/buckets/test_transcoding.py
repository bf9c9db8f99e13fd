"""Objects as `gsutil cp -z` leaves them, uploaded by Google's own client."""

import gzip
import random

import pytest

import tfshard
from tests.readback import dataset_bytes
from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.storage.buckets import gcs

pytestmark = pytest.mark.parametrize("scheme", ["gs"])


@pytest.fixture
def send(bucket):
    google = pytest.importorskip("google.cloud.storage")
    client = google.Client.create_anonymous_client()

    def send(name, data):
        blob = client.bucket("tests").blob(f"{bucket.split('/', 3)[3]}/{name}")
        blob.content_encoding = "gzip"
        blob.upload_from_string(data, checksum=None)
        return f"{bucket}/{name}"

    return send


@pytest.mark.parametrize("size", [0, 10, 3_000_000])
def test_it_is_listed_and_read_as_the_original_file(bucket, send, small_pieces, monkeypatch, size):
    monkeypatch.setattr(gcs, "_PART_BYTES", 400_000)
    data = random.Random(size).randbytes(size // 2).hex().encode()
    # Two members, as composing two objects gives, so the last one's length is not the file's.
    path = send("a.json", gzip.compress(data[:7]) + gzip.compress(data[7:]))
    (file,) = storage.walk(bucket)
    assert (file.size, storage.stat(path)) == (size, file)
    assert list(storage.read_many([file])) == [data]
    for start, length in [(0, None), (3, 4), (size // 10 * 9, 1000), (size, 5), (size + 9, None)]:
        assert (
            storage.read(path, start, length)
            == storage.read_listed(file, start, length)
            == data[start:][:length]
        )
    with storage.open_file(path) as stream:
        assert stream.read() == data


def test_a_new_version_is_read_and_noticed(bucket, send):
    path = send("a.txt", gzip.compress(b"old"))
    file = storage.stat(path)
    send("a.txt", gzip.compress(b"newer"))
    assert storage.read(path) == b"newer"
    with pytest.raises(DataError, match="changed"):
        storage.read_listed(file)
    storage.write(path, b"plain")
    assert storage.read(path) == b"plain"


def test_a_gz_file_stays_one_whether_or_not_it_was_compressed_again(send):
    packed = gzip.compress(b"rows")
    assert (
        storage.read(send("once.gz", packed))
        == storage.read(send("twice.gz", gzip.compress(packed)))
        == packed
    )


def test_one_that_does_not_inflate_is_named(send):
    with pytest.raises(
        DataError, match=r"a\.json is stored with Content-Encoding: gzip, and does not inflate"
    ):
        storage.read(send("a.json", gzip.compress(b"x" * 100)[:-9]))


@pytest.mark.parametrize("name", ["coco", "voc", "yolo", "tables/chicago_taxi"])
def test_a_folder_converts_as_it_does_on_a_disk(bucket, send, shared_data, tmp_path, name):
    def upload(file):
        if file.name.endswith((".json", ".xml", ".txt", ".yaml", ".csv")):
            send(file.name, gzip.compress(storage.read(file.path)))
        else:
            storage.copy(file.path, f"{bucket}/{file.name}")

    for file in storage.walk(str(shared_data / name)):
        upload(file)
    tfshard.convert(bucket, tmp_path / "remote")
    tfshard.convert(shared_data / name, tmp_path / "local")
    assert dataset_bytes(tmp_path / "remote") == dataset_bytes(tmp_path / "local")
