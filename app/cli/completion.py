"""`tfshard completion`."""

import argparse
import re
from typing import Any

import shtab

from tfshard.cli.main import COMMANDS, command_parser

TAKES_JSON = False
_CHOICES = re.compile(r"[a-z\d_-]+(\|[a-z\d_-]+)+")
_PATHS = re.compile(r"FILE|DIR|PATH|SOURCE|RECIPE|ROOT|DATASET|OUT|FIRST|SECOND")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        'To turn it on, put `eval "$(tfshard completion bash)"` into ~/.bashrc, `eval "$(tfshard completion zsh)"` '
        "into ~/.zshrc after compinit, or `tfshard completion fish | source` into fish's config."
    )
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="The shell to print the script for.")


def run(arguments: argparse.Namespace) -> int:
    whole = argparse.ArgumentParser("tfshard")
    whole.add_argument("--version", action="store_true", help="Print the version.")
    commands = whole.add_subparsers(dest="command")
    for name, summary in COMMANDS.items():
        parser = command_parser(name)
        for action in parser._actions:
            _describe_values(action, parser.get_default("completions") or {})
        commands.add_parser(name, help=summary, parents=[parser], add_help=False)
    print(shtab.complete(whole, arguments.shell))
    return 0


def _describe_values(action: Any, words: dict[str, list[str]]) -> None:
    """The settings check their values themselves, so argparse knows the choices only from the metavar."""
    metavar = str(action.metavar or "")
    if action.dest in words or _CHOICES.fullmatch(metavar):
        action.choices = words.get(action.dest) or metavar.split("|")
    elif _PATHS.search(metavar):
        action.complete = shtab.FILE
    # One sentence fits beside a flag in a menu.
    action.help = re.split(r"(?<=\.) (?=[A-Za-z])", action.help or "")[0]
