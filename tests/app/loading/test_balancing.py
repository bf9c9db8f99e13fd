from collections import Counter

import keras
import numpy as np
import pytest

import tfshard
from tests.golden import sources
from tfshard import UsageError

GRADES = [0] * 900 + [1] * 200 + [2] * 90 + [4] * 10


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    rows = [{"n": float(at), "grade": grade} for at, grade in enumerate(GRADES)]
    return tfshard.convert(rows, tmp_path_factory.mktemp("grades"), label="grade", shards=3)["train"]


def ids(batches):
    return [batch["record_id"].numpy().tolist() for batch in batches]


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"shuffle_bytes": 20_000}])
def test_an_epoch_keeps_its_length_and_has_the_classes_equally_often(train, options):
    batches = list(train.load(100, balance=True, seed=1, with_id=True, **options))
    assert len(batches) == train.steps_per_epoch(100)
    counts = Counter(grade for batch in batches for grade in batch["grade"].numpy().tolist())
    assert all(240 < counts[grade] < 360 for grade in (0, 1, 2, 4)), counts
    assert all(np.array_equal(batch["n"], batch["record_id"]) for batch in batches)


def test_it_is_seeded_and_resumes_at_any_step(train):
    options = {"balance": True, "epochs": 2, "with_id": True}
    whole = ids(train.load(300, seed=3, **options))
    assert whole[:4] != whole[4:]
    assert whole != ids(train.load(300, seed=4, **options))
    for step in (1, 4, 6):
        assert ids(train.load(300, seed=3, start_step=step, **options)) == whole[step:]


def test_each_host_gets_every_class_though_its_own_records_lack_some(train):
    assert set(next(iter(train.load(200, balance=True, shard=(0, 2))))["grade"].numpy()) == {0, 1, 2, 4}


@pytest.mark.parametrize(("one_hot", "width"), [(False, 5), (True, 4)])
def test_num_classes_is_the_width_that_fit_needs(train, one_hot, width):
    assert train.num_classes(one_hot) == width
    model = keras.Sequential([keras.layers.Reshape([1]), keras.layers.Dense(width, "softmax")])
    model.compile("sgd", "categorical_crossentropy" if one_hot else "sparse_categorical_crossentropy")
    history = model.fit(train.load(600, supervised=True, one_hot=one_hot), verbose=0, shuffle=False)
    assert np.isfinite(history.history["loss"]).all()


def test_boxes_cannot_be_balanced(tmp_path):
    boxes = tfshard.convert(sources.coco(tmp_path / "in", sources.samples(4)), tmp_path / "out")["train"]
    with pytest.raises(UsageError, match="one class for each record"):
        boxes.load(2, balance=True)
