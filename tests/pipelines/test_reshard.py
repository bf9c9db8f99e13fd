import random
from collections import Counter

import pytest

import tfshard
from tests import foreign, sources
from tests.readback import dataset_bytes, manifest_of, parse, payloads_in, payloads_of, records_of, rejects_of
from tfshard.core import storage
from tfshard.core.reading import description, portions
from tfshard.core.records.blocks import Codec
from tfshard.core.sources import range_source
from tfshard.core.sources.tfrecords import describing


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rows")
    source = sources.table(folder / "rows.csv", range(40_000))
    tfshard.convert(source, folder / "data", shards=3, label="label", split={"train": 0.9, "test": 0.1})
    return folder / "data"


def counts_of(folder, split="train"):
    return [shard["records"] for shard in manifest_of(folder)["splits"][split]["shards"]]


def check_class_counts(folder, label):
    manifest = manifest_of(folder)
    assert manifest["classes"]
    for name, split in manifest["splits"].items():
        found = Counter(value for record in records_of(folder, name) for value in record[label])
        assert split["class_counts"] == [found[number] for number in manifest["class_ids"]]


@pytest.mark.slow
@pytest.mark.parametrize(
    "options", [{"shards": 1}, {"shards": 11}, {"shard_size": "100kB"}, {"compression": "none"}]
)
def test_records_order_splits_and_classes_stay(rows, tmp_path, options):
    tfshard.reshard(rows, tmp_path / "out", **options)
    for split in ("train", "test"):
        assert payloads_of(tmp_path / "out", split) == payloads_of(rows, split)
    before, after = manifest_of(rows), manifest_of(tmp_path / "out")
    assert all(before[key] == after[key] for key in ("features", "classes", "label", "records"))
    assert after["splits"]["test"]["class_counts"] == before["splits"]["test"]["class_counts"]


def test_equal_shards_differ_by_at_most_one(rows, tmp_path):
    tfshard.reshard(rows, tmp_path / "out", shards=7, equal_shards=True)
    counts = counts_of(tmp_path / "out")
    assert len(counts) == 7 and max(counts) - min(counts) <= 1


def test_blocks_are_copied_and_not_compressed_again(rows, tmp_path, monkeypatch):
    packed, block = [], Codec.block
    monkeypatch.setattr(
        Codec, "block", lambda codec, records: packed.append(len(records)) or block(codec, records)
    )
    tfshard.reshard(rows, tmp_path / "out", shards=1)
    assert sum(packed) < 400


def test_a_dataset_keeps_its_compression_and_its_steps(tmp_path):
    photos = sources.pictures(tmp_path / "photos", each=3)
    tfshard.convert(photos, tmp_path / "a", [tfshard.Resize(8)], compression="none", shards=3)
    data = tfshard.reshard(tmp_path / "a", tmp_path / "b", shard_size="1MB")
    assert manifest_of(tmp_path / "b")["compression"] == "none"
    assert "shards" not in data.recipe
    assert data.preprocess(photos / "ant/ant0.png").shape == (8, 8, 3)


def test_a_dataset_can_be_resharded_in_place(rows, tmp_path):
    tfshard.reshard(rows, tmp_path / "out", shards=2)
    tfshard.reshard(tmp_path / "out", tmp_path / "out", shards=5, overwrite=True)
    assert payloads_of(tmp_path / "out") == payloads_of(rows)
    assert len(list((tmp_path / "out").glob("*.gz"))) == 10


def test_shuffle_is_seeded_and_loses_nothing(rows, tmp_path):
    for name, seed, workers in (("a", 1, 1), ("b", 1, 2), ("c", 2, 2)):
        tfshard.reshard(rows, tmp_path / name, shuffle=True, seed=seed, workers=workers)
    assert dataset_bytes(tmp_path / "a") == dataset_bytes(tmp_path / "b")
    first, other, source = (payloads_of(folder, "train") for folder in (tmp_path / "a", tmp_path / "c", rows))
    assert first != other != source and sorted(first) == sorted(source)


def test_splitting_anew_pools_the_records_and_keeps_groups_whole(cli, rows, tmp_path):
    done = cli("reshard", rows, tmp_path / "out", "--split", "a=0.5,b=0.5", "--group-by", "user")
    assert "test, train were pooled" in done.err
    a, b = ({record["user"][0] for record in records_of(tmp_path / "out", name)} for name in "ab")
    assert a and b and not a & b
    assert sorted(payloads_of(tmp_path / "out")) == sorted(payloads_of(rows))
    check_class_counts(tmp_path / "out", "label")


def test_folds_divide_train_only(rows, tmp_path):
    data = tfshard.reshard(rows, tmp_path / "out", folds=3)
    assert payloads_of(tmp_path / "out", "test") == payloads_of(rows, "test")
    assert all(abs(len(data[f"fold{fold}"]) - 12_000) < 600 for fold in range(3))


