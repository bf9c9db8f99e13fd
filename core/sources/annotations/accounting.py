"""The files of a source that no annotation has used."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tfshard.core.base.hashing import hash_texts
from tfshard.core.index.counts import Counts
from tfshard.core.index.flow import HASH, Flow, Summary
from tfshard.core.index.grouping import hashes_of
from tfshard.core.index.listing import FileBatch, Listed, Listing
from tfshard.core.sources.annotations.entries import Entries
from tfshard.core.sources.strays import stray_counts


def unused_files(entries: Flow[Entries], listed: Listed, documents: Summary[set[str]]) -> Summary[Counts]:
    """As `stray_counts` counts them. `documents` are the paths of files that were read and are no entry's own."""
    any_folder = listed.places.map(lambda places: any(place.is_walked for place in places))
    rows = entries.only_if(any_folder).map(_used).plus(listed.files.map(_listed, listed.places, documents))
    return rows.grouped().map(_left).summary(Counts.sum)


def _table(paths: list[str], names: list[bytes | None]) -> pa.Table:
    return pa.table({HASH: hash_texts(paths), "name": pa.array(names, pa.binary())})


def _used(batch: Entries) -> Iterator[pa.Table]:
    paths = list(
        {path for each in batch.entries for path in (each.origin, each.file and each.file.path) if path}
    )
    yield _table(paths, [None] * len(paths))


def _listed(batch: FileBatch, places: list[Listing], documents: set[str]) -> Iterator[pa.Table]:
    files = [file for file in batch.files if places[batch.source].is_walked and file.path not in documents]
    yield _table(
        [file.path for file in files], [file.name.encode(errors="surrogateescape") for file in files]
    )


def _left(rows: pa.Table) -> Iterator[Counts]:
    hashes, used = hashes_of(rows), rows["name"].is_null().to_numpy()
    names = rows["name"].filter(~np.isin(hashes, hashes[used])).to_pylist()
    yield stray_counts(name.decode(errors="surrogateescape") for name in names)
