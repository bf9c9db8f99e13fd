"""A job needs room for its output once, uploads it once, and still continues after a failure."""

import itertools
import random
import shutil

import pytest

import tfshard
from tests import sources
from tests.readback import dataset_bytes
from tests.servers.proxy import Fault, flaky
from tests.servers.transfer import same_files
from tfshard.core import storage
from tfshard.core.dataset import assembly, moving
from tfshard.core.index import chunks
from tfshard.core.jobs import staging_place
from tfshard.core.storage import direct
from tfshard.core.storage.buckets import bucket as buckets
from tfshard.core.storage.buckets import gcs

ON_A_CLUSTER = ["--", "--direct_runner_bundle_repeat=1"]
SPLITS = "train=0.9,test=0.08,tiny=0.02"


@pytest.fixture(autouse=True)
def _small_stretches(monkeypatch):
    monkeypatch.setattr(direct, "_STRETCH", 1 << 16)
    monkeypatch.setattr(buckets, "PAUSES", [0.001] * len(buckets.PAUSES))


def noisy_table(path, megabytes, seed=0):
    chance = random.Random(seed)
    path.parent.mkdir(exist_ok=True)
    path.write_text("text\n" + "".join(f"x{chance.randbytes(250).hex()}\n" for _ in range(2000 * megabytes)))
    return path


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return noisy_table(tmp_path_factory.mktemp("rows") / "rows.csv", 6)


def size_of(folder):
    return sum(
        {
            (status := path.stat()).st_ino: status.st_size for path in folder.rglob("*") if path.is_file()
        }.values()
    )


@pytest.fixture
def peaks(tmp_path, monkeypatch):
    """The size of the output folder before each deletion."""
    sizes, remove_all = [], storage.remove_all
    monkeypatch.setattr(
        storage, "remove_all", lambda paths: (sizes.append(size_of(tmp_path / "out")), remove_all(paths))
    )
    return sizes


@pytest.mark.parametrize("shards", [1, 3, 40])
def test_the_disk_never_holds_much_more_than_the_output(rows, tmp_path, peaks, shards):
    tfshard.convert(rows, tmp_path / "out", shards=shards, split="train=0.9,test=0.1", workers=1)
    assert 1 <= max(peaks) / size_of(tmp_path / "out") < 1.2


def test_a_night_holds_its_new_records_once(tmp_path, peaks):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('source = "in"\noutput = "out"\nshards = 2\nworkers = 1\n')
    for night, megabytes in enumerate([1, 6]):
        noisy_table(tmp_path / f"in/{night}.csv", megabytes, night)
        tfshard.nightly(recipe)
    assert 1 <= max(peaks) / size_of(tmp_path / "out") < 1.2


@pytest.fixture
def interrupted(monkeypatch, staged_from_now):
    """Fails a conversion once it has moved some takes. Gives a list that grows with each chunk staged again."""

    def run(moves, *arguments, **options):
        counter, release = itertools.count(1), moving._release

        def failing(*each):
            release(*each)
            if next(counter) == moves:
                raise tfshard.DataError("stopped")

        with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match="stopped"):
            patch.setattr(moving, "_release", failing)
            tfshard.convert(*arguments, **options)
        return staged_from_now()

    return run


@pytest.mark.parametrize("compression", ["gzip", "none"])
@pytest.mark.parametrize(("moves", "shards"), [(3, 4), (20, 4), (60, 4), (60, 3)])
def test_a_rerun_finds_the_records_that_were_moved(rows, tmp_path, interrupted, moves, shards, compression):
    options = {"split": SPLITS, "compression": compression}
    tfshard.convert(rows, tmp_path / "whole", shards=shards, **options)
    staged = interrupted(moves, rows, tmp_path / "out", shards=4, **options)
    assert list(tmp_path.glob("out/_work/staged/*.moved.*"))
    tfshard.convert(rows, tmp_path / "out", shards=shards, **options)
    assert staged == []
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "whole")


