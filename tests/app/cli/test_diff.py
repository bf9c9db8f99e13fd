import json
import random

import pytest

import tfshard
from tests import foreign
from tests.pictures import save

RECORDS = [{"id": at, "x": at / 2, "label": at % 2} for at in range(50)]


@pytest.fixture
def against(tmp_path):
    """Compares RECORDS with others, by split."""

    def compare(key=None, ignore=(), **splits):
        foreign.write(tmp_path / "a/train.tfrecord", RECORDS)
        for name, records in splits.items():
            foreign.write(tmp_path / f"b/{name}.tfrecord", records, "gzip")
        return tfshard.diff(tmp_path / "a", tmp_path / "b", key=key, ignore=ignore)

    return compare


def outcomes(found):
    return {name: count for name, count in found["records"].items() if count}


def test_shards_order_and_compression_make_no_difference(cli, tmp_path):
    foreign.write(tmp_path / "a.tfrecord", [*RECORDS, *RECORDS[:3], {"x": float("nan")}])
    tfshard.reshard(tmp_path / "a.tfrecord", tmp_path / "b", shards=4, shuffle=True)
    outcome = cli("diff", tmp_path / "a.tfrecord", tmp_path / "b")
    assert (outcome.code, outcome.out) == (0, "The same: 54 records.\n")


def test_a_changed_record_is_named_with_its_feature(against, cli, tmp_path):
    found = against("id", train=[each | {"x": 9.0} if each["id"] == 7 else each for each in RECORDS])
    assert (outcomes(found), list(found["features"])) == ({"same": 49, "changed": 1}, ["x"])
    outcome = cli("diff", tmp_path / "a", tmp_path / "b", "--key", "id")
    assert outcome.code == 1
    assert "changed: 7, " in outcome.out
    assert "record 7: x" in outcome.out
    assert cli("diff", tmp_path / "a", tmp_path / "b", "--ignore", "x").code == 0


def test_values_that_two_records_swapped_are_seen(against):
    found = against(train=[RECORDS[0] | {"x": 0.5}, RECORDS[1] | {"x": 0.0}, *RECORDS[2:]])
    assert outcomes(found) == {"same": 48, "only_first": 2, "only_second": 2}


@pytest.mark.parametrize("seed", range(5))
def test_lost_repeated_and_moved_records_are_counted(against, seed):
    chance = random.Random(seed)
    order, lost, moved, more = chance.sample(RECORDS, 50), *(chance.randrange(1, 9) for _ in range(3))
    found = against(train=order[lost + moved :] + order[-more:], test=order[lost : lost + moved])
    assert outcomes(found) == {
        "same": 50 - lost - moved,
        "moved": moved,
        "only_first": lost,
        "only_second": more,
    }
    assert found["splits"]["test"] == [0, moved]


def test_features_of_one_side_or_another_type_are_named(against):
    found = against(train=[{"id": str(each["id"]), "x": each["x"], "new": 1} for each in RECORDS])
    types = {name: each["types"] for name, each in found["features"].items()}
    assert types == {"id": ["int64", "bytes"], "label": ["int64", None], "new": [None, "int64"]}


def test_classes_and_their_counts_are_compared_by_name(cli, tmp_path):
    save(tmp_path / "in", ["ant/1.png", "cat/2.png"])
    tfshard.convert(tmp_path / "in", tmp_path / "a")
    tfshard.reshard(tmp_path / "a", tmp_path / "b", drop_classes="ant")
    found = json.loads(cli("diff", tmp_path / "a", tmp_path / "b", "--json").out)
    assert found["classes"] == {"ant": [0, None], "cat": [1, 0]}
    assert found["class_counts"] == {"train": {"ant": [1, 0]}}
    assert outcomes(found) == {"changed": 1, "only_first": 1}


def test_records_that_are_no_examples_are_compared_as_bytes(tmp_path):
    first, second = (foreign.write(tmp_path / f"{n}.tfrecord", [b"some text", n.encode() * 9]) for n in "xy")
    assert outcomes(tfshard.diff(first, second)) == {"same": 1, "only_first": 1, "only_second": 1}


def test_damage_is_neither_sameness_nor_a_difference(cli, tmp_path):
    first, second = (foreign.write(tmp_path / f"{name}.tfrecord", RECORDS) for name in "ab")
    foreign.flip_byte(second, 500)
    outcome = cli("diff", first, second)
    assert (outcome.code, "b.tfrecord" in outcome.err) == (2, True)
