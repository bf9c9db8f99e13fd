"""The nightly job."""

import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.manifest import LATEST, LEASE
from tfshard.core.dataset.own_files import is_committed
from tfshard.core.dataset.run_lock import RunLock
from tfshard.core.index.listing import NoSource
from tfshard.core.jobs.job import Job, is_repeatable
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe, build_groups
from tfshard.core.jobs.versions import history
from tfshard.core.jobs.versions.changes import changed_options
from tfshard.core.jobs.versions.night import Night
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.jobs.versions.pruning import left_alone, prune
from tfshard.core.jobs.versions.version import Version
from tfshard.core.sources.source import Source
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.writing import locking, named_runner, output_of, run_source, runner_of, tell

if TYPE_CHECKING:
    from tfshard.pipelines.runner import Runner


def nightly(values: Mapping[str, Any], given: Mapping[str, Any], observer: Observer) -> dict[str, Any]:
    """Runs one night from a recipe's keys, which `given` overrides, and returns the line for monitoring."""
    started = time.monotonic()
    recipe, options = _settings(values, given)
    root = output_of(recipe)
    _check_root(root)
    runner = named_runner(recipe)
    if options.dry_run:
        night = _opened(root, recipe, options, observer)
        line = _line("would publish" if night.changes.any else "unchanged", night)
    else:
        with locking(root, recipe, runner, observer) as lock:
            history.settle(root)
            line = _run(_opened(root, recipe, options, observer), runner, lock, observer)
        for text in left_alone(root, options):
            observer.warn(text)
    return line | {"seconds": round(time.monotonic() - started, 3)}


def _settings(values: Mapping[str, Any], given: Mapping[str, Any]) -> tuple[Recipe, NightlyOptions]:
    table = values.get("nightly", {})
    if not isinstance(table, Mapping):
        raise UsageError("nightly must be a table in the recipe: put its keys under [nightly].")
    flat = {key: value for key, value in {**values, **given}.items() if key != "nightly"}
    names = [setting.name for setting in settings_of(NightlyOptions)]
    own = {key.replace("-", "_"): value for key, value in table.items()}
    own |= {name: flat.pop(name) for name in names if name in flat}
    recipe = Recipe.of(flat)
    if recipe.splits.stratify:
        raise UsageError(
            "stratify moves records between splits as data is added, so nightly cannot use it. Leave it out."
        )
    if recipe.source.limit:
        raise UsageError(
            "limit would choose other inputs each night, so nightly cannot use it. Leave it out."
        )
    return recipe, build_groups({"nightly": NightlyOptions}, own)["nightly"]


def _check_root(root: str) -> None:
    names = storage.names_in(root)
    ours = (LATEST, history.HISTORY, LEASE, "lost+found")
    others = [n for n in names if n not in ours and n[0] != "." and not history.VERSION_NAME.fullmatch(n)]
    if storage.stat(root) or (others and LATEST not in names):
        raise UsageError(
            f"{root} holds other things than nightly's versions. Name a new folder as the output."
        )


def _opened(root: str, recipe: Recipe, options: NightlyOptions, observer: Observer) -> Night:
    latest = history.latest(root)
    parent = Version.read(root, latest) if latest else None
    changed = changed_options(recipe, parent) if parent else []
    if parent and "label" not in changed:
        recipe = replace(recipe, known_classes=parent.source_classes)
    try:
        source = open_source(recipe)
    except NoSource as error:
        if parent is None:
            raise
        raise DataError(f"the source has vanished: {error} {parent.name} stays the latest version.") from None
    if (
        parent
        and parent.noted
        and not changed
        and not options.rebuild
        and source.info.format == parent.run["format"]
    ):
        source = source.revised(parent.noted["resolved"])
    tell(source, observer)
    number = max(map(history.number_of, history.read_history(root, latest)), default=0) + 1
    night = Night(root, number, parent, source, recipe, options)
    night.check_size()
    return night


def _run(night: Night, runner: "Runner | None", lock: RunLock, observer: Observer) -> dict[str, Any]:
    root, recipe = night.root, night.recipe
    if night.changes.any:
        if night.parent and night.changes.rebuild:
            observer.note(f"converting everything, because {night.changes.rebuild}")
        if _only_unpublished(night):
            night.publication(None)(Version.read(root, night.version).manifest)
        else:

            def job_of(source: Source) -> Job:
                nonlocal night
                night = night if source is night.source else replace(night, source=source)
                return night.job(lock.lease)

            if link := run_source(runner or runner_of(recipe), night.source, job_of, lock, observer):
                return _line("submitted", night) | {"version": night.version, "job": link}
    if history.latest(root) != night.version:
        prune(root, night.options)
        return _line("unchanged", night)
    published = Version.read(root, night.version)
    for warning in published.run.get("warnings", ()):
        observer.warn(warning)
    return _line("published", night, published)


def _only_unpublished(night: Night) -> bool:
    """Whether an earlier run of this night got as far as the whole, verified version."""
    trusted = is_repeatable(night.recipe) and not night.options.rebuild
    return trusted and is_committed(storage.join(night.root, night.version))


def _line(status: str, night: Night, published: Version | None = None) -> dict[str, Any]:
    """The counts are those of the version that is the latest now."""
    shown = published or night.parent
    return {
        "status": status,
        "output": night.root,
        "version": shown and shown.name,
        "records": shown and shown.manifest.records,
        "shards": shown and len(shown.manifest.shards),
        "inputs": shown and asdict(shown.manifest.inputs),
        **night.facts,
    }
