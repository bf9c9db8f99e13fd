"""Fast, checked TFRecord shards. Each name is imported when it is first used, so this import is quick."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tfshard.core.base.errors import DataError, Rejected, TfshardError, UsageError
    from tfshard.core.media.decoders import Decoder
    from tfshard.core.sources.public import Input, Source
    from tfshard.core.steps.batch_step import BatchStep
    from tfshard.core.steps.image.clahe import Clahe
    from tfshard.core.steps.image.crop_circle import CropCircle
    from tfshard.core.steps.image.grayscale import Grayscale
    from tfshard.core.steps.image.hough_circles import HoughCircles
    from tfshard.core.steps.image.resize import Resize
    from tfshard.core.steps.image.subtract_local_mean import SubtractLocalMean
    from tfshard.core.steps.image.tile import Tile
    from tfshard.core.steps.public import Step
    from tfshard.core.steps.record_step import RecordStep
    from tfshard.dataset import Dataset, Split, open
    from tfshard.jobs import convert, diff, export, nightly, reshard
    from tfshard.loading.options import Augment

    __version__: str

__all__ = [
    "Augment", "BatchStep", "Clahe", "CropCircle", "DataError", "Dataset", "Decoder", "Grayscale",
    "HoughCircles", "Input", "RecordStep", "Rejected", "Resize", "Source", "Split", "Step",
    "SubtractLocalMean", "TfshardError", "Tile", "UsageError",
    "convert", "diff", "export", "nightly", "open", "reshard",
]  # fmt: skip

_HOMES = {
    "core.base.errors": ("DataError", "Rejected", "TfshardError", "UsageError"),
    "core.media.decoders": ("Decoder",),
    "core.sources.public": ("Input", "Source"),
    "core.steps.image.clahe": ("Clahe",),
    "core.steps.image.crop_circle": ("CropCircle",),
    "core.steps.image.grayscale": ("Grayscale",),
    "core.steps.image.hough_circles": ("HoughCircles",),
    "core.steps.image.resize": ("Resize",),
    "core.steps.image.subtract_local_mean": ("SubtractLocalMean",),
    "core.steps.image.tile": ("Tile",),
    "core.steps.batch_step": ("BatchStep",),
    "core.steps.public": ("Step",),
    "core.steps.record_step": ("RecordStep",),
    "dataset": ("Dataset", "Split", "open"),
    "jobs": ("convert", "diff", "export", "nightly", "reshard"),
    "loading.options": ("Augment",),
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("tfshard.core.base.package").distribution().version
    for home, names in _HOMES.items():
        if name in names:
            return getattr(importlib.import_module(f"tfshard.{home}"), name)
    raise AttributeError(f"module 'tfshard' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
