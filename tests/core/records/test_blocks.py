import gzip
import itertools
import random
import typing
import zlib

import numpy as np
import pyarrow as pa
import pytest

from tests.readback import payloads_in
from tfshard.core.base.errors import DataError
from tfshard.core.records._deflate import deflate_rows
from tfshard.core.records.blocks import Codec, Level, read_header
from tfshard.core.records.encoder import encode
from tfshard.core.records.framing import Framed, crc32c, crc32c_joined, scan


def table_rows(seed, rows=1500):
    """Short features of every kind, from constant to unique, with now and then a long one."""
    chance = np.random.default_rng(seed)
    columns = {"long": pa.array([b"ab" * 200] * rows, mask=chance.random(rows) < 0.99)}
    for column in range(chance.integers(4, 60)):
        numbers = chance.integers(0, 2 ** chance.integers(0, 40), rows, endpoint=True)
        values = [numbers, numbers.astype(np.float32), numbers.astype(str)][column % 3]
        columns["c" * chance.integers(1, 5) + str(column)] = pa.array(
            values, mask=chance.random(rows) < chance.random() / 2
        )
    return encode(pa.table(columns))


@pytest.mark.parametrize("seed", range(15))
def test_zlib_inflates_deflated_rows_to_the_same_bytes_also_when_they_are_no_records(seed):
    raw, chance = bytearray(table_rows(seed).bytes), random.Random(seed)
    assert zlib.decompress(deflate_rows(raw), -15) == raw
    for _ in range(20):
        raw[chance.randrange(len(raw))] = chance.randrange(256)
        part = raw[: chance.randrange(len(raw))]
        assert (packed := deflate_rows(part)) is None or zlib.decompress(packed, -15) == part


def test_rows_deflate_to_about_what_zlib_makes_of_them():
    raws = [table_rows(seed).bytes for seed in range(5)]
    assert sum(len(deflate_rows(raw)) for raw in raws) < 1.1 * sum(len(zlib.compress(raw)) for raw in raws)


def test_long_values_are_left_to_a_general_compressor():
    lines = pa.array([f"line {n} says the same thing over and over and over again" for n in range(3000)])
    assert deflate_rows(encode(pa.table(dict.fromkeys("abcd", lines))).bytes) is None


@pytest.mark.parametrize("level", typing.get_args(Level))
def test_blocks_end_to_end_are_one_gzip_file_to_tensorflow(tmp_path, level):
    noise = encode(pa.table({"jpeg": [random.Random(n).randbytes(150_000) for n in range(5)]}))
    records, codec = Framed.join([table_rows(3, 2500), noise]), Codec("gzip", level)
    blocks = list(codec.blocks(records))
    (tmp_path / "shard").write_bytes(data := b"".join(block.data for block in blocks))
    assert len(blocks) > 1 and gzip.decompress(data) == records.bytes.tobytes()
    assert payloads_in(tmp_path / "shard") == [bytes(records.payload(at)) for at in range(len(records))]
    assert [read_header(block.data) for block in blocks] == [
        (len(block.data), block.records) for block in blocks
    ]


@pytest.mark.parametrize("compression", ["gzip", "none"])
def test_a_changed_or_missing_byte_is_never_read_as_other_records(compression):
    codec, records = Codec(compression), table_rows(0, 2)
    data = bytes(codec.block(records).data)
    for at in range(len(data)):
        try:
            changed = codec.unpack(data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :])
        except DataError:
            continue
        assert changed.bytes.tobytes() == records.bytes.tobytes()
    with pytest.raises(DataError):
        codec.unpack(data[:-1])


def test_a_scan_stops_at_the_last_whole_record():
    records = table_rows(1, 4)
    for size in range(len(records.bytes) + 1):
        offsets, fault = scan(records.bytes[:size])
        assert (offsets.tolist(), fault) == ([each for each in records.offsets if each <= size], None)


def test_crc32c_is_castagnolis_in_hardware_in_tables_and_in_parts():
    assert crc32c(b"123456789") == crc32c(b"123456789", portable=True) == 0xE3069283
    data = random.Random(0).randbytes(5000)
    assert all(crc32c(data[3:size]) == crc32c(data[3:size], portable=True) for size in range(100))
    parts = [data[start:stop] for start, stop in itertools.pairwise([0, 0, 1, 900, 5000])]
    crcs, sizes = np.array(list(map(crc32c, parts)), np.uint32), np.array(list(map(len, parts)), np.uint64)
    assert crc32c_joined(crcs, sizes) == crc32c(data)
