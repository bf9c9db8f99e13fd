"""Records `expected.json` and `roots/` by running the first release, commit 4d0e84e.

Install that commit in an environment of its own, with pandas, and run from the top of this checkout:

    git worktree add ../first 4d0e84e
    python -m venv ../first/.venv && ../first/.venv/bin/pip install ../first pandas
    ../first/.venv/bin/python -m tests.golden.record

It records the cases that `expected.json` lacks, and leaves the others as they are. A failing test is never a reason
to record again, so the script refuses any other release.
"""

import hashlib
import json
import shutil
import sys
import tempfile
from pathlib import Path

import tfshard
from tests.golden.cases import EXPECTED, JOBS, NIGHTS, ROOTS, run_job, run_night

FIRST_RELEASE = "207bbf20f551ee64"


def installed_code():
    """A digest of the Python files, since the version number does not tell commits apart."""
    files = sorted(path.read_bytes() for path in Path(tfshard.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(files)).hexdigest()[:16]


def record_nights(name, folder):
    run_night(name, folder)
    shutil.rmtree(ROOTS / name, ignore_errors=True)
    shutil.copytree(folder / "root", ROOTS / name)
    return {"same": run_night(name, folder), "edited": run_night(name, folder, edited=True)}


def main():
    if installed_code() != FIRST_RELEASE:
        sys.exit(f"{Path(tfshard.__file__).parent} is not the first release. See the top of {__file__}.")
    known = json.loads(EXPECTED.read_text()) if EXPECTED.exists() else {}
    lines = []
    for name in [*JOBS, *NIGHTS]:
        if name not in known:
            print(name, flush=True)
            with tempfile.TemporaryDirectory() as folder:
                known[name] = (run_job if name in JOBS else record_nights)(name, Path(folder))
        lines.append(f"{json.dumps(name)}: {json.dumps(known[name], separators=(',', ':'))}")
    EXPECTED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
