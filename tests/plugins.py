"""Lays packages out as an installer does, so that their entry points are found."""

import shutil
import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "docs/examples/plugin"


def register(folder, package, entry_points):
    info = Path(folder, f"{package}-1.0.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


def install_example(folder):
    """The manual's plug-in, without the seconds that building it takes."""
    groups = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]
    lines = [
        line
        for group, entries in groups.items()
        for line in (f"[{group}]", *(f"{name} = {target}" for name, target in entries.items()))
    ]
    register(folder, "tfshard_example", "\n".join(lines))
    shutil.copytree(EXAMPLE / "tfshard_example", Path(folder, "tfshard_example"))
