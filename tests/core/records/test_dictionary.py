import random
from collections import Counter

import pyarrow as pa
import pytest

from tfshard.core.records.dictionary import Dictionary, counted_parts, merged_counts


def some_values(chance, count):
    """Many are alike but for their length, or for a byte beyond the eighth."""
    kinds = [
        None,
        b"",
        *(
            chance.choice([b"", b"12345678"]) + bytes(chance.choices([0, 1, 255], k=chance.randrange(4)))
            for _ in range(40)
        ),
    ]
    return chance.choices(kinds, k=count)


def check_counts_and_ids(chance):
    batches = [
        pa.array(some_values(chance, chance.randrange(200)), chance.choice([pa.binary(), pa.large_binary()]))[
            3:
        ]
        for _ in range(3)
    ]
    parts = chance.choice([1, 5])
    packed = [counted_parts(batch, parts) for batch in batches]
    merged = [merged_counts(pa.concat_arrays([each[at : at + 1] for each in packed])) for at in range(parts)]
    found = [(row["value"], row["count"]) for table in merged for row in table.to_pylist()]
    assert sorted(found) == sorted(
        Counter(value for batch in batches for value in batch.to_pylist() if value).items()
    )
    known, wanted = [value for value, _ in found[::2]], batches[0].to_pylist()
    ids, unknown, missing = Dictionary(pa.array(known, pa.binary())).find(batches[0], -1)
    assert ids.tolist() == [known.index(value) if value in known else -1 for value in wanted]
    assert (unknown, missing) == (sum(bool(v) and v not in known for v in wanted), sum(not v for v in wanted))


@pytest.mark.parametrize("seed", range(30))
def test_counts_and_ids_are_those_of_python(seed):
    check_counts_and_ids(random.Random(seed))


def test_a_value_that_comes_twice_is_refused():
    with pytest.raises(ValueError, match="twice"):
        Dictionary(pa.array(["a", "b", "a"]))
