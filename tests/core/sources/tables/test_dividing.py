from collections import Counter

import pyarrow as pa
import pytest

from tfshard.core.base.errors import UsageError
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe

SHARES = "train=0.8,test=0.2"
ROWS = [(n, n % 97, "rare" if n % 20 == 0 else "usual") for n in range(2000)]


def text_of(rows):
    return "n,user,y\n" + "".join(",".join(map(str, row)) + "\n" for row in rows)


def split_by(result, name):
    return set(zip(result.column(name), result.splits, strict=True))


def test_a_row_keeps_its_split_when_rows_are_added_relabelled_or_widened(read, runs_of):
    before = read(text_of(ROWS), "t.csv", split=SHARES, label="y")
    assert Counter(before.splits)["test"] == pytest.approx(400, abs=60)
    runs_of(700)
    changed = [(5000, 0.5, "new"), *((n, user, "other") for n, user, _ in reversed(ROWS))]
    assert split_by(before, "n") < split_by(
        read(text_of(changed), "t.csv", split=SHARES, label="y", drop="user"), "n"
    )
    assert read(text_of(ROWS), "t.csv", split=SHARES, label="y", seed=1).splits != before.splits


def test_a_group_is_in_one_split_and_the_same_one_in_every_format(read):
    result = read(text_of(ROWS), "t.csv", split=SHARES, group_by="user")
    assert len(split_by(result, "user")) == 97 and set(result.splits) == {"train", "test"}
    table = pa.table({"who": pa.array([user for _, user, _ in ROWS], pa.int16()), "n": range(2000)})
    assert read(table, split=SHARES, group_by="who", drop="who").splits == result.splits


def test_stratified_splits_give_each_class_its_exact_share(read, runs_of):
    runs_of(700)
    result = read(text_of(ROWS), "t.csv", split=SHARES, label="y", stratify=True)
    assert Counter(zip(result.column("y"), result.splits, strict=True)) == {
        (0, "train"): 80, (0, "test"): 20, (1, "train"): 1520, (1, "test"): 380
    }  # fmt: skip
    grouped = read(text_of(ROWS), "t.csv", split=SHARES, label="y", stratify=True, group_by="user")
    assert len(split_by(grouped, "user")) == 97
    assert Counter(grouped.splits)["test"] == pytest.approx(400, abs=25)


def test_a_column_names_the_splits(read):
    result = read("n,part\n1,test\n2,\n3,train\n4,../x\n", "t.csv", split_column="part")
    assert (result.splits, result.rejects) == (["test", "train"], [(3, "no split"), (5, "no split")])


def test_files_name_the_splits_and_share_types_and_classes(read, tmp_path):
    (tmp_path / "train.csv").write_text("v,y\n1,dog\n")
    (tmp_path / "test.csv").write_text("v,y\n0.5,cat\n")
    result = read(tmp_path, label="y")
    assert (result.splits, result.column("v"), result.column("y")) == (["test", "train"], [0.5, 1.0], [0, 1])
    assert read({"a": tmp_path / "train.csv", "b": tmp_path / "test.csv"}).splits == ["a", "b"]
    with pytest.raises(UsageError, match="has only a"):
        read({"a": tmp_path / "train.csv"}, split=SHARES)


def test_a_class_that_no_sample_has_gets_its_id(read, runs_of):
    runs_of(300)
    result = read(text_of([*ROWS[:900], (0, 0, "odd"), (0, 0, ""), *ROWS[900:]]), "t.csv", label="y")
    assert result.info.classes == Classes(("odd", "rare", "usual"), (0, 1, 2))
    assert (result.column("y")[899:903], result.repairs["rows with no label"]) == ([2, 0, None, 1], 1)


def test_numbers_and_free_text_are_labels_that_keep_their_values(read):
    small, price = (read(f"n,y\n1,{value}\n2,2\n", "t.csv", label="y") for value in (10, 250000))
    assert (small.column("y"), small.info.open_classes, price.info.open_classes) == ([10, 2], True, False)
    answers = read(text_of((n, 0, f"answer {n}") for n in range(200)), "t.csv", label="y")
    assert (answers.column("y")[0], len(answers.info.classes)) == (b"answer 0", 0)


def test_the_classes_of_an_earlier_version_keep_their_ids(tmp_path):
    (tmp_path / "t.csv").write_text("n,y\n1,ant\n2,bee\n")
    recipe = Recipe(
        Recipe.of({"source": tmp_path}).sources,
        known_classes=Classes(("bee",), (0,)),
        source=Recipe.of({"label": "y"}).source,
    )
    assert open_source(recipe).info.classes.id_of == {"bee": 0, "ant": 1}


def test_rows_sorted_by_label_get_a_warning_unless_they_are_shuffled(read):
    ordered = text_of(sorted(ROWS, key=lambda row: row[2]))
    assert "--shuffle" in read(ordered, "t.csv", label="y").warnings
    assert (
        read(ordered, "t.csv", label="y", shuffle=True).warnings
        == read(text_of(ROWS), "t.csv", label="y").warnings
        == ""
    )
