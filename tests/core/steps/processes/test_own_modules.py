import pickle
import shutil
import subprocess
import sys

import pytest

PACK = """
import pickle, sys
from tfshard.core.steps.functions import parse_function
{setup}
function = parse_function({function})
function.take_modules_along()
sys.stdout.buffer.write(pickle.dumps(pickle.loads(pickle.dumps(function))))
"""
CALL = "import pickle, sys; sys.stdout.buffer.write(pickle.dumps(pickle.load(sys.stdin.buffer)(20)))"


@pytest.fixture
def code(tmp_path):
    folder = tmp_path / "code"
    (folder / "kit").mkdir(parents=True)
    (folder / "kit/__init__.py").write_text("")
    (folder / "kit/late.py").write_text("ONE = 1\n")
    (folder / "kit/steps.py").write_text("def grow(x):\n    from kit.late import ONE\n    return x + ONE\n")
    (folder / "single.py").write_text(
        "from kit.steps import grow as inner\n\ndef grow(x):\n    return inner(x)\n"
    )
    (folder / "unrelated.py").write_text("NOT_IMPORTED = 1\n")
    return folder


def packed(code, function, setup=""):
    return subprocess.check_output(
        [sys.executable, "-c", PACK.format(setup=setup, function=function)], cwd=code
    )


def called(function, folder):
    return pickle.loads(subprocess.check_output([sys.executable, "-c", CALL], input=function, cwd=folder))


@pytest.mark.parametrize(
    ("function", "setup"),
    [("'kit.steps:grow'", ""), ("'single.py:grow'", ""), ("lambda x: single.grow(x)", "import single")],
)
def test_a_function_runs_where_its_modules_never_were(code, tmp_path, function, setup):
    function = packed(code, function, setup)
    assert b"unrelated" not in function
    shutil.rmtree(code)
    assert called(function, tmp_path) == 21


def test_a_workers_stale_copy_is_not_used(code, tmp_path):
    function = packed(code, "'single.py:grow'")
    (code / "kit/late.py").write_text("ONE = 100\n")
    assert called(function, tmp_path) == 21


def test_on_a_shared_disk_a_module_finds_the_files_beside_it(code, tmp_path):
    (code / "words.txt").write_text("beside")
    (code / "reads.py").write_text(
        "import pathlib\nread = lambda x: pathlib.Path(__file__).with_name('words.txt').read_text()"
    )
    assert called(packed(code, "'reads:read'"), tmp_path) == "beside"
