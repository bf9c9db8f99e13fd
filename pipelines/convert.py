"""The convert job."""

from tfshard.core.dataset.commit import Claim
from tfshard.core.dataset.context import JobContext
from tfshard.core.jobs.job import Job, branch_of, outline_of
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.source import Source
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import Written, write


def convert(recipe: Recipe, observer: Observer) -> Written:
    def job_of(source: Source, context: JobContext, claim: Claim) -> Job:
        return Job(
            "convert", [branch_of(source, recipe, context)], outline_of(source, recipe), context, claim
        )

    return write(recipe, lambda: open_source(recipe), job_of, observer)
