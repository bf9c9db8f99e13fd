import itertools
import random
from dataclasses import replace

import pytest

from tfshard.core.dataset import layout
from tfshard.core.dataset.index import BlockIndex
from tfshard.core.dataset.layout import record_cuts, shard_name
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.dataset.pieces import Piece, Span
from tfshard.core.dataset.staging import Place


@pytest.mark.parametrize("seed", range(4))
def test_cuts_cover_every_record_once_and_leave_no_shard_empty(seed):
    chosen = random.Random(seed)
    for _ in range(300):
        records = [chosen.choice([1, 2, 50, 10**6]) for _ in range(chosen.randrange(1, 12))]
        sizes = [count * chosen.choice([17, 900, 10**7]) for count in records]
        options = ShardOptions(shards=chosen.randrange(1, 70), equal_shards=chosen.random() < 0.5)
        cuts = record_cuts(records, sizes, options)
        counts = [stop - start for start, stop in itertools.pairwise(cuts)]
        assert (cuts[0], cuts[-1], len(counts)) == (0, sum(records), min(options.shards, sum(records)))
        assert min(counts) >= 1
        assert not options.equal_shards or max(counts) - min(counts) <= 1


def test_shards_are_balanced_by_bytes():
    assert record_cuts([100, 100], [3000, 1000], ShardOptions(shards=4)) == [0, 33, 67, 100, 200]


def test_names_sort_in_order_beyond_five_digits():
    names = [shard_name("train", number, 100_001, ShardOptions()) for number in (9, 99_999, 100_000)]
    assert names == sorted(names) and names[0] == "train-000009-of-100001.tfrecord.gz"


def test_a_night_is_mixed_in_alike_however_a_runner_has_cut_its_chunks(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "_MOST_SMALL_UNITS", 5)
    index, path = BlockIndex.of([(10, 10, 1, 0)] * 20), tmp_path / "index"
    path.write_bytes(index.entries.tobytes())
    whole = Piece("train", 20, 200, Span("old", 0, 200), Span(str(path), 0, index.entries.nbytes))
    new = replace(whole, data=Span("new", 0, 200))

    def order(cuts):
        pieces = [whole.part(index, *edges)[0] for edges in itertools.pairwise(cuts)]
        placed = [(Place(0, 0, 0, 1, True, True), new), *((Place(1, 0, 0, 1, True, True), p) for p in pieces)]
        (plan,) = layout.lay_out(placed, ShardOptions())
        spans = [take.piece.data for take in plan.takes]
        return [(path, at) for path, start, length in spans for at in range(start, start + length, 10)]

    assert order([0, 20]) == order([0, 3, 4, 13, 20])
    assert len(set(order([0, 20]))) == 40
    assert len(list(itertools.groupby(path for path, _ in order([0, 20])))) == 10
