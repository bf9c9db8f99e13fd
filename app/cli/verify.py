"""`tfshard verify`."""

import argparse

from tfshard.cli.output import note, say, say_json, warn
from tfshard.cli.paths import add_paths, collection_of
from tfshard.core.base.units import counted
from tfshard.core.reading.parsing import tfx_decoder
from tfshard.core.reading.verifying import check_collection


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)


def run(arguments: argparse.Namespace) -> int:
    collection = collection_of(arguments)
    parser = "tfx-bsl" if tfx_decoder() else "protobuf"
    if parser == "protobuf":
        warn("tfx-bsl is not installed, so protobuf parses the records, which is slower.")
    records, problems = check_collection(collection)
    for problem in problems:
        note(f"error: {problem}")
    files = len(collection.files)
    if arguments.json:
        say_json(
            {"ok": not problems, "records": records, "files": files, "parser": parser, "problems": problems}
        )
    elif problems:
        say(f"FAILED: {counted(len(problems), 'problem')}; {counted(records, 'record')} can still be read.")
    else:
        say(f"OK: {counted(records, 'record')} in {counted(files, 'file')}.")
    return 1 if problems else 0
