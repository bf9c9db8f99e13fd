"""`tfshard.convert`, `reshard`, `nightly`, `export` and `diff`."""

import os
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from tfshard.cli.progress import Console
from tfshard.core.base.run_options import usable_cores
from tfshard.core.index.workers import Workers
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.jobs.recipe_file import read_recipe
from tfshard.core.reading.finding import find
from tfshard.dataset import Dataset, open
from tfshard.differences import differences
from tfshard.notebooks import NotebookProgress, is_in_notebook
from tfshard.options import (
    ConvertArguments,
    ExportArguments,
    ExportFormat,
    NightlyArguments,
    Path,
    ReshardArguments,
)
from tfshard.pipelines.observer import Observer, showing_progress
from tfshard.pipelines.writing import Written
from tfshard.summary import warnings_of

if TYPE_CHECKING:
    from tfshard.pipelines.export import Exported


def convert(
    source: Any = None,
    output: Path | None = None,
    steps: Sequence[Any] | None = None,
    *,
    recipe: Path | None = None,
    **options: Unpack[ConvertArguments],
) -> Dataset | None:
    """Converts a source, and opens the dataset; None with `wait=False`, when it does not exist yet.

    Args:
        source: A path or glob, a list of them, or a mapping from split names to those. Or Python data: dicts,
            DataFrames or Arrow batches, whole or from an iterator; a database cursor; a Hugging Face dataset; a dict
            of NumPy columns; or `(images, labels)` as arrays.
        steps: Steps, and functions of a record, in the order that they run.
        recipe: A TOML recipe, which the other arguments override.
        options: The flags of `tfshard convert`, spelled with underscores. Those of steps, such as `resize=64`,
            add their steps after `steps`, in the order that they are written.
    """
    from tfshard.pipelines.convert import convert

    values = read_recipe(os.fspath(recipe)) if recipe else {}
    values.pop("nightly", None)
    given = {"source": source, "output": output, "steps": steps, **options}
    chosen = Recipe.of(values | {name: value for name, value in given.items() if value is not None})
    return _opened(lambda observer: convert(chosen, observer))


def reshard(
    source: Any, output: Path, *, salvage: bool = False, **options: Unpack[ReshardArguments]
) -> Dataset | None:
    """Copies datasets or TFRecords into new shards. The options are the flags of `tfshard reshard`."""
    from tfshard.pipelines.reshard import reshard

    values = {"source": source, "output": output, **options}
    return _opened(lambda observer: reshard(values, salvage, observer))


def nightly(recipe: Path, **options: Unpack[NightlyArguments]) -> dict[str, Any]:
    """Runs one night, and returns what `tfshard nightly` prints. The options are its flags."""
    from tfshard.pipelines.nightly import nightly

    return nightly(read_recipe(os.fspath(recipe)), options, _observer())


def export(
    source: Path | Sequence[Path], output: Path, to: ExportFormat, **options: Unpack[ExportArguments]
) -> dict[str, Any]:
    """Writes a dataset, or any TFRecords, into a new folder, and returns what `tfshard export --json` prints.

    Args:
        to: images, coco, yolo, parquet, tfds or arrayrecord.
        options: The other flags of `tfshard export`.
    """
    from tfshard.pipelines.export import export

    observer = _observer()
    paths = [source] if isinstance(source, str | os.PathLike) else list(source)
    done = export(paths, os.fspath(output), to, options, observer)
    for line in done.warnings:
        observer.warn(line)
    return export_summary(done)


def export_summary(done: "Exported") -> dict[str, Any]:
    if done.link:
        return {"output": done.output, "submitted": done.link}
    counts = {"records": sum(done.splits.values()), "splits": dict(done.splits)}
    return {
        "output": done.output,
        **counts,
        "warnings": list(done.warnings),
        "convert_flags": list(done.way_back),
    }


def diff(first: Path, second: Path, *, key: str | None = None, ignore: Sequence[str] = ()) -> dict[str, Any]:
    """What `tfshard diff --json` prints. Its `same` says whether the two hold the same records and classes."""
    return compared(first, second, key, [ignore] if isinstance(ignore, str) else ignore, _observer())


def compared(
    first: Path, second: Path, key: str | None, ignore: Sequence[str], observer: Observer
) -> dict[str, Any]:
    collections, workers = [find(first), find(second)], Workers(usable_cores())
    for line in (line for each in collections for line in each.notes if not line.startswith("left out")):
        observer.warn(line)
    with showing_progress(workers, observer):
        return differences(collections[0], collections[1], key, ignore, workers)


def _observer() -> Observer:
    if is_in_notebook():
        return NotebookProgress()
    return Console() if sys.stderr and sys.stderr.isatty() else Observer()


def _opened(job: Callable[[Observer], Written]) -> Dataset | None:
    observer = _observer()
    written = job(observer)
    for line in warnings_of(written):
        observer.warn(line)
    if written.link:
        observer.warn(f"submitted: {written.link}")
    return open(written.output) if written.manifest else None
