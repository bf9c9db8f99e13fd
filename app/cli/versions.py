"""`tfshard versions`."""

import argparse
from datetime import UTC, datetime
from typing import Any

from tfshard.cli.output import say, say_json
from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.units import counted
from tfshard.core.jobs.versions import history
from tfshard.core.jobs.versions.version import Version


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "root", metavar="ROOT|RECIPE", help="The folder of the versions, or the recipe that names it."
    )


def run(arguments: argparse.Namespace) -> int:
    root = root_of(arguments.root)
    latest = history.latest(root)
    rows = [
        _row(Version.read(root, name), times)
        for name, times in history.read_history(root, latest).items()
        if history.is_whole(root, name)
    ]
    if arguments.json:
        say_json({"latest": latest, "versions": rows})
        return 0
    for row in rows:
        mark = "*" if row["version"] == latest else " "
        say(
            f"{mark} {row['version']}  {row['published']}  {counted(row['records'], 'record')}  {_changes(row)}"
        )
    return 0


def root_of(path: str) -> str:
    if storage.stat(path):
        from tfshard.core.jobs.recipe_file import read_recipe

        path = str(read_recipe(path).get("output", path))
    if storage.stat(path) or not history.folders(path):
        raise UsageError(f"{path} holds no versions. Name the output of a nightly run, or its recipe.")
    return storage.absolute(path)


def _row(version: Version, times: history.Times) -> dict[str, Any]:
    noted = {key: value for key, value in version.noted.items() if key != "resolved"}
    moments = {
        name: seconds and datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds")
        for name, seconds in vars(times).items()
    }
    return {"version": version.name, **moments, "records": version.manifest.records, **noted}


def _changes(row: dict[str, Any]) -> str:
    parts = [f"{row[kind]:,} {kind}" for kind in ("added", "changed", "removed") if row.get(kind)]
    if row.get("reason") and row.get("parent"):
        parts.append(f"{'rebuilt' if row['rebuilt'] else 're-sharded'} because {row['reason']}")
    return ", ".join([*parts, *["reshuffled"] * bool(row.get("reshuffled"))])
