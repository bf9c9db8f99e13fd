"""`tfshard export`."""

import argparse
import shlex
import time

from tfshard.cli.flags import add_settings, given_settings
from tfshard.cli.output import say, say_json
from tfshard.cli.progress import Console
from tfshard.core.base.errors import UsageError
from tfshard.core.base.run_options import RunOptions
from tfshard.core.base.units import counted, duration_text
from tfshard.core.jobs.exports.job import FORMATS
from tfshard.jobs import export_summary
from tfshard.pipelines.export import UNUSED_OPTIONS, export


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tfshard export PATH... OUT --to FORMAT [options] [-- Beam options]"
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH... OUT",
        help="A dataset, or folders, globs and files of TFRecords, each perhaps as SPLIT=PATH; then a new folder.",
    )
    parser.add_argument("--to", required=True, choices=FORMATS, help="The format to write.")
    parser.set_defaults(beam_options=())
    add_settings(parser, RunOptions, without=UNUSED_OPTIONS)


def run(arguments: argparse.Namespace) -> int:
    *paths, output = arguments.paths
    if not paths:
        raise UsageError("there is no output. Name the new folder after the records.")
    console = Console()
    done = export(paths, output, arguments.to, given_settings(arguments, [RunOptions]), console)
    for line in done.warnings:
        console.warn(line)
    seconds = time.monotonic() - arguments.started
    if arguments.json:
        say_json(export_summary(done) | {"seconds": round(seconds, 3)})
    elif done.link:
        say(f"Submitted: {done.link}")
    else:
        say(
            f"Exported {counted(sum(done.splits.values()), 'record')} to {done.output} in {duration_text(seconds)}."
        )
        for name, records in done.splits.items():
            say(f"  {name:<8} {counted(records, 'record')}")
        say(
            f"Convert it back with\n  {shlex.join(['tfshard', 'convert', done.output, 'NEW', *done.way_back])}"
        )
    return 0
