import datetime as dt
import random
import struct
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest

from tests.readback import parse
from tfshard.core.base.errors import DataError
from tfshard.core.jobs.conversion import storable
from tfshard.core.records import _encoder
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.records.encoder import encode
from tfshard.core.records.storable import FLOAT64


def stored(data, **declared):
    inputs = Inputs(
        np.zeros(len(data), np.int32), Assignment.of(["train"] * len(data)), np.arange(len(data)) + 1
    )
    batch = storable(Batch.read(data, inputs).noting(declared=declared))
    framed = encode(batch.data)
    return [parse(bytes(framed.payload(at))) for at in range(len(framed))], batch


@pytest.mark.parametrize(
    ("kind", "value", "expected"),
    [
        (pa.bool_(), True, {"v": [1]}),
        (pa.uint32(), 2**32 - 1, {"v": [2**32 - 1]}),
        (pa.float16(), np.float16(0.5), {"v": [0.5]}),
        (pa.decimal128(5, 2), Decimal("12.25"), {"v": [12.25]}),
        (pa.decimal128(18, 0), Decimal(10**17 + 1), {"v": [10**17 + 1]}),
        (pa.date32(), dt.date(1969, 12, 30), {"v": [-2]}),
        (pa.date64(), dt.date(1970, 1, 3), {"v": [2]}),
        (
            pa.timestamp("s", "Asia/Tokyo"),
            dt.datetime(1970, 1, 1, 0, 0, 2, tzinfo=dt.UTC),
            {"v": [2_000_000]},
        ),
        (pa.timestamp("ns"), 5000, {"v": [5]}),
        (pa.time32("ms"), dt.time(0, 0, 1), {"v": [1_000_000]}),
        (pa.duration("ms"), dt.timedelta(seconds=-1), {"v": [-1_000_000]}),
        (pa.binary(2), b"ab", {"v": [b"ab"]}),
        (pa.string_view(), "é", {"v": ["é".encode()]}),
        (pa.dictionary(pa.int8(), pa.string()), "x", {"v": [b"x"]}),
        (pa.list_(pa.int8(), 2), [1, 2], {"v": [1, 2]}),
        (None, {"a": 1, "b": {"c": ["x"]}}, {"v/a": [1], "v/b/c": [b"x"]}),
        (None, [{"a": 1}, {"a": 2}], {"v/a": [1, 2]}),
        (pa.map_(pa.string(), pa.int32()), [("k", 1)], {"v/key": [b"k"], "v/value": [1]}),
        (None, [[[1, 2], []], [[3]]], {"v": [1, 2, 3], "v/lengths1": [2, 1], "v/lengths2": [2, 0, 1]}),
    ],
)
def test_each_type_has_one_mapping_and_a_null_is_no_feature(kind, value, expected):
    records, batch = stored(pa.table({"v": pa.array([value, None, value, None], kind)[1:]}))
    assert (records, batch.warnings) == ([{}, expected, {}], set())


def test_a_null_inside_a_list_is_left_out_and_its_place_is_kept():
    records, batch = stored(pa.table({"v": [[1, None, 3, None], [4], None, [None]]}))
    assert records == [{"v": [1, 3], "v/nulls": [1, 3]}, {"v": [4]}, {}, {"v": [], "v/nulls": [0]}]
    assert batch.repairs == {"nulls left out of lists": 3}


@pytest.mark.parametrize("value", [16777217.0, 1700000000.5, 41.89204214, 1234567.89, 1e300, 1e-60])
def test_a_double_that_float32_cannot_hold_gets_a_warning_and_can_be_kept(value):
    table = pa.table({"v": [0.1, None, value], "l": [[value, 0.1], [], None]})
    assert sum("--type v=float64" in line for line in stored(table)[1].warnings) == 1
    records, batch = stored(table, v=FLOAT64, l=FLOAT64)
    assert (records[2], records[0]["l"]) == (
        {"v": [struct.pack("<d", value)]},
        [struct.pack("<2d", value, 0.1)],
    )
    assert (batch.warnings, batch.declared["v"].dims, batch.declared["l"].dims) == (set(), (), (None,))


def test_digits_count_as_lost_only_when_float32_cannot_give_them_back():
    chance = random.Random(0)
    for _ in range(5000):
        digits = chance.randrange(1, 12)
        value = float(f"{chance.randrange(10 ** (digits - 1), 10**digits)}e{chance.randrange(-20, 12)}")
        narrow = float(np.float32(value))
        kept = narrow == value or any(float(f"{narrow:.{count}e}") == value for count in range(9))
        assert _encoder.loses_digits(np.array([value])) != kept, value


def test_what_an_int64_cannot_hold_is_rejected_or_warned_of():
    records, batch = stored(
        pa.table({"u": pa.array([1, 2**63], pa.uint64()), "t": pa.array([1001, 0], pa.timestamp("ns"))})
    )
    assert (records, [reject.number for reject in batch.rejects]) == ([{"u": [1], "t": [1]}], [2])
    assert "nanoseconds" in "".join(batch.warnings)


def test_records_that_hold_nothing_are_still_records():
    assert stored([{}, {"a": None}, {"b": []}])[0] == stored([{}, {}, {}])[0] == [{}, {}, {}]


def test_two_columns_cannot_share_a_feature():
    with pytest.raises(DataError, match='both be stored as "a/b"'):
        stored(pa.table({"a": [{"b": 1}], "a/b": [2]}))
