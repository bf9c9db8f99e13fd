"""The preview of a recipe: a page of samples, and estimates for the full job."""

import os
import tempfile
import time
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, replace

from tfshard.core.base.errors import DataError, SchemaWidened, UsageError
from tfshard.core.base.run_options import usable_cores
from tfshard.core.base.units import counted, duration_text, size_text
from tfshard.core.jobs.planning import OpenSource, open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources import python
from tfshard.report.making import recipe_section, rejects_tables, repairs_table
from tfshard.report.markup import Content
from tfshard.report.page import page, title_of
from tfshard.report.places import places_in
from tfshard.report.stages import stages_section
from tfshard.report.trial import Trial, try_out
from tfshard.report.widgets import quiet, remarks, tiles

# What a job costs whatever its size, most of it for importing Beam.
_STARTING_SECONDS = 2.0
# Staging and assembling write the output twice. This is a modest solid-state disk.
_STORED_BYTES_A_SECOND = 400_000_000
_MOST_RESTARTS = 100


@dataclass(frozen=True)
class Estimate:
    """Attributes:
    tried: The inputs that it rests on.
    exact: They were all of the source, so the records and rejects are counts.
    """

    inputs: int
    records: int
    rejected: int
    bytes: int
    seconds: float
    workers: int
    tried: int
    exact: bool

    def figures(self) -> dict[str, str]:
        def count(number: int) -> str:
            return f"{number:,}" if self.exact or not number else f"about {round(float(f'{number:.3g}')):,}"

        return {
            "records": count(self.records),
            "rejected": count(self.rejected),
            "size": f"about {size_text(self.bytes)}",
            "time": f"about {duration_text(round(self.seconds)).replace('.0 s', ' s')}",
        }

    def basis(self) -> str:
        tried = f"{'all' if self.exact else 'a sample of'} {counted(self.tried, 'input')}"
        return f"From {tried}. The time is for {counted(self.workers, 'worker')} on this machine."


@dataclass(frozen=True)
class Preview:
    estimate: Estimate
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    page: str


def preview(recipe: Recipe) -> Preview:
    began = time.perf_counter()
    if not python.needs_spool(recipe.sources):
        return _tried(recipe, began)
    with tempfile.TemporaryDirectory(dir=recipe.run.spill_folder) as folder:
        sources = python.spooled(recipe.sources, lambda name: os.path.join(folder, name))
        with python.hiding_copies(sources):
            return _tried(replace(recipe, sources=sources), began)


def _tried(recipe: Recipe, began: float) -> Preview:
    source = open_source(recipe)
    opening = time.perf_counter() - began
    if source.info.encoded:
        raise UsageError(
            "with no step or edit, TFRecords are copied as they are, so there is nothing to preview. "
            "See them with tfshard report."
        )
    for _ in range(_MOST_RESTARTS):
        try:
            return _preview(source, recipe, opening)
        except SchemaWidened as again:
            source = source.revised(again.hint)
    raise DataError("the types of the columns keep changing. State them with --type.")


def _preview(source: OpenSource, recipe: Recipe, opening_seconds: float) -> Preview:
    places, chain = places_in(source), source.chain(recipe)
    with ExitStack() as stack:
        for step in chain:
            step.start(1)
            stack.callback(step.stop)
        stages = stages_section(source, recipe, chain, [ref for group in places.groups for ref in group])
        trial = try_out(source, chain, places, recipe.sharding.codec)
    estimate = _estimate(trial, recipe, opening_seconds, places.listing_seconds)
    warnings = (*source.info.warnings, *sorted(trial.warnings), *_forecasts(estimate, trial, recipe))
    reasons = Counter(row["reason"] for row in trial.rejects)
    found = [repairs_table(trial.repairs), rejects_tables(reasons, trial.rejects), remarks(source.info.notes)]
    sections: dict[str, Content] = {
        "Steps": stages,
        "Inputs": [quiet("In the inputs that were tried."), found] if any(found) else None,
        "Recipe": recipe_section(recipe.to_json()),
    }
    paths = [each.target for each in recipe.sources if isinstance(each.target, str)]
    title = f"Preview of {title_of(paths)}"
    top = [tiles(estimate.figures()), remarks(warnings, "warning")]
    text = page(title, f"No dataset was written. {estimate.basis()}", top, sections)
    return Preview(estimate, source.info.notes, warnings, text)


def _estimate(trial: Trial, recipe: Recipe, opening_seconds: float, listing_seconds: float) -> Estimate:
    workers, size = recipe.run.worker_count, round(trial.stored_bytes * trial.scale)
    # Listing goes on beside the workers, in one thread.
    shared = (trial.core_seconds + listing_seconds) / min(workers, usable_cores())
    working = max(shared, listing_seconds) + size / _STORED_BYTES_A_SECOND
    return Estimate(
        inputs=round((trial.read - trial.further) / trial.share),
        records=round(trial.records * trial.scale),
        rejected=trial.rejected,
        bytes=size,
        seconds=round(_STARTING_SECONDS + opening_seconds + working, 1),
        workers=workers,
        tried=round(trial.tried * (1 - trial.further / max(trial.readable, 1))) + trial.read - trial.readable,
        exact=trial.whole,
    )


def _forecasts(estimate: Estimate, trial: Trial, recipe: Recipe) -> list[str]:
    limit, will = recipe.run.reject_limit(estimate.inputs), "will" if estimate.exact else "is likely to"
    if estimate.rejected > limit:
        reason = Counter(row["reason"] for row in trial.rejects).most_common(1)[0][0]
        return [
            f"the job {will} fail: {estimate.figures()['rejected']} inputs are rejected (most often: {reason}), "
            f"and the limit is {limit:,}. Mend them, or allow more with --max-rejected."
        ]
    return [] if estimate.records else [f"the job {will} fail, because no input gives a record."]
