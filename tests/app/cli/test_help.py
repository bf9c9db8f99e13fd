"""The help, and completion in real shells."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

import tfshard
from tests.needs import need
from tfshard.cli.help import TOPICS
from tfshard.cli.main import COMMANDS, command_parser

ROOT = Path(__file__).parents[3]


def flags_in(text):
    return set(re.findall(r"--[a-z][a-z\d-]*", text))


def test_the_help_of_convert_fits_on_a_screen_and_begins_with_examples(command):
    text = command("convert", "--help").out
    lines = text.splitlines()
    assert len(lines) <= 24 and max(map(len, lines)) <= 80
    assert lines[1].startswith("  tfshard convert ")
    assert flags_in(text) <= set(command_parser("convert")._option_string_actions)


def test_every_option_of_convert_is_in_a_topic_or_in_the_short_help(cli):
    parser = command_parser("convert")
    shown = flags_in(parser.format_help() + "".join(cli("help", topic).out for topic in TOPICS))
    every = {flag for flag in parser._option_string_actions if flag.startswith("--")}
    assert every - shown - {"--help", "--json"} == set()
    assert every <= flags_in(cli("help", "all").out)


def test_the_topics_are_listed_and_lead_to_pages_that_exist(cli):
    listed = cli("help").out
    for name, topic in TOPICS.items():
        assert f"  {name} " in listed and (ROOT / f"docs/{topic.page}.md").exists()
    assert not TOPICS.keys() & COMMANDS.keys()
    assert "usage: tfshard count" in cli("help", "count").out


def test_a_misspelt_topic_gets_the_nearest(cli):
    done = cli("help", "tabels")
    assert done.code == 2 and "tables" in done.err


def test_the_version_is_the_same_everywhere(cli):
    assert cli("--version").out == f"tfshard {tfshard.__version__}\n"
    assert f'version = "{tfshard.__version__}"' in (ROOT / "pyproject.toml").read_text()


BASH = """
eval "$(cat script)"; COMP_WORDS=($1); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); COMP_LINE=$1; COMP_POINT=${#1}
$(complete -p tfshard | sed -E 's/.*-F ([^ ]+).*/\\1/'); printf '%s\\n' "${COMPREPLY[@]}"
"""
# zsh completes only on a terminal, so the line is typed into one, and what it has become is printed.
ZSH = """
zmodload zsh/zpty; zpty shell zsh -fi
zpty -w shell 'autoload -U compinit; compinit -uD; eval "$(cat script)"; show() { print "<<${BUFFER##* }"; exit }'
zpty -w shell 'last() { BUFFER=${BUFFER% }; show }; zle -N last; bindkey "^T" last; print rea""dy'
zpty -r shell said '*ready*'; zpty -wn shell "$1"$'\\t\\C-T'
zpty -r shell said $'*<<*\\n'; print -r -- ${said##*<<}
"""
FISH = "source ./script; complete --do-complete $argv[1] | cut -f1"


@pytest.mark.parametrize(("shell", "program"), [("bash", BASH), ("zsh", ZSH), ("fish", FISH)], ids=range(3))
def test_a_shell_completes_commands_flags_choices_and_paths(shell, program, cli, tmp_path):
    need(shutil.which(shell), f"{shell} is not installed")
    (tmp_path / "script").write_text(cli("completion", shell).out)
    (tmp_path / "program").write_text(program)
    (tmp_path / "trips.csv").touch()
    for typed, word in {
        "conv": "convert",
        "convert a b --subtract-local-mean-s": "--subtract-local-mean-sigma",
        "convert a b --resize-mode str": "stretch",
        "convert tri": "trips.csv",
        "export a b --to parq": "parquet",
        "help tok": "tokens",
    }.items():
        words = [shell, "program", f"tfshard {typed}"]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True, timeout=60)
        assert done.stdout.split() == [word], done.stderr
