"""The arguments that all reading commands share."""

import argparse
from dataclasses import replace

from tfshard.cli.output import note, warn
from tfshard.core.base.errors import UsageError, nearest
from tfshard.core.reading.collection import Collection
from tfshard.core.reading.finding import find


def add_paths(parser: argparse.ArgumentParser, *, split: bool = True) -> None:
    parser.add_argument(
        "paths", nargs="+", metavar="PATH", help="A dataset, or a folder, glob or file of TFRecords."
    )
    if split:
        parser.add_argument("--split", metavar="NAME", help="Read only this split. Default: all.")


def add_salvage(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--salvage", action="store_true", help="Report damage and go on with the sound records."
    )


def whole_number(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least 1")
    return int(text)


def collection_of(arguments: argparse.Namespace, *, indexed: bool = True) -> Collection:
    """Finds the files, and tells the user how the paths were understood."""
    collection = find(*arguments.paths, indexed=indexed)
    for line in collection.notes:
        (note if line.startswith("left out") else warn)(line)
    name = getattr(arguments, "split", None)
    if name is None:
        return collection
    if name not in collection.splits:
        known = ", ".join(collection.splits)
        raise UsageError(f"there is no split {name!r}, only {known}.{nearest(name, collection.splits)}")
    return replace(collection, splits={name: collection.splits[name]})