def test_pictures_fall_in_the_split_that_convert_would_give_them(tmp_path):
    photos, shares = sources.pictures(tmp_path / "photos"), {"train": 0.6, "test": 0.4}
    tfshard.convert(photos, tmp_path / "whole")
    tfshard.convert(photos, tmp_path / "direct", split=shares)
    tfshard.reshard(tmp_path / "whole", tmp_path / "later", split=shares)
    assert sorted(payloads_of(tmp_path / "later", "test")) == sorted(payloads_of(tmp_path / "direct", "test"))


@pytest.fixture
def datasets(tmp_path):
    def make(*class_lists):
        for number, classes in enumerate(class_lists):
            tfshard.convert(
                sources.pictures(tmp_path / f"in{number}", classes, 3), tmp_path / f"data{number}"
            )
        return [tmp_path / f"data{number}" for number in range(len(class_lists))]

    return make


def test_datasets_whose_classes_agree_are_merged(datasets, tmp_path):
    first, second = datasets(["ant", "bee"], ["ant", "bee", "fly"])
    assert tfshard.reshard([first, second], tmp_path / "out").classes == ["ant", "bee", "fly"]
    assert payloads_of(tmp_path / "out") == payloads_of(first) + payloads_of(second)
    check_class_counts(tmp_path / "out", "image/class/label")


def test_clashing_classes_are_refused_by_name(cli, datasets, tmp_path):
    done = cli("reshard", *datasets(["ant", "bee"], ["ant", "cat"]), tmp_path / "out")
    assert done.code == 1 and 'class 1 is "bee" in one and "cat" in the other' in done.err
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("paths", [["in/a", "in/b"], ["in"]])
def test_clashing_schemas_are_refused_by_name(cli, tmp_path, paths):
    sources.foreign(tmp_path / "in/a/x.tfrecord", [{"fare": [1]}])
    sources.foreign(tmp_path / "in/b/x.tfrecord", [{"fare": [1.5]}])
    done = cli("reshard", *(tmp_path / path for path in paths), tmp_path / "out")
    assert done.code == 1 and 'feature "fare" holds float in some records and int64 in others' in done.err


def test_records_that_are_named_twice_are_refused(cli, rows, tmp_path):
    done = cli("reshard", rows, next(rows.glob("*.gz")), tmp_path / "out")
    assert done.code == 2 and "named twice" in done.err


@pytest.mark.parametrize("seed", range(6))
def test_a_damaged_dataset_never_becomes_a_valid_copy(cli, rows, tmp_path, seed):
    chosen = random.Random(seed)
    tfshard.reshard(rows, tmp_path / "in", compression=("gzip", "none")[seed % 2])
    victim = tmp_path / "in" / manifest_of(tmp_path / "in")["splits"]["train"]["shards"][0]["path"]
    if seed == 4:
        victim.write_bytes(victim.read_bytes()[:-100])
    else:
        victim = victim.parent / "_meta" / f"{victim.name}.index" if seed == 5 else victim
        sources.flip_byte(victim, 24 if seed == 5 else chosen.randrange(victim.stat().st_size))
    done = cli("reshard", tmp_path / "in", tmp_path / "out", "--shards", 2, *["--shuffle"] * (seed == 3))
    assert done.code == 1 and victim.name in done.err
    assert not (tmp_path / "out/manifest.json").exists()


def test_foreign_records_are_adopted_byte_for_byte(cli, tmp_path):
    kinds = {"a.tfrecord": "", "b.tfrecord": "GZIP", "c.tfrecord.gz": "ZLIB"}
    payloads = [
        payload
        for name, compression in kinds.items()
        for payload in sources.foreign(
            tmp_path / "in" / name,
            [{"label": [n % 3], "z": [name.encode()] * (n % 4 + 1)} for n in range(500)],
            compression,
        )
    ]
    data = tfshard.reshard(tmp_path / "in", tmp_path / "out", shards=2)
    assert payloads_of(tmp_path / "out") == payloads
    assert (data.features["z"].shape, data.classes) == ((None,), ["0", "1", "2"])
    check_class_counts(tmp_path / "out", "label")
    assert cli("verify", tmp_path / "out").code == 0


def test_records_that_are_not_examples_are_adopted_and_can_be_split(tmp_path):
    payloads = sources.foreign(tmp_path / "in/a.tfrecord", [b"\xff plain %d" % n for n in range(200)])
    data = tfshard.reshard(tmp_path / "in", tmp_path / "out", split={"a": 0.5, "b": 0.5})
    assert sorted(payloads_of(tmp_path / "out")) == sorted(payloads)
    assert 70 < len(data["a"]) < 130


