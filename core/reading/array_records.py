"""ArrayRecord files, read as if they were TFRecords."""

import contextlib
import os
import struct
import tempfile
from collections.abc import Iterator
from typing import Any

from tfshard.core import storage
from tfshard.core.base.extras import imported
from tfshard.core.records.framing import crc32c

SIGNATURE = bytes.fromhex("83af70d10d884a3f")
"""How every file of the Riegeli format starts, on which ArrayRecord is built."""


def library() -> Any:
    return imported("array_record.python.array_record_module", "arrayrecord", "ArrayRecord")


def framed_pieces(path: str, size: int) -> Iterator[bytes]:
    """About `size` bytes of framed records at a time. Raises RuntimeError at damage."""
    with contextlib.ExitStack() as stack:
        if not storage.is_local(path):
            copy = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "records")
            storage.copy(path, copy)
            path = copy
        reader = library().ArrayRecordReader(path)
        if not reader.ok():
            raise RuntimeError("it cannot be opened")
        held = bytearray()
        for _ in range(reader.num_records()):
            payload = reader.read()
            length = struct.pack("<Q", len(payload))
            held += length + _masked(length) + payload + _masked(payload)
            if len(held) >= size:
                yield bytes(held)
                held.clear()
        reader.close()
        yield bytes(held)


def _masked(data: bytes) -> bytes:
    crc = crc32c(data)
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)
