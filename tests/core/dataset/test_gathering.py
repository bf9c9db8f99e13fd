import pytest

from tfshard.core.base.errors import DataError
from tfshard.core.dataset.gathering import gather
from tfshard.core.dataset.staging import Place, Staged
from tfshard.core.dataset.tally import Tally

PLACES = [
    Place(0, 0, 0, 2, False, False),
    Place(0, 0, 2, 3, True, False),
    Place(0, 1, 0, 4, True, True),
    Place(1, 0, 0, 1, True, True),
]


def staged(places):
    return [Staged(place, (), Tally(rejects=[{"place": place}])) for place in places]


def test_batches_are_put_in_order_however_they_arrive():
    assert [row["place"] for row in gather(staged(reversed(PLACES)), [0, 1]).tally.rejects] == PLACES


@pytest.mark.parametrize("at", range(len(PLACES)))
def test_a_batch_that_is_missing_or_doubled_fails_the_job(at):
    for places in (PLACES[:at] + PLACES[at + 1 :], [*PLACES, PLACES[at]]):
        with pytest.raises(DataError, match="Nothing was committed"):
            gather(staged(places), [0, 1])
