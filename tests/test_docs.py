"""Runs every command and program in the manual, page by page, as a reader would."""

import os
import re
import runpy
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(
    r"(?P<skip><!-- not run: .+? -->\n)?```(?P<language>\w*)(?P<title>[^\n]*)\n(?P<code>.*?)```\n", re.S
)


def blocks_of(page):
    """A block whose first line is `# NAME.toml` or `# NAME.py` is saved under that name instead of run."""
    for block in BLOCK.finditer(page.read_text()):
        saved = re.match(r"# ([\w.-]+\.(?:toml|py))\n", block["code"])
        if saved and not block["skip"]:
            yield saved[1], block["code"]
        elif block["language"] in ("sh", "python") and not block["skip"]:
            yield block["language"], block["code"]


def program_of(page):
    """One process for the page, so that TensorFlow is imported once and later blocks see earlier names."""
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for kind, code in blocks_of(page):
        if kind == "sh":
            lines.append(f"_subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True)")
        elif kind == "python":
            lines.append(code)
        else:
            lines.append(f"_pathlib.Path({kind!r}).write_text({code!r})")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.run([sys.executable, ROOT / "docs/examples/samples.py", folder], check=True)
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))], ids=lambda page: page.stem)
@pytest.mark.slow
def test_every_block_of_a_page_runs(page, samples, tmp_path):
    folder = shutil.copytree(samples, tmp_path / "reader")
    (folder / "page.py").write_text(program_of(page))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files_and_headings_that_exist(page):
    for target, anchor in re.findall(
        r"\]\((?!https?://)([^)#\s]*)(?:#([^)]+))?\)", BLOCK.sub("", page.read_text())
    ):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.+)", path.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w\- ]", "", each.lower()).replace(" ", "-") for each in headings]


@pytest.mark.slow
def test_the_demo_runs(tmp_path):
    done = subprocess.run(
        [sys.executable, ROOT / "docs/examples/demo.py", tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert "Wrote 120 records" in done.stdout
    assert (tmp_path / "report.html").exists()


def test_the_reference_is_what_the_parsers_declare():
    reference = runpy.run_path(str(ROOT / "docs/reference.py"))["reference"]
    assert (ROOT / "docs/reference.md").read_text() == reference(), "run make reference"


def test_the_readme_names_every_dependency_but_tfx_bsl():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    listed = re.search(r"pip install (tensorflow==.*?)```", (ROOT / "README.md").read_text(), re.S)[1]
    assert set(re.findall(r"[a-z][\w-]+", listed)) == {re.match(r"[\w-]+", each)[0] for each in required} - {
        "tfx-bsl"
    }
