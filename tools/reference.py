"""Writes docs/reference.md from the commands' own parsers."""

import argparse
import dataclasses
from collections.abc import Iterator
from pathlib import Path

from tfshard.cli.main import COMMANDS, command_parser
from tfshard.core.base.settings import settings_of
from tfshard.core.steps.registry import STEPS, step_class

TARGET = Path(__file__).parents[1] / "docs/reference.md"
INTRODUCTION = """\
# Commands and options

`make generated` writes this page from the same declarations as `tfshard help`.

Every command but `help` and `completion` takes `--json`. Results go to stdout; progress, warnings and errors go to
stderr. The exit code is 0 when it is done, 1 when the data or the job failed, 2 for wrong usage and 130 after Ctrl-C or
SIGTERM.

An option of `convert` is also an argument of `tfshard.convert` and a key of a [recipe](recipes.md), with `_` for `-`.
"""


def text() -> str:
    lines = [INTRODUCTION]
    shown: dict[str, str] = {}
    for name, summary in COMMANDS.items():
        parser = command_parser(name)
        lines += [f"## {name}\n", " ".join(filter(None, [summary, parser.epilog])) + "\n"]
        groups = parser._action_groups
        own = [
            action
            for group in groups[:2]
            for action in group._group_actions
            if action.dest not in ("help", "json")
        ]
        lines += _table(own)
        for group in groups[2:]:
            title = str(group.title)
            if title in shown:
                lines.append(f"It also takes the options under [{title}](#{shown[title]}).\n")
            else:
                shown[title] = title.lower().replace(",", "").replace(" ", "-")
                lines += [f"### {title}\n", *_table(group._group_actions)]
    return "\n".join([*lines, "## Steps in Python and in recipes\n", *_steps()])


def _table(actions: list[argparse.Action]) -> list[str]:
    rows = []
    for action in actions:
        value = action.metavar or "|".join(action.choices or ()) or action.dest.upper()
        words = [*filter(None, [", ".join(action.option_strings)]), *[str(value)] * (action.nargs != 0)]
        meaning = (action.help or "").replace("%%", "%").replace("<", "&lt;").replace("*", r"\*")
        rows.append(
            "| " + " | ".join(cell.replace("|", r"\|") for cell in (f"`{' '.join(words)}`", meaning)) + " |"
        )
    return ["| argument | meaning |", "|---|---|", *rows, ""] if rows else []


def _steps() -> Iterator[str]:
    yield from ("| in a recipe | in Python |", "|---|---|")
    for name in STEPS:
        kind = step_class(name)
        fields = (
            each.name + ("" if each.default is dataclasses.MISSING else f"={each.default!r}")
            for each in settings_of(kind)
        )
        yield f"| `{name}` | `{kind.__name__}({', '.join(fields)})` |"
    yield ""
