"""A job as plain values: convert, reshard, nightly and export differ only in the one that they make."""

import functools
import importlib.metadata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base import package
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import Chunk
from tfshard.core.dataset.commit import Claim
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Outline
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.plan import Branch, Plan
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.dataset.shuffle import segment_count
from tfshard.core.index.flow import Flow, Summary
from tfshard.core.index.local_flow import LocalFlow
from tfshard.core.jobs.closing import closing_steps, labelling_of
from tfshard.core.jobs.conversion import Accounted, Encoding
from tfshard.core.jobs.preparing.regrouped import Regrouped
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.options import NO_FILES
from tfshard.core.sources.source import Contents, Index, SourceInfo
from tfshard.core.steps.step import Step

LAYOUT_OPTIONS = ("shards", "shard_size", "equal_shards")
"""These only say where the same blocks go."""

SHAPING_LIBRARIES = ("deflate", "isal", "numpy", "opencv-python-headless", "pillow", "pyarrow", "simplejpeg")
DECODING_LIBRARIES = ("av", "nibabel", "pi-heif", "pydicom", "soundfile", "soxr", "tifffile")
"""Another version of one of these may give other bytes."""


@dataclass(frozen=True)
class Planned:
    plan: Summary[Plan]
    chunks: Flow[Chunk]

    @property
    def in_processes(self) -> bool:
        return isinstance(self.chunks, LocalFlow) and self.chunks.workers.use_processes


@dataclass(frozen=True)
class Job:
    """Attributes:
    name: The command that made it.
    planned: What was planned here, or how a cluster's workers are to plan it.
    steps: The user's.
    claim: None for an export, which writes no dataset.
    verify: Read each shard back before the commit.
    then: Runs on a worker after the commit, perhaps twice. It gets None if there was nothing to write.
    """

    name: str
    planned: Planned | Callable[[Callable[[Any], Summary[Any]]], Planned]
    steps: Sequence[Step]
    context: JobContext
    claim: Claim | None
    verify: bool = False
    then: Callable[[Manifest | None], None] | None = None


def context_of(recipe: Recipe, output: str, *, ledger: bool = False) -> JobContext:
    """For a new run. It takes over from the run that the folder's marker names at this moment."""
    run = replace(recipe.run, temp_dir=recipe.run.temp_dir and storage.absolute(recipe.run.temp_dir))
    return JobContext(Scratch.at(output, run.temp_dir), recipe.sharding, run, recipe.splits.seed, ledger)


def shaping_options(recipe: Recipe) -> dict[str, Any]:
    return {name: value for name, value in recipe.to_json().items() if name not in LAYOUT_OPTIONS}


def is_repeatable(recipe: Recipe) -> bool:
    """Whether the recipe and the fingerprints of files pin down the records."""
    on_disk = all(isinstance(each.target, str) or each.target is NO_FILES for each in recipe.sources)
    return on_disk and recipe.source.repeatable and all(step.repeatable for step in recipe.steps)


def shaping_of(recipe: Recipe) -> str | None:
    """Hashes what shapes the records besides the source; None if that cannot be known."""
    return digest(shaping_options(recipe), library_versions()) if is_repeatable(recipe) else None


def branch_of(
    contents: Contents, recipe: Recipe, shaping: str | None, size: int, *, ledger: bool = False
) -> Branch:
    """Branch 0 of a job, which converts `size` bytes of its source."""
    info = contents.info
    identity = shaping and digest(shaping, info.format, dict(info.resolved), info.classes.id_of, ledger)
    labelling = labelling_of(info, recipe)
    classes, sequences = labelling.declared or info.classes, recipe.pictures.layout == "sequence"
    encoding = Encoding(info.unit, labelling.label, ledger, labelling.from_records, classes, sequences)
    segments, reader = (
        segment_count(size) if info.shuffle_records else 0,
        contents.quick_reader or contents.reader,
    )
    if isinstance(reader, Regrouped):
        return Branch(replace(reader, encoding=encoding), size, identity, segments)
    closing = *closing_steps(contents.closing_steps, info, recipe), *contents.last_steps
    return Branch(
        Accounted(reader, info.encoded) if ledger else reader, size, identity, segments, closing, encoding
    )


def plan_of(index: Index, contents: Summary[Contents], recipe: Recipe) -> Planned:
    """Of a job that converts all of its source."""
    shaping = shaping_of(recipe)
    plan = contents.map(
        lambda each: Plan(
            {0: branch_of(each, recipe, shaping, each.info.size)}, outline_of(each.info, recipe)
        )
    )
    return Planned(plan, index.chunks().map(lambda cut, plan: plan.chunks(cut, 0), plan))


def outline_of(info: SourceInfo, recipe: Recipe, run: Mapping[str, Any] | None = None) -> Outline:
    divided = recipe.splits.split or recipe.splits.folds
    return Outline(
        recipe=_after(info.made_with, recipe.to_json()),
        mask_classes=info.mask_classes,
        classes=info.classes,
        open_classes=info.open_classes,
        label=info.label,
        labelling=labelling_of(info, recipe),
        files=info.files,
        carried=info.carried,
        refused=info.refused,
        splits=(*(name for name, _ in recipe.splits.shares if divided), *recipe.times.splits),
        run={
            "format": info.format,
            "source_bytes": info.size * info.sized,
            "notes": info.notes,
            "warnings": info.warnings,
        }
        | {"libraries": library_versions(), **(run or {})},
    )


def _after(earlier: Mapping[str, Any], recipe: dict[str, Any]) -> dict[str, Any]:
    """With the steps that the records had been through before, so that `preprocess` replays them all."""
    steps = [*earlier.get("steps", ()), *recipe.get("steps", ())]
    return {**earlier, **recipe} | ({"steps": steps} if steps else {})


@functools.cache
def library_versions() -> dict[str, str | None]:
    def version(name: str) -> str | None:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return None

    optional = {name: found for name in DECODING_LIBRARIES if (found := version(name))}
    return (
        {"tfshard": package.distribution().version}
        | {name: version(name) for name in SHAPING_LIBRARIES}
        | optional
    )
