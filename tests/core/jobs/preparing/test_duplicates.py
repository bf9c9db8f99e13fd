import random

import pytest

import tfshard
from tests.pictures import encoded, noise, save
from tests.readback import manifest_of


@pytest.mark.parametrize("seed", range(4))
def test_a_held_out_copy_wins_and_otherwise_the_first(convert, finely, seed):
    chance = random.Random(seed)
    rows = [
        (
            n,
            chance.choice(["train"] * 6 + ["test", "val"]),
            int(chance.paretovariate(0.3)) % 999,
            chance.choice("ab"),
        )
        for n in range(1500)
    ]
    text = "id,part,x,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)
    data = convert(text, split_column="part", dedupe_by="x,y")
    winners = {
        row[2:]: row for row in sorted(rows, key=lambda row: (row[1] == "train", row[0]), reverse=True)
    }
    for name, split in data.items():
        assert [row["id"] for row in split] == sorted(row[0] for row in winners.values() if row[1] == name)
    assert (data.inputs.converted, data.inputs.filtered) == (len(winners), len(rows) - len(winners))


def test_only_equal_records_are_duplicates(convert):
    rows = [
        {"a": 1.0000000001},
        {"a": 1.0000000002},
        {"b": "x", "c": "y"},
        {"b": "y", "c": "x"},
        {"b": ""},
        {"d": [1, 2]},
        {"d": [2, 1]},
        {"d": []},
        {},
    ]
    data = convert(rows * 2, dedupe=True)
    assert (data.records, manifest_of(data.path)["repairs"]) == (9, {"duplicates left out": 9})
    assert convert(rows * 2, dedupe_by="b").records == 15, "a row that lacks the column equals no other"


def test_images_are_equal_whatever_their_names(tmp_path):
    one, two, three = (encoded(noise(seed, 4, 6), "JPEG") for seed in range(3))
    save(
        tmp_path / "in",
        {
            "train/cat/a.jpg": one,
            "train/cat/b.jpg": one,
            "train/dog/c.jpg": one,
            "train/dog/d.jpg": two,
            "val/dog/e.jpg": two,
            "val/cat/f.jpg": three,
        },
    )

    def names(data):
        return "".join(sorted(row["image/filename"][-5] for split in data.values() for row in split))

    assert (
        names(tfshard.convert(tmp_path / "in", tmp_path / "whole", [tfshard.Resize(4)], dedupe=True))
        == "acef"
    )
    assert names(tfshard.convert(tmp_path / "in", tmp_path / "pictures", dedupe_by="image")) == "aef"
    stored = tfshard.convert(tmp_path / "in", tmp_path / "all", shuffle=False)
    assert names(tfshard.reshard(stored.path, tmp_path / "again", dedupe=True)) == "acef"
    assert names(tfshard.reshard(stored.path, tmp_path / "by", dedupe_by="image")) == "aef"
    with pytest.raises(tfshard.UsageError, match='"imag"'):
        tfshard.convert(tmp_path / "in", tmp_path / "wrong", dedupe_by="imag")


def test_a_rerun_does_not_reuse_a_chunk_whose_duplicates_have_changed(tmp_path, finely, monkeypatch):
    (tmp_path / "train.csv").write_text("x\n" + "".join(f"{n}\n" for n in range(3000)))
    (tmp_path / "test.csv").write_text("x\n-1\n")
    source = {name: tmp_path / f"{name}.csv" for name in ("train", "test")}
    with monkeypatch.context() as patch, pytest.raises(tfshard.DataError, match="stopped"):
        patch.setattr(
            "tfshard.core.dataset.draft.lay_out",
            lambda *_: (_ for _ in ()).throw(tfshard.DataError("stopped")),
        )
        tfshard.convert(source, tmp_path / "out", dedupe=True)
    (tmp_path / "test.csv").write_text("x\n5\n")
    assert len(tfshard.convert(source, tmp_path / "out", dedupe=True)["train"]) == 2999


def test_worker_processes_find_the_same(tmp_path, in_processes):
    pictures = [encoded(noise(seed, 4, 6), "JPEG") for seed in range(7)]
    save(tmp_path / "in", {f"cat/{n:02d}.jpg": pictures[n % 7] for n in range(30)})
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", dedupe=True, workers=2)
    assert sorted(row["image/filename"] for row in data["train"]) == [f"cat/{n:02d}.jpg" for n in range(7)]
