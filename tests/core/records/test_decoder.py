"""The kernels against protobuf."""

import random

import numpy as np
import pyarrow as pa
import pytest
import tensorflow as tf
from google.protobuf.message import DecodeError

from tests.foreign import example
from tests.golden.sources import field, with_checksum
from tfshard.core.reading.parsing import to_arrow
from tfshard.core.records.decoder import decode, hash_records, splice
from tfshard.core.records.framing import Framed

NAMES = ("", "a", "ab", "b", "image/é", "z" * 200)


def framed(payloads):
    return Framed.parse(
        b"".join(with_checksum(len(each).to_bytes(8, "little")) + with_checksum(each) for each in payloads)
    )


def some_record(chance):
    def values(name):
        count = chance.choice([0, 1, 1, 3, 40])
        if NAMES.index(name) % 3 == 0:
            return [chance.choice([0, 1, -1, 127, 128, 2**63 - 1, -(2**63)]) for _ in range(count)]
        if NAMES.index(name) % 3 == 1:
            return np.array([chance.uniform(-9, 9) for _ in range(count)], np.float32)
        return [chance.randbytes(chance.choice([0, 1, 200])) for _ in range(count)] or None

    return {name: values(name) for name in chance.sample(NAMES, chance.randrange(len(NAMES) + 1))}


def by_protobuf(payload):
    features = tf.train.Example.FromString(bytes(payload)).features.feature
    kinds = {name: each.WhichOneof("kind") for name, each in features.items()}
    return {name: list(getattr(features[name], kind).value) for name, kind in kinds.items() if kind}


def check_against_protobuf(records):
    """What the kernel takes on, it must read as protobuf does."""
    if (columns := decode(records)) is None:
        return False
    for column in columns.values():
        column.validate(full=True)
    for at in range(len(records)):
        row = {name: column[at].as_py() for name, column in columns.items() if column[at].is_valid}
        assert repr(row) == repr(dict(sorted(by_protobuf(records.payload(at)).items())))
    return True


@pytest.mark.parametrize("seed", range(30))
def test_random_examples_decode_as_protobuf_parses_them(seed):
    chance = random.Random(seed)
    records = framed(example(some_record(chance)) for _ in range(chance.choice([1, 9, 20])))
    assert check_against_protobuf(records)
    some = chance.sample(NAMES, 2)
    assert decode(records, some) == {name: each for name, each in decode(records).items() if name in some}


def test_a_damaged_example_is_left_to_protobuf_or_read_as_it_would_be():
    chance, taken = random.Random(0), 0
    for _ in range(1500):
        payload = bytearray(example(some_record(chance) | {"b": [1, 300]}))[:120]
        payload[chance.randrange(len(payload))] = chance.choice([0, 8, 10, 13, 18, 26, 128, 255])
        taken += check_against_protobuf(framed([bytes(payload)]))
    assert taken > 50


def test_numbers_that_are_not_packed_are_read():
    entries = [(b"f", field(2, b"\x0d\0\0\xc0\x3f" * 2)), (b"i", field(3, b"\x08\x05\x0a\x02\x06\x07"))]
    records = framed([field(1, b"".join(field(1, field(1, k) + field(2, v)) for k, v in entries))])
    assert check_against_protobuf(records)
    assert to_arrow(records).to_pylist() == [{"f": [1.5, 1.5], "i": [5, 6, 7]}]


@pytest.mark.parametrize("seed", range(10))
def test_records_have_one_hash_exactly_if_they_have_the_same_values(seed):
    chance = random.Random(seed)
    payloads = [example(some_record(chance)) for _ in range(40)]
    values = [by_protobuf(each) for each in payloads]
    # Examples that are joined make one, with the features in that order.
    kinds = {name: [np.int64, np.float32, object][NAMES.index(name) % 3] for name in NAMES}
    backwards = [
        b"".join(example({name: np.array(each[name], kinds[name])}) for name in sorted(each, reverse=True))
        for each in values
    ]
    found, values = hash_records(framed(payloads + backwards)), values * 2
    assert len(
        set(zip(found.records.tolist(), map(repr, map(sorted, map(dict.items, values))), strict=True))
    ) == len(set(found.records.tolist()))
    assert found.records[:40].tolist() == found.records[40:].tolist()
    assert sum(total for _, total in found.features.values()) % 2**64 == int(found.records.sum())


def test_a_feature_that_comes_twice_has_its_last_value():
    assert to_arrow(framed([example({"a": 1}) + example({"a": 2})])).to_pylist() == [{"a": [2]}]


@pytest.mark.parametrize("seed", range(30))
def test_splicing_changes_the_named_features_and_no_others(seed):
    chance = random.Random(seed)
    old = [example(some_record(chance), {"steps": [[1], [2, 3]]} if seed % 3 else None) for _ in range(5)]
    replaced, dropped = NAMES[seed % 4 :][:2], NAMES[-1:]
    rows = chance.choices(range(5), k=7)
    new = [example({name: [at] for name in chance.sample(replaced, at % 3)}) for at in range(7)]
    made = Framed.parse(splice(framed(old), np.array(rows), framed(new), replaced, dropped).bytes)
    for at, row in enumerate(rows):
        kept = {
            n: v for n, v in by_protobuf(old[row]).items() if n not in dropped and not (n in replaced and v)
        }
        assert by_protobuf(made.payload(at)) == kept | by_protobuf(new[at])
        before, after = (tf.train.SequenceExample.FromString(bytes(p)) for p in (old[row], made.payload(at)))
        assert before.feature_lists == after.feature_lists


def test_what_is_no_example_is_not_spliced():
    with pytest.raises(DecodeError):
        by_protobuf(b"plain text")
    assert splice(framed([b"plain text"]), np.zeros(1), framed([example({"a": 1})]), ["a"]) is None
    assert decode(framed([example({"a": None})]))["a"].type == pa.null()
