"""What convert and reshard share: one job that writes one dataset into a folder."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from tfshard.core import storage
from tfshard.core.base import startup
from tfshard.core.base.errors import DataError, TfshardError, UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.commit import claim_output
from tfshard.core.dataset.manifest import Manifest, read_manifest
from tfshard.core.dataset.run_lock import RunLock, locked_for_run
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.dataset.scratch import Scratch, Superseded
from tfshard.core.index.flow import Summary
from tfshard.core.jobs.job import Job, Planned, context_of
from tfshard.core.jobs.planning import Survey
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.staging_place import staged_here
from tfshard.core.sources import python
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
    plan_of: Callable[[Index, Summary[Contents], Recipe], Planned],
    observer: Observer,
    survey: Callable[..., Survey] = Survey.of,
) -> Written:
    output = output_of(recipe)
    targets = [(each.split, each.target if isinstance(each.target, str) else None) for each in recipe.sources]
    command = digest(targets, recipe.to_json())
    runner = named_runner(recipe)
    claim_output(context_of(recipe, output), command)

    def started(recipe: Recipe, named: "Runner | None" = runner) -> Planner:
        planner = Planner(
            recipe, named, lambda index, contents: plan_of(index, contents, recipe), observer, survey
        )
        stack.callback(planner.close)
        planner.start()
        return planner

    with contextlib.ExitStack() as stack:
        # A stream is planned from its copy in the scratch folder, which only the holder of the lock may write to.
        planner = None if python.needs_spool(recipe.sources) else started(recipe)
        runner = runner or runner_of(recipe)
        lock = stack.enter_context(locking(output, recipe, runner, observer))
        context = context_of(recipe, output)
        claim = claim_output(context, command)
        if planner is None and runner.in_process:
            context = staged_here(context, 0, observer.note)
        planner = planner or started(stack.enter_context(_spooling(recipe, context.scratch, lock, observer)))
        # The launcher of a cluster's job may be gone by the time that the job ends.
        then = functools.partial(_release, lock.lease) if lock.lease and runner.detachable else None
        job = Job(name, planner.planned, planner.steps, context, claim, then=then)
        if link := planner.run(runner, job, lock):
            return Written(output, None, {}, link)
        written = Written.at(output)
    for line in () if planner.plan else written.run.get("notes", ()):
        observer.note(line)
    return written


@contextlib.contextmanager
def _spooling(recipe: Recipe, scratch: Scratch, lock: RunLock, observer: Observer) -> Iterator[Recipe]:
    """The recipe with its streams read. The commit deletes their copies, and so does a failure."""
    scratch.take()
    try:
        try:
            sources = python.spooled(recipe.sources, scratch.staged, observer.planning)
        finally:
            observer.end()
        recipe = replace(recipe, sources=sources)
        with python.hiding_copies(sources):
            yield recipe
    except BaseException as error:
        # A cluster's job, or the run that has taken over, may be reading files of these names.
        if not lock.handed_over and not isinstance(error, Superseded):
            with contextlib.suppress(TfshardError, OSError):
                python.remove_spools(recipe.sources)
                scratch.release_if_unused()
        raise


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
