import io
import tracemalloc
import zlib
from collections import Counter

import numpy as np
import pytest

from tfshard.core.base.errors import DataError
from tfshard.core.dataset import ledger
from tfshard.core.dataset.index import BlockIndex


def ids_in(packed, records):
    return ledger.IdReader(io.BytesIO(packed), records, "its-path").read(0, records)


@pytest.mark.parametrize("seed", range(20))
def test_ids_come_back_as_they_were_packed_whole_or_in_parts(seed, monkeypatch):
    monkeypatch.setattr(ledger, "_AT_ONCE", 3)
    random = np.random.default_rng(seed)
    ids = np.repeat(random.choice(np.array([0, 7, 2**64 - 1], np.uint64), seed), random.integers(0, 9, seed))
    packed = b"".join(ledger.pack_ids(np.array_split(ids, 3)))
    assert np.array_equal(ids_in(packed, len(ids)), ids)
    reader = ledger.IdReader(io.BytesIO(packed), len(ids), "path")
    for start, stop in np.sort(random.integers(len(ids) + 1, size=8)).reshape(4, 2).tolist():
        assert np.array_equal(reader.read(start, stop), ids[start:stop])


@pytest.mark.parametrize("listed", [4, 6])
def test_a_ledger_of_another_length_is_refused(listed):
    with pytest.raises(DataError, match=f"lists {listed} records, and its shard has 5"):
        ids_in(b"".join(ledger.pack_ids([np.zeros(listed, np.uint64)])), 5)


@pytest.mark.parametrize("seed", range(10))
def test_accounts_are_summed_by_id(seed, tmp_path):
    random = np.random.default_rng(seed)
    accounts = np.zeros(seed * 5, ledger.ACCOUNT)
    accounts["id"] = accounts["key"] = random.integers(6, size=len(accounts))
    accounts["converted"] = random.integers(1, 99, len(accounts))
    expected = Counter()
    for account in accounts:
        expected[int(account["id"])] += int(account["converted"])
    path = tmp_path / "inputs.ledger"
    ledger.write_accounts(str(path), np.array_split(accounts, 3), None)
    found = np.concatenate(list(ledger.read_accounts(io.BytesIO(path.read_bytes()), "path")))
    assert np.array_equal(found, ledger.unpack_accounts(path.read_bytes(), "path"))
    assert found[["id", "converted"]].tolist() == sorted(expected.items())


def test_accounts_are_read_in_parts_and_refused_if_cut_or_padded(tmp_path, monkeypatch):
    monkeypatch.setattr(ledger, "_AT_ONCE", 2)
    accounts, path = np.zeros(7, ledger.ACCOUNT), tmp_path / "inputs.ledger"
    accounts["id"] = range(7)
    packed = ledger.pack_accounts(accounts)
    path.write_bytes(packed)
    assert [len(part) for part in ledger.read_accounts(io.BytesIO(path.read_bytes()), "path")][:4] == [
        2,
        2,
        2,
        1,
    ]
    for damaged in [*(packed[:length] for length in range(len(packed))), packed + b"0"]:
        path.write_bytes(damaged)
        with pytest.raises(DataError, match="is not a whole ledger"):
            list(ledger.read_accounts(io.BytesIO(path.read_bytes()), "path"))


def test_a_ledger_that_is_cut_anywhere_is_refused():
    packed = b"".join(ledger.pack_ids([np.arange(5, dtype=np.uint64)]))
    for length in range(len(packed)):
        with pytest.raises(DataError, match="its-path is not a whole ledger"):
            ids_in(packed[:length], 5)


def test_an_index_finds_the_block_of_each_record():
    index = BlockIndex.from_bytes(
        BlockIndex.of([(10, 20, 2, 0), (30, 40, 1, 0), (5, 6, 3, 0)]).to_bytes(), "path"
    )
    assert [index.block_of(record) for record in range(6)] == [0, 0, 1, 2, 2, 2]
    assert index.byte_starts.tolist() == [0, 10, 40, 45]


@pytest.mark.parametrize(
    "entries", [(b"\xff", 12), (b"\0", 120_000_000)], ids=["billions of records", "empty runs"]
)
def test_a_ledger_takes_no_more_memory_than_its_shard_justifies(entries):
    packed = zlib.compress(entries[0] * entries[1])
    tracemalloc.start()
    with pytest.raises(DataError, match="its-path"):
        ids_in(b"tfsled1\n" + packed, 5)
    with pytest.raises(DataError, match="its-path"):
        ledger.unpack_accounts(b"tfsacc1\n" + packed, "its-path")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 30_000_000