def test_classes_that_the_sample_missed_keep_their_names(tmp_path, monkeypatch):
    from tfshard.core.reading import description

    monkeypatch.setattr(description.surveyed, "__defaults__", (1000, None))
    rows = [
        {"image/class/label": [n // 3000], "image/class/text": [b"ab"[n // 3000 :][:1]]} for n in range(6000)
    ]
    sources.foreign(tmp_path / "in/a.tfrecord", rows)
    assert tfshard.reshard(tmp_path / "in", tmp_path / "out").classes == ["a", "b"]


@pytest.mark.slow
def test_every_public_collection_is_adopted(cli, shared_data, tmp_path):
    for folder in sorted(path for path in (shared_data / "tfrecords").iterdir() if path.is_dir()):
        source = tfshard.open(folder)
        done = cli("reshard", folder, tmp_path / folder.name, "--shards", 2)
        assert done.code == 0, done.err
        for name, files in source.collection.splits.items():
            expected = [payload for file in files for payload in payloads_in(file.path, file.compression)]
            assert payloads_of(tmp_path / folder.name, name) == expected
        assert cli("verify", tmp_path / folder.name).code == 0


def test_salvage_keeps_what_is_sound_and_lists_the_rest(cli, tmp_path):
    path = tmp_path / "in/a.tfrecord"
    payloads = sources.foreign(path, [{"n": [n]} for n in range(100)])
    sources.flip_byte(path, sum(len(payload) + 16 for payload in payloads[:40]) + 15)
    failed = cli("reshard", path, tmp_path / "out")
    assert failed.code == 1 and "record 40" in failed.err and "--salvage" in failed.err
    done = cli("reshard", path, tmp_path / "out", "--salvage")
    assert done.code == 0 and "1 input was rejected" in done.err
    assert [parse(payload)["n"][0] for payload in payloads_of(tmp_path / "out")] == [
        n for n in range(100) if n != 40
    ]
    assert [(row["file"], row["record"]) for row in rejects_of(tmp_path / "out")] == [(str(path), 40)]


def test_bundles_that_run_twice_change_nothing(cli, rows, tmp_path):
    cli("reshard", rows, tmp_path / "once", "--shards", 2)
    cli("reshard", rows, tmp_path / "twice", "--shards", 2, "--", "--direct_runner_bundle_repeat=1")
    assert dataset_bytes(tmp_path / "once") == dataset_bytes(tmp_path / "twice")


@pytest.mark.slow
def test_a_clusters_workers_find_and_cut_large_sources(rows, tmp_path, planned_by_workers, monkeypatch):
    monkeypatch.setattr(range_source, "SPAN_BYTES", 200_000)
    monkeypatch.setattr(portions, "RUN_BYTES", 100_000)
    chance = random.Random(0)
    records = [{"blob": chance.randbytes(300)} for _ in range(4000)]
    (tmp_path / "in").mkdir()
    foreign.write(tmp_path / "in/a.tfrecord", records[:2000])
    foreign.write(tmp_path / "in/b.tfrecord.gz", records[2000:], "gzip")
    tfshard.reshard([rows, tmp_path / "in"], tmp_path / "local")
    monkeypatch.setattr("tfshard.pipelines.reshard.find_parts", None)
    tfshard.reshard([rows, tmp_path / "in"], tmp_path / "cluster", **planned_by_workers)
    assert dataset_bytes(tmp_path / "cluster") == dataset_bytes(tmp_path / "local")
    found = [record["blob"][0] for record in records_of(tmp_path / "cluster") if "blob" in record]
    assert found == [record["blob"] for record in records]


@pytest.mark.slow
def test_workers_share_the_search_for_a_text_labels_words(tmp_path, planned_by_workers, monkeypatch):
    monkeypatch.setattr(portions, "RUN_BYTES", 100_000)
    monkeypatch.setattr(description.surveyed, "__defaults__", (10_000, None))
    monkeypatch.setattr(describing, "survey_file", None)
    records = [{"label": b"ant" if at == 2999 else b"bee", "blob": bytes(300)} for at in range(3000)]
    foreign.write(tmp_path / "a.tfrecord", records)
    data = tfshard.reshard(tmp_path / "a.tfrecord", tmp_path / "local")
    tfshard.reshard(tmp_path / "a.tfrecord", tmp_path / "cluster", **planned_by_workers)
    assert list(data.classes) == ["ant", "bee"]
    assert dataset_bytes(tmp_path / "cluster") == dataset_bytes(tmp_path / "local")


def test_convert_lists_records_once(tmp_path, monkeypatch):
    (tmp_path / "in").mkdir()
    foreign.numbered(tmp_path / "in", [3, 4])
    scanned, scan = [], storage.scan
    monkeypatch.setattr(storage, "scan", lambda partition: scanned.append(repr(partition)) or scan(partition))
    for name, source in {"folder": tmp_path / "in", "glob": tmp_path / "in/train*"}.items():
        tfshard.convert(source, tmp_path / name)
        assert len(payloads_of(tmp_path / name)) == 7
        assert sum(f"{tmp_path}/in'" in each for each in scanned) == 1
        scanned.clear()
