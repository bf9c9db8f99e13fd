"""The reshard job."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.commit import Claim
from tfshard.core.dataset.context import JobContext
from tfshard.core.jobs.job import Job, branch_of, outline_of
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.records.merging import Part, find_parts
from tfshard.core.sources.records.source import RecordSource
from tfshard.core.sources.source import Source
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import Written, output_of, write

_SPLITTING = ("split", "folds", "split_column", "key", "group_by", "stratify")


def reshard(values: Mapping[str, Any], salvage: bool, observer: Observer) -> Written:
    """`values` are a recipe's flat keys. A dataset keeps its compression unless they name another."""
    values = {key: value for key, value in values.items() if value is not None}
    recipe = Recipe.of(values)
    output_of(recipe)
    parts = find_parts(recipe.sources)
    earlier = _common_recipe(parts)
    kept = {key: earlier[key] for key in ("compression", "level") if key in earlier}
    recipe = Recipe.of(kept | values)
    pool = bool(recipe.splits.split or recipe.splits.split_column)

    def opening() -> Source:
        source = RecordSource(
            parts, recipe.for_source(), by_blocks=True, copy="level" not in values, pool=pool, salvage=salvage
        )
        pooled = sorted({name for part in parts if not part.split for name in part.collection.splits})
        if pool and len(pooled) > 1:
            warning = f"the splits {', '.join(pooled)} were pooled and divided anew. To keep one, give it as NAME=PATH."
            source.info = replace(source.info, warnings=(warning,))
        return source

    def job_of(source: Source, context: JobContext, claim: Claim) -> Job:
        replaced = {setting.name for setting in settings_of(type(recipe.sharding))} | set(
            _SPLITTING if pool else ()
        )
        recorded = {key: value for key, value in earlier.items() if key not in replaced} | recipe.to_json()
        outline = replace(outline_of(source, recipe), recipe=recorded)
        return Job("reshard", [branch_of(source, recipe, context)], outline, context, claim)

    return write(recipe, opening, job_of, observer)


def _common_recipe(parts: Sequence[Part]) -> dict[str, Any]:
    """What all of the datasets were made with, which `preprocess` replays. Other people's records have none."""
    recipes = [part.own.recipe if part.own else {} for part in parts]
    return {
        key: value for key, value in recipes[0].items() if all(each.get(key) == value for each in recipes)
    }
