"""Lays packages out as an installer does, so that their entry points are found."""

import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

EXAMPLE = Path(__file__).parents[1] / "docs/examples/plugin"


def register(folder, package, entry_points):
    info = Path(folder, f"{package}-1.0.dist-info")
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


def pip_install_example(folder):
    """Builds a copy, since building writes into the package's folder."""
    copy = shutil.copytree(EXAMPLE, Path(folder).with_name("plugin-source"))
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir", "--isolated"]
    options += ["--disable-pip-version-check", "--target", folder]
    subprocess.run([sys.executable, "-m", "pip", "install", *options, copy], check=True)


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
