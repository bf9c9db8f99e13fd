"""`tfshard nightly`. Whatever happens, it prints one line of JSON."""

import argparse
import time
from datetime import UTC, datetime
from typing import Any

from tfshard.cli.flags import add_settings, given_settings
from tfshard.cli.output import say_json
from tfshard.cli.progress import Console
from tfshard.core.base.errors import ContactLost, StillRunning, TfshardError
from tfshard.core.base.run_options import RunOptions
from tfshard.core.jobs.recipe_file import read_recipe
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.storage import Busy
from tfshard.pipelines.nightly import nightly


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "tfshard nightly RECIPE [options] [-- Beam options]"
    parser.add_argument(
        "recipe", metavar="RECIPE", help="A TOML recipe, whose output is the folder of the versions."
    )
    parser.set_defaults(beam_options=())
    add_settings(parser, NightlyOptions)
    add_settings(parser, RunOptions, without=["overwrite"])


def run(arguments: argparse.Namespace) -> int:
    given = given_settings(arguments, (NightlyOptions, RunOptions))
    try:
        _report(nightly(read_recipe(arguments.recipe), given, Console()), arguments)
    except (TfshardError, OSError, KeyboardInterrupt) as error:
        _report({"status": _status(error), "error": str(error) or "interrupted"}, arguments)
        raise
    return 0


def _status(error: BaseException) -> str:
    if isinstance(error, ContactLost | StillRunning):
        return "unknown"
    return "busy" if isinstance(error, Busy) else "failed"


def _report(line: dict[str, Any], arguments: argparse.Namespace) -> None:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    say_json({"time": now, **line, "seconds": round(time.monotonic() - arguments.started, 3)})
