"""--dedupe: one pass hashes every record, and tells each chunk which of its records to leave out.

A hash has 128 bits, so two records that differ are not taken for equal in any number that a disk can hold.
"""

import hashlib
import pickle
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tfshard.core.base.errors import UsageError
from tfshard.core.base.hashing import Hashes, salted
from tfshard.core.dataset.chunks import RefChunk
from tfshard.core.index.counts import storable_text
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.grouping import hashes_of, run_spans, run_starts, spacing_of
from tfshard.core.index.splits import is_training
from tfshard.core.jobs.preparing.names import stored_names
from tfshard.core.jobs.preparing.reading import Reading
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Ref
from tfshard.core.records.encoder import hash_rows
from tfshard.core.records.nested import leaves, whole
from tfshard.core.records.storable import as_float64, storable_table
from tfshard.core.sources.source import Reader, SourceInfo

DUPLICATES = "duplicates left out"
# These tell copies of a picture apart, and are no part of its content.
_NAMES = ("/filename", "/source_id", "/index")
_PLACES = pa.schema({HASH: pa.uint64(), "position": pa.int64(), "chunk": pa.large_binary()})


class _Losing(NamedTuple):
    """The detail of a chunk's first ref, with the places among the chunk's records of those that go."""

    detail: Any
    positions: NDArray[np.int64]


@dataclass(frozen=True)
class WithoutDuplicates:
    reader: Reader

    def __call__(self, refs: Sequence[Ref]) -> Iterator[Any]:
        if not isinstance(losing := refs[0].detail, _Losing):
            yield from self.reader(refs)
            return
        first = 0
        for batch in self.reader([refs[0].with_detail(losing.detail), *refs[1:]]):
            assert isinstance(batch, Batch)
            start, stop = np.searchsorted(losing.positions, [first, first + len(batch)])
            kept = np.delete(np.arange(len(batch)), losing.positions[start:stop] - first)
            first += len(batch)
            yield batch.keeping(kept).noting({DUPLICATES: int(stop - start)})


@dataclass(frozen=True)
class Hashing:
    """Attributes:
    columns: Those that are compared; all if there are none.
    by_name: The first of some copies is the one whose file's name is, because the chunks may be shuffled.
    """

    reading: Reading
    columns: tuple[str, ...]
    by_name: bool

    @classmethod
    def of(
        cls, reader: Reader, info: SourceInfo, by: Sequence[str], rename: Mapping[str, str], *, of_items: bool
    ) -> "Hashing":
        # What an item holds is known only once it has been read.
        names = (
            by
            if of_items
            else [
                name
                for item in by
                for name in (
                    [item]
                    if f"{item}/encoded" in info.columns
                    else stored_names(item, info.columns, rename, "--dedupe-by")
                )
            ]
        )
        return cls(Reading(reader), tuple(names), of_items)

    def __call__(self, chunk: RefChunk) -> Iterator[pa.Table]:
        first = 0
        for batch in self.reading(chunk, "records hashed"):
            if not len(batch):
                continue
            one, other, keyed = (
                self._of_records(batch.data) if isinstance(batch.data, list) else self._of_table(batch.data)
            )
            splits = batch.inputs.splits
            rows = {
                HASH: one,
                "more": other,
                "training": splits.matching(is_training)[batch.owners],
                "chunk": np.full(len(batch), chunk.number, np.int32),
                "position": np.arange(first, first + len(batch)),
            }
            if self.by_name:
                rows["name"] = pa.array(
                    [storable_text(chunk.refs[at].key) for at in batch.inputs.refs[batch.owners]]
                )
            first += len(batch)
            yield _thinned(pa.table(rows) if keyed.all() else pa.table(rows).filter(keyed))

    def _compares(self, name: str, names: Sequence[str]) -> bool:
        if self.columns:
            return name in self.columns or name.removesuffix("/encoded") in self.columns
        owner = name.rpartition("/")[0]
        return not (
            name.endswith(_NAMES) and (owner in names or f"{owner}/encoded" in names or owner == "image")
        )

    def _of_table(self, table: pa.Table) -> tuple[Hashes, Hashes, NDArray[np.bool_]]:
        """With whether each row has a value to compare."""
        names = table.column_names
        chosen = {name: whole(table[name]) for name in names if self._compares(name, names)}
        exact = storable_table(pa.table(dict(_exactly(chosen)) or {"": pa.nulls(len(table))}))
        one, other = (
            hash_rows(exact.rename_columns([salt + name for name in exact.column_names])) for salt in "12"
        )
        return salted(one, "dedupe", 0), other, (one != 0) | (other != 0) | (not self.columns)

    def _of_records(self, records: list[dict[str, Any]]) -> tuple[Hashes, Hashes, NDArray[np.bool_]]:
        digests, keyed = [], []
        for name in set(self.columns).difference(*records):
            if (
                name != "image"
                and not any(f"{name}/encoded" in record for record in records)
                and len(records) > 1
            ):
                raise UsageError(
                    f'--dedupe-by names "{name}", which the records do not have. They have {", ".join(records[0])}.'
                )
        for record in records:
            names = list(record)
            own = {
                name: value
                for name, value in record.items()
                if value is not None and self._compares(name, names)
            }
            digest = hashlib.blake2b(digest_size=16)
            _feed(digest, own, whole_pictures=not self.columns)
            digests.append(digest.digest())
            keyed.append(bool(own) or not self.columns)
        one, other = np.frombuffer(b"".join(digests), "<u8").reshape(-1, 2).T.copy()
        return one, other, np.array(keyed)


