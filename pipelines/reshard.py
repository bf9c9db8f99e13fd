"""The reshard job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base.errors import UsageError
from tfshard.core.base.run_options import RunOptions
from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.options import ShardOptions
from tfshard.core.index.edits import EditOptions
from tfshard.core.index.flow import Summary
from tfshard.core.index.listing import Listing, glance_at, list_places, locate
from tfshard.core.index.local_flow import start_on
from tfshard.core.index.splits import SplitOptions
from tfshard.core.index.workers import Workers
from tfshard.core.jobs import planning
from tfshard.core.jobs.job import Planned, plan_of
from tfshard.core.jobs.planning import Survey
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.finding import dataset_at
from tfshard.core.sources import registry
from tfshard.core.sources.source import Contents, Index
from tfshard.core.sources.tfrecords.merging import common_recipe, find_parts
from tfshard.core.sources.tfrecords.source import Resharded
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import Written, output_of, write

GROUPS = (ShardOptions, SplitOptions, EditOptions, RunOptions)
_SPLITTING = ("split", "folds", "split_column", "key", "group_by", "stratify", "split_like")


def reshard(values: Mapping[str, Any], salvage: bool, observer: Observer) -> Written:
    """`values` are a recipe's flat keys. A dataset keeps its compression unless they name another."""
    values = {key: value for key, value in values.items() if value is not None}
    recipe = Recipe.of(values)
    output_of(recipe)
    paths = [each.target for each in recipe.sources if isinstance(each.target, str)]
    datasets = {path: dataset_at(path) for path in paths}
    earlier = common_recipe(list(datasets.values()))
    kept = {key: earlier[key] for key in ("compression", "level") if key in earlier}
    recipe = Recipe.of(kept | values)
    if recipe.steps or recipe.pictures.given():
        raise UsageError("reshard changes no pixel. For steps, use convert, which takes TFRecords too.")
    pool = bool(recipe.splits.split or recipe.splits.split_column or recipe.splits.like)

    replaced = {setting.name for setting in settings_of(ShardOptions)} | set(_SPLITTING if pool else ())
    recorded = {key: value for key, value in earlier.items() if key not in replaced} | recipe.to_json()

    def survey(recipe: Recipe, workers: Workers, on_cluster: bool) -> Survey:
        settings, how = recipe.for_source(), {"copy": "level" not in values, "pool": pool, "salvage": salvage}
        registry.check_options(Resharded(settings, None, **how))
        if on_cluster and len(paths) == len(recipe.sources):
            places = [locate(each) for each in settings.sources if not dataset_at(each.target)]
            if _is_large(places, list(filter(None, datasets.values()))):
                settings = replace(settings, source=replace(settings.source, format="tfrecords"))
                return Survey(Resharded(settings, None, **how), places, None)
        source = Resharded(settings, find_parts(recipe.sources), **how)
        return Survey(source, [], list_places(start_on(workers)([])))

    def planned(index: Index, contents: Summary[Contents], recipe: Recipe) -> Planned:
        made = plan_of(index, contents, recipe)
        plan = made.plan.map(lambda each: replace(each, outline=replace(each.outline, recipe=recorded)))
        return replace(made, plan=plan)

    return write("reshard", recipe, planned, observer, survey)


def _is_large(places: Sequence[Listing], datasets: Sequence[Collection]) -> bool:
    sample = list(map(glance_at, places))
    size = sum(file.size for each in sample for file in each.files)
    size += sum(file.size for each in datasets for file in each.files)
    return size > planning.SMALL_SOURCE_BYTES or any(each.more for each in sample)
