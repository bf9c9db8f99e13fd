import pytest

import tfshard
from tests import sources
from tests.readback import dataset_bytes, records_of
from tfshard.core.dataset import assembly


@pytest.fixture
def photos(tmp_path):
    return sources.pictures(tmp_path / "photos", each=30, side=96)


@pytest.fixture
def stopped(monkeypatch, staged_from_now):
    """Runs a conversion until all is staged, and gives a list that then grows with each chunk staged again."""

    def stop(*arguments):
        raise tfshard.DataError("stopped")

    def run(*arguments, **options):
        with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match="stopped"):
            patch.setattr(assembly, "assemble", stop)
            tfshard.convert(*arguments, **options)
        return staged_from_now()

    return run


def test_a_rerun_stages_nothing_again_even_for_another_shard_count(stopped, photos, tmp_path):
    tfshard.convert(photos, tmp_path / "whole", shards=3)
    staged = stopped(photos, tmp_path / "out")
    tfshard.convert(photos, tmp_path / "out", shards=3)
    assert staged == []
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "whole")


def test_a_rerun_knows_the_classes_that_a_step_gave_the_staged_records(stopped, photos, tmp_path):
    def rename(record):
        return record | {"image/class/text": record["image/class/text"].upper()}

    steps = [tfshard.RecordStep(rename, version="1")]
    staged = stopped(photos, tmp_path / "out", steps)
    data = tfshard.convert(photos, tmp_path / "out", steps)
    assert staged == []
    assert data.classes == sorted(folder.name.upper() for folder in photos.iterdir())


def test_another_recipe_reuses_nothing(stopped, photos, tmp_path):
    stopped(photos, tmp_path / "out", [tfshard.Resize(16)])
    tfshard.convert(photos, tmp_path / "out", [tfshard.Resize(8)])
    assert {record["image/height"][0] for record in records_of(tmp_path / "out")} == {8}


def test_a_changed_file_is_read_again(stopped, photos, tmp_path):
    staged = stopped(photos, tmp_path / "out")
    changed = sources.picture(photos / "ant/ant4.png", seed=99, side=96)
    tfshard.convert(photos, tmp_path / "out")
    assert len(staged) == 1
    assert [changed.read_bytes()] in [record["image/encoded"] for record in records_of(tmp_path / "out")]


@pytest.mark.parametrize("shuffle", [True, False])
def test_an_added_file_voids_one_chunk(stopped, tmp_path, shuffle):
    photos = sources.pictures(tmp_path / "photos", each=60, side=96)
    staged = stopped(photos, tmp_path / "out", shuffle=shuffle)
    assert len(list(tmp_path.glob("out/_work/staged/*.done.*"))) > 5
    sources.picture(photos / "ant/added.png", seed=99, side=96)
    assert tfshard.convert(photos, tmp_path / "out", shuffle=shuffle).records == 121
    assert len(staged) == 1


def test_a_damaged_staged_file_is_made_again(stopped, photos, tmp_path):
    tfshard.convert(photos, tmp_path / "whole")
    staged = stopped(photos, tmp_path / "out")
    sources.flip_byte(next((tmp_path / "out/_work/staged").glob("0-1-*-0.*")), 500)
    tfshard.convert(photos, tmp_path / "out")
    assert [chunk.number for chunk in staged] == [1]
    assert dataset_bytes(tmp_path / "out") == dataset_bytes(tmp_path / "whole")


@pytest.mark.parametrize(("version", "expected"), [(None, 2), ("1", 1)])
def test_a_users_step_is_reused_only_when_it_declares_a_version(stopped, photos, tmp_path, version, expected):
    def step(value):
        return [tfshard.RecordStep(lambda record: record | {"run": value}, version=version)]

    stopped(photos, tmp_path / "out", step(1), workers=1)
    tfshard.convert(photos, tmp_path / "out", step(2), workers=1)
    assert {record["run"][0] for record in records_of(tmp_path / "out")} == {expected}


@pytest.mark.parametrize("kind", ["table", "pictures", "records"])
def test_a_source_that_changes_during_the_run_is_noticed(cli, tmp_path, monkeypatch, kind):
    from tfshard.pipelines import runner

    make = {
        "table": lambda seed: sources.table(tmp_path / "in/a.csv", range(50), seed),
        "pictures": lambda seed: sources.picture(tmp_path / "in/a/a.png", seed),
        "records": lambda seed: sources.foreign(tmp_path / "in/a.tfrecord", [{"n": [seed]}]),
    }[kind]
    make(1)
    run = runner.run_here
    monkeypatch.setattr(runner, "run_here", lambda *arguments: (make(2), run(*arguments))[1])
    done = cli("convert", tmp_path / "in", tmp_path / "out")
    assert done.code == 1 and "changed while it was being read" in done.err
    assert not (tmp_path / "out/manifest.json").exists()
