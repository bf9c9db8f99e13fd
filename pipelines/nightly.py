"""The nightly job."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.settings import settings_of
from tfshard.core.dataset.commit import claim_output
from tfshard.core.dataset.manifest import FITTED, LATEST, LEASE
from tfshard.core.dataset.own_files import is_committed
from tfshard.core.dataset.run_lock import RunLock
from tfshard.core.dataset.run_statistics import read_run
from tfshard.core.index.listing import NoSource
from tfshard.core.jobs.job import LAYOUT_OPTIONS, Job, context_of, is_repeatable
from tfshard.core.jobs.recipe import Recipe, build_groups
from tfshard.core.jobs.versions import history
from tfshard.core.jobs.versions.changes import changed_options
from tfshard.core.jobs.versions.night import Night
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.jobs.versions.pruning import left_alone, prune
from tfshard.core.jobs.versions.version import Version
from tfshard.core.records.spool import StandardInput
from tfshard.pipelines.observer import Observer
from tfshard.pipelines.planner import Planner
from tfshard.pipelines.writing import locking, named_runner, output_of, runner_of

if TYPE_CHECKING:
    from tfshard.pipelines.runner import Runner

_NOT_FITTED_TO = {*LAYOUT_OPTIONS, "compression", "level", "shuffle"}
_FACTS = ("added", "changed", "removed", "unchanged", "rebuilt", "reshuffled", "reason", "unmixed")


def nightly(values: Mapping[str, Any], given: Mapping[str, Any], observer: Observer) -> dict[str, Any]:
    """Runs one night from a recipe's keys, which `given` overrides, and returns the line for monitoring."""
    started = time.monotonic()
    recipe, options = _settings(values, given)
    root = output_of(recipe)
    _check_root(root)
    runner = named_runner(recipe)
    if options.dry_run:
        night, planner = _opened(root, recipe, options, None, observer)
        planner.close()
        plan = planner.plan
        assert plan
        line = _line("would publish" if plan.branches else "unchanged", night, plan.outline.run)
    else:
        with locking(root, recipe, runner, observer) as lock:
            history.settle(root)
            night, planner = _opened(root, recipe, options, runner, observer)
            with contextlib.closing(planner):
                line = _run(night, planner, runner, lock, observer)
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
    if any(isinstance(each.target, StandardInput) for each in recipe.sources):
        raise UsageError(
            "nightly cannot read standard input (-), as it compares files with those of the night before. "
            "Write the rows to files, and name their folder as the source."
        )
    if recipe.splits.stratify:
        raise UsageError(
            "stratify moves records between splits as data is added, so nightly cannot use it. Leave it out."
        )
    if recipe.times.split_by_time and not recipe.times.split_at:
        raise UsageError(
            "shares of time move records between splits as data is added, so nightly cannot use them. "
            "Give split_at in place of split."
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


def _opened(
    root: str, recipe: Recipe, options: NightlyOptions, runner: "Runner | None", observer: Observer
) -> tuple[Night, Planner]:
    latest = history.latest(root)
    parent = Version.read(root, latest) if latest else None
    changed = changed_options(recipe, parent) if parent else []
    if parent and "label" not in changed:
        recipe = replace(recipe, known_classes=parent.known_classes)
    if parent and FITTED in parent.manifest.files and not options.refit and set(changed) <= _NOT_FITTED_TO:
        recipe = replace(recipe, kept_fits=parent.folder)
    number = max(map(history.number_of, history.read_history(root, latest)), default=0) + 1
    night = Night(root, number, parent, recipe, options)
    try:
        # The notes that name paths then name those of the version.
        planner = Planner(replace(recipe, shown_output=night.folder), runner, night.planned, observer)
    except NoSource as error:
        if parent is None:
            raise
        raise DataError(f"the source has vanished: {error} {parent.name} stays the latest version.") from None
    alike = parent and parent.noted and not changed and planner.format == parent.run["format"]
    planner.start([parent.noted["resolved"]] if parent and alike and not options.rebuild else [])
    return night, planner


def _run(
    night: Night, planner: Planner, runner: "Runner | None", lock: RunLock, observer: Observer
) -> dict[str, Any]:
    root, recipe, plan = night.root, night.recipe, planner.plan
    run = plan.outline.run if plan else {}
    if night.parent and run and run["nightly"]["rebuilt"]:
        observer.note(f"converting everything, because {run['nightly']['reason']}")
    if plan and plan.branches and _only_unpublished(night, run):
        night.publication(None)(Version.read(root, night.version).manifest)
    elif plan is None or plan.branches:
        context = context_of(
            replace(recipe, run=replace(recipe.run, overwrite=True)), night.folder, ledger=True
        )
        claim, then = claim_output(context, night.version), night.publication(lock.lease)
        job = Job("nightly", planner.planned, planner.steps, context, claim, verify=True, then=then)
        if link := planner.run(runner or runner_of(recipe), job, lock):
            return _line("submitted", night, run) | {
                "version": night.version,
                "path": night.folder,
                "job": link,
            }
    if history.latest(root) != night.version:
        prune(root, night.options)
        return _line("unchanged", night, run or _as_before(night))
    published = Version.read(root, night.version)
    for warning in published.run.get("warnings", ()):
        observer.warn(warning)
    return _line("published", night, published.run, published)


def _only_unpublished(night: Night, run: Mapping[str, Any]) -> bool:
    """Whether an earlier run of this night got as far as the whole, verified version."""
    if not is_repeatable(night.recipe) or night.options.rebuild or not is_committed(night.folder):
        return False
    return read_run(night.folder).get("inputs_digest") == run["inputs_digest"]


def _as_before(night: Night) -> dict[str, Any]:
    """What a cluster's workers have found, if they published nothing."""
    noted = night.parent.noted if night.parent else {}
    keys = sum(noted.get(name, 0) for name in ("added", "changed", "unchanged"))
    counts = {"added": 0, "changed": 0, "removed": 0, "unchanged": keys}
    return {"nightly": counts | {"rebuilt": False, "reshuffled": False, "unmixed": noted.get("unmixed")}}


def _line(
    status: str, night: Night, run: Mapping[str, Any], published: Version | None = None
) -> dict[str, Any]:
    """The counts of records are those of the version that is the latest now."""
    shown, noted = published or night.parent, run.get("nightly", {})
    return {
        "status": status,
        "output": night.root,
        "version": shown and shown.name,
        "path": shown and shown.folder,
        "records": shown and shown.manifest.records,
        "shards": shown and len(shown.manifest.shards),
        "inputs": shown and asdict(shown.manifest.inputs),
        "parent": night.parent and night.parent.name,
        **{name: noted.get(name) for name in _FACTS},
        **({"unknown_values": run["unknown_values"]} if "unknown_values" in run else {}),
    }
