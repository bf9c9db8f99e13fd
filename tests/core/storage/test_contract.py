"""A disk, GCS and S3 behave alike."""

import io
import random
import subprocess
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.storage.lease import Holder, Lease

pytestmark = pytest.mark.parametrize("scheme", ["file", "gs", "s3"])

ODD_NAMES = [
    "a[1].txt",
    "a1.txt",
    "*",
    "what?.txt",
    "100%.txt",
    "a%2Fb",
    "a+b c",
    "#1",
    "é猫.jpg",
    "a&b=<c>;'\"~",
]


@pytest.fixture
def root(scheme, request, tmp_path):
    return str(tmp_path) if scheme == "file" else request.getfixturevalue("bucket")


def put(root, *names):
    for name in names:
        storage.write(f"{root}/{name}", name.encode())


def names(files):
    return [file.name for file in files]


def test_names_are_literal(root):
    put(root, *ODD_NAMES)
    files = storage.walk(root)
    assert names(files) == storage.names_in(root) == sorted(ODD_NAMES)
    assert list(storage.read_many(files)) == [file.name.encode() for file in files]
    for file in files:
        assert storage.stat(file.path) == file
        storage.copy(file.path, f"{root}/copies/{file.name}")
        assert storage.read(f"{root}/copies/{file.name}") == file.name.encode()
    storage.remove(f"{root}/a[1].txt")
    storage.remove(f"{root}/*")
    assert set(names(storage.walk(root, depth=1))) == set(ODD_NAMES) - {"a[1].txt", "*"}


def test_files_and_folders_are_told_apart(root):
    put(root, "data/a", "data2")
    assert storage.stat(f"{root}/data") is None
    assert storage.stat(f"{root}/nothing") is None
    folders = [
        name for name in ("data", "data/", "dat", "data2", "nothing") if storage.is_folder(f"{root}/{name}")
    ]
    assert folders == ["data", "data/"]
    assert storage.names_in(root) == ["data", "data2"]
    assert storage.names_in(f"{root}/nothing") == []
    assert storage.read(f"{root}/data/./../data2") == b"data2"


def test_walks_and_globs_keep_to_their_depth_and_out_of_skipped_folders(root):
    put(root, "a.csv", "x/b.csv", "x/y/c.csv", "out/d.csv", "out2/e.txt")
    assert names(storage.walk(root, skip=[f"{root}/out/"])) == ["a.csv", "out2/e.txt", "x/b.csv", "x/y/c.csv"]
    assert names(storage.walk(root, skip=[f"{root}/out"], depth=2)) == ["a.csv", "out2/e.txt", "x/b.csv"]
    assert names(storage.glob(f"{root}/*/*.csv")[1]) == ["out/d.csv", "x/b.csv"]
    folder, files = storage.glob(f"{root}/x/**/*.csv")
    assert (folder, names(files)) == (f"{root}/x", ["b.csv", "y/c.csv"])


