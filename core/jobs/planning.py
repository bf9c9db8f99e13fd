"""From a recipe to its source."""

from dataclasses import replace

from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources import python, registry
from tfshard.core.sources.source import Source


def open_source(recipe: Recipe) -> Source:
    return registry.open_source(replace(recipe, sources=python.held(recipe.sources)).for_source())
