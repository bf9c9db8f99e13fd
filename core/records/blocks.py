"""Blocks: runs of whole records that can be copied, checked and inflated on their own.

A gzip block is one gzip member. Its header has one extra field, `TS`, holding the member's length and its
record count, each as four little-endian bytes. Without compression a block is just its framed records.
"""

import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

import deflate
import numpy as np
from isal import isal_zlib

from tfshard.core.base.errors import DataError
from tfshard.core.records._deflate import deflate_rows
from tfshard.core.records.framing import Framed, crc32c

Compression = Literal["gzip", "none"]
Level = Literal["fastest", "fast", "balanced", "small", "smallest"]

# Random access inflates a whole block, while each block's cold start costs size: under 1% at this length.
BLOCK_BYTES = 512 * 1024

# Magic, deflate, the FEXTRA flag, no time, no hints, an unknown system; then 12 bytes of extra fields.
_PREFIX = b"\x1f\x8b\x08\x04\x00\x00\x00\x00\x00\xff\x0c\x00TS\x08\x00"
_HEADER = struct.Struct(f"<{len(_PREFIX)}sII")
_STORED_HEADER = struct.Struct("<BHH")
_TRAILER = struct.Struct("<II")
_STORED_BYTES = 0xFFFF
_ISAL_LEVELS = {"fastest": 1, "fast": 2}
_LIBDEFLATE_LEVELS = {"balanced": 4, "small": 7, "smallest": 10}
# Below this length, the code table that `deflate_rows` writes in full costs more than its matches save.
_ROWS_FROM = 40_000
_PROBES, _PROBE_BYTES = 4, 2048
_WORTHWHILE = 0.95


@dataclass(frozen=True)
class Block:
    """`raw_bytes` is the size of its framed records, and `crc32c` is that of `data`."""

    data: Any
    records: int
    raw_bytes: int
    crc32c: int


@dataclass(frozen=True)
class Codec:
    """Packs records into blocks and unpacks them."""

    compression: Compression = "gzip"
    level: Level = "fast"

    def blocks(self, records: Framed) -> Iterator[Block]:
        """Even blocks of about `BLOCK_BYTES`, or larger where one record is."""
        first, last = records.offsets[0], records.offsets[-1]
        count = max(1, round((last - first) / BLOCK_BYTES))
        cuts = np.searchsorted(records.offsets, first + (last - first) * np.arange(count + 1) // count)
        for start, stop in itertools.pairwise(cuts.tolist()):
            if start < stop:
                yield self.block(records.slice(start, stop))

    def block(self, records: Framed) -> Block:
        raw = records.bytes.data
        data = raw if self.compression == "none" else _member(raw, len(records), self.level)
        return Block(data, len(records), len(raw), crc32c(data))

    def unpack(self, data: Any) -> Framed:
        """The records of one block, with every CRC checked. A DataError says what is wrong, but not where."""
        if self.compression == "none":
            return Framed.parse(data)
        length, count = read_header(data) or (None, None)
        if length != len(data):
            raise DataError("its header is damaged, or it is cut short")
        size = _TRAILER.unpack_from(data, len(data) - _TRAILER.size)[1]
        try:
            # Deflate cannot shrink anything 1,032 times, so a larger claim is refused before it is allocated.
            if size > len(data) * 1032:
                raise deflate.DeflateError
            records = Framed.parse(deflate.gzip_decompress(data))
        except (deflate.DeflateError, ValueError):
            raise DataError("its gzip data is damaged") from None
        if len(records) != count:
            raise DataError(f"it holds {len(records)} records where its header says {count}")
        return records


def read_header(data: Any) -> tuple[int, int] | None:
    """The length and record count of the gzip block that `data` starts with; None for anything else."""
    if len(data) < _HEADER.size:
        return None
    prefix, length, count = _HEADER.unpack_from(data)
    return (length, count) if prefix == _PREFIX and length >= _HEADER.size + _TRAILER.size else None


def is_stored(block: Any, raw_bytes: int) -> bool:
    """Whether a gzip block holds its records as they are, where `stored_spans` says."""
    parts = -(-raw_bytes // _STORED_BYTES)
    if len(block) != _HEADER.size + raw_bytes + parts * _STORED_HEADER.size + _TRAILER.size:
        return False
    return all(
        _STORED_HEADER.unpack_from(block, _HEADER.size + at * (_STORED_HEADER.size + _STORED_BYTES))[:2]
        == (at == parts - 1, min(raw_bytes - at * _STORED_BYTES, _STORED_BYTES))
        for at in range(parts)
    )


def stored_spans(start: int, stop: int) -> list[tuple[int, int]]:
    """Where these bytes of its records lie in such a block."""
    return [
        (max(start, at * _STORED_BYTES) + shift, min(stop, (at + 1) * _STORED_BYTES) + shift)
        for at in range(start // _STORED_BYTES, -(-stop // _STORED_BYTES))
        for shift in [_HEADER.size + (at + 1) * _STORED_HEADER.size]
    ]


def _member(raw: memoryview, count: int, level: Level) -> bytes:
    if level in _ISAL_LEVELS and len(raw) >= _ROWS_FROM and (rows := deflate_rows(raw)):
        body = [rows]
    else:
        body = [_deflate(raw, level)] if level == "smallest" or _will_shrink(raw) else list(_stored(raw))
    length = _HEADER.size + sum(map(len, body)) + _TRAILER.size
    trailer = _TRAILER.pack(isal_zlib.crc32(raw), len(raw))
    return b"".join([_HEADER.pack(_PREFIX, length, count), *body, trailer])


def _deflate(raw: Any, level: Level) -> bytes:
    if level in _ISAL_LEVELS:
        return isal_zlib.compress(raw, _ISAL_LEVELS[level], wbits=-15)
    return deflate.deflate_compress(raw, _LIBDEFLATE_LEVELS[level])


def _will_shrink(raw: memoryview) -> bool:
    """Tries a few stretches, because deflating JPEG costs time now and in every epoch, and saves nothing."""
    stride = len(raw) // _PROBES
    starts = range(stride // 2, len(raw), stride) if stride > 2 * _PROBE_BYTES else None
    sample = b"".join(raw[at : at + _PROBE_BYTES] for at in starts) if starts else raw
    return len(_deflate(sample, "fastest")) < _WORTHWHILE * len(sample)


def _stored(raw: memoryview) -> Iterator[Any]:
    for start in range(0, len(raw), _STORED_BYTES):
        part = raw[start : start + _STORED_BYTES]
        yield _STORED_HEADER.pack(start + _STORED_BYTES >= len(raw), len(part), len(part) ^ 0xFFFF)
        yield part
