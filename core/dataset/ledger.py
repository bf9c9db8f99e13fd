"""The ledger of a nightly version: which ref each record came from, and what became of each ref's inputs.

A ref's id hashes its key and its fingerprint, so a changed ref has a new one. Both files are an 8-byte tag
and then a zlib stream of little-endian entries.
"""

import contextlib
import io
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core import storage
from tfshard.core.base.errors import DamagedFile
from tfshard.core.base.hashing import Hashes, hash_texts
from tfshard.core.index.flow import HASH
from tfshard.core.index.grouping import run_starts
from tfshard.core.index.sorting import SortedRuns
from tfshard.core.index.spill import SpillFile
from tfshard.core.records.batch import Ref

ACCOUNT = np.dtype([(name, "<u8") for name in ("id", "key", "converted", "rejected", "filtered")])
OUTCOMES = ("converted", "rejected", "filtered")
Accounts = NDArray[np.void]

_RUN = np.dtype([("id", "<u8"), ("records", "<u4")])
_RUNS_TAG = b"tfsled1\n"
_ACCOUNTS_TAG = b"tfsacc1\n"
# An id of its own takes more than a byte however it is compressed, and only the refs of one batch share ids.
_REPEATS = 1 << 16
_AT_ONCE = 100_000
_WAY_OUT = "Restore it, or run nightly with --rebuild."


def ref_id(ref: Ref) -> int:
    return int(ref_ids([ref])[0])


def ref_ids(refs: Iterable[Ref]) -> Hashes:
    return hash_texts(f"{ref.key}\0{ref.fingerprint}" for ref in refs)


def blank_accounts(refs: Sequence[Ref]) -> Accounts:
    accounts = np.zeros(len(refs), ACCOUNT)
    accounts["id"] = ref_ids(refs)
    accounts["key"] = hash_texts(ref.key for ref in refs)
    return accounts


def _summed(accounts: Accounts) -> Accounts:
    """One account for each ref, in the order of their ids."""
    accounts = accounts[np.lexsort((accounts["key"], accounts["id"]))]
    starts = run_starts(accounts[["id", "key"]])
    result = accounts[starts]
    for outcome in OUTCOMES if len(starts) else ():
        result[outcome] = np.add.reduceat(accounts[outcome], starts)
    return result


def pack_accounts(accounts: Accounts) -> bytes:
    return _ACCOUNTS_TAG + zlib.compress(accounts.tobytes(), 1)


def unpack_accounts(data: bytes, path: str) -> Accounts:
    return np.concatenate(list(read_accounts(io.BytesIO(data), path)))


def write_accounts(path: str, parts: Iterable[Accounts], spill_folder: str | None) -> None:
    """One account for each ref, in the order of their ids, without holding them all."""
    runs = SortedRuns(SpillFile(spill_folder))
    for part in parts:
        whole = pa.Array.from_buffers(
            pa.binary(ACCOUNT.itemsize), len(part), [None, pa.py_buffer(part.tobytes())]
        )
        runs.add(pa.table({HASH: np.ascontiguousarray(part["id"]), "account": whole}))
    deflater = zlib.compressobj(1)
    with storage.writing(path) as stream:
        stream.write(_ACCOUNTS_TAG)
        for table in runs.tables():
            own = table["account"].combine_chunks()
            accounts = np.frombuffer(own.buffers()[1], ACCOUNT, len(own), own.offset * ACCOUNT.itemsize)
            stream.write(deflater.compress(_summed(accounts).tobytes()))
        stream.write(deflater.flush())


def read_accounts(stream: IO[bytes], path: str) -> Iterator[Accounts]:
    return _entries(stream, _ACCOUNTS_TAG, ACCOUNT, lambda read: read + _REPEATS, path)


def pack_ids(parts: Iterable[Hashes]) -> Iterator[bytes]:
    """The ref id of each record, as runs."""
    deflater = zlib.compressobj(1)
    yield _RUNS_TAG
    for ids in (part[at : at + _AT_ONCE] for part in parts for at in range(0, len(part), _AT_ONCE)):
        starts = run_starts(ids)
        runs = np.empty(len(starts), _RUN)
        runs["id"], runs["records"] = ids[starts], np.diff(starts, append=len(ids))
        yield deflater.compress(runs.tobytes())
    yield deflater.flush()


class IdReader:
    """Reads the ids of `records` records from front to back. Damage may show only when the last is read."""

    def __init__(self, stream: IO[bytes], records: int, path: str) -> None:
        self.position, self._records, self._path = 0, records, path
        self._parts = _entries(stream, _RUNS_TAG, _RUN, lambda _: records, path)
        self._ids, self._ends = np.empty(0, np.uint64), np.zeros(1, np.int64)

    def read(self, start: int, stop: int) -> Hashes:
        """`start` is not before `position`."""
        parts = [np.empty(0, np.uint64)]
        while True:
            parts.append(np.repeat(self._ids, np.diff(self._ends.clip(start, stop))))
            if stop <= self._ends[-1] and stop < self._records:
                break
            listed = int(self._ends[-1])
            if (runs := next(self._parts, None)) is None:
                if listed != self._records:
                    raise DamagedFile(
                        f"{self._path} lists {listed:,} records, and its shard has {self._records:,}. {_WAY_OUT}"
                    )
                break
            self._ids, self._ends = (
                runs["id"],
                np.append(listed, listed + runs["records"].cumsum(dtype=np.int64)),
            )
        self.position = stop
        return np.concatenate(parts)


def _entries(
    stream: IO[bytes], tag: bytes, entry: np.dtype[np.void], most: Callable[[int], int], path: str
) -> Iterator[NDArray[np.void]]:
    """A part at a time, so damage may show only at the end. `most` bounds their number by the bytes read."""
    inflater, rest, read, count = zlib.decompressobj(), b"", 0, 0
    sound = stream.read(len(tag)) == tag
    with contextlib.suppress(zlib.error):
        while sound and not inflater.eof:
            data = inflater.unconsumed_tail or stream.read(1 << 20)
            more = inflater.decompress(data, _AT_ONCE * entry.itemsize)
            read, rest = read + len(data) - len(inflater.unconsumed_tail), rest + more
            entries = np.frombuffer(rest, entry, len(rest) // entry.itemsize)
            rest, count = rest[entries.nbytes :], count + len(entries)
            if sound := bool(data or more) and count <= most(read):
                yield entries
        if sound and not (rest or inflater.unused_data or stream.read(1)):
            return
    raise DamagedFile(f"{path} is not a whole ledger. {_WAY_OUT}")
