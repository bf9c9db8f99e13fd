import pickle

import numpy as np
import pyarrow as pa
import pytest

from tfshard.core.base.hashing import salted
from tfshard.core.index.items import position_of
from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.index.splits import SplitOptions
from tfshard.core.index.stratifying import fit_splitter
from tfshard.core.index.workers import Workers
from tfshard.core.records.batch import Assignment


def hashed(numbers):
    return salted(np.asarray(numbers), "test", 0)


def fitted(keys, labels, options, hashing="text", batches=1):
    """The inputs come in no order, as they do on a cluster."""
    order = pa.array(map(position_of, range(len(keys))), pa.binary())
    table = pa.table({"hash": hashed(keys), "stratum": hashed(labels), "order": order})
    parts = np.array_split(np.random.default_rng(batches).permutation(len(keys)), batches)
    start = start_on(Workers())(None)
    splitter = fit_splitter(options, start, start.flow(lambda _: map(table.take, parts)), hashing)
    return pickle.loads(pickle.dumps(value_of(splitter)))


def codes_of(keys, labels, options, hashing="text", batches=1):
    named = Assignment(("train",), np.zeros(len(keys), np.int32))
    return fitted(keys, labels, options, hashing, batches)(named, hashed(keys), hashed(labels)).codes


def first_release(keys, labels, options, rows_without_key=False):
    """Its algorithm, which held every input in memory."""
    hashes, labels = salted(hashed(keys), "split", options.seed), hashed(labels)
    if rows_without_key:
        hashes = labels << np.uint64(40) | hashes >> np.uint64(24)
    _, first, group_of, sizes = np.unique(hashes, return_index=True, return_inverse=True, return_counts=True)
    _, classes = np.unique(labels[first], return_inverse=True)
    points = np.empty(len(first))
    by_class = np.argsort(classes, kind="stable")
    for groups in np.split(by_class, np.cumsum(np.bincount(classes))[:-1]):
        points[groups] = (np.cumsum(sizes[groups]) - sizes[groups] / 2) / max(1, sizes[groups].sum())
    return np.searchsorted(np.cumsum([share for _, share in options.shares])[:-1], points[group_of], "right")


SHARES = [
    {"split": "a=0.5,b=0.5"},
    {"split": "train=0.8,test=0.2", "folds": 3},
    {"split": "a=0.001,b=0.001,c=0.997,d=0.001"},
    {"folds": 10},
]


@pytest.mark.parametrize(("hashing", "key"), [("text", None), ("rows", None), ("rows", "id")])
def test_every_input_gets_the_split_that_the_first_release_gave_it(hashing, key):
    for seed in range(48):
        random = np.random.default_rng(seed)
        count = random.choice([1, 2, 7, 60, 500, 6000])
        keys = random.integers(random.choice([3, count, count * 1000]), size=count)
        labels = random.geometric(random.choice([0.05, 0.5, 0.99]), count)
        options = SplitOptions(**SHARES[seed % 4], stratify=True, key=key, seed=seed)
        found = codes_of(keys, labels, options, hashing, batches=1 + seed % 11)
        expected = first_release(keys, labels, options, hashing == "rows" and not key)
        assert found.tolist() == expected.tolist(), seed


@pytest.mark.parametrize("seed", range(5))
def test_counts_are_within_one_of_exact(seed):
    random = np.random.default_rng(seed)
    labels, share = random.geometric(0.4, 300), round(random.uniform(0.1, 0.9), 2)
    codes = codes_of(range(300), labels, SplitOptions(split={"a": share, "b": 1 - share}, stratify=True))
    assert np.abs(np.bincount(labels, codes == 0) - share * np.bincount(labels)).max() <= 0.5 + 1e-9


def test_the_splitter_stays_small_and_is_the_same_for_any_batches():
    random = np.random.default_rng(0)
    keys, labels = random.integers(20_000, size=60_000), random.integers(3, size=60_000)
    options = SplitOptions(split="a=0.8,b=0.2", stratify=True)
    splitter = fitted(keys, labels, options, batches=20)
    assert len(pickle.dumps(splitter)) < 5000
    assert splitter.resolved == fitted(keys, labels, options).resolved
    assert splitter.resolved != fitted(keys[:50_000], labels[:50_000], options).resolved


@pytest.mark.parametrize("more", [{}, {"group_by": "g"}])
def test_no_inputs_leave_the_plain_shares(more):
    options = SplitOptions(folds=2, stratify=True, **more)
    splitter = fitted(np.empty(0, int), np.empty(0, int), options)
    assert set(splitter(Assignment.of(["train"] * 50), hashed(range(50)), hashed([0] * 50)).codes) == {0, 1}