@pytest.mark.parametrize("size", [0, 1, 1000, 300_000, 1_000_000])
def test_any_range_can_be_read(root, size, small_pieces):
    data = random.Random(size).randbytes(size)
    storage.write(path := f"{root}/file", data)
    file = storage.stat(path)
    for start in {0, 1, size // 2, size, size + 5}:
        for length in (None, 0, 1, size, size + 1):
            wanted = data[start:][:length]
            assert storage.read(path, start, length) == wanted
            assert storage.read_listed(file, start, length) == wanted


def test_a_stream_acts_like_bytes_in_memory(root, small_pieces):
    chance = random.Random(1)
    data = chance.randbytes(3_000_000)
    storage.write(f"{root}/file", data)
    model = io.BytesIO(data)
    with storage.open_file(f"{root}/file") as stream:
        for _ in range(120):
            step = chance.choice(
                [
                    ("read", chance.choice([0, 1, 5000, 70_000, 700_000])),
                    ("read", chance.choice([-1, *[100_000] * 5])),
                    ("readline",),
                    ("seek", chance.randrange(len(data) + 100_000)),
                    ("seek", -chance.randrange(300_000), io.SEEK_END),
                    ("tell",),
                ]
            )
            assert getattr(stream, step[0])(*step[1:]) == getattr(model, step[0])(*step[1:]), step


def test_an_archive_is_written_and_read_through_streams(root):
    with storage.writing(f"{root}/a.zip") as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("member", b"content")
    with storage.open_file(f"{root}/a.zip") as stream, zipfile.ZipFile(stream) as archive:
        assert archive.read("member") == b"content"


def test_a_missing_file_is_named(root):
    for use in (storage.read, storage.open_file, lambda path: storage.copy(path, f"{root}/copy")):
        with pytest.raises(FileNotFoundError) as raised:
            use(f"{root}/nothing")
        assert raised.value.filename == f"{root}/nothing"
    storage.remove(f"{root}/nothing")
    storage.remove_empty_folder(f"{root}/nothing")


def test_a_file_that_changed_or_vanished_stops_the_job(root):
    put(root, "a", "b", "c")
    a, b, c = storage.walk(root)
    time.sleep(0.02)  # A disk's clock ticks coarsely.
    storage.write(b.path, b"B")
    storage.remove(c.path)
    for file in (b, c):
        outcomes = storage.read_many([a, file])
        assert next(outcomes) == b"a"
        with pytest.raises(DataError, match=f"{file.path} changed while it was being read"):
            next(outcomes)
    for span in ((0, None), (0, 0), (7, 1)):
        with pytest.raises(DataError, match="changed"):
            storage.read_listed(b, *span)


def test_a_write_that_raises_leaves_the_old_file(root):
    put(root, "a")
    with pytest.raises(KeyError), storage.writing(f"{root}/a") as stream:
        stream.write(b"new")
        raise KeyError
    assert storage.names_in(root) == ["a"]
    assert storage.read(f"{root}/a") == b"a"


def test_an_existing_file_is_kept_when_it_must_not_be_replaced(root):
    storage.write(f"{root}/a", b"first", replace=False)
    with pytest.raises(FileExistsError) as raised:
        storage.write(f"{root}/a", b"second", replace=False)
    assert raised.value.filename == f"{root}/a"
    assert storage.read(f"{root}/a") == b"first"


def test_swap_acts_only_on_what_it_expects(root):
    path = f"{root}/LATEST"
    steps = [
        (b"1", b"2", False),
        (None, None, True),
        (None, b"", True),
        (None, b"1", False),
        (None, None, False),
        (b"", b"1", True),
        (b"0", None, False),
        (b"1", None, True),
        (b"1", b"2", False),
    ]
    assert [(old, new, storage.swap(path, old, new)) for old, new, _ in steps] == steps
    assert storage.stat(path) is None


def test_of_racing_swaps_exactly_one_wins(root):
    path, current = f"{root}/LATEST", None
    with ThreadPoolExecutor(6) as pool:
        for turn in range(5):
            offers = [f"{turn}.{racer}".encode() for racer in range(6)]
            won = list(pool.map(storage.swap, [path] * 6, [current] * 6, offers))
            current = storage.read(path)
            assert won == [offer == current for offer in offers]


def test_only_an_empty_folder_is_removed(root):
    put(root, "out/a", "out/deep/b", "out2/c")
    storage.remove_empty_folder(f"{root}/out")
    assert names(storage.existing(root, ["out/a", "out/deep/b", "out/deep", "out/none", "none/a"])) == [
        "out/a",
        "out/deep/b",
    ]
    storage.remove_all([f"{root}/out/a", f"{root}/out/deep/b"])
    for folder in ("out/deep", "out"):
        storage.remove_empty_folder(f"{root}/{folder}")
    assert names(storage.walk(root)) == ["out2/c"]
    assert not storage.is_folder(f"{root}/out")


def test_a_users_file_is_never_taken_for_a_partial_one(root):
    theirs = [".partial-", ".partial-notes", f".partial-{'0' * 32}", f".partial-{'0' * 32}.{'0' * 16}"]
    put(root, *theirs)
    storage.remove_partial_files(root)
    assert storage.names_in(root) == sorted(theirs)


def test_files_are_copied_to_and_from_a_disk(root, tmp_path):
    (tmp_path / "here").write_bytes(b"content")
    storage.copy(str(tmp_path / "here"), f"{root}/there")
    storage.copy(f"{root}/there", str(tmp_path / "back"))
    assert (tmp_path / "back").read_bytes() == b"content"


def test_a_lease_has_one_holder_until_it_is_released(root):
    lease = Lease(path := f"{root}/lease")
    lease.take(60)
    with pytest.raises(storage.Busy, match=f"another job is writing to {root}; .* delete {path} if"):
        Lease(path).take(60)
    lease.release()
    lease.release()
    lease.renew(60, Holder())
    assert storage.walk(root) == []


def test_a_lease_that_is_not_renewed_passes_to_the_next_job(root):
    first, second = Lease(path := f"{root}/lease"), Lease(path)
    first.take(-1)
    first.renew(60, Holder())
    with pytest.raises(storage.Busy):
        second.take(60)
    first.renew(-1, Holder())
    second.take(60)
    first.release()
    with pytest.raises(storage.Busy):
        first.renew(60, Holder())
    assert second.token.encode() in storage.read(path)


def test_a_lease_passes_at_once_only_from_a_holder_that_is_known_to_have_ended(root):
    first = Lease(path := f"{root}/lease")
    with subprocess.Popen(["true"]) as process:
        dead = replace(Holder.this_process(), process=process.pid)
    first.take(60)
    for holder in (replace(dead, machine="another"), Holder(job="job 7 at flink", job_id="7")):
        first.renew(60, holder)
        with pytest.raises(storage.Busy, match=holder.job or "another job"):
            Lease(path).take(60, lambda holder: holder.job_id == "8")
    (second := Lease(path)).take(60, lambda holder: holder.job_id == "7")
    second.renew(60, dead)
    (third := Lease(path)).take(60)
    assert third.token.encode() in storage.read(path)


def test_another_file_with_the_leases_name_is_left_as_it_is(root):
    put(root, "lease")
    with pytest.raises(UsageError, match="is not a lease that tfshard wrote"):
        Lease(f"{root}/lease").take(60)
    assert storage.read(f"{root}/lease") == b"lease"
