"""The convert job."""

from tfshard.core.jobs.job import plan_of
from tfshard.core.jobs.recipe import Recipe
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import Written, write


def convert(recipe: Recipe, observer: Observer) -> Written:
    return write("convert", recipe, plan_of, observer)
