import math
import random
import struct

import pyarrow as pa
import pytest

from tfshard.core.base.errors import UsageError
from tfshard.core.sources.tables.shaping import buckets

CLICKS = "y,I1,I2,I3,C1,C2\n1,3,,-2,007,ab\n0,,5,0,12,\n"


def fast_buckets(texts, count):
    import tensorflow as tf

    return tf.strings.to_hash_bucket_fast(texts, count).numpy().tolist()


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({"columns": "I1..I3"}, "I1 I2 I3"),
        ({"columns": "I3..C1", "label": "y"}, "C1 I3 y"),
        ({"drop": "C*,I2"}, "I1 I3 y"),
        ({"columns": "y,C1", "rename": "C1=site,y=clicked", "label": "clicked"}, "clicked site"),
    ],
)
def test_columns_are_chosen_by_name_range_and_pattern(read, options, names):
    assert sorted(set().union(*read(CLICKS, "t.csv", **options).records)) == names.split()


def test_a_click_log_comes_out_ready_to_train_on(read):
    result = read(CLICKS, "t.csv", fill=["I1..I3=0", "C2="], log1p="I*", hash_buckets="C1,C2=1000")
    assert result.column("I1") == pytest.approx([math.log(4), 0])
    assert result.column("I3") == pytest.approx([-math.log(3), 0])
    assert result.column("C1") + result.column("C2") == fast_buckets(["007", "12", "ab", ""], 1000)
    assert result.warnings == ""


def test_a_missing_value_stays_missing_unless_it_is_filled(read):
    result = read(CLICKS, "t.csv", log1p="I1", hash_buckets="C2=10", fill="I2=0.5")
    assert (result.column("I1")[1], result.column("C2")[1], result.column("I2")) == (None, None, [0.5, 5.0])
    assert read("a,b\n1,\n", "t.csv", fill="b=-1").column("b") == [-1]


@pytest.mark.parametrize("count", [1, 1000, 2**31 + 11, 2**63 - 1])
def test_buckets_equal_tensorflows_at_every_length(count):
    chance = random.Random(count)
    texts = [chance.randbytes(size) for size in [*range(300), 1000, 4097]]
    assert buckets(pa.array([b"before", *texts])[1:], count).to_pylist() == fast_buckets(texts, count)


def test_integers_are_hashed_as_their_digits_in_every_format(read):
    expected = fast_buckets(["12", "-3"], 99)
    assert read(pa.table({"v": [12, -3]}), hash_buckets="v=99").column("v") == expected
    assert read('{"v": 12}\n{"v": -3}\n', "t.jsonl", hash_buckets="v=99").column("v") == expected


def test_cells_are_split_into_typed_lists(read):
    text = 'ids,tags,v,py\n1|2,a b,"[0.5, 1]","[\'x\', \'y\']"\n3,c,[],[]\n,,,["z"]\n'
    result = read(
        text, "t.csv", lists={"ids": "pipe", "tags": "space", "v": ",", "py": ","}, hash_buckets="tags=50"
    )
    assert (result.lists("ids"), result.lists("v")) == ([[1, 2], [3], None], [[0.5, 1.0], [], None])
    assert result.lists("tags") == [fast_buckets(["a", "b"], 50), fast_buckets(["c"], 50), None]
    assert result.lists("py") == [[b"x", b"y"], [], [b"z"]]
    assert read("n,v\n1,1||3\n", "t.csv", lists="v=|", fill="v=0").lists("v") == [[1, 0, 3]]


@pytest.mark.parametrize(
    ("kind", "cell", "stored", "unfit"),
    [
        ("int", "007", 7, "1.5"),
        ("float", "16777217", 16777216.0, "1e300"),
        ("float64", "1700000000.123", struct.pack("<d", 1700000000.123), "x"),
        ("bool", "1", 1, "2"),
        ("date", "1970-01-11", 10, "01/02/2024"),
        ("timestamp", "1970-01-01T01:00:01.5+01:00", 1_500_000, "noon"),
        ("timestamp", "1970-01-01 00:00:02", 2_000_000, "2024-13-01"),
    ],
)
def test_each_declared_type_has_one_mapping_and_rejects_what_does_not_fit(read, kind, cell, stored, unfit):
    sound = read(f"n,v\n1,{cell}\n2,\n", "t.csv", type={"v": kind})
    assert (sound.column("v"), sound.warnings) == ([stored, None], "")
    mixed = read(f"n,v\n1,{cell}\n2,{unfit}\n", "t.csv", type={"v": kind})
    assert (mixed.column("v"), mixed.rejects) == ([stored], [(3, "a value of the wrong type")])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "c1"}, 'names "c1", which is no column. Did you mean C1?'),
        ({"drop": "I1..I9"}, '--drop names "I9"'),
        ({"label": "why"}, '--label names "why"'),
        ({"drop": "*"}, "leave no column"),
        ({"drop": "y", "label": "y"}, "which is the label"),
        ({"rename": "I1=I2"}, 'two columns are called "I2"'),
        ({"log1p": "C2"}, "--log1p needs numbers"),
        ({"fill": "I1=many"}, "not an integer"),
        ({"type": "I1=long"}, "the kinds are int, float"),
        ({"stratify": True, "folds": 2}, "--label"),
    ],
)
def test_an_option_that_does_not_fit_the_columns_is_refused_before_any_work(read, options, message):
    with pytest.raises(UsageError) as error:
        read(CLICKS, "t.csv", **options)
    assert message in str(error.value)
