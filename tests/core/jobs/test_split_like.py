import json
from collections import defaultdict
from pathlib import Path

import pytest

import tfshard
from tests.pictures import save
from tfshard import DataError, UsageError

SHARES = "train=0.6,test=0.4"
HEADER = "image,patient,ill\n"
ROWS = [f"{at // 2}_{at % 2}.png,{at // 2:03d},{'yes' if at % 6 < 2 else 'no'}\n" for at in range(400)]
AS = {"images": {"format": "image-table", "label": "ill"}, "table": {"format": "csv", "label": "ill"}}


@pytest.fixture(scope="module")
def eyes(tmp_path_factory):
    """200 patients in all.csv, and 50 of them in few.csv."""
    folder = tmp_path_factory.mktemp("eyes")
    save(folder, [row.split(",")[0] for row in ROWS])
    save(folder, {"all.csv": HEADER + "".join(ROWS), "few.csv": HEADER + "".join(ROWS[:100])})
    return folder


@pytest.fixture
def convert(eyes, tmp_path):
    def run(kind, output, source="all.csv", **options):
        if "split_like" in options:
            options["split_like"] = tmp_path / options["split_like"]
        paths = eyes / source if isinstance(source, str) else source
        return tfshard.convert(paths, tmp_path / output, **AS[kind], **options)

    return run


def patients(data):
    found = defaultdict(set)
    for split in data:
        for record in data[split]:
            found[int((record.get("image/filename") or record["image"]).split("_")[0])].add(split)
    assert all(len(splits) == 1 for splits in found.values())
    return {patient: splits.pop() for patient, splits in found.items()}


def warnings_of(data):
    return " ".join(json.loads(Path(data.path, "_meta/run.json").read_text())["warnings"])


@pytest.mark.slow
@pytest.mark.parametrize(("first", "second"), [("images", "table"), ("table", "images")])
def test_images_and_a_table_agree(convert, first, second):
    options = {"split": SHARES, "group_by": "patient", "seed": 3}
    expected = patients(convert(first, "first", **options))
    assert patients(convert(second, "alone", **options)) != expected
    data = convert(second, "like", split_like="first")
    assert patients(data) == expected
    assert "lacks" not in warnings_of(data)

    convert(first, "few", "few.csv", **options)
    data = convert(second, "more", split_like="few")
    assert patients(data) == expected
    assert warnings_of(data).count("few lacks 150 of the source's 200 groups") == 1


@pytest.mark.slow
def test_a_stratified_dataset_is_followed_also_by_a_clusters_workers(convert, planned_by_workers):
    options = {"folds": 3, "group_by": "patient", "stratify": True}
    expected = patients(convert("table", "first", "few.csv", **options))
    assert (
        patients(convert("images", "like", "few.csv", split_like="first", **planned_by_workers)) == expected
    )


def test_named_splits_are_followed_and_outrank_the_sources_own(convert, eyes, tmp_path):
    save(tmp_path, {"a.csv": HEADER + "".join(ROWS[:20]), "b.csv": HEADER + "".join(ROWS[20:100])})
    expected = patients(
        convert("table", "first", {"holdout": tmp_path / "a.csv", "train": tmp_path / "b.csv"})
    )
    found = patients(
        convert("images", "like", {"extra": eyes / "all.csv"}, split_like="first", key="patient")
    )
    assert found == dict.fromkeys(range(200), "extra") | expected


def test_a_column_matches_what_an_expression_found_in_file_names(convert, tmp_path):
    expected = patients(
        convert("images", "first", "few.csv", split=SHARES, group_by=r"^(\d+)_", drop="patient")
    )
    save(tmp_path, {"t.csv": "image,id,ill\n" + "".join(f"{at}_,{at},no\n" for at in range(50))})
    assert patients(convert("table", "like", [tmp_path / "t.csv"], split_like="first", key="id")) == expected


@pytest.mark.parametrize("stratify", [False, True])
def test_images_go_by_their_names_unless_told_otherwise(tmp_path, stratify):
    save(tmp_path / "in", [f"{kind}/{at}.png" for kind in ("cat", "dog") for at in range(12)])
    first = tfshard.convert(tmp_path / "in", tmp_path / "first", split=SHARES, stratify=stratify, seed=5)
    like = tfshard.convert(tmp_path / "in", tmp_path / "like", split_like=first.path)
    names = [
        {split: {each["image/filename"] for each in data[split]} for split in data} for data in (first, like)
    ]
    assert names[0] == names[1]


def test_reshard_follows_a_dataset(convert, cli, tmp_path):
    expected = patients(convert("images", "first", "few.csv", folds=3, group_by="patient", stratify=True))
    convert("table", "second", split=SHARES)
    done = cli("reshard", tmp_path / "second", tmp_path / "like", "--split-like", tmp_path / "first")
    assert done.code == 0, done
    data = tfshard.open(tmp_path / "like")
    assert patients(data).items() > expected.items()
    assert set(data) == {"fold0", "fold1", "fold2"}
    assert "lacks 150" in warnings_of(data)


def test_a_datasets_own_hash_survives_reshard_and_split_like(convert, tmp_path):
    options = {"split": SHARES, "key": "patient", "seed": 1}
    expected = patients(convert("table", "all", **options))
    tfshard.reshard(convert("table", "few", "few.csv", **options).path, tmp_path / "copy", shards=2)
    convert("images", "second", "few.csv", split_like="copy")
    assert patients(convert("table", "third", split_like="second")) == expected


def test_a_night_notices_that_the_dataset_has_changed(convert, eyes, tmp_path):
    recipe = tmp_path / "nightly.toml"
    recipe.write_text(f'source = "{eyes}/few.csv"\nformat = "csv"\noutput = "root"\nsplit_like = "first"\n')
    for seed in (0, 1):
        first = convert("images", "first", "few.csv", split=SHARES, key="patient", seed=seed, overwrite=True)
        assert [tfshard.nightly(recipe)["status"] for _ in range(2)] == ["published", "unchanged"]
        data = tfshard.open(tmp_path / "root")
        assert patients(data) == patients(first)
    assert str(tmp_path) not in Path(data.path, "manifest.json").read_text()


@pytest.mark.parametrize(
    ("kind", "first", "second", "error", "message"),
    [
        (
            "table",
            {},
            {"group_by": "patient"},
            DataError,
            r'groups in more than one split, such as "\d+" in test',
        ),
        ("table", {}, {}, UsageError, "split by the content of its records"),
        ("images", {}, {}, UsageError, "rows have none"),
        ("table", {"key": "patient", "drop": "patient"}, {}, UsageError, 'did not store "patient"'),
        (
            "table",
            {"key": "patient", "hash_buckets": "patient=7"},
            {},
            UsageError,
            "the one value that its source",
        ),
        ("table", {"key": "patient"}, {"folds": 2}, UsageError, "Leave out --split, --folds"),
    ],
)
def test_what_cannot_be_followed_is_refused(convert, kind, first, second, error, message):
    convert(kind, "first", "few.csv", split=SHARES, **first)
    with pytest.raises(error, match=message):
        convert("table", "like", "few.csv", split_like="first", **second)
