"""`tfshard diff`."""

import argparse

from tfshard.cli.output import fail, say, say_json
from tfshard.cli.progress import Console
from tfshard.core.base.errors import DataError
from tfshard.differences import difference_lines
from tfshard.jobs import compared


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "The exit code is 0 if they are the same, 1 if they differ, and 2 if they cannot be compared."
    )
    parser.add_argument("first", metavar="A", help="A dataset, or a folder, glob or file of TFRecords.")
    parser.add_argument("second", metavar="B", help="Another.")
    parser.add_argument(
        "--key",
        metavar="FEATURE",
        help="Identifies a record, so that a changed one can be told. Default: an image's id or file name.",
    )
    parser.add_argument(
        "--ignore",
        metavar="FEATURE,...",
        action="append",
        default=[],
        help="Do not compare these. Default: none.",
    )


def run(arguments: argparse.Namespace) -> int:
    ignore = [name for names in arguments.ignore for name in names.split(",")]
    try:
        found = compared(arguments.first, arguments.second, arguments.key, ignore, Console())
    except DataError as error:
        return fail(str(error), 2, arguments.json)
    if arguments.json:
        say_json(found)
    else:
        say("\n".join(difference_lines(found)))
    return int(not found["same"])
