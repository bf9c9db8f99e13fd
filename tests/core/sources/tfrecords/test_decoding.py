"""Steps on records that are already encoded."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tests import foreign
from tests.golden import sources
from tests.pictures import decoded, encoded, noise, save
from tests.readback import manifest_of, payloads_of, records_of, rejects_of
from tfshard import Resize, UsageError


@pytest.mark.parametrize("build", [sources.coco, sources.masks, sources.npz])
def test_a_step_on_a_dataset_gives_what_it_gives_on_the_source(tmp_path, build):
    samples = [each for each in sources.samples(20) if each.name.endswith(".png")]
    (tmp_path / "in").mkdir()
    source, steps = build(tmp_path / "in", samples), [Resize((6, 10), mode="crop")]
    direct = tfshard.convert(source, tmp_path / "direct", steps)
    tfshard.convert(source, tmp_path / "first")
    later = tfshard.convert(tmp_path / "first", tmp_path / "later", steps)
    assert records_of(later.path) == records_of(direct.path)
    assert (later.features, later.classes) == (direct.features, direct.classes)
    assert np.array_equal(later.preprocess(samples[0].pixels), direct.preprocess(samples[0].pixels))


def test_other_peoples_boxes_follow_and_their_other_features_stay(cli, tmp_path):
    others = {"weight": np.array([], np.float32), "nothing": None, "ids": [2**62, -1], "blob": b"\xff\0"}
    boxes = foreign.objects([[0.25, 0, 0.5, 1], [0, 0, 0.2, 1]], [3, 7])
    image = {"image/encoded": foreign.encoded(noise(0, 20, 40)), "image/height": 20, "image/width": 40}
    foreign.write(tmp_path / "in/a.tfrecord", [image | boxes | others])
    assert (
        cli("convert", tmp_path / "in", tmp_path / "out", "--resize", 10, "--resize-mode", "crop").code == 0
    )
    (payload,) = payloads_of(tmp_path / "out")
    features = tf.train.Example.FromString(payload).features.feature
    assert set(features) == {*image, *boxes, *others}
    expected = {"image/height": 10, "image/width": 10} | foreign.objects([[0, 0, 0.5, 1]], [3]) | others
    assert {name: features[name] for name in expected} == {n: foreign.feature(v) for n, v in expected.items()}
    assert decoded(features["image/encoded"].bytes_list.value[0]).shape == (10, 10, 3)


def test_raw_pixels_stay_raw_under_their_own_names(tmp_path):
    record = {"image_raw": noise(0, 8, 12).tobytes(), "height": 8, "width": 12, "depth": 3, "label": 1}
    foreign.write(tmp_path / "a.tfrecord", [record])
    tfshard.convert(tmp_path / "a.tfrecord", tmp_path / "out", [Resize((4, 6))])
    (made,) = records_of(tmp_path / "out")
    assert len(made.pop("image_raw")[0]) == 4 * 6 * 3
    assert made == {"height": [4], "width": [6], "depth": [3], "label": [1]}


def test_an_image_that_does_not_decode_is_rejected_by_its_record(tmp_path):
    sound = foreign.encoded(noise(), "JPEG")
    foreign.write(tmp_path / "a.tfrecord", [{"image/encoded": each} for each in (sound, sound[:700], b"")])
    tfshard.convert(tmp_path / "a.tfrecord", tmp_path / "out", [Resize(4)], max_rejected=2)
    assert [each["record"] for each in rejects_of(tmp_path / "out")] == [1, 2]


def doubled(record):
    return {"x": record["x"] * 2, "n": record["n"], "square": record["n"] ** 2}


def test_a_users_step_gets_arrays_and_may_add_and_drop_features(tmp_path):
    tensor = tf.io.serialize_tensor(np.ones((2, 3), np.float32)).numpy()
    foreign.write(tmp_path / "a.tfrecord", [{"x": tensor, "n": 3, "old": "x"}])
    tfshard.convert(tmp_path / "a.tfrecord", tmp_path / "out", [doubled], workers=1)
    (made,) = records_of(tmp_path / "out")
    assert tf.io.parse_tensor(made.pop("x")[0], tf.float32).numpy().tolist() == [[2] * 3] * 2
    assert made == {"n": [3], "square": [9]}


def test_an_image_step_on_rows_is_refused(tmp_path):
    with pytest.raises(UsageError, match="the step resize needs images"):
        tfshard.convert(foreign.numbered(tmp_path / "in", [3]), tmp_path / "out", [Resize(4)])


def test_reshard_stratifies_by_a_named_label(tmp_path):
    foreign.write(tmp_path / "a.tfrecord", [{"n": at, "grade": int(at < 10)} for at in range(100)])
    options = {"split": "train=0.8,test=0.2", "stratify": True}
    with pytest.raises(UsageError, match="--stratify needs a label"):
        tfshard.reshard(tmp_path / "a.tfrecord", tmp_path / "out", **options)
    tfshard.reshard(tmp_path / "a.tfrecord", tmp_path / "out", label="grade", **options)
    assert Counter(record["grade"][0] for record in records_of(tmp_path / "out", "test")) == {0: 18, 1: 2}
    assert manifest_of(tmp_path / "out")["splits"]["test"]["class_counts"] == [18, 2]


def test_a_preview_shows_steps_on_records(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in", {"cat/a.png": encoded(noise())})
    tfshard.convert("in", "data")
    outcome = cli("convert", "data", "--resize", 7, "--preview")
    assert outcome.code == 0, outcome.err
    assert "7 \N{MULTIPLICATION SIGN} 7" in (tmp_path / "preview.html").read_text()


def test_real_records_of_two_writers_are_resized(shared_data, tmp_path):
    for name in ("slim_images", "tfds_mnist"):
        theirs = tfshard.open(shared_data / "tfrecords" / name)
        ours = tfshard.convert(theirs.path, tmp_path / name, [Resize(12)])
        assert (ours.records, ours.classes, set(ours.features)) == (
            theirs.records,
            theirs.classes,
            set(theirs.features),
        )
        assert next(iter(next(iter(ours.values())).load(1)))["image"].shape[1:3] == (12, 12)
