"""Writes slim/pyproject.toml: the same package under another name, with neither TensorFlow nor tfx-bsl."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
TARGET = ROOT / "slim/pyproject.toml"


def text() -> str:
    whole = (ROOT / "pyproject.toml").read_text()
    project = whole[: re.search(r"^(#.*\n)*\[tool\.ruff\]", whole, re.MULTILINE).start()]  # type: ignore[union-attr]
    project = re.sub(
        r'^ +("tensorflow>|# tfx-bsl|"tfx-bsl).*\n|^dev = \[\n(.+\n)+?\]\n', "", project, flags=re.MULTILINE
    )
    project = project.replace('name = "tfshard"', 'name = "tfshard-slim"').replace(
        '"tfshard[', '"tfshard-slim['
    )
    return f"# `make generated` writes this from ../pyproject.toml.\n{project.rstrip()}\n"
