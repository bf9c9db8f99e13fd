import numpy as np
import pyarrow as pa
import pytest

from tfshard.core.base.hashing import hash_text
from tfshard.core.index.chunks import in_chunks
from tfshard.core.index.items import ROW
from tfshard.core.index.local_flow import items_of, start_on
from tfshard.core.index.workers import Workers


def chunks_of(sizes, batches=1):
    """The names in each chunk, for files of these sizes that are in name order."""
    rows = [
        {"hash": hash_text(name), "order": name.encode(), "size": size, "item": name.encode()}
        for name, size in sizes.items()
    ]
    tables = [pa.Table.from_pylist(rows[at::batches], ROW) for at in range(batches)]
    chunks = list(items_of(in_chunks(start_on(Workers(2))(tables).flow(iter))))
    assert [(chunk.number, chunk.last) for chunk in chunks] == [
        (at, at == len(chunks) - 1) for at in range(len(chunks))
    ]
    return [tuple(name.decode() for name in chunk.rows["item"].to_pylist()) for chunk in chunks]


@pytest.mark.parametrize("seed", range(8))
def test_chunks_hold_every_row_in_order_and_one_more_file_voids_one(seed):
    random = np.random.default_rng(seed)
    sizes = {f"{number}.jpg": int(random.integers(0, 20_000)) for number in random.permutation(1200)}
    chunks = chunks_of(sizes)
    assert [name for chunk in chunks for name in chunk] == sorted(sizes)
    assert len(chunks) > 20
    assert chunks_of(sizes, batches=7) == chunks
    more = chunks_of(sizes | {f"{seed}new.jpg": 10 ** (seed % 7)})
    assert len(set(chunks) - set(more)) <= 1


def test_no_row_still_gives_one_chunk():
    assert chunks_of({}) == [()]
