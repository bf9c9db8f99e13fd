"""Flags from settings, and a recipe from flags."""

import argparse
import functools
import inspect
import typing
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from tfshard.cli.output import warn
from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Setting, Settings, settings_of
from tfshard.core.jobs.recipe import PRESETS, Recipe
from tfshard.core.steps.registry import STEPS, plugins, step_class
from tfshard.core.steps.step_options import StepOption, split_settings, with_step_options

HELPING = "\0help"
"""Among the words for `add_flags_for`, this asks for the flags of every plug-in."""


def add_settings(parser: argparse.ArgumentParser, group: type[Settings], without: Iterable[str] = ()) -> None:
    """A flag that was not typed is absent from the result, so that a recipe's value stands."""
    section = parser.add_argument_group(group.__doc__)
    for setting in settings_of(group):
        if setting.name not in (*without, "beam_options"):
            section.add_argument(setting.flag, dest=setting.name, **_described(setting))


def given_settings(arguments: argparse.Namespace, groups: Iterable[type[Settings]]) -> dict[str, Any]:
    given = {}
    for setting in (setting for group in groups for setting in settings_of(group)):
        value = getattr(arguments, setting.name, None)
        if isinstance(value, list) and setting.kind == tuple[str, ...] and not setting.option.parse:
            value = ",".join(value)
        if value is not None and value != []:
            given[setting.name] = value
    return given


def add_steps(parser: argparse.ArgumentParser) -> None:
    section = parser.add_argument_group("Steps, which run in the order typed")
    section.add_argument(
        "--preset", choices=PRESETS, help="Start from ready-made steps and options. Default: none."
    )
    parser.set_defaults(typed_steps=(), add_flags_for=functools.partial(_add_plugins, parser, section))
    for name in STEPS:
        _add_step(section, name)


def _add_plugins(parser: argparse.ArgumentParser, section: Any, words: Sequence[str]) -> None:
    """A plug-in is imported only for its own flags and for the help, so it cannot slow or break another command."""
    typed = {word.partition("=")[0] for word in words if word.startswith("--")}
    unknown = typed - parser._option_string_actions.keys()
    helping = HELPING in words
    for name, plugin in plugins().items() if unknown or helping else ():
        if helping or f"--{name}" in unknown or any(flag.startswith(f"--{name}-") for flag in unknown):
            try:
                _add_step(section, name)
            except (UsageError, argparse.ArgumentError) as error:
                clash = f"the plug-in {plugin}, needs a flag that is taken ({error}). Name it in a recipe."
                problem = str(error) if isinstance(error, UsageError) else clash
                if not helping:
                    raise UsageError(problem) from None
                warn(problem)


def _add_step(section: Any, name: str) -> None:
    kind = step_class(name)
    first, settings = split_settings(kind)
    summary = (inspect.getdoc(kind) or name).splitlines()[0] + (f" {first.option.help}" if first else "")
    shape = {"metavar": first.option.metavar} if first else {"nargs": 0}
    common = {"action": _StepFlag, "dest": "typed_steps", "default": argparse.SUPPRESS}
    section.add_argument(f"--{name}", const=(name, first, True), help=_escaped(summary), **common, **shape)
    for setting in settings:
        described = _described(setting) | common | {"const": (name, setting, False)}
        flags = [f"--{name}-{setting.flag[2:]}"]
        if setting.kind is bool:
            described["nargs"] = 0
            flags += [f"--{name}-no-{setting.flag[2:]}"] * (setting.default is not False)
        section.add_argument(*flags, **described)


def recipe_of(values: Mapping[str, Any], arguments: argparse.Namespace) -> Recipe:
    """The recipe with the typed steps after its own. A step's flag changes the last such step before it."""
    recipe = Recipe.of({**values, "preset": arguments.preset or values.get("preset")})
    return recipe.with_steps(with_step_options(recipe.steps, arguments.typed_steps))


def default_text(setting: Setting) -> str:
    if setting.option.unset:
        return setting.option.unset
    if isinstance(setting.default, bool):
        return "on" if setting.default else "off"
    if isinstance(setting.default, tuple):
        return ",".join(map(str, setting.default)) or "none"
    return "none" if setting.default is None else str(setting.default)


class _StepFlag(argparse.Action):
    def __call__(
        self,
        parser: Any,
        namespace: Any,
        values: str | Sequence[Any] | None,
        option_string: str | None = None,
    ) -> None:
        name, setting, starts = self.const
        value = option_string == self.option_strings[0] if self.nargs == 0 else values
        namespace.typed_steps = (
            *namespace.typed_steps,
            StepOption(name, setting and setting.name, value, starts),
        )


def _described(setting: Setting) -> dict[str, Any]:
    described: dict[str, Any] = {"help": _escaped(f"{setting.option.help} Default: {default_text(setting)}.")}
    described["default"] = argparse.SUPPRESS
    if setting.kind is bool:
        return described | {
            "action": "store_true" if setting.default is False else argparse.BooleanOptionalAction
        }
    described["metavar"] = setting.option.metavar or "|".join(map(str, setting.choices)) or "VALUE"
    return described | ({"action": "append"} if typing.get_origin(setting.kind) is tuple else {})


def _escaped(text: str) -> str:
    return text.replace("%", "%%")
