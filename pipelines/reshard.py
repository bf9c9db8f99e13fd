"""The reshard job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.index.flow import Summary
from tfshard.core.index.listing import list_places
from tfshard.core.index.local_flow import Workers
from tfshard.core.jobs.job import Planned, plan_of
from tfshard.core.jobs.planning import Survey
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources import registry
from tfshard.core.sources.records.merging import Part, find_parts
from tfshard.core.sources.records.source import Resharded
from tfshard.core.sources.source import Contents, Index
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import Written, output_of, write

_SPLITTING = ("split", "folds", "split_column", "key", "group_by", "stratify", "split_like")


def reshard(values: Mapping[str, Any], salvage: bool, observer: Observer) -> Written:
    """`values` are a recipe's flat keys. A dataset keeps its compression unless they name another."""
    values = {key: value for key, value in values.items() if value is not None}
    recipe = Recipe.of(values)
    output_of(recipe)
    parts = find_parts(recipe.sources)
    earlier = _common_recipe(parts)
    kept = {key: earlier[key] for key in ("compression", "level") if key in earlier}
    recipe = Recipe.of(kept | values)
    pool = bool(recipe.splits.split or recipe.splits.split_column or recipe.splits.like)

    replaced = {setting.name for setting in settings_of(ShardOptions)} | set(_SPLITTING if pool else ())
    recorded = {key: value for key, value in earlier.items() if key not in replaced} | recipe.to_json()

    def survey(recipe: Recipe, workers: Workers, on_cluster: bool) -> Survey:
        source = Resharded(recipe.for_source(), parts, copy="level" not in values, pool=pool, salvage=salvage)
        registry.check_options(source)
        return Survey(source, [], list_places(workers.known([])))

    def planned(index: Index, contents: Summary[Contents], recipe: Recipe) -> Planned:
        made = plan_of(index, contents, recipe)
        plan = made.plan.map(lambda each: replace(each, outline=replace(each.outline, recipe=recorded)))
        return replace(made, plan=plan)

    return write("reshard", recipe, planned, observer, survey)


def _common_recipe(parts: Sequence[Part]) -> dict[str, Any]:
    """What all of the datasets were made with, which `preprocess` replays. Other people's records have none."""
    recipes = [part.own.recipe if part.own else {} for part in parts]
    return {
        key: value for key, value in recipes[0].items() if all(each.get(key) == value for each in recipes)
    }
