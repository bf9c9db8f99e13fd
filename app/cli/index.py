"""`tfshard index`."""

import argparse

from tfshard.cli.output import note, say, say_json, warn
from tfshard.cli.paths import add_paths, collection_of
from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted
from tfshard.core.reading.indexing import write_index


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser, split=False)


def run(arguments: argparse.Namespace) -> int:
    collection = collection_of(arguments, indexed=False)
    if len(arguments.paths) > 1 and any("/" in file.name for file in collection.files):
        raise UsageError(
            "an index belongs to one folder. Index the folder that holds these paths, or each alone."
        )
    path, manifest, described = write_index(collection)
    for line in described.notes:
        warn(line)
    if storage.parent(path) != collection.root:
        note(
            f"{collection.root} cannot take a manifest, so it is kept in this user's cache, and found there."
        )
    if arguments.json:
        say_json({"records": manifest.records, "files": len(manifest.shards), "manifest": path})
    else:
        say(
            f"Indexed {counted(manifest.records, 'record')} in {counted(len(manifest.shards), 'file')}: {path}"
        )
    return 0
