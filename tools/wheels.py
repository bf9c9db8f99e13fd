"""Builds manylinux wheels of tfshard and tfshard-slim, and their source packages: `python -m tools.wheels FOLDER`."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]


def build(project: Path, into: Path) -> None:
    """The wheel is made from the source package, so that nothing stale in the checkout gets into it."""
    # auditwheel looks for patchelf on the path.
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def run(*words: object) -> None:
        subprocess.run([sys.executable, "-m", *map(str, words)], env=environment, check=True)

    with tempfile.TemporaryDirectory() as folder:
        run(
            "uv",
            "build",
            "--quiet",
            "--no-build-isolation",
            "--python",
            sys.executable,
            "-o",
            folder,
            project,
        )
        (wheel,), (source,) = Path(folder).glob("*.whl"), Path(folder).glob("*.tar.gz")
        run("auditwheel", "repair", "--wheel-dir", into, wheel)
        (into / source.name).write_bytes(source.read_bytes())


if __name__ == "__main__":
    for each in (ROOT, ROOT / "slim"):
        build(each, Path(sys.argv[1]))
