"""The steps that flags and recipes can name."""

import pkgutil
import sys
from collections.abc import Mapping
from dataclasses import MISSING
from typing import Any

from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.base.plugins import Plugin, registered
from tfshard.core.base.settings import Setting, settings_of
from tfshard.core.steps import public
from tfshard.core.steps.class_step import ClassStep, fields_of
from tfshard.core.steps.processes.worker import failure_of
from tfshard.core.steps.step import Step

STEPS = {
    "crop-circle": "tfshard.core.steps.image.crop_circle:CropCircle",
    "hough-circles": "tfshard.core.steps.image.hough_circles:HoughCircles",
    "resize": "tfshard.core.steps.image.resize:Resize",
    "clahe": "tfshard.core.steps.image.clahe:Clahe",
    "grayscale": "tfshard.core.steps.image.grayscale:Grayscale",
    "subtract-local-mean": "tfshard.core.steps.image.subtract_local_mean:SubtractLocalMean",
    "tile": "tfshard.core.steps.image.tile:Tile",
    "step": "tfshard.core.steps.record_step:RecordStep",
    "batch-step": "tfshard.core.steps.batch_step:BatchStep",
}
GROUP = "tfshard.steps"

UNKNOWN_STEPS = {"step": "step", "function": "of your own Beam pipeline"}
"""Recorded for the steps that only a user's pipeline knows. `preprocess` asks for them, and takes any."""


def plugins() -> dict[str, Plugin]:
    """The steps of installed packages. None can take the name of a built-in step."""
    return {name: plugin for name, plugin in registered(GROUP).items() if name not in STEPS}


def step_class(name: str) -> type[Step] | type[public.Step]:
    if name in STEPS:
        return pkgutil.resolve_name(STEPS[name])
    if name not in plugins():
        known = [*STEPS, *plugins()]
        raise UsageError(
            f"there is no step {name!r}.{nearest(name, known)} The steps are {', '.join(known)}."
        )
    return plugins()[name].load(public.Step)


def step_settings(kind: type[Step] | type[public.Step]) -> tuple[Setting, ...]:
    return fields_of(kind) if issubclass(kind, public.Step) else settings_of(kind)


def as_step(value: Any) -> Step:
    """A step from itself, its name, its table in a recipe or manifest, or a function of a record."""
    if isinstance(value, Step):
        return value
    if isinstance(value, public.Step):
        return ClassStep.of(value, _registered_name(type(value)))
    if isinstance(value, type) and issubclass(value, Step | public.Step):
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
    known = {setting.name: setting for setting in step_settings(kind)}
    # The table that is recorded for a user's class also says what only the class itself can set.
    described = {"step", "class", "version"} - known.keys() if "class" in value else {"step"}
    fields = {key.replace("-", "_"): item for key, item in value.items() if key not in described}
    for key in fields.keys() - known.keys():
        raise UsageError(f"the step {name} has no option {key!r}.{nearest(key, known)}")
    for setting in known.values():
        if setting.default is MISSING and setting.name not in fields:
            raise UsageError(f"the step {name} needs its {setting.name}.")
    if not issubclass(kind, public.Step):
        return kind(**fields)
    fields = {key: known[key].coerce(item) for key, item in fields.items()}
    try:
        step = kind(**fields)
    except Exception as error:
        raise UsageError(f"the step {name} cannot be made: {str(failure_of(error)).rstrip('.')}.") from None
    return ClassStep.of(step, name)


def _registered_name(kind: type) -> str | None:
    """Looks only at what has been imported, so that no other plug-in is."""
    for name, plugin in plugins().items():
        module, _, attribute = plugin.target.partition(":")
        if getattr(sys.modules.get(module.strip()), attribute.strip(), None) is kind:
            return name
    return None
