"""`tfshard rollback`."""

import argparse

from tfshard.cli import versions
from tfshard.cli.output import say, say_json
from tfshard.core.dataset.run_lock import locked_for_run
from tfshard.core.jobs.versions.publishing import roll_back


def configure(parser: argparse.ArgumentParser) -> None:
    versions.configure(parser)
    parser.add_argument(
        "version",
        nargs="?",
        metavar="VERSION",
        help="A version's name or number. Default: the one before the latest.",
    )


def run(arguments: argparse.Namespace) -> int:
    root = versions.root_of(arguments.root)
    with locked_for_run(root):
        before, now = roll_back(root, arguments.version)
    if arguments.json:
        say_json({"output": root, "version": now, "previous": before})
    else:
        say(f"{now} is the latest version. The next nightly run starts from it, so mend the source first.")
    return 0
