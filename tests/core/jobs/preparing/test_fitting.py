import json
import random
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import tfshard
from tests.readback import dataset_bytes, manifest_of
from tfshard import DataError, UsageError

ALL = {
    "vocabulary": "city,tags",
    "lists": "tags=pipe",
    "standardize": "fare",
    "quantile_buckets": "miles=4",
    "impute": "fare=mean,seats=median,kind=mode",
}


def trips(count=900, seed=0):
    chance, lines = random.Random(seed), ["id,part,city,tags,fare,miles,seats,kind"]
    for number in range(count):
        part = chance.choice(["train", "train", "test"])
        cells = [
            f"c{int(chance.paretovariate(0.6))}" + "x" * (part == "test" and number % 5 == 0),
            "|".join(chance.sample("abcdefg", chance.randrange(4))),
            round(chance.gauss(1000 * (part == "test"), 3), 3),
            chance.randrange(1000),
            chance.randrange(1, 7),
            chance.choice("aab" if part == "train" else "b"),
        ]
        lines.append(
            ",".join([str(number), part, *("" if chance.random() < 0.1 else str(each) for each in cells)])
        )
    return "\n".join(lines) + "\n"


def frame(data):
    return pd.DataFrame([row for split in data.values() for row in split]).set_index("id").sort_index()


