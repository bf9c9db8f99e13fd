"""`tfshard report`."""

import argparse

from tfshard.cli.output import say, say_json, warn
from tfshard.cli.paths import add_paths, add_salvage, collection_of
from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted, size_text
from tfshard.core.reading.stream import Fault

_LISTED_FAULTS = 20


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument(
        "-o",
        "--output",
        default="report.html",
        metavar="FILE",
        help="The page to write. Default: report.html.",
    )
    parser.add_argument(
        "--records", type=int, default=20, metavar="N", help="How many records to show, or 0. Default: 20."
    )
    add_salvage(parser)


def run(arguments: argparse.Namespace) -> int:
    from tfshard.report.dataset import report_page
    from tfshard.report.page import check_replaceable, save
    from tfshard.report.sample import sample_of

    if arguments.records < 0:
        raise UsageError(f"--records cannot be {arguments.records}: it must be at least 0.")
    check_replaceable(arguments.output, "Name another file with --output.")
    collection = collection_of(arguments)
    if not arguments.salvage:
        collection.check()
    faults: list[Fault] = []
    sample = sample_of(collection, faults.append if arguments.salvage else None)
    damage = sorted(map(str, faults))[:_LISTED_FAULTS]
    damage += [f"{len(faults) - len(damage):,} more stretches are damaged."] * (len(faults) > len(damage))
    for line in (*damage, *sample.described.notes):
        warn(line)
    text = report_page(collection, sample, arguments.paths, arguments.records, damage)
    save(arguments.output, text)
    size = len(text.encode())
    if arguments.json:
        sampled = sum(map(len, sample.runs))
        say_json({"report": arguments.output, "bytes": size, "records": sample.records, "sampled": sampled})
    else:
        say(
            f"Wrote {arguments.output} ({size_text(size)}), the report of {counted(sample.records, 'record')}."
        )
    return 0
