"""`preprocess` and the serving layer give what is stored."""

import csv
import io
import random
from datetime import date
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tfshard import DataError, UsageError

FOR_NUMBERS = [{}, {"standardize": "{}"}, {"quantile_buckets": "{}=5"}]
FOR_TEXT = [{}, {"vocabulary": "{}"}, {"hash_buckets": "{}=11"}]


def random_job(seed):
    """Rows of text as a CSV has them, and options for each column."""
    chance = random.Random(seed)
    makers = {
        "count": lambda: str(chance.randrange(-5, 40)),
        "price": lambda: chance.choice([repr(chance.gauss(9, 4)), "2.5", "NA"]),
        "code": lambda: str(chance.randrange(9)),
        "city": lambda: chance.choice(["Oslo", "Rome", " Rome", "São Paulo", "007", "?"]),
        "tags": lambda: "|".join(chance.sample(["a", "b", " c", "d"], chance.randrange(1, 4))),
        "paid": lambda: chance.choice(["true", "False"]),
    }
    rows = [
        {"id": str(n)} | {name: "" if chance.random() < 0.15 else make() for name, make in makers.items()}
        for n in range(60)
    ]
    options = {"lists": ["tags=pipe"], "missing": ["?"], "rename": ["city=town"]}
    for name in makers:
        numeric = name in ("count", "price", "paid")
        chosen = [chance.choice(FOR_NUMBERS if numeric else FOR_TEXT[name == "tags" :])]
        ways = ["mode", "mean", "median"] if numeric else ["mode"]
        chosen.append(
            chance.choice([{}, {"fill": "{}=1"}, {"impute": "{}=" + chance.choice(ways)}])
            if name != "paid"
            else {}
        )
        chosen += [{"log1p": "{}"}] * (numeric and chance.random() < 0.4)
        for key, value in (pair for each in chosen for pair in each.items()):
            options.setdefault(key, []).append(value.format(name))
    options |= {"unknown_buckets": 3, "vocabulary_size": 3} if "vocabulary" in options else {}
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return rows, text.getvalue(), options


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(at, marks=pytest.mark.exhaustive) for at in range(6, 16))]
)
def test_both_replay_every_column_option(convert, seed):
    rows, text, options = random_job(seed)
    data = convert(text, **options)
    assert repr([data.preprocess(row) for row in rows]) == repr(list(data["train"]))
    served = data.serving_layer()({name: tf.constant([row[name] for row in rows]) for name in rows[0]})
    (loaded,) = data["train"].load(len(rows))
    assert served.keys() == loaded.keys()
    for name, values in loaded.items():
        assert served[name].dtype == values.dtype, name
        np.testing.assert_array_equal(served[name], values, err_msg=f"{name} under {options}")


def test_an_exported_model_takes_raw_rows(convert, tmp_path):
    text = "user,fare,y\n7,1.5,0\n7,,1\n8,16777217.5,0\n"
    data = convert(text, vocabulary="user", standardize="fare", impute="fare=median", label="y")
    layer = data.serving_layer()
    raw = layer.inputs("user", "fare")
    model = keras.Model(raw, layer(raw))
    model.export(tmp_path / "saved", verbose=False)
    model.save(tmp_path / "model.keras")
    rows = {"user": tf.constant(["7", "8", "9"]), "fare": tf.constant([1.5, np.nan, 16777217.5], tf.float64)}
    for again in (
        tf.saved_model.load(tmp_path / "saved").serve,
        keras.saving.load_model(tmp_path / "model.keras"),
    ):
        assert again(rows)["user"].numpy().tolist() == [0, 1, 2]
        assert again(rows)["fare"].numpy().tolist() == [row["fare"] for row in data["train"]]
    assert layer({"user": tf.constant(["x", "8"])})["user"].numpy().tolist() == [2, 1]
    assert data.preprocess({"user": "x"})["user"] == 2
    assert layer({"user": np.array([8, 7])})["user"].numpy().tolist() == [1, 0]


def test_typed_values_labels_and_nested_fields(convert):
    rows = [
        {"day": date(2024, 1, n), "who": {"age": 20 + n}, "kind": "ab"[n % 2], "big": 2**62 + n}
        for n in (1, 2, 3)
    ]
    data = convert(rows, label="kind", standardize="who/age,day")
    assert [data.preprocess(row) for row in rows] == list(data["train"])
    assert "kind" not in data.preprocess({"day": "2024-01-02"})
    with pytest.raises(DataError, match='"big": "many" is not an integer'):
        data.preprocess({"big": "many"})
    with pytest.raises(UsageError, match="none of the dataset's columns"):
        data.preprocess({"Day": 1})


def test_a_dataset_with_no_description_of_its_columns_is_replayed_from_its_recipe(convert):
    data = convert(
        "C1,C2,n,x\na,b,,5\n", hash_buckets="C1..C2=99", drop="C2", fill="n=3", log1p="n", rename="x=y"
    )
    manifest = Path(data.path, "manifest.json")
    manifest.write_text(manifest.read_text().replace('  "columns.json",\n', ""))
    assert "columns.json" not in manifest.read_text()
    assert tfshard.open(data.path).preprocess({"C1": "a", "x": "5"}) == data["train"][0]


def test_supervised_passes_the_text_that_columns_names(convert):
    ((inputs, labels),) = convert("text,y\ngood,1\nbad,0\n", label="y")["train"].load(
        2, supervised=True, columns=["text"]
    )
    assert (inputs.numpy().tolist(), labels.numpy().tolist()) == ([b"good", b"bad"], [1, 0])
