"""Listing in partitions, and samples."""

import hashlib
import os
import pickle
from collections import Counter

import pytest

from tfshard.core import storage
from tfshard.core.storage import local_listing
from tfshard.core.storage.buckets import key_ranges
from tfshard.core.storage.buckets.address import locate

everywhere = pytest.mark.parametrize("scheme", ["file", "gs", "s3"])

KEYS = {
    "numbered": [f"img_{number:04}.jpg" for number in range(230)],
    "hashed": [hashlib.md5(bytes([number])).hexdigest() for number in range(120)],
    "nested": [f"{top}{number}" for top in ("a", "a/", "a/b/", "b/", "é/猫", "~") for number in range(30)]
    + [f"c{number:02}/x" for number in range(70)],
}


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(local_listing, "BATCH", 10)
    monkeypatch.setattr(key_ranges, "PAGE_KEYS", 5)


@pytest.fixture
def root(scheme, request, tmp_path):
    return str(tmp_path) if scheme == "file" else request.getfixturevalue("bucket")


def put(root, names):
    list(storage.concurrently(root, lambda name: storage.write(f"{root}/{name}", b"x", sync=False), names))


def shares(partition):
    """The names that each partition gives, when every one travels to another worker."""
    found = list(storage.scan(pickle.loads(pickle.dumps(partition))))
    batches = [each for each in found if isinstance(each, list)]
    assert all(0 < len(batch) <= 10 for batch in batches)
    yield [file.name for batch in batches for file in batch]
    for each in found:
        if isinstance(each, storage.Partition):
            yield from shares(each)


@everywhere
@pytest.mark.parametrize("kind", KEYS)
def test_every_file_comes_once_and_no_partition_has_most_of_them(root, kind):
    put(root, KEYS[kind])
    for depth in (None, 2):
        wanted = sorted(name for name in KEYS[kind] if not depth or name.count("/") < depth)
        found = list(shares(storage.partition_of(root, depth=depth)))
        assert sorted(name for share in found for name in share) == wanted
        assert max(map(len, found)) < len(wanted) / 2


@pytest.mark.parametrize("scheme", ["s3"])
def test_a_directory_bucket_is_paged_in_place(bucket, proxy, monkeypatch):
    put(bucket, names := KEYS["numbered"][:40])
    monkeypatch.setattr(locate(bucket)[0], "is_ordered", False)
    proxy.reset()
    assert list(shares(storage.partition_of(bucket))) == [names]
    assert [file.name for file in storage.starting_with(bucket, "img_003")] == names[30:]
    assert not any("start-after" in request.target for request in proxy.requests)


def test_many_subfolders_share_partitions(tmp_path):
    for number in range(2000):
        (tmp_path / str(number)).mkdir()
    assert 64 < len(list(storage.scan(storage.partition_of(str(tmp_path))))) < 300


def test_a_skipped_folder_may_appear_after_the_partition_is_made(tmp_path):
    partition = storage.partition_of(str(tmp_path), skip=[str(tmp_path / "out")])
    put(str(tmp_path), ["a", "out/b"])
    (tmp_path / "alias").symlink_to("out")
    assert [name for share in shares(partition) for name in share] == ["a"]


@everywhere
def test_a_sample_of_a_small_folder_is_all_of_it(root):
    put(root, ["a.csv", "x/b.csv", "x/y/c", "out/d.csv"])
    for options in ({}, {"depth": 2}, {"skip": [f"{root}/out"]}):
        assert storage.sample(root, **options) == (storage.walk(root, **options), True)
    assert not storage.sample(root, most=3)[1]


@everywhere
def test_a_sample_gives_each_folder_a_share(root):
    put(root, [f"{folder}/{number}.jpg" for folder in ("a", "b", "c/d") for number in range(40)])
    files, whole = storage.sample(root, most=12)
    assert (Counter(os.path.dirname(file.name) for file in files), whole) == (
        {"a": 4, "b": 4, "c/d": 4},
        False,
    )


def test_a_sample_keeps_a_rare_extension_and_ends_at_a_loop(tmp_path):
    put(str(tmp_path), [*KEYS["numbered"], "labels.json"])
    (tmp_path / "loop").symlink_to(".")
    files, whole = storage.sample(str(tmp_path), most=40)
    assert ([file.name for file in files], whole) == ([*KEYS["numbered"][:39], "labels.json"], False)


@everywhere
def test_files_are_found_by_the_start_of_their_names(root):
    put(root, ["a.jpg", "a.png", "ab.jpg", "a.d/x"])
    assert storage.starting_with(root, "a.") == [storage.stat(f"{root}/a.{end}") for end in ("jpg", "png")]
    assert storage.starting_with(f"{root}/none", "a") == []
