"""The steps that flags and recipes can name."""

import pkgutil
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.settings import settings_of
from tfshard.core.steps.step import Step

STEPS = {
    "crop-circle": "tfshard.core.steps.image.crop_circle:CropCircle",
    "hough-circles": "tfshard.core.steps.image.hough_circles:HoughCircles",
    "resize": "tfshard.core.steps.image.resize:Resize",
    "clahe": "tfshard.core.steps.image.clahe:Clahe",
    "grayscale": "tfshard.core.steps.image.grayscale:Grayscale",
    "step": "tfshard.core.steps.record_step:RecordStep",
    "batch-step": "tfshard.core.steps.batch_step:BatchStep",
}


def step_class(name: str) -> type[Step]:
    if name not in STEPS:
        raise UsageError(
            f"there is no step {name!r}.{nearest(name, STEPS)} The steps are {', '.join(STEPS)}."
        )
    return pkgutil.resolve_name(STEPS[name])


def as_step(value: Any) -> Step:
    """A step from itself, its name, its table in a recipe or manifest, or a function of a record."""
    if isinstance(value, Step):
        return value
    if isinstance(value, type) and issubclass(value, Step):
        raise UsageError(f"a step must be an instance: write {value.__name__}(...), with the brackets.")
    if callable(value) or (isinstance(value, str) and ":" in value):
        value = {"step": "step", "function": value}
    elif isinstance(value, str):
        value = {"step": value}
    if not isinstance(value, Mapping) or not isinstance(value.get("step"), str):
        raise UsageError(
            f'{value!r} is not a step. In a recipe one looks like {{step = "resize", size = 512}}.'
        )
    name = value["step"]
    kind = step_class(name)
    fields = {key.replace("-", "_"): item for key, item in value.items() if key != "step"}
    known = {setting.name: setting for setting in settings_of(kind)}
    for key in fields.keys() - known.keys():
        raise UsageError(f"the step {name} has no option {key!r}.{nearest(key, known)}")
    for setting in known.values():
        if setting.default is MISSING and setting.name not in fields:
            raise UsageError(f"the step {name} needs its {setting.name}.")
    return kind(**fields)
