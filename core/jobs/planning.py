"""From a recipe to its source."""

from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources import registry
from tfshard.core.sources.source import Source


def open_source(recipe: Recipe) -> Source:
    return registry.open_source(recipe.for_source())