def _exactly(columns: Mapping[str, pa.Array]) -> Iterator[tuple[str, pa.Array]]:
    """Flat columns with doubles as their bits, which storing them would round."""
    for source, column in columns.items():
        for name, values, lists in leaves(source, column):
            if pa.types.is_floating(values.type) or pa.types.is_decimal(values.type):
                values = as_float64(values).view(pa.int64())
            yield name, lists.around(values) if lists else values


def _feed(digest: Any, value: Any, *, whole_pictures: bool) -> None:
    def feed(*parts: Any) -> None:
        digest.update(b"%d:" % len(parts))
        for part in parts:
            _feed(digest, part, whole_pictures=whole_pictures)

    digest.update(type(value).__name__.encode())
    if isinstance(value, Picture):
        objects = value.objects and vars(value.objects)
        feed(
            value.file.data if value.file else value.pixels,
            *(value.mask, objects, value.more_masks) * whole_pictures,
        )
    elif isinstance(value, bytes):
        digest.update(b"%d:" % len(value))
        digest.update(value)
    elif isinstance(value, np.ndarray):
        feed(str(value.dtype), value.shape, value.tolist() if value.dtype == object else value.tobytes())
    elif isinstance(value, Mapping):
        feed(*sorted(value.items(), key=lambda pair: str(pair[0])))
    elif isinstance(value, list | tuple):
        feed(*value)
    elif isinstance(value, pa.Array):
        feed(*value.to_pylist())
    else:
        feed(
            repr(value).encode(errors="backslashreplace")
            if isinstance(value, str | int | float | None)
            else pickle.dumps(value)
        )


def _losers(rows: pa.Table) -> NDArray[np.int64]:
    """The rows that an equal one beats."""
    hashes = hashes_of(rows)
    ordered = np.sort(hashes)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(repeated):
        return np.empty(0, np.int64)
    at = np.flatnonzero(np.isin(hashes, repeated))
    keys = [
        name for name in (HASH, "more", "training", "name", "chunk", "position") if name in rows.column_names
    ]
    rivals = rows.take(at).append_column("row", [at]).sort_by([(name, "ascending") for name in keys])
    firsts = np.union1d(run_starts(hashes_of(rivals)), run_starts(hashes_of(rivals, "more")))
    return np.delete(rivals["row"].to_numpy(), firsts)


def _thinned(rows: pa.Table) -> pa.Table:
    """Those that lose within their batch are marked and scattered, or a common record would fill one worker."""
    lost, hashes = np.zeros(len(rows), bool), hashes_of(rows).copy()
    lost[_losers(rows)] = True
    hashes[lost] = salted(rows["position"].to_numpy()[lost] << 32 | rows["chunk"].to_numpy()[lost], "lost", 0)
    return rows.set_column(0, HASH, [hashes]).append_column("lost", [lost])


def without_duplicates(chunks: Flow[RefChunk], hashing: Summary[Hashing]) -> Flow[RefChunk]:
    """For `WithoutDuplicates` to read."""
    chunks = chunks.spread()
    spacing = chunks.map(lambda _: [1]).summary(sum).map(spacing_of)
    lost = chunks.map(lambda chunk, own: own(chunk), hashing).grouped().map(_lost, spacing)
    return lost.plus(chunks.map(_carried, spacing)).grouped().map(_told).kept()


def _lost(rows: pa.Table, spacing: int) -> Iterator[pa.Table]:
    lost = rows["lost"].to_numpy()
    rivals = rows.filter(~lost) if lost.any() else rows
    for own in (rows.filter(lost), rivals.take(_losers(rivals))):
        if len(own):
            places = own["chunk"].to_numpy().astype(np.uint64) * np.uint64(spacing)
            yield pa.table([places, own["position"], pa.nulls(len(own), pa.large_binary())], _PLACES.names)


def _carried(chunk: RefChunk, spacing: int) -> Iterator[pa.Table]:
    row = {HASH: chunk.number * spacing, "chunk": pickle.dumps(chunk, pickle.HIGHEST_PROTOCOL)}
    yield pa.Table.from_pylist([row], _PLACES)


def _told(rows: pa.Table) -> Iterator[RefChunk]:
    for start, stop in run_spans(hashes_of(rows)):
        own = rows[start:stop]
        chunk: RefChunk = pickle.loads(own["chunk"].drop_null()[0].as_py())
        if len(positions := np.sort(own["position"].drop_null().to_numpy())):
            first, *others = chunk.refs
            refs = [first.with_detail(_Losing(first.detail, positions)), *others]
            chunk = chunk._replace(
                refs=refs, context=hashlib.blake2b(positions.tobytes(), digest_size=16).hexdigest()
            )
        yield chunk
