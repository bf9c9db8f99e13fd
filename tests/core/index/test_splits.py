from collections import Counter

import numpy as np
import pytest

from tfshard import UsageError
from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.splits import SplitOptions, Splitter
from tfshard.core.records.batch import Assignment


def splits_of(keys, named=None, **options):
    named = named or Assignment.of(["train"] * len(keys))
    found = Splitter(SplitOptions(**options))(named, hash_texts(map(str, keys)))
    return [found[at] for at in range(len(keys))]


def test_shares_are_met_whatever_the_order_typed():
    found = splits_of(range(20_000), split="train=0.7,val=0.2,test=0.1")
    assert dict(Counter(found)) == pytest.approx({"train": 14_000, "val": 4000, "test": 2000}, rel=0.05)
    assert found == splits_of(range(20_000), split="test=0.1,train=0.7,val=0.2")
    assert found != splits_of(range(20_000), split="train=0.7,val=0.2,test=0.1", seed=1)


def test_a_keys_split_is_the_same_in_every_version():
    assert "".join(splits_of(range(24), split="a=0.5,b=0.5")) == "aaaaabbaabbabbbbbbabbabb"


@pytest.mark.parametrize("seed", range(10))
def test_a_key_keeps_its_split_among_any_others(seed):
    everything = splits_of(range(500), folds=3, seed=seed)
    some = np.random.default_rng(seed).integers(500, size=60)
    assert splits_of(some, folds=3, seed=seed) == [everything[key] for key in some]


def test_only_train_is_divided():
    found = splits_of(range(100), Assignment.of(["train", "test"] * 50), split="train=0.5,val=0.5")
    assert (set(found[::2]), set(found[1::2])) == ({"train", "val"}, {"test"})


@pytest.mark.parametrize(
    "options",
    [{"split": "a=0.5,b=0.6"}, {"split": "a=0.5,a=0.5"}, {"split": "../a=1"}, {"split": "a=1.5,b=-0.5"}, {"folds": 1},
     {"split": "a=nan"}, {"stratify": True}, {"key": "a", "group_by": "b"}, {"folds": 2, "split": "a=1"}],
)  # fmt: skip
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(UsageError):
        SplitOptions(**options)
