import cProfile
import pstats

from tfshard.core.base.features import Feature
from tfshard.core.reading.description import Description
from tfshard.loading.options import LoadOptions
from tfshard.loading.plan import plan_of


def calls_to_plan(columns):
    described = Description("Example", {f"c{at}": Feature("int64") for at in range(columns)})
    with cProfile.Profile() as profile:
        assert len(plan_of(described, LoadOptions()).fields) == columns
    return pstats.Stats(profile).total_calls


def test_the_work_of_planning_grows_in_line_with_the_columns():
    assert calls_to_plan(500) <= 10 * calls_to_plan(50)
