"""Imports go one way, and what is slow to import stays out of the quick commands."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import tfshard

ROOT = Path(__file__).parents[1]
LAYERS = ("core", "transforms", "pipelines", "app")
PACKAGES = ("base", "storage", "records", "media", "steps", "index", "dataset", "reading", "sources", "jobs")
BARRED = {
    "core": ("apache_beam", "tensorflow", "keras"),
    "transforms": ("tensorflow", "keras"),
    "pipelines": ("tensorflow", "keras"),
    "app": (),
}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_imports_only_what_lies_below_it(layer):
    found = [(path, name.split(".")) for path in (ROOT / layer).rglob("*.py") for name in imports_of(path)]
    assert found
    for path, (package, *rest) in found:
        assert package not in BARRED[layer], f"{path} imports {package}"
        if package == "tfshard":
            other = rest[0] if rest and rest[0] in LAYERS else "app"
            assert LAYERS.index(other) <= LAYERS.index(layer), f"{path} imports from {other}"


def test_a_package_of_core_imports_only_those_before_it():
    assert {path.parts[0] for path in core_modules()} == {*PACKAGES, "__init__.py"}
    for path in core_modules():
        for name in imports_of(ROOT / "core" / path):
            if name.startswith("tfshard.core."):
                other = name.split(".")[2]
                assert PACKAGES.index(other) <= PACKAGES.index(path.parts[0]), f"{path} imports from {other}"


def core_modules():
    return [path.relative_to(ROOT / "core") for path in (ROOT / "core").rglob("*.py")]


@pytest.mark.parametrize(
    "code",
    [
        "import tfshard",
        "main(['--help'])",
        "main(['convert', '--help'])",
        "main(['count', sys.argv[1]])",
        "main(['convert', 'nowhere', 'out'])",
    ],
)
def test_quick_things_import_neither_beam_nor_tensorflow(code, tmp_path):
    (tmp_path / "a.tfrecord").touch()
    program = (
        "import atexit, sys\n"
        "atexit.register(lambda: print({'apache_beam', 'tensorflow'} & set(sys.modules)))\n"
        f"from tfshard.cli.main import main\n{code}"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, tmp_path], capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stdout.endswith("set()\n") and "Traceback" not in done.stderr


def test_every_public_name_can_be_imported():
    assert all(getattr(tfshard, name).__name__ == name for name in tfshard.__all__)
