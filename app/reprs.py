"""What a dataset or a split says of itself at a prompt, and in a notebook."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from tfshard.cli.output import printable
from tfshard.core.base.errors import TfshardError
from tfshard.core.base.features import Feature
from tfshard.core.base.units import counted
from tfshard.core.reading.description import SAMPLE_BYTES

if TYPE_CHECKING:
    from tfshard.dataset import Dataset
    from tfshard.split import Split

_LISTED = 12
_SHOWN_RECORDS = 12


def text_of(title: str, dataset: "Dataset", splits: Mapping[str, "Split"]) -> str:
    """It is the same for the same files, because Grain tells by it whether a checkpoint belongs to a source."""
    try:
        lines = _lines(dataset, splits)
    except (TfshardError, OSError) as error:
        lines = [f"cannot be read: {error}"]
    return printable("\n  ".join([f"<{title}", *lines]) + ">")


def html_of(title: str, dataset: "Dataset", splits: Mapping[str, "Split"]) -> str | None:
    """A frame, so that the notebook's styles and the records' text cannot touch each other."""
    from tfshard.report.gallery import records_section
    from tfshard.report.markup import tag
    from tfshard.report.page import bare_page
    from tfshard.report.sample import glance
    from tfshard.report.stored import Viewer

    try:
        described = dataset.description
        sample = glance({name: split.files for name, split in splits.items()}, described)
        viewer = Viewer(described.features, described.classes, dataset.recipe, described.mask_classes)
        grid = bare_page(records_section(sample, viewer, _SHOWN_RECORDS))
    except (TfshardError, OSError):
        return None
    frame = tag(
        "iframe", srcdoc=grid, sandbox="", title="Some records", style="width:100%;height:440px;border:0"
    )
    return tag("div", tag("pre", text_of(title, dataset, splits)), frame).source


def _lines(dataset: "Dataset", splits: Mapping[str, "Split"]) -> list[str]:
    collection, described = dataset.collection, dataset.description
    # Counting other people's files means reading all of them.
    cheap = collection.manifest or sum(file.size for file in collection.files) <= SAMPLE_BYTES
    sizes = [
        counted(len(split), "record") if cheap else f"{counted(len(split.files), 'file')}, not counted"
        for split in splits.values()
    ]
    named = [f"{name} ({size})" for name, size in zip(splits, sizes, strict=True)]
    lines = [f"splits    {_some(named)}" if len(sizes) > 1 else f"size      {sizes[0]}"]
    if classes := described.classes or described.mask_classes:
        lines.append(
            f"classes   {len(classes):,}{' or more' * described.classes_sampled}: {_some(classes.names)}"
        )
    features = [f"{name}: {_kind(feature)}" for name, feature in described.features.items()]
    return [*lines, f"features  {_some(features, ',' + chr(10) + ' ' * 12)}"] if features else lines


def _some(texts: Sequence[str], between: str = ", ") -> str:
    return between.join([*texts[:_LISTED], *[f"and {len(texts) - _LISTED:,} more"] * (len(texts) > _LISTED)])


def _kind(feature: Feature) -> str:
    if feature.dims is not None:
        dims = "x".join("?" if size is None else str(size) for size in feature.dims)
        return " ".join(filter(None, [feature.medium or feature.content or "array", feature.dtype, dims]))
    listed = feature.sequence or feature.shape != ()
    return "list of " * listed + (feature.content or feature.logical_type or feature.type)
