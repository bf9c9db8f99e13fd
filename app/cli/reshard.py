"""`tfshard reshard`."""

import argparse

from tfshard.cli.flags import add_settings, given_settings
from tfshard.cli.jobs import run_and_sum_up
from tfshard.core.base.errors import UsageError
from tfshard.pipelines.reshard import GROUPS, reshard


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tfshard reshard PATH... OUT [options] [-- Beam options]"
    parser.epilog = "A dataset keeps its compression, its splits and its order unless an option changes them."
    parser.add_argument(
        "paths",
        nargs="+",
        metavar="PATH... OUT",
        help="Datasets, or folders, globs and files of TFRecords, each perhaps as SPLIT=PATH; then the new folder.",
    )
    parser.add_argument(
        "--salvage",
        action="store_true",
        help="Keep the sound records of damaged files, and list the damage. Default: off.",
    )
    parser.add_argument(
        "--label", metavar="FEATURE", help="The feature that holds the label. Default: detected."
    )
    parser.set_defaults(beam_options=())
    for group in GROUPS:
        add_settings(parser, group)


def run(arguments: argparse.Namespace) -> int:
    *sources, output = arguments.paths
    if not sources:
        raise UsageError("there is no output. Name the new folder after the records.")
    values = given_settings(arguments, GROUPS) | {
        "source": sources,
        "output": output,
        "label": arguments.label,
    }
    return run_and_sum_up(lambda observer: reshard(values, arguments.salvage, observer), arguments)
