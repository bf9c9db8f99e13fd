"""Steps that are spelled as options: `--resize 64 --resize-mode pad`, or `resize=64, resize_mode="pad"`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import MISSING
from typing import Any, NamedTuple

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Setting, settings_of
from tfshard.core.steps.class_step import ClassStep
from tfshard.core.steps.registry import STEPS, plugins, step_class, step_settings


class StepOption(NamedTuple):
    """It `starts` the step, or else changes the last such step before it. `field` is None if it has no value."""

    step: str
    field: str | None
    value: Any
    starts: bool


def split_settings(kind: Any) -> tuple[Setting | None, list[Setting]]:
    """The one that the step's own option takes, if any; and the others."""
    settings = list(step_settings(kind))
    takes_value = settings and settings[0].default is MISSING and settings[0].kind is not bool
    return settings.pop(0) if takes_value else None, settings


def step_keywords() -> list[str]:
    """Those of the built-in steps."""
    return [keyword for name in STEPS for keyword in _keywords_of(name)]


def among_keywords(values: Mapping[str, Any]) -> dict[str, StepOption | None]:
    """By keyword, in their order; None for a step that is turned off. Only the steps that they name are imported."""
    found: dict[str, StepOption | None] = {}
    for keyword, value in values.items():
        spelled = f"{keyword.replace('_', '-')}-"
        for name in (each for each in (*STEPS, *plugins()) if spelled.startswith(f"{each}-")):
            if keyword in (own := _keywords_of(name)):
                setting, starts = own[keyword]
                if setting is None and not isinstance(value, bool):
                    raise UsageError(f"{keyword} cannot be {value!r}: expected true or false.")
                found[keyword] = (
                    StepOption(name, setting.name if setting else None, value, starts)
                    if setting or value
                    else None
                )
    return found


def with_step_options(steps: Sequence[Any], options: Iterable[StepOption]) -> list[Any]:
    """The steps, and after them those that the options start."""
    steps, early = list(steps), dict[str, dict[str, Any]]()
    for name, field, value, starts in options:
        fields = {field: value} if field else {}
        last = next((at for at in reversed(range(len(steps))) if _name(steps[at]) == name), None)
        if starts:
            steps.append({"step": name, **early.pop(name, {}), **fields})
        elif last is None:
            early.setdefault(name, {}).update(fields)
        else:
            steps[last] = _table(steps[last]) | fields
    for name, fields in early.items():
        raise UsageError(
            f"--{name}-{next(iter(fields)).replace('_', '-')} changes the step --{name}. Give that too."
        )
    return steps


def _keywords_of(name: str) -> dict[str, tuple[Setting | None, bool]]:
    word, (first, others) = name.replace("-", "_"), split_settings(step_class(name))
    return {word: (first, True)} | {f"{word}_{setting.name}": (setting, False) for setting in others}


def _name(step: Any) -> str:
    return step["step"] if isinstance(step, dict) else step.name


def _table(step: Any) -> dict[str, Any]:
    if isinstance(step, dict):
        return step
    if isinstance(step, ClassStep):
        return step.to_json()
    return {"step": step.name} | {
        setting.name: getattr(step, setting.name) for setting in settings_of(type(step))
    }
