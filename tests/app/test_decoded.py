"""`Split.decoded`, against what `load` gives through TensorFlow."""

import pickle
import random
import shutil
from collections import namedtuple
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfshard
from tests import media
from tests.foreign import flip_byte, numbered
from tests.pictures import encoded, noise, save
from tfshard.core.reading.access import Records


def boxes(folder):
    save(folder, {f"{at}.png": encoded(noise(at, 20 + at, 30)) for at in range(3)})
    rows = [
        {"image_path": str(folder / f"{at}.png"), "class_ids": [1, 2][:at], "gt_boxes": [[1, 2, 11, 12]] * at}
        for at in range(3)
    ]
    return tfshard.convert(rows, folder / "out", box_format="xyxy", shuffle=False)["train"]


SOURCES = {
    "masks": lambda: {
        f"{kind}/{at}.png": encoded(noise(at) if kind == "images" else noise(at)[..., 0] % 3)
        for at in range(3)
        for kind in ("images", "masks")
    },
    "16 bits": lambda: {f"{at}.png": encoded(noise(at, dtype=np.uint16)[..., 0]) for at in range(2)},
    "sound": lambda: {f"a/{at}.wav": media.sound(media.tone(0.1 * at)) for at in (1, 2)},
    "video": lambda: {f"a/{at}.mp4": media.video(media.numbered_frames(at)) for at in (2, 3)},
    "volumes": lambda: {f"a/{at}.nii.gz": media.nifti(noise(at, 4, 5, at).astype(np.int16)) for at in (2, 3)},
}
OPTIONS = {"16 bits": {"bit_depth": 16}, "video": {"image_format": "png"}}


@pytest.mark.parametrize("kind", SOURCES)
def test_records_and_batches_are_those_of_load(kind, tmp_path):
    save(tmp_path / "in", SOURCES[kind]())
    split = tfshard.convert(tmp_path / "in", tmp_path / "out", **OPTIONS.get(kind, {}))["train"]
    records = pickle.loads(pickle.dumps(split.decoded()))
    pairs = list(zip(records, split.load().as_numpy_iterator(), strict=True))
    pairs.append((records.collate(list(records)), next(split.load(len(split)).as_numpy_iterator())))
    for ours, theirs in pairs:
        numbers = {key: value for key, value in theirs.items() if np.asarray(value).dtype.kind in "iuf"}
        assert any(np.ndim(value) > 1 for value in numbers.values())
        for key, value in numbers.items():
            np.testing.assert_array_equal(ours[key], value, key, strict=np.ndim(value) > 1)


def test_boxes_are_in_pixels_and_are_padded_with_their_labels(tmp_path):
    records = boxes(tmp_path).decoded()
    assert [record["image/object/bbox"].shape for record in records] == [(0, 4), (1, 4), (2, 4)]
    batch = records.collate(list(records))
    assert batch["image"].shape == (3, 22, 30, 3)
    np.testing.assert_allclose(batch["image/object/bbox"][1], [[1, 2, 11, 12], [-1] * 4], atol=1e-4)
    assert batch["image/object/class/label"].tolist() == [[-1, -1], [1, -1], [1, 2]]
    assert batch["image/object/bbox/present"].tolist() == [[False, False], [True, False], [True, True]]


def test_missing_values_are_filled_and_marked(tmp_path):
    rows = [{"n": 1, "tags": [1, 2], "word": "a"}, {"n": None, "tags": [3], "word": None}]
    records = tfshard.convert(rows, tmp_path / "out")["train"].decoded()
    batch = {key: np.asarray(value).tolist() for key, value in records.collate(list(records)).items()}
    assert batch == {
        "n": [1, 0],
        "n/present": [True, False],
        "tags": [[1, 2], [3, 0]],
        "tags/present": [[True, True], [True, False]],
        "word": ["a", None],
    }
    assert records.collate([records[1]])["n"].dtype == np.int64
    assert records[-1]["tags"].tolist() == [3]
    with pytest.raises(IndexError, match="there is no record 2"):
        records[2]


def blobs(folder, kind):
    """Of many sizes, so that records cross the 64 KiB pieces of a member that is not deflated."""
    rng = random.Random(0)
    values = [rng.randbytes(rng.choice([1, 300, 30_000, 70_000])) for _ in range(120)]
    values = [value.hex().encode() for value in values] if kind == "deflated" else values
    rows = [{"n": at, "blob": b"\xff" + value} for at, value in enumerate(values)]
    options = {"compression": "none"} if kind == "plain" else {}
    return tfshard.convert(rows, folder / "out", shards=2, **options)["train"], rows


@pytest.fixture
def inflated(monkeypatch):
    """The numbers of the first records of the blocks that were read for records out of order."""
    firsts, runs_for = [], Records.runs_for

    def counting(self, number):
        for run in runs_for(self, number):
            firsts.append(run[0])
            yield run

    monkeypatch.setattr(Records, "runs_for", counting)
    return firsts


@pytest.mark.parametrize("kind", ["deflated", "stored", "plain"])
def test_a_shuffled_epoch_reads_each_block_once(kind, tmp_path, inflated):
    split, rows = blobs(tmp_path, kind)
    records, order = split.decoded(), random.Random(1).sample(range(120), 120) * 2
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(records.__getitem__, order)) == [rows[at] for at in order]
    assert 4 < len(inflated) == len(set(inflated)) < 30


@pytest.mark.parametrize("compression", ["gzip", "none"])
def test_other_peoples_files_are_read_in_any_order(compression, tmp_path):
    records = tfshard.open(numbered(tmp_path / "data", [50, 0, 70], compression))["train"].decoded()
    order = random.Random(0).sample(range(120), 120)
    assert [records[at]["n"] for at in order] == order


def test_a_full_temporary_folder_costs_only_speed(tmp_path, monkeypatch):
    split, rows = blobs(tmp_path, "deflated")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(10**9, 0))
    records = split.decoded()
    assert [records[at] for at in (90, 3, 91, 50)] == [rows[at] for at in (90, 3, 91, 50)]


def test_a_shard_that_changes_while_it_is_read_is_an_error(tmp_path):
    split, rows = blobs(tmp_path, "plain")
    records = split.decoded()
    assert records[2] == rows[2]
    flip_byte(next((tmp_path / "out").glob("train-00000*")), 14)
    with pytest.raises(tfshard.DataError, match="has changed"):
        records[0]
