import pickle

import numpy as np
import pytest
from sklearn.model_selection import StratifiedGroupKFold

from tests.core.index.test_stratifying import codes_of, fitted
from tfshard.core.index import balancing
from tfshard.core.index.splits import SplitOptions

pytestmark = pytest.mark.filterwarnings("ignore:The least populated class")


def ours(groups, labels, batches=1, **options):
    codes = codes_of(groups, labels, SplitOptions(stratify=True, group_by="g", **options), batches=batches)
    assert len(set(zip(groups, codes, strict=True))) == len(set(groups))
    return codes


def theirs(groups, labels, folds):
    codes = np.zeros(len(groups), int)
    for fold, (_, members) in enumerate(StratifiedGroupKFold(folds).split(groups, labels, groups)):
        codes[members] = fold
    return codes


def unevenness(codes, labels, shares):
    """Of the classes, as scikit-learn measures it, and of the sizes."""
    counts = np.array(
        [np.bincount(labels[codes == at], minlength=labels.max() + 1) for at in range(len(shares))]
    )
    counts = np.column_stack([counts[:, counts.any(0)], counts.sum(1)])
    errors = np.sqrt(((counts / counts.sum(0) - np.array(shares)[:, None]) ** 2).mean(0))
    return np.array([errors[:-1].mean(), errors[-1]])


def patients(seed, count):
    random = np.random.default_rng(seed)
    groups = np.repeat(np.arange(count), 1 + random.geometric(random.choice([0.15, 0.5]), count))
    classes = random.choice([2, 3, 6])
    usual = np.minimum(random.geometric(0.5, count), classes)[groups] - 1
    differs = random.random(len(groups)) < random.choice([0, 0.3])
    return groups, np.where(differs, random.integers(classes, size=len(groups)), usual)


@pytest.mark.parametrize("diseased", [[0, 1, 2, 3], [0, 2, 4], [0, 1, 2, 4, 5]])
@pytest.mark.parametrize("seed", range(2))
def test_ten_eyes_of_five_patients_in_three_folds(diseased, seed):
    groups, labels = np.arange(10) // 2, np.isin(np.arange(10), diseased).astype(int)
    codes = ours(groups, labels, folds=3, seed=seed)
    assert sorted(np.bincount(codes)) == [2, 4, 4]
    assert len(set(codes[diseased])) == min(3, len(set(groups[diseased])))


@pytest.mark.parametrize("seed", range(18))
def test_classes_and_sizes_are_as_even_as_scikit_learns(seed):
    groups, labels = patients(seed, [6, 9, 15, 30, 80, 400][seed % 6])
    folds = [2, 3, 5][seed // 6]
    found, mark = (
        unevenness(codes, labels, [1 / folds] * folds)
        for codes in (ours(groups, labels, folds=folds, seed=seed), theirs(groups, labels, folds))
    )
    assert (found <= mark + 1e-6).all()


@pytest.mark.parametrize("seed", range(6))
def test_unequal_shares_are_as_even_as_four_of_its_folds_against_one(seed):
    groups, labels = patients(seed, [12, 40, 200][seed % 3])
    found = unevenness(ours(groups, labels, split="a=0.2,b=0.8", seed=seed), labels, [0.2, 0.8])
    folds = theirs(groups, labels, 5)
    marks = [unevenness(folds != fold, labels, [0.2, 0.8]) for fold in range(5)]
    assert (found <= np.mean(marks, axis=0) + 1e-6).all()


@pytest.mark.parametrize("count", [3, 4, 7])
def test_no_split_is_empty_where_there_are_enough_groups(count):
    assert set(ours(*patients(count, count), split="a=0.98,b=0.01,c=0.01")) == {0, 1, 2}


def test_the_seed_decides_and_the_batches_do_not():
    groups, labels = patients(1, 40)
    codes = ours(groups, labels, folds=2)
    assert (codes == ours(groups, labels, 7, folds=2)).all()
    assert 0.1 < (codes == ours(groups, labels, folds=2, seed=1)).mean() < 0.9


@pytest.mark.parametrize("limit", ["_MAX_BUCKETS", "_MAX_COUNTS"])
def test_very_many_groups_are_dealt_out_in_buckets(monkeypatch, limit):
    monkeypatch.setattr(balancing, limit, 2000)
    groups, labels = patients(2, 10_000)
    options = SplitOptions(folds=3, stratify=True, group_by="g")
    splitter = fitted(groups, labels, options)
    assert len(pickle.dumps(splitter)) < 30_000
    assert splitter.resolved == fitted(groups, labels, options, batches=40).resolved
    assert (unevenness(ours(groups, labels, folds=3), labels, [1 / 3] * 3) < 0.001).all()
