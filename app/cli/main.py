"""Parses the command line and turns errors into messages and exit codes.

A command is a module here with `configure(parser)` and `run(arguments) -> int`. Only the one that was asked
for is imported, which keeps `count` quick.
"""

import argparse
import errno
import gc
import importlib
import re
import signal
import sys
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from tfshard.cli.output import fail
from tfshard.core.base import standard_streams, startup
from tfshard.core.base.errors import TfshardError, UsageError, nearest

COMMANDS = {
    "convert": "Convert images, annotations, sound, video, tables or text to TFRecord shards.",
    "count": "Count the records of a dataset, or of any TFRecords.",
    "inspect": "Show the features of a dataset, or of any TFRecords.",
    "head": "Print records as JSON.",
    "verify": "Check every record, count and checksum.",
    "index": "Write a manifest for TFRecords from elsewhere, so that they count at once.",
    "report": "Write one HTML page that shows what a dataset holds.",
    "reshard": "Copy datasets or TFRecords into a new set of shards.",
    "export": "Write a dataset, or any TFRecords, as image files, COCO, YOLO, Parquet, TFDS or ArrayRecord.",
    "diff": "Say how two datasets differ, whatever their shards and their order.",
    "nightly": "Convert what has changed, and publish it as a new version.",
    "versions": "List the versions that nightly has published.",
    "rollback": "Make an earlier version the latest.",
    "help": "Show the options of convert by task, with examples.",
    "completion": "Print a script that completes commands and options in bash, zsh or fish.",
}


class Parser(argparse.ArgumentParser):
    short_help: str | None = None
    """For a command whose options would not fit on a screen."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        # Before Python 3.13, a value such as -600,1500 would be taken for a flag.
        self._negative_number_matcher = re.compile(r"-\.?\d")

    def format_help(self) -> str:
        return self.short_help or super().format_help()

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}{'' if message.endswith('?') else '.'} See {self.prog} --help.")


def command_parser(name: str) -> Parser:
    parser = Parser(prog=f"tfshard {name}", description=COMMANDS[name], allow_abbrev=False)
    module = importlib.import_module(f"tfshard.cli.{name}")
    if getattr(module, "TAKES_JSON", True):
        parser.add_argument("--json", action="store_true", help="Print the result as JSON.")
    module.configure(parser)
    return parser


def program() -> int:
    """The `tfshard` command, in a process of its own."""
    startup.own_process()
    standard_streams.outlive_readers(stdout_is_result=True)
    code = main()
    # Python would otherwise search every object for cycles before it exits.
    gc.freeze()
    return code


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    # A scheduler's SIGTERM gets the same orderly stop as Ctrl-C.
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    # nightly has its own line of JSON for a failure.
    as_json = "--json" in words and words[0] != "nightly"
    try:
        code = _dispatch(words)
        sys.stdout.flush()
        return code
    except TfshardError as error:
        return fail(str(error), error.exit_code, as_json)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        full = error.errno in (errno.ENOSPC, errno.EDQUOT) and not standard_streams.is_unread(sys.stdout)
        way_out = " Make room: the same command then continues from where it stopped." * full
        return fail(f"{place}{error.strerror or error}.{way_out}", 1, as_json)
    except KeyboardInterrupt as stop:
        return fail(
            str(stop) or "interrupted. The same command continues a job from where it stopped.", 130, False
        )
    finally:
        signal.signal(signal.SIGTERM, before)


def _dispatch(words: list[str]) -> int:
    name = words[0] if words else "--help"
    if name in ("-h", "--help"):
        commands = "\n".join(f"  {command:<12}{summary}" for command, summary in COMMANDS.items())
        print(f"usage: tfshard COMMAND [--help] ...\n\n{commands}")
        return 0 if words else 2
    if name == "--version":
        print("tfshard", importlib.import_module("tfshard").__version__)
        return 0
    if name not in COMMANDS:
        raise UsageError(f"there is no command {name!r}.{nearest(name, COMMANDS)} See tfshard --help.")
    started = time.monotonic()
    arguments = _parse(command_parser(name), words[1:])
    arguments.started = started
    return importlib.import_module(f"tfshard.cli.{name}").run(arguments)


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    """A command that sets the default `beam_options` gets the words after `--` there."""
    beam_options = parser.get_default("beam_options")
    if beam_options is not None and "--" in words:
        cut = words.index("--")
        words, beam_options = words[:cut], words[cut + 1 :]
    if add_flags_for := parser.get_default("add_flags_for"):
        add_flags_for(words)
    parse = parser.parse_known_args if "--" in words else parser.parse_known_intermixed_args
    arguments, unknown = parse(words)
    if unknown:
        flags = list(parser._option_string_actions)
        word = unknown[0].partition("=")[0]
        parser.error(f"there is no option {word}.{nearest(word, flags)}".rstrip("."))
    arguments.beam_options = beam_options
    return arguments
