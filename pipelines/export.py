"""The export job."""

import contextlib
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, TfshardError, UsageError, nearest
from tfshard.core.base.hashing import digest
from tfshard.core.base.run_options import RunOptions
from tfshard.core.dataset.scratch import read_marker
from tfshard.core.index.local_flow import start_on
from tfshard.core.index.workers import Workers
from tfshard.core.jobs.exports import job as exports
from tfshard.core.jobs.job import Job, context_of
from tfshard.core.jobs.recipe import Recipe, build_groups, locations
from tfshard.core.reading.finding import find
from tfshard.pipelines.observer import Observer, showing_progress
from tfshard.pipelines.writing import locking, named_runner, runner_of

UNUSED_OPTIONS = ("overwrite", "max_rejected")
"""An export replaces nothing, and rejects nothing."""


@dataclass(frozen=True)
class Exported:
    """Attributes:
    splits: The records of each. Empty while a job that was only submitted runs; `link` then says where.
    way_back: The flags with which `convert` makes the same records of it.
    """

    output: str
    splits: Mapping[str, int] = field(default_factory=dict)
    warnings: Sequence[str] = ()
    way_back: Sequence[str] = ()
    link: str | None = None


def export(
    paths: Sequence[Any], output: str, format: str, options: Mapping[str, Any], observer: Observer
) -> Exported:
    if format not in exports.FORMATS:
        known = list(exports.FORMATS)
        raise UsageError(
            f"there is no format {format!r} to export to.{nearest(str(format), known)} Use {', '.join(known)}."
        )
    for name in options.keys() & set(UNUSED_OPTIONS):
        raise UsageError(f"export has no option {name!r}: it replaces nothing, and rejects nothing.")
    output = storage.absolute(output)
    output = os.path.realpath(output) if storage.is_local(output) else output
    work = exports.work_folder(output)
    recipe = Recipe(locations(list(paths)), work, **build_groups({"run": RunOptions}, options))
    runner, collection = named_runner(recipe), find(*paths)
    for line in collection.notes:
        (observer.note if line.startswith("left out") else observer.warn)(line)
    command = digest(format, [(file.path, file.size, file.stamp) for file in collection.files])
    exports.check_output(output, command)

    def plan(start: Any) -> Any:
        return exports.planned(start(collection), format, output, command)

    planned: Any = plan
    if (
        runner is None
        or runner.in_process
        or (collection.manifest and format in ("parquet", "tfds", "arrayrecord"))
    ):
        workers = Workers(recipe.run.worker_count, recipe.run.spill_folder)
        with showing_progress(workers, observer):
            planned = plan(start_on(workers))
    runner = runner or runner_of(recipe)
    try:
        with locking(work, recipe, runner, observer) as lock:
            exports.check_output(output, command)
            context = context_of(recipe, work)
            scratch = context.scratch
            then = functools.partial(_release, lock.lease) if lock.lease and not recipe.run.wait else None
            try:
                scratch.take()
                exports.clear(scratch, release=False)
                if link := runner.run(Job("export", planned, (), context, None, then=then), lock, observer):
                    return Exported(output, link=link)
                if (result := exports.result_of(scratch)) is None:
                    raise DataError(
                        f"the job ended, and {output} is not there. Workers must see the same folder."
                    )
            except BaseException:
                # In a bucket, the marker is all that says that the files beside it are unfinished.
                with contextlib.suppress(TfshardError, OSError):
                    begun = (marker := read_marker(work)) and marker.committing and work == output
                    if not (lock.handed_over or begun):
                        exports.clear(scratch)
                raise
            exports.clear(scratch)
    finally:
        if work != output:
            storage.remove_empty_folder(work)
    return Exported(output, **result)


def _release(lease: Any, _: None) -> None:
    lease.release()
