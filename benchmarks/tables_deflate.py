"""The deflate for rows beside the libraries', on one thread and on the blocks of the click log's first 4 MB."""

import timeit
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import deflate
import pyarrow as pa
from isal import isal_zlib

from benchmarks.results import Table, whole
from benchmarks.tables_inputs import click_log
from tfshard.core import storage
from tfshard.core.index.local_flow import items_of, start_on
from tfshard.core.index.workers import Workers
from tfshard.core.records._deflate import deflate_rows
from tfshard.core.records.encoder import encode
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.sources.tables.whole import TableFile, read_tables


def libraries() -> Iterator[Table]:
    file = storage.stat(str(click_log(10_000_000)))
    assert file is not None
    batches, _ = read_tables(start_on(Workers())([TableFile(file, TableOptions())]))
    records = encode(pa.concat_tables(batch.table for batch in items_of(batches))[:16_000].combine_chunks())
    raws = [records.slice(start, start + 800).bytes for start in range(0, len(records), 800)]
    ways: dict[str, Callable[[Any], Any]] = {
        "tfshard's, for rows": deflate_rows,
        "ISA-L 2": lambda raw: isal_zlib.compress(raw, 2),
        "libdeflate 4": lambda raw: deflate.deflate_compress(raw, 4),
        "zlib 6, as in TensorFlow": zlib.compress,
    }
    rows = []
    for name, way in ways.items():
        seconds = min(timeit.repeat(lambda: list(map(way, raws)), number=1, repeat=7))  # noqa: B023
        size = sum(map(len, map(way, raws))) / len(records)
        rows.append([name, whole(len(records.bytes) / seconds / 1e6), round(size)])
    yield Table("deflate", ("deflate", "MB/s", "bytes a record"), rows)