@pytest.mark.parametrize("victim", ["growing-*", "train-00000*[0-9a-f]", "*.moved.*"])
@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
@pytest.mark.slow
def test_records_that_were_moved_and_then_harmed_are_made_again(rows, tmp_path, interrupted, victim, harm):
    tfshard.convert(rows, tmp_path / "whole", shards=2)
    staged = interrupted(18, rows, tmp_path / "out", shards=2, workers=1)
    for path in list(tmp_path.glob(f"out/_work/*/{victim}")):
        if harm == "flip":
            sources.flip_byte(path, min(path.stat().st_size - 1, 5000))
        else:
            path.write_bytes(path.read_bytes()[:50]) if harm == "cut" else path.unlink()
    tfshard.convert(rows, tmp_path / "out", shards=2)
    assert staged
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "whole")


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize("stream", [False, True])
def test_one_machine_uploads_each_byte_once(rows, bucket, proxy, tmp_path, cache, stream):
    def source():
        return ({"data": random.Random(at).randbytes(10_000)} for at in range(1200)) if stream else rows

    tfshard.convert(source(), tmp_path / "out", shards=2)
    size = size_of(tmp_path / "out")
    tfshard.convert(source(), bucket, shards=2)
    assert 1 <= proxy.uploaded / size < 1.05
    assert proxy.downloaded < size / 20
    assert same_files(bucket, tmp_path / "out")
    assert size_of(cache) == 0


@pytest.mark.parametrize("room_at_first", [True, False])
def test_a_rerun_into_a_bucket_stages_where_the_first_run_did(
    cli, rows, bucket, cache, monkeypatch, room_at_first
):
    with monkeypatch.context() as patch:
        patch.setattr(staging_place, "_free_bytes", lambda _: room_at_first << 40)
        patch.setattr(assembly, "assemble", lambda *_: storage.read("/no/such/file"))
        failed = cli("convert", rows, bucket)
    assert (failed.code, "staged in the bucket" in failed.err) == (1, not room_at_first)
    monkeypatch.setattr(staging_place, "_free_bytes", lambda _: (not room_at_first) << 40)
    done = cli("convert", rows, bucket)
    assert (done.code, "which had done 100%" in done.err) == (0, True)


def test_a_rerun_with_an_empty_cache_stages_again(rows, bucket, cache, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(assembly, "assemble", lambda *_: 1 / 0)
        tfshard.convert(rows, bucket)
    shutil.rmtree(cache)
    assert tfshard.convert(rows, bucket).records == 12_000


@pytest.fixture(scope="module")
def large_rows(tmp_path_factory):
    return noisy_table(tmp_path_factory.mktemp("large") / "rows.csv", 80)


@pytest.fixture
def large_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "_SMALLEST_CHUNK", 8_000_000)


@pytest.mark.usefixtures("large_chunks")
@pytest.mark.parametrize("failing", [0, 0.1])
def test_a_cluster_has_the_server_put_shards_together(cli, large_rows, bucket, proxy, tmp_path, failing):
    words = ["--compression", "none", "--split", SPLITS, "--shard-size", "45MB"]
    assert cli("convert", large_rows, tmp_path / "out", *words).code == 0
    proxy.fault = flaky(failing)
    done = cli("convert", large_rows, bucket, *words, *ON_A_CLUSTER)
    assert done.code == 0, done.err
    assert failing or proxy.downloaded < size_of(tmp_path / "out") / 2
    assert same_files(bucket, tmp_path / "out")


@pytest.mark.parametrize("scheme", ["gs"])
def test_more_objects_than_one_request_composes(cli, rows, bucket, proxy, tmp_path, monkeypatch):
    monkeypatch.setattr(gcs, "_MOST_COMPOSED", 3)
    tfshard.convert(rows, tmp_path / "out")
    assert cli("convert", rows, bucket, *ON_A_CLUSTER).code == 0
    assert proxy.downloaded < size_of(tmp_path / "out") / 4
    assert same_files(bucket, tmp_path / "out")


@pytest.mark.usefixtures("large_chunks")
def test_a_server_that_cannot_join_gets_the_shards_uploaded(cli, large_rows, bucket, proxy, tmp_path):
    def refuse(request):
        joins = "/compose" in request.target or "x-amz-copy-source-range" in request.head.lower()
        return Fault.UNSUPPORTED if joins else None

    tfshard.convert(large_rows, tmp_path / "out", compression="none")
    proxy.fault = refuse
    assert cli("convert", large_rows, bucket, "--compression", "none", *ON_A_CLUSTER).code == 0
    assert proxy.faults
    assert same_files(bucket, tmp_path / "out")


@pytest.mark.parametrize("scheme", ["gs"])
def test_a_staged_object_that_was_changed_is_not_composed(cli, rows, bucket, monkeypatch):
    def spoiling(plan, *others, assemble=assembly.assemble):
        data = plan.takes[1].piece.data
        storage.write(data.path, bytes(data.length))
        return assemble(plan, *others)

    monkeypatch.setattr(assembly, "assemble", spoiling)
    done = cli("convert", rows, bucket, *ON_A_CLUSTER)
    assert (done.code, "is damaged" in done.err, storage.stat(f"{bucket}/manifest.json")) == (1, True, None)
