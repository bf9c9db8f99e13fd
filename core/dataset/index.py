"""The block index of a shard: an 8-byte tag, then 24 little-endian bytes for each block."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base.errors import DamagedFile
from tfshard.core.records.blocks import Block
from tfshard.core.records.framing import crc32c_joined

TAG = b"tfsidx1\n"
ENTRY = np.dtype([("bytes", "<u8"), ("raw_bytes", "<u8"), ("records", "<u4"), ("crc32c", "<u4")])

_SIZES = ("bytes", "raw_bytes", "records")

Entry = tuple[int, int, int, int]


def entry_of(block: Block) -> Entry:
    return len(block.data), block.raw_bytes, block.records, block.crc32c


@dataclass(frozen=True)
class BlockIndex:
    """`entries` has the fields `bytes`, `raw_bytes`, `records` and `crc32c`, in file order."""

    entries: NDArray[np.void]

    @classmethod
    def of(cls, entries: Iterable[Entry]) -> "BlockIndex":
        return cls(np.array(list(entries), ENTRY))

    @classmethod
    def from_bytes(cls, data: bytes, path: str) -> "BlockIndex":
        whole = data.startswith(TAG) and (len(data) - len(TAG)) % ENTRY.itemsize == 0
        entries = np.frombuffer(data if whole else TAG, ENTRY, offset=len(TAG))
        if not (
            len(entries) and all(0 < entries[name].min() <= entries[name].max() < 1 << 40 for name in _SIZES)
        ):
            raise DamagedFile(f"{path} is not a whole block index. Restore it, or convert the source again.")
        return cls(entries)

    def to_bytes(self) -> bytes:
        return TAG + self.entries.tobytes()

    def __len__(self) -> int:
        return len(self.entries)

    @functools.cached_property
    def byte_starts(self) -> NDArray[np.int64]:
        """Where each block starts, and then the file's size."""
        return self._starts("bytes")

    @functools.cached_property
    def record_starts(self) -> NDArray[np.int64]:
        """The number of each block's first record, and then the record count."""
        return self._starts("records")

    def totals(self) -> tuple[int, int, str, int]:
        """The records, bytes, CRC32C and raw bytes of the whole file, as a `Shard` holds them."""
        checksum = crc32c_joined(self.entries["crc32c"].copy(), self.entries["bytes"].copy())
        raw_bytes = int(self.entries["raw_bytes"].sum())
        return int(self.record_starts[-1]), int(self.byte_starts[-1]), f"{checksum:08x}", raw_bytes

    def block_of(self, record: int) -> int:
        return int(np.searchsorted(self.record_starts, record, side="right")) - 1

    def _starts(self, field: str) -> NDArray[np.int64]:
        return np.concatenate([[0], np.cumsum(self.entries[field].astype(np.int64))])
