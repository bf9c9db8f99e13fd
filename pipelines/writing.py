"""What convert and reshard share: one job that writes one dataset into a folder."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from tfshard.core import storage
from tfshard.core.base import startup
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.commit import claim_output
from tfshard.core.dataset.manifest import Manifest, read_manifest
from tfshard.core.dataset.run_lock import RunLock, locked_for_run
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.index.flow import Summary
from tfshard.core.jobs.job import Job, Planned, context_of
from tfshard.core.jobs.planning import Survey
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.source import Contents, Index
from tfshard.core.storage.lease import Lease
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.planner import Planner

if TYPE_CHECKING:
    from tfshard.pipelines.runner import Runner


@dataclass(frozen=True)
class Written:
    """Attributes:
    manifest: None while a job that was only submitted runs; `link` then says where.
    run: The dataset's run statistics.
    """

    output: str
    manifest: Manifest | None
    run: dict[str, Any]
    link: str | None = None

    @classmethod
    def at(cls, output: str) -> "Written":
        manifest = read_manifest(output)
        if manifest is None:
            raise DataError(f"the job ended, and {output} has no manifest. Workers must see the same folder.")
        return cls(output, manifest, read_run(output))


def output_of(recipe: Recipe) -> str:
    if not recipe.sources:
        raise UsageError("there is no source. Name one before the output, or as `source` in the recipe.")
    if not recipe.output:
        raise UsageError("there is no output. Name its folder last, or as `output` in the recipe.")
    return storage.absolute(recipe.output)


def runner_of(recipe: Recipe) -> "Runner":
    """Imports Beam, which is slow: every quick check comes first."""
    with startup.importing_beam(local=not (recipe.run.runner or recipe.run.beam_options)):
        from tfshard.pipelines.runner import Runner

    sources = [each.target for each in recipe.sources if isinstance(each.target, str)]
    return Runner.of(recipe.run, [*sources, *filter(None, (recipe.output, recipe.run.temp_dir))])


def named_runner(recipe: Recipe) -> "Runner | None":
    """None for a plain local run, which has no options to check and need not import Beam yet."""
    return runner_of(recipe) if recipe.run.runner or recipe.run.beam_options else None


def write(
    name: str,
    recipe: Recipe,
    plan_of: Callable[[Index, Summary[Contents]], Planned],
    observer: Observer,
    survey: Callable[..., Survey] = Survey.of,
) -> Written:
    output = output_of(recipe)
    targets = [(each.split, each.target if isinstance(each.target, str) else None) for each in recipe.sources]
    command = digest(targets, recipe.to_json())
    runner = named_runner(recipe)
    claim_output(context_of(recipe, output), command)
    planner = Planner(recipe, runner, plan_of, observer, survey)
    planner.start()
    runner = runner or runner_of(recipe)
    with locking(output, recipe, runner, observer) as lock:
        context = context_of(recipe, output)
        # The launcher of a cluster's job may be gone by the time that the job ends.
        then = functools.partial(_release, lock.lease) if lock.lease and runner.detachable else None
        job = Job(name, planner.planned, planner.steps, context, claim_output(context, command), then=then)
        if link := planner.run(runner, job, lock):
            return Written(output, None, {}, link)
        written = Written.at(output)
    for line in () if planner.plan else written.run.get("notes", ()):
        observer.note(line)
    return written


def locking(
    folder: str, recipe: Recipe, runner: "Runner | None", observer: Observer
) -> AbstractContextManager[RunLock]:
    return locked_for_run(
        folder,
        detachable=runner is not None and runner.detachable,
        has_ended=lambda holder: runner is not None and runner.has_ended(holder),
        timeout=recipe.run.lock_timeout,
        note=observer.note,
    )


def _release(lease: Lease, manifest: Manifest | None) -> None:
    lease.release()
