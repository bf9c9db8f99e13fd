"""`tfshard count`."""

import argparse
from dataclasses import asdict
from typing import Any

from tfshard.cli.output import note, say, say_json, warn
from tfshard.cli.paths import add_paths, add_salvage, collection_of, whole_number
from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted, size_text
from tfshard.core.reading.collection import Collection, RecordFile, check_sizes, work_on
from tfshard.core.reading.counting import Count, count_file, count_files
from tfshard.core.reading.stream import Fault
from tfshard.loading.steps import steps_per_epoch

# Thousands of lines would bury the totals.
_LISTED_FILES = 100


def configure(parser: argparse.ArgumentParser) -> None:
    add_paths(parser)
    parser.add_argument("--batch-size", type=whole_number, metavar="N", help="Add the steps per epoch.")
    parser.add_argument(
        "--hosts", type=whole_number, default=1, metavar="N", help="Hosts that share each epoch. Default: 1."
    )
    parser.add_argument(
        "--drop-remainder", action="store_true", help="Count no step for a last, smaller batch."
    )
    add_salvage(parser)


def run(arguments: argparse.Namespace) -> int:
    if not arguments.batch_size and (arguments.hosts > 1 or arguments.drop_remainder):
        raise UsageError("--hosts and --drop-remainder change the steps per epoch. Give --batch-size too.")
    collection = collection_of(arguments)
    faults: list[Fault] = []
    if arguments.salvage:
        counts = work_on(lambda file: _salvaged(file, faults), collection.files)
        faults.sort(key=lambda fault: (fault.path, fault.offset))
    else:
        check_sizes(file for file in collection.files if file.index_path)
        counts = count_files(collection.files)
    for fault in faults:
        warn(str(fault))
    for file, count in zip(collection.files, counts, strict=True):
        if not count.records and not any(fault.path == file.path for fault in faults):
            note(f"{file.path} is empty.")
    result = _result(collection, counts, arguments)
    if arguments.json:
        say_json(result | ({"faults": list(map(asdict, faults))} if arguments.salvage else {}))
    else:
        _print(result)
    return 0


def _salvaged(file: RecordFile, faults: list[Fault]) -> Count:
    if storage.stat(file.path) is None:
        faults.append(Fault(file.path, 0, 0, "the file is missing"))
        return Count(0, 0)
    return count_file(file, faults.append)


def _result(collection: Collection, counts: list[Count], arguments: argparse.Namespace) -> dict[str, Any]:
    def total(rows: list[dict[str, Any]]) -> dict[str, Any]:
        sums = {key: sum(row[key] for row in rows) for key in ("records", "bytes")}
        if arguments.batch_size:
            shape = arguments.batch_size, arguments.drop_remainder, arguments.hosts
            sums["steps_per_epoch"] = steps_per_epoch(sums["records"], *shape)
        return sums

    found = iter(counts)
    rows = {
        name: [
            {"path": f.name, "records": next(found).records, "bytes": f.size, "compression": f.compression}
            for f in files
        ]
        for name, files in collection.splits.items()
    }
    splits = {name: total(files) | {"files": files} for name, files in rows.items()}
    return total(list(splits.values())) | {"root": collection.root, "splits": splits}


def _print(result: dict[str, Any]) -> None:
    width = len(f"{result['records']:,}")

    def line(title: str, part: dict[str, Any], files: int) -> str:
        facts = [counted(files, "file"), size_text(part["bytes"])]
        if "steps_per_epoch" in part:
            facts.append(f"{counted(part['steps_per_epoch'], 'step')} per epoch")
        return f"{part['records']:>{width},}  {title} ({', '.join(facts)})"

    for name, split in result["splits"].items():
        say(line(name, split, len(split["files"])))
        for file in split["files"][:_LISTED_FILES]:
            say(f"{file['records']:>{width},}    {file['path']}")
        if len(split["files"]) > _LISTED_FILES:
            say(f"{'':>{width}}    and {len(split['files']) - _LISTED_FILES:,} more, which --json lists")
    say(line("records in all", result, sum(len(split["files"]) for split in result["splits"].values())))