def test_fits_are_those_of_pandas_on_train_alone(convert, finely, tmp_path):
    data = convert(trips(), split_column="part", **ALL)
    raw, stored = pd.read_csv(tmp_path / "job0/rows.csv"), frame(data)
    train = raw[raw.part == "train"]
    cities = sorted(Counter(train.city.dropna()).items(), key=lambda pair: pair[::-1], reverse=True)
    assert data.vocabulary("city") == [city for city, _ in cities]
    ids = {city: at for at, (city, _) in enumerate(cities)}
    assert stored.city.tolist() == [ids.get(city, len(ids)) for city in raw.city]
    tags = data.vocabulary("tags")
    assert ["|".join(tags[at] for at in own) for own in stored.tags.dropna()] == raw.tags.dropna().tolist()
    filled = train.fare.fillna(train.fare.mean())
    np.testing.assert_allclose(
        stored.fare, (raw.fare.fillna(filled.mean()) - filled.mean()) / filled.std(ddof=0), 1e-6, 1e-7
    )
    assert stored.seats.tolist() == raw.seats.fillna(train.seats.median()).tolist()
    assert stored.kind.tolist() == raw.kind.fillna("a").tolist()
    edges = np.sort(train.miles.dropna())[[train.miles.count() * at // 4 for at in (1, 2, 3)]]
    assert stored.miles.dropna().tolist() == np.searchsorted(edges, raw.miles.dropna(), "right").tolist()
    assert data.vocabulary_sizes == {"city": len(ids) + 1, "tags": 8, "miles": 4}
    shares = json.loads(Path(data.path, "_meta/run.json").read_text())["unknown_values"]
    assert shares["city"] == pytest.approx(1 - raw.city.dropna().isin(ids).mean())


def test_a_vocabulary_is_a_file_that_tensorflows_table_reads_alike(convert, finely, tmp_path):
    data = convert(trips(), vocabulary="city", vocabulary_size=7, unknown_buckets=5)
    assert "vocabulary-city.txt" in manifest_of(data.path)["files"]
    lines = tf.lookup.TextFileInitializer(f"{data.path}/vocabulary-city.txt", tf.string, -2, tf.int64, -1)
    cities = pd.read_csv(tmp_path / "job0/rows.csv").city.fillna("")
    assert (
        frame(data).city.tolist()
        == tf.lookup.StaticVocabularyTable(lines, 5)[tf.constant(cities)].numpy().tolist()
    )
    assert data.vocabulary(name="city") == convert(trips(), vocabulary="city").vocabulary("city")[:7]


def test_rare_values_and_line_breaks(convert):
    values = ["a\nb", "a\\nb", "a\nb", "a\\nb", "a\\nb", "once", "", None]
    data = convert([{"v": each, "n": 1} for each in values], vocabulary="v", vocabulary_min_count=2)
    assert data.vocabulary("v") == ["a\\nb", "a\nb"]
    assert [row["v"] for row in data["train"]] == [1, 0, 1, 0, 0, 2, 2, 2]


@pytest.mark.slow
def test_the_bytes_depend_on_neither_workers_nor_runner(convert, finely, planned_by_workers):
    options = {"split": "train=0.8,test=0.2", "dedupe_by": "city,miles", **ALL}
    one, two, beam = (
        convert(trips(), **options, **more).path
        for more in ({"workers": 1}, {"workers": 3}, planned_by_workers)
    )
    assert dataset_bytes(one) == dataset_bytes(two) == dataset_bytes(beam)
    assert len({Path(each, "fitted.json").read_bytes() for each in (one, two, beam)}) == 1


def test_folds_are_fitted_together_and_the_summary_says_so(cli, tmp_path):
    (tmp_path / "rows.csv").write_text(trips(90))
    done = cli("convert", tmp_path / "rows.csv", tmp_path / "out", "--folds", 2, "--standardize", "miles")
    assert "fitted on the 90 records of fold0, fold1; so the fits have seen" in done.err


def doubled(row):
    return row | {"twice": row["x"] * 2} if row["x"] < 3 else None


def test_fits_see_what_where_and_the_steps_leave(convert):
    data = convert("x\n0\n1\n2\n3\n", steps=[doubled], where="x > 0", standardize="twice")
    assert [row["twice"] for row in data["train"]] == [-1, 1]
    assert data.preprocess({"x": 0}, steps=[doubled]) == {"x": 0, "twice": -3}


def test_a_late_wider_type_starts_the_fit_again(convert, finely, monkeypatch):
    monkeypatch.setattr(
        "tfshard.core.sources.tables.survey.sample_of",
        lambda format, inputs: [(inputs[0], next(format.runs(inputs[0].file)))],
    )
    assert convert("id\n" + "7\n" * 3000 + "x\n", vocabulary="id").vocabulary("id") == ["7", "x"]


def test_fitted_from_brings_the_column_options_along(convert):
    first = convert(trips(), log1p="miles", rename="city=town", **ALL)
    second = convert(trips(50, seed=1), fitted_from=first.path)
    raw = pd.read_csv(Path(second.path).parent / "rows.csv").to_dict("records")
    assert repr(list(second["train"])) == repr([first.preprocess(row) for row in raw])
    with pytest.raises(UsageError, match='"miles" was fitted under another --log1p'):
        convert(trips(50), fitted_from=first.path, log1p="id")
    with pytest.raises(UsageError, match="had another --standardize"):
        convert(trips(50), fitted_from=first.path, standardize="id")


def test_fits_survive_resharding_and_different_ones_are_not_merged(convert, tmp_path):
    first, other = (convert(trips(60, seed), vocabulary="city") for seed in (0, 1))
    again = tfshard.reshard(first.path, tmp_path / "again", shards=2, where="id < 30")
    assert (again.vocabulary_sizes, again.preprocess({"city": "c1"})["city"]) == (first.vocabulary_sizes, 0)
    with pytest.raises(DataError, match="different fits"):
        tfshard.reshard([first.path, other.path], tmp_path / "both")


def test_stored_records_can_be_fitted(convert):
    plain = convert(trips(60))
    options = {"vocabulary": "city", "standardize": "miles"}
    assert repr(list(convert(plain.path, **options)["train"])) == repr(
        list(convert(trips(60), **options)["train"])
    )


def test_nightly_keeps_its_fits_until_refit(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/1.csv").write_text("city,n\nOslo,1\nOslo,2\nRome,3\n")
    (recipe := tmp_path / "r.toml").write_text('source = "in"\noutput = "out"\nvocabulary = ["city"]\n')
    tfshard.nightly(recipe)
    (tmp_path / "in/2.csv").write_text("city,n\nRome,4\nRome,5\nRome,6\nLima,7\n")
    line = tfshard.nightly(recipe)
    assert (line["rebuilt"], line["unknown_values"]) == (False, {"city": 0.25})
    assert tfshard.open(tmp_path / "out").vocabulary("city") == ["Oslo", "Rome"]
    assert tfshard.nightly(recipe, refit=True)["reason"] == "the fits have changed"
    data = tfshard.open(tmp_path / "out")
    assert (data.vocabulary("city"), sorted(row["city"] for row in data["train"])) == (
        ["Rome", "Oslo", "Lima"],
        [0, 0, 0, 0, 1, 1, 2],
    )
    assert tfshard.nightly(recipe)["status"] == "unchanged"


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"vocabulary": "cty"}, "Did you mean city"),
        ({"vocabulary": "fare"}, "Use --quantile-buckets"),
        ({"standardize": "city"}, 'needs numbers, and "city" holds text'),
        ({"standardize": "miles", "quantile_buckets": "miles=3"}, "cannot both replace"),
        ({"vocabulary": "kind", "label": "kind"}, "is the label"),
        ({"vocabulary_size": 5}, "is for --vocabulary"),
        ({"standardize": "fare", "where": "fare IS NULL"}, "has no value in train"),
        ({"standardize": "fare", "split_column": "part", "where": "part = 'test'"}, "give --fitted-from"),
    ],
)
def test_what_cannot_be_fitted_is_refused(convert, options, said):
    with pytest.raises(tfshard.TfshardError, match=said):
        convert(trips(60), **options)


def test_infinity_has_no_mean_and_a_constant_column_becomes_zero(convert):
    with pytest.raises(DataError, match='"x" holds inf'):
        convert("x\n1\ninf\n", standardize="x")
    assert max(abs(row["x"]) for row in convert("x\n" + "0.1\n" * 7, standardize="x")["train"]) < 1e-15


@pytest.mark.parametrize(
    ("name", "content"), [("fitted.json", "[]"), ("vocabulary-city.txt", "c1\n"), ("columns.json", None)]
)
def test_a_damaged_file_is_named(convert, tmp_path, name, content):
    folder = Path(shutil.copytree(convert(trips(60), vocabulary="city").path, tmp_path / "copy"))
    (folder / name).write_text(content) if content else (folder / name).unlink()
    with pytest.raises(DataError, match=f"{name} is (damaged|missing)"):
        tfshard.open(folder).preprocess({"city": "c1"})
