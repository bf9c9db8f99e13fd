"""Runs every command and program in the manual, page by page, as a reader would."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.manual import BLOCK, OUTPUT, PAGES, PROGRESS, ROOT, VARIES, blocks_of
from tests.servers import programs
from tests.servers.transfer import upload
from tfshard.cli.help import TOPICS
from tools import reference, slim, typed_options

SHOWN = re.compile(r"<shown>\n(.*?)</shown>\n", re.S)


def program_of(page):
    """One process for the page, so that TensorFlow is imported once and later blocks see earlier names."""
    lines = ["import pathlib as _pathlib, subprocess as _subprocess"]
    for kind, code, shown in blocks_of(page):
        if kind == "sh":
            code = f"_subprocess.run(['bash', '-euo', 'pipefail', '-c', {code!r}], check=True, stderr=-2)"
        elif kind != "python":
            code = f"_pathlib.Path({kind!r}).write_text({code!r})"
        lines += ["print('<shown>')", code, "print('</shown>')"] if shown else [code]
    return "\n".join(lines)


@pytest.fixture(scope="module")
def samples(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    subprocess.run([sys.executable, ROOT / "docs/examples/samples.py", folder], check=True)
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    return folder


@pytest.fixture
def scheme():
    return "s3"


@pytest.mark.parametrize("page", [page for page in PAGES if any(blocks_of(page))], ids=lambda page: page.stem)
@pytest.mark.slow
def test_every_block_of_a_page_runs(page, samples, tmp_path, request):
    folder = shutil.copytree(samples, tmp_path / "reader")
    if page.stem == "object-stores":
        programs.create_bucket("s3", request.getfixturevalue("proxy").port, "my-bucket")
        upload(folder / "photos", "s3://my-bucket/photos")
    (folder / "page.py").write_text(program_of(page))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    done = subprocess.run(
        [sys.executable, "-u", "page.py"], cwd=folder, env=environment, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout[-2000:] + done.stderr[-4000:]

    printed = [PROGRESS.sub("", each).replace(f"{folder}/", "") for each in SHOWN.findall(done.stdout)]
    if os.environ.get("UPDATE_MANUAL"):
        outputs = iter(printed)
        page.write_text(OUTPUT.sub(lambda _: f"```text output\n{next(outputs)}```\n", page.read_text()))
    shown = OUTPUT.findall(page.read_text())
    assert [VARIES.sub("", each) for each in shown] == [VARIES.sub("", each) for each in printed], (
        "run make manual"
    )
    if page.stem == "tutorial":
        assert int(re.search(r"(\d+)% of the validation", done.stdout)[1]) >= 90


@pytest.mark.parametrize(
    "words", [words for topic in TOPICS.values() for words in topic.examples if "--download" not in words]
)
@pytest.mark.slow
def test_every_example_of_the_help_runs(words, samples, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(samples)
    done = cli("convert", *(tmp_path / word if word == "out" else word for word in shlex.split(words)))
    assert done.code == 0 and "0 rejected" in done.out, done.err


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


@pytest.mark.parametrize("generator", [reference, slim, typed_options], ids=lambda each: each.TARGET.name)
def test_a_generated_file_is_up_to_date(generator):
    assert generator.TARGET.read_text() == generator.text(), "run make generated"
