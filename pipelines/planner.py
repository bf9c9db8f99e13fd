"""Plans a job here, or prepares for a cluster's workers to do so, and plans again if a guess was wrong."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tfshard.core import storage
from tfshard.core.base import memory
from tfshard.core.base.errors import SchemaWidened
from tfshard.core.dataset.plan import Plan
from tfshard.core.dataset.run_lock import RunLock
from tfshard.core.index import workers
from tfshard.core.index.flow import Summary
from tfshard.core.index.local_flow import start_on, value_of
from tfshard.core.jobs.chunk_converter import ChunkConverter
from tfshard.core.jobs.job import Job, Planned
from tfshard.core.jobs.planning import Start, Survey, passes_of, workers_of
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.media import decoders
from tfshard.core.sources import python
from tfshard.core.sources.source import Contents, Index
from tfshard.core.steps.functions import FunctionStep, parse_function
from tfshard.core.steps.image.chain import prepared
from tfshard.core.storage.local_listing import holds_at_least
from tfshard.core.storage.reader_cache import close_cursors
from tfshard.pipelines.observer import Observer, showing_progress

if TYPE_CHECKING:
    from tfshard.pipelines.runner import Runner

# From this size on, a source is enough work to be worth starting processes for.
MANY_BYTES = 256_000_000


class Planner:
    """`planned` is for the job, once `start` has been called."""

    def __init__(
        self,
        recipe: Recipe,
        runner: "Runner | None",
        plan_of: Callable[[Index, Summary[Contents]], Planned],
        observer: Observer,
        survey: Callable[..., Survey] = Survey.of,
    ) -> None:
        self.steps = tuple(prepared(recipe.steps, recipe.pictures))
        on_cluster = runner is not None and not runner.in_process
        self._plan_of, self._observer = plan_of, observer
        self._workers = workers_of(recipe, local_job=not on_cluster)
        for step in recipe.steps if on_cluster else ():
            if isinstance(step, FunctionStep):
                parse_function(step.function).take_modules_along()
        for extension in recipe.source.extensions if on_cluster else ():
            extension.code.take_modules_along()
        # Installed decoders run in processes already.
        self._portable = self._workers.may_use_processes and not decoders.installed()
        if not self._portable:
            self._workers.keep_to_threads()
        elif any(
            holds_at_least(storage.absolute(each.target), workers.MANY_INPUTS) for each in recipe.sources
        ):
            self._workers.expect_much([ChunkConverter.__module__])
        with self._showing_progress():
            self._survey = survey(recipe, self._workers, on_cluster=on_cluster)
        self.format = self._survey.source.format
        self._of_items, self._passes = self._survey.of_items, passes_of(recipe, self._survey)
        if not self._of_items:
            # For the passes that come before the plan, which --limit may keep short.
            listed = None if recipe.source.limit else self._survey.listed
            sample = value_of(listed.sample) if listed else ()
            self._expect(sum(file.size for listing in sample for file in listing.files))

    @property
    def plan(self) -> Plan | None:
        """None if a cluster's workers will make it."""
        return value_of(self.planned.plan) if isinstance(self.planned, Planned) else None

    def start(self, hints: Sequence[Any] = ()) -> None:
        self._hints = hints
        self._prepare()
        run = self.plan.outline.run if self.plan else {}
        for line in run.get("notes", ()):
            self._observer.note(line)
        for line in run.get("warnings", ()):
            self._observer.warn(line)

    def close(self) -> None:
        self._workers.close()

    def run(self, runner: "Runner", job: Job, lock: RunLock) -> str | None:
        """Starts again each time that the source finds it had guessed wrongly from its sample."""
        while True:
            try:
                return runner.run(replace(job, planned=self.planned), lock, self._observer)
            except SchemaWidened as error:
                self._widen(error)
                self._prepare()

    def _widen(self, error: SchemaWidened) -> None:
        if error.hint in self._hints:
            raise error
        self._hints = [*self._hints, error.hint]
        cause = python.shown(str(error).splitlines()[0], self._survey.source.settings.sources)
        self._observer.note(f"{cause} Starting again with a wider type.")

    def _prepare(self) -> None:
        def planned(start: Start[Any]) -> Planned:
            index, contents = self._survey.index(start, self._hints)
            if self._passes:
                index, contents = self._passes[0].over(index, contents, start(self._passes[1]))
            return self._plan_of(index, contents)

        self.planned: Planned | Callable[[Start[Any]], Planned] = planned
        while self._survey.listed and not isinstance(self.planned, Planned):
            try:
                with self._showing_progress():
                    self.planned = planned(start_on(self._workers))
            except SchemaWidened as error:
                self._widen(error)
            finally:
                close_cursors()
        if self.plan:
            self._expect(self.plan.size)
            memory.release()

    def _expect(self, size: int) -> None:
        """The kernels for rows free the GIL, so threads do for any number of rows that are not many bytes."""
        if size >= MANY_BYTES:
            self._workers.may_use_processes = self._portable
            self._workers.expect_much([ChunkConverter.__module__])
        elif not self._of_items:
            self._workers.keep_to_threads()

    @contextlib.contextmanager
    def _showing_progress(self) -> Iterator[None]:
        try:
            with showing_progress(self._workers, self._observer):
                yield
        except BaseException:
            self.close()
            raise
