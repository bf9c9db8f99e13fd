"""A job as plain values: convert, reshard and nightly differ only in the one that they make."""

import functools
import importlib.metadata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core import storage
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.chunks import Plan
from tfshard.core.dataset.commit import Claim
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.draft import Outline
from tfshard.core.dataset.manifest import Manifest
from tfshard.core.dataset.scratch import Scratch
from tfshard.core.dataset.shuffle import segment_count
from tfshard.core.jobs.closing import closing_steps, labelling_of
from tfshard.core.jobs.conversion import Accounted, Encoding
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.records.batch import Ref
from tfshard.core.sources.source import Reader, Source
from tfshard.core.steps.image.chain import prepared
from tfshard.core.steps.step import Step

LAYOUT_OPTIONS = ("shards", "shard_size", "equal_shards")
"""These only say where the same blocks go."""

SHAPING_LIBRARIES = ("deflate", "isal", "numpy", "opencv-python-headless", "pillow", "pyarrow", "simplejpeg")
"""Another version of one of these may give other bytes."""


@dataclass(frozen=True)
class Branch:
    """One feed of records. Without an `encoding`, its reader gives records that are already encoded."""

    plan: Plan
    reader: Reader
    steps: Sequence[Step] = ()
    encoding: Encoding | None = None


@dataclass(frozen=True)
class Job:
    """Attributes:
    name: The command that made it.
    verify: Read each shard back before the commit.
    then: Runs on a worker after the commit, perhaps twice.
    """

    name: str
    branches: Sequence[Branch]
    outline: Outline
    context: JobContext
    claim: Claim
    verify: bool = False
    then: Callable[[Manifest], None] | None = None

    @property
    def size(self) -> int:
        return sum(branch.plan.size for branch in self.branches)


def context_of(recipe: Recipe, output: str, *, ledger: bool = False) -> JobContext:
    """For a new run. It takes over from the run that the folder's marker names at this moment."""
    run = replace(recipe.run, temp_dir=recipe.run.temp_dir and storage.absolute(recipe.run.temp_dir))
    return JobContext(Scratch.at(output, run.temp_dir), recipe.sharding, run, recipe.splits.seed, ledger)


def shaping_options(recipe: Recipe) -> dict[str, Any]:
    return {name: value for name, value in recipe.to_json().items() if name not in LAYOUT_OPTIONS}


def is_repeatable(recipe: Recipe) -> bool:
    """Whether the recipe and the fingerprints of files pin down the records."""
    on_disk = all(isinstance(location.target, str) for location in recipe.sources)
    return on_disk and all(step.repeatable for step in recipe.steps)


def branch_of(
    source: Source,
    recipe: Recipe,
    context: JobContext,
    *,
    refs: Callable[[], Iterable[Ref]] | None = None,
    size: int | None = None,
    shuffle: bool = False,
) -> Branch:
    """Branch 0 of a job: all of a source, or the given `refs` of it."""
    info = source.info
    size = info.size if size is None else size
    facts = shaping_options(recipe), info.format, dict(info.resolved), info.classes.id_of, context.ledger
    identity = digest(facts, library_versions()) if is_repeatable(recipe) else None
    segments = segment_count(size) if shuffle or info.shuffle_records else 0
    plan = Plan(refs or source.refs, size, identity, segments=segments)
    if info.encoded:
        return Branch(plan, Accounted(source.reader) if context.ledger else source.reader)
    labelling = labelling_of(info, recipe)
    encoding = Encoding(info.unit, labelling.label, context.ledger, labelling.from_records)
    return Branch(plan, source.reader, chain_of(source, recipe), encoding)


def chain_of(source: Source, recipe: Recipe) -> tuple[Step, ...]:
    return *prepared(recipe.steps, recipe.pictures), *closing_steps(source.chain(()), source.info, recipe)


def outline_of(source: Source, recipe: Recipe, run: Mapping[str, Any] | None = None) -> Outline:
    info = source.info
    divided = recipe.splits.split or recipe.splits.folds
    return Outline(
        recipe=recipe.to_json(),
        classes=info.classes,
        open_classes=info.open_classes,
        label=info.label,
        labelling=labelling_of(info, recipe),
        files=info.files,
        carried=info.carried,
        splits=tuple(name for name, _ in recipe.splits.shares) if divided else (),
        run={"format": info.format, "source_bytes": info.size, "notes": info.notes, "warnings": info.warnings}
        | {"libraries": library_versions(), **(run or {})},
    )


@functools.cache
def library_versions() -> dict[str, str | None]:
    def version(name: str) -> str | None:
        try:
            return importlib.metadata.version(name)
        except importlib.metadata.PackageNotFoundError:
            return None

    return {name: version(name) for name in ("tfshard", *SHAPING_LIBRARIES)}
