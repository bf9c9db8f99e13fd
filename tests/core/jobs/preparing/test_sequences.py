import random
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf

from tests.readback import dataset_bytes, manifest_of, payloads_of
from tfshard import UsageError


def events(seed, count=700):
    chance = random.Random(seed)
    rows = [(f"u{int(chance.paretovariate(0.5)) % 90}", item, chance.randrange(300)) for item in range(count)]
    histories = {}
    for user, item, _ in sorted(rows, key=lambda row: row[2]):
        histories.setdefault(user, []).append(item)
    return "user,item,time\n" + "".join(f"{user},{item},{time}\n" for user, item, time in rows), histories


def by_user(split):
    found = {row["user"]: row["item"].tolist() for row in split}
    assert len(found) == len(split)
    return found


@pytest.mark.parametrize("seed", range(3))
def test_the_last_rows_are_held_out_and_the_latest_are_kept(convert, finely, seed):
    text, histories = events(seed)
    data = convert(
        text,
        sequences_by="user",
        order_by="time",
        drop="time",
        max_sequence_length=5,
        leave_last_out="validation,test",
    )
    long = {user: own for user, own in histories.items() if len(own) > 2}
    assert by_user(data["train"]) == histories | {user: own[:-2][-5:] for user, own in long.items()}
    assert by_user(data["validation"]) == {user: own[:-1][-5:] for user, own in long.items()}
    assert by_user(data["test"]) == {user: own[-5:] for user, own in long.items()}
    lost = sum(max(len(own) - 7, 0) for own in histories.values())
    assert (data.inputs.converted, data.inputs.filtered, set(data.features)) == (
        700 - lost,
        lost,
        {"user", "item"},
    )


def test_shares_divide_the_users_alike_on_any_runner(convert, finely, planned_by_workers):
    text, histories = events(0)
    options = {"sequences_by": "user", "order_by": "time", "split": "train=0.7,test=0.3"}
    data = convert(text, **options)
    assert by_user(data["train+test"]) == histories
    assert dataset_bytes(convert(text, **options, **planned_by_workers).path) == dataset_bytes(data.path)


def test_held_out_rows_are_not_fitted(convert):
    data = convert(
        "user,item\nu,a\nu,b\nu,b\nu,z\n", sequences_by="user", leave_last_out="test", vocabulary="item"
    )
    assert (data.vocabulary("item"), data["test"][0]["item"].tolist()) == (["b", "a"], [1, 0, 0, 2])
    assert data.features["item"].shape == (None,)
    layer = data.serving_layer()
    assert layer({"item": tf.constant([["a", "z"]])})["item"].numpy().tolist() == [[1, 2]]
    assert data.preprocess({"user": "u", "item": ["a", "z"]})["item"].tolist() == [1, 2]


def test_a_row_with_no_user_or_no_time_is_rejected(convert):
    data = convert(
        "user,n,day\nu,1,2024-02-01\n,2,2024-01-01\nu,3,01/02/2024\nu,4,2024-01-09\n",
        sequences_by="user",
        order_by="day",
        max_rejected=2,
    )
    assert (data["train"][0]["n"].tolist(), manifest_of(data.path)["rejects"]) == (
        [4, 1],
        {"no sequence": 1, "no time": 1},
    )


def test_sequence_examples_are_what_protobuf_writes(convert, cli):
    rows = [
        {"user": "u", "n": -1, "x": 0.5, "word": "é" * 200, "tags": [1, 300]},
        {"user": "u", "n": 2**62, "x": None, "word": "", "tags": []},
    ]
    data = convert(rows, sequences_by="user", layout="sequence")
    wanted = tf.train.SequenceExample()
    wanted.context.feature["user"].bytes_list.value.append(b"u")
    for name, kind in {
        "n": "int64_list",
        "x": "float_list",
        "word": "bytes_list",
        "tags": "int64_list",
    }.items():
        for value in (row[name] for row in rows):
            values = (
                value
                if isinstance(value, list)
                else []
                if value is None
                else [value.encode() if name == "word" else value]
            )
            step = getattr(wanted.feature_lists.feature_list[name].feature.add(), kind)
            step.SetInParent()
            step.value.extend(values)
    assert [tf.train.SequenceExample.FromString(each) for each in payloads_of(data.path)] == [wanted]
    (batch,) = data["train"].load(1)
    np.testing.assert_array_equal(batch["n"], [[-1, 2**62]])
    np.testing.assert_array_equal(batch["tags"], [[[1, 300], [0, 0]]])
    assert cli("verify", data.path).code == 0


def test_time_is_split_by_shares_in_the_order_given(convert, finely, planned_by_workers):
    times = random.Random(0).sample(range(10**9, 2 * 10**9), 1000)
    text = "id,time\n" + "".join(f"{at},{time}\n" for at, time in enumerate(times))
    options = {"split_by_time": "time", "split": "validation=0.2,test=0.1,train=0.7", "drop": "time"}
    data = convert(text, **options)
    ordered = [
        time
        for name in ("train", "validation", "test")
        for time in sorted(times[row["id"]] for row in data[name])
    ]
    assert (ordered, len(data["train"]), len(data["test"])) == (sorted(times), 700, 100)
    assert dataset_bytes(convert(text, **options, **planned_by_workers).path) == dataset_bytes(data.path)


@pytest.mark.parametrize(
    "cells",
    [
        ["2023-12-31", "2024-01-01", "2024-07-01"],
        ["2024-01-01T00:59:59+01:00", "2024-01-01 00:00:00", "2024-07-01T00:00:00Z"],
        [1704067199, 1704067200, 1719792000],
        [1704067199999, 1704067200000, 1719792000000],
    ],
)
def test_time_is_split_at_dates(convert, cells):
    text = "id,time\n" + "".join(f"{at},{cell}\n" for at, cell in enumerate(cells)) + "9,\n"
    data = convert(text, split_by_time="time", split_at="test=2024-07-01,validation=2024-01-01")
    assert {name: [row["id"] for row in split] for name, split in data.items()} == {
        "train": [0],
        "validation": [1],
        "test": [2],
    }
    assert "no time" in Path(data.path, "_meta/rejected.jsonl").read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"split_by_time": "day"}, "needs either shares"),
        ({"split_by_time": "day", "split_at": "test=2024-01-01"}, "does not look like a time since 1970"),
        ({"split_by_time": "day", "split_at": "test=soon"}, "neither a number nor a date"),
        ({"split_by_time": "day", "folds": 2}, "both decide the split"),
        ({"sequences_by": "user", "hash_buckets": "user=2"}, "would mix up"),
        ({"order_by": "day"}, "is for --sequences-by"),
    ],
)
def test_what_has_no_clear_meaning_is_refused(convert, options, said):
    with pytest.raises(UsageError, match=said):
        convert("user,day\nu,20240101\n", **options)
