import numpy as np
import pytest

from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.index.ranks import Histogram, values_at
from tfshard.core.index.workers import Workers


@pytest.mark.parametrize("seed", range(12))
def test_the_numbers_at_some_ranks_are_those_of_a_sort(seed):
    chance = np.random.default_rng(seed)
    odd = [0.0, -0.0, np.inf, -np.inf, 5e-324, 1 + 2**-52, 1.0]
    numbers = chance.permutation(
        [
            *odd,
            *chance.normal(size=300) * 10.0 ** chance.integers(-9, 9),
            *chance.integers(0, 4, 200),
            *1.7e15 + np.arange(99),
        ]
    )
    ranks = [0, len(numbers) - 1, *chance.integers(0, len(numbers), 20)]
    start = start_on(Workers(2))
    parts = start(np.array_split(numbers, seed + 1)).flow(
        lambda each: ({"x": Histogram.of(own)} for own in each)
    )
    assert value_of(values_at(parts, start(lambda name, count: ranks))) == {
        "x": np.sort(numbers)[ranks].tolist()
    }
