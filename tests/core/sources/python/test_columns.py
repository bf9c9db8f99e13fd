import numpy as np
import pandas as pd
import pytest

import tfshard
from tfshard.core.base.errors import UsageError
from tfshard.core.jobs.recipe import locations

IMAGES = np.random.default_rng(0).integers(0, 255, (20, 8, 8, 3), np.uint8)


def as_dicts(columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@pytest.mark.parametrize(
    "columns",
    [
        {
            "x": np.arange(900, dtype=">f4").reshape(3, 300).T,
            "y": np.arange(300),
            "w": np.array(["a", "bc"] * 150),
        },
        {"text": ["a.txt", "b"] * 50, "tokens": [[1, 2], [3]] * 50},
        {"image": IMAGES, "label": np.arange(20) % 2},
        {"image": IMAGES, "mask": IMAGES[..., 0] % 2},
    ],
    ids=["arrays", "lists", "labels", "masks"],
)
def test_columns_give_the_records_of_their_rows(columns, converted):
    assert converted({"train": columns}, split="train=0.5,test=0.5") == converted(
        {"train": as_dicts(columns)}, split="train=0.5,test=0.5"
    )


def test_a_masked_value_is_missing(converted):
    found = converted({"x": np.ma.array([1, 2], mask=[True, False]), "s": pd.Series(["a", None])})
    assert found["records"]["train"] == [{"x": None, "s": "a"}, {"x": 2, "s": None}]


@pytest.mark.parametrize(
    "part",
    [
        IMAGES,
        (IMAGES, np.arange(20)),
        list(IMAGES),
        [{"a": 1}],
        pd.Series([1]),
        pd.DataFrame({"a": [1]}),
        ["a"],
    ],
)
def test_a_mapping_of_sources_still_names_splits(part):
    assert [each.split for each in locations({"day": part, "night": part})] == ["day", "night"]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"x": np.zeros(3), "y": np.zeros(2)}, 'the column "x" has 3 rows, and "y" has 2'),
        ({"x": np.zeros(3), "y": "abc"}, 'the column "y" is a str'),
        ({"train": np.zeros((3, 2)), "test": np.zeros((3, 2))}, "Name the columns of each split"),
    ],
)
def test_what_is_neither_columns_nor_splits_is_refused(source, message):
    with pytest.raises(UsageError, match=message):
        tfshard.convert(source, "out")
