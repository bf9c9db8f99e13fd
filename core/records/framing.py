"""Framed records in memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tfshard.core.base._crc32c import crc32c
from tfshard.core.base.errors import DataError
from tfshard.core.records._framing import crc32c_joined, frame, gather, scan

__all__ = ["FOOTER", "HEADER", "Framed", "crc32c", "crc32c_joined", "frame", "gather", "scan"]

HEADER = 12
FOOTER = 4


@dataclass(frozen=True)
class Framed:
    """Records as a TFRecord file holds them. Record i is `data[offsets[i]:offsets[i + 1]]`."""

    data: NDArray[np.uint8]
    offsets: NDArray[np.int64]

    @classmethod
    def parse(cls, buffer: Any) -> "Framed":
        """Checks every CRC of a buffer that should hold whole records only."""
        data = np.frombuffer(buffer, np.uint8)
        offsets, fault = scan(data)
        if offsets[-1] != len(data):
            cause = f"has a wrong {fault} CRC" if fault else "is cut short"
            raise DataError(f"its record {len(offsets) - 1}, at byte {offsets[-1]}, {cause}")
        return cls(data, offsets)

    @classmethod
    def join(cls, parts: Sequence["Framed"]) -> "Framed":
        sizes = np.concatenate([[0], *(np.diff(part.offsets) for part in parts)])
        return cls(np.concatenate([np.empty(0, np.uint8), *(part.bytes for part in parts)]), np.cumsum(sizes))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @property
    def bytes(self) -> NDArray[np.uint8]:
        return self.data[self.offsets[0] : self.offsets[-1]]

    def payload(self, index: int) -> memoryview:
        return self.data[self.offsets[index] + HEADER : self.offsets[index + 1] - FOOTER].data

    def slice(self, start: int, stop: int) -> "Framed":
        return Framed(self.data, self.offsets[start : stop + 1])

    def take(self, positions: NDArray[Any]) -> "Framed":
        return Framed(*gather(self.data, self.offsets[positions], self.offsets[positions + 1]))
