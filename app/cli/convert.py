"""`tfshard convert`."""

import argparse
import textwrap

from tfshard.cli.flags import add_settings, add_steps, given_settings, recipe_of
from tfshard.cli.help import TOPICS
from tfshard.cli.jobs import run_and_sum_up
from tfshard.cli.main import Parser
from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.jobs.recipe import option_groups
from tfshard.core.jobs.recipe_file import read_recipe
from tfshard.pipelines.convert import convert

_HELP = """\
Examples:
  tfshard convert photos/ out --resize 224 --split train=0.8,validation=0.2
  tfshard convert retina.csv out --crop-circle --resize 512 --clahe
  tfshard convert trips.csv out --label tipped --shuffle

usage: tfshard convert SOURCE... OUT [options] [-- Beam options]
A source is a file, folder, archive, glob, gs:// or s3:// address, or - for
stdin. Its kind is detected. SPLIT=PATH puts it into that split.

  --label COLUMN        the column of a table that holds the label
  --split NAME=SHARE    divide the inputs, as in train=0.9,test=0.1
  --resize SIZE         resize images, as in 224 or 640x480
  --step FILE.py:NAME   run your own function on each record
  --shards N            shards in each split; by default of about 128 MB each
  --recipe FILE         read the options from a TOML file
  --preview             try it on a sample, and write only preview.html
  --overwrite           replace the dataset that is in OUT

For the other options, run tfshard help TOPIC, with all or one of these:
{}
"""


def configure(parser: Parser) -> None:
    parser.short_help = _HELP.format(
        textwrap.fill(" ".join(TOPICS), 78, initial_indent="  ", subsequent_indent="  ")
    )
    parser.usage = "tfshard convert SOURCE... OUT [options] [-- Beam options]"
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="SOURCE... OUT",
        help="Files, folders, globs or - for stdin, each perhaps as SPLIT=PATH, and then the dataset's folder.",
    )
    parser.add_argument(
        "--recipe", metavar="FILE", help="A TOML recipe, which flags override. Default: none."
    )
    parser.add_argument(
        "--preview",
        action="store_true",
        help="Write no dataset: try the recipe on a sample, and estimate the job.",
    )
    parser.set_defaults(beam_options=())
    add_steps(parser)
    for group in option_groups().values():
        add_settings(parser, group)


def run(arguments: argparse.Namespace) -> int:
    values = read_recipe(arguments.recipe) if arguments.recipe else {}
    values.pop("nightly", None)
    values |= given_settings(arguments, option_groups().values())
    paths = list(arguments.paths)
    if len(paths) > 1 and not (arguments.preview and storage.stat(paths[-1])):
        values["output"] = paths.pop()
    elif paths and "source" in values:
        if "output" in values:
            raise UsageError(
                f"{paths[0]} could replace the recipe's source or its output. Give both, or neither."
            )
        values["output"] = paths.pop()
    recipe = recipe_of(values | ({"source": paths} if paths else {}), arguments)
    if arguments.preview:
        from tfshard.cli import preview

        return preview.run(recipe, arguments.json)
    return run_and_sum_up(lambda observer: convert(recipe, observer), arguments)
