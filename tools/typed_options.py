"""Writes app/options.py, from which editors and type checkers learn the options that the flags are made from."""

import inspect
import subprocess
import sys
import textwrap
import typing
from collections.abc import Iterable, Iterator
from dataclasses import MISSING
from pathlib import Path

from tfshard.cli.flags import default_text
from tfshard.core.base.run_options import RunOptions
from tfshard.core.base.settings import Pairs, Setting, Settings, settings_of
from tfshard.core.jobs.exports.job import FORMATS
from tfshard.core.jobs.recipe import PATH_KEYS, PRESETS, option_groups
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.steps.registry import STEPS, step_class
from tfshard.core.steps.step_options import split_settings
from tfshard.pipelines.export import UNUSED_OPTIONS
from tfshard.pipelines.reshard import GROUPS

TARGET = Path(__file__).parents[1] / "app/options.py"
_OPENING = '''\
"""The keywords of the jobs, for editors and type checkers. `make generated` writes this from their declarations."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypedDict

from tfshard.core.media.decoders import Decoder
from tfshard.core.sources.public import Source

Path = str | os.PathLike[str]
'''

_Key = tuple[str, str, str]
"""A name, its type and its description."""


def text() -> str:
    run = list(_keys([RunOptions]))
    label = ("label", "str", "The feature that holds the label. Default: detected.")
    preset = ("preset", f"Literal{list(PRESETS)}", "Start from ready-made steps and options.")
    recipe = [(name, "Any", f"Replaces the recipe's {name}.") for name in ("source", "output", "steps")]
    others = [group for group in option_groups().values() if group not in GROUPS]
    classes = {
        "ExportArguments(TypedDict": [key for key in run if key[0] not in UNUSED_OPTIONS],
        "_WritingArguments(ExportArguments": [
            *(key for key in run if key[0] in UNUSED_OPTIONS),
            *_keys(group for group in GROUPS if group is not RunOptions),
        ],
        "ReshardArguments(_WritingArguments": [label],
        "ConvertArguments(_WritingArguments": [preset, *_step_keys(), *_keys(others)],
        "NightlyArguments(ConvertArguments": [*recipe, *_keys([NightlyOptions])],
    }
    code = f"{_OPENING}ExportFormat = Literal{list(FORMATS)}\n" + "".join(
        f"\nclass {head}, total=False):\n" + "".join(map(_field, keys)) for head, keys in classes.items()
    )
    ruff = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(TARGET)]
    return subprocess.run(ruff, input=code, capture_output=True, text=True, check=True).stdout


def _field(key: _Key) -> str:
    name, kind, description = key
    lines = textwrap.wrap(description.replace("\\", "\\\\"), 104)
    described = "\n    ".join(lines) + "\n    " * (len(lines) > 1)
    return f'    {name}: {kind}{" | None" * (kind != "Any")}\n    """{described}"""\n'


def _keys(groups: Iterable[type[Settings]]) -> Iterator[_Key]:
    return (_key(setting.name, setting) for group in groups for setting in settings_of(group))


def _step_keys() -> Iterator[_Key]:
    for name in STEPS:
        kind, word = step_class(name), name.replace("-", "_")
        first, others = split_settings(kind)
        summary = str(inspect.getdoc(kind)).splitlines()[0]
        yield (word, _type_of(first), f"{summary} {first.option.help}") if first else (word, "bool", summary)
        yield from (_key(f"{word}_{setting.name}", setting) for setting in others)


def _key(name: str, setting: Setting) -> _Key:
    default = "" if setting.default is MISSING else f" Default: {default_text(setting)}."
    return name, _type_of(setting), setting.option.help + default


def _type_of(setting: Setting) -> str:
    """Wider than the field's own, as a value may also be spelled as on the command line."""
    kind = setting.kind
    if setting.option.takes:
        return setting.option.takes
    if setting.choices:
        return f"Literal{list(setting.choices)}"
    if kind == Pairs:
        return "str | Mapping[str, Any] | Sequence[str | tuple[str, Any]]"
    if typing.get_origin(kind):
        return "str | Sequence[str]"
    if setting.name in PATH_KEYS:
        return "Path"
    return kind.__name__ + " | str" * (setting.option.parse is not None and kind is not str)
