"""The index: Arrow tables with a row for each input, and the item that a source describes one with."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import pyarrow as pa
from msgspec.structs import astuple

from tfshard.core.base.errors import Rejected
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import HASH
from tfshard.core.storage import File
from tfshard.core.storage.file import flattened, restored

_PROTOCOL = pickle.HIGHEST_PROTOCOL
Label = str | tuple[str, ...] | None

ROW = pa.schema(
    [
        (HASH, pa.uint64()),  # of its key
        ("order", pa.binary()),  # sorts the rows
        ("sequence", pa.binary()),  # its place in a file that can only be read from front to back
        ("size", pa.int64()),
        ("split", pa.string()),  # at first the one that the source names, if any
        ("group", pa.uint64()),  # the hash of what decides its split
        ("stratum", pa.uint64()),  # the hash of its label
        ("item", pa.large_binary()),
    ]
)
ORIGIN = ROW.append(pa.field("id", pa.uint64()))
"""With the id that a nightly ledger knows the row by."""


class Item(msgspec.Struct, gc=False):
    """One input, as its source found it.

    Attributes:
        key: Its name, the same in every run and with no absolute path. A number is added to repeats.
        position: From `position_of`. It gives the source's own order, and no two items share one.
        file: The file to name in a reject; `number` is the line or row in it.
        files: What is read for it, the main one first.
        name: The path that --group-by looks at, whose last part decides the split. Without one, its content does.
        group: What decides its split in place of its name.
        split: The split that the source names for it. From `items_in`, the one that it was put in.
        label: The name of its class, or of its several classes.
        problem: The reason and the detail, if it is known already that it will be rejected.
        detail: Whatever else the source's reader needs.
        size: Its bytes besides those of its files.
    """

    key: str
    position: bytes
    file: str
    files: Sequence[File] = ()
    name: str | None = None
    group: str | None = None
    split: str | None = None
    label: Label = None
    number: int | None = None
    problem: tuple[str, str] | None = None
    detail: Any = None
    size: int = 0

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if isinstance(self.label, str) else self.label or ()

    @property
    def total_size(self) -> int:
        size = self.size
        for file in self.files:
            size += file.size
        return size

    def reject(self, why: Rejected) -> None:
        """The first cause stands."""
        self.problem = self.problem or (why.reason, why.detail)

    def packed(self) -> bytes:
        files = list(map(flattened, self.files))
        return pickle.dumps((self.key, self.position, self.file, files, *astuple(self)[4:]), _PROTOCOL)


@dataclass
class Scanned:
    """A few thousand items at most, and whatever the source wants added up for its notes."""

    items: list[Item] = field(default_factory=list)
    counts: Counts = field(default_factory=Counts)


def position_of(*parts: int | str) -> bytes:
    """Bytes that sort as the tuple of these numbers and names would."""
    position = b""
    for part in parts:
        position += (
            part.to_bytes(8) if isinstance(part, int) else part.encode("utf-8", "surrogatepass") + b"\0"
        )
    return position


def items_in(rows: pa.Table) -> Iterator[Item]:
    for packed, split in zip(rows["item"].to_pylist(), rows["split"].to_pylist(), strict=True):
        item = Item(*pickle.loads(packed))
        item.split = split
        item.files = list(map(restored, item.files))
        yield item


def with_columns(rows: pa.Table, **columns: Any) -> pa.Table:
    for name, values in columns.items():
        at = rows.schema.get_field_index(name)
        kind = rows.schema.field(at).type
        rows = rows.set_column(at, name, values if isinstance(values, pa.Array) else pa.array(values, kind))
    return rows
