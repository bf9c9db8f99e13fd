"""Options as keywords: their types, and those of steps."""

import dataclasses
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import tfshard
from tests.readback import dataset_bytes
from tests.sources import pictures

ROOT = Path(__file__).parents[2]
CALLS = {
    'tfshard.convert("a", "b", resize=64, resize_mode="pad", clahe=True, split={"train": 1.0})': None,
    'tfshard.convert("a", "b", shard_size="64MB", vocabulary=["x"], max_rejected="5%")': None,
    'tfshard.open("a")["train"].load(8, supervised=True, image_size=(32, 48))': None,
    'tfshard.convert("a", "b", shufle=True)': '"shufle"',
    'tfshard.convert("a", "b", resize=64, resize_mode="padded")': '"resize_mode"',
    'tfshard.reshard("a", "b", shards="many")': '"shards"',
    'tfshard.reshard("a", "b", resize=64)': '"resize"',
    'tfshard.nightly("a.toml", kep=3)': '"kep"',
    'tfshard.export("a", "b", to="coco", worker=2)': '"worker"',
    'tfshard.open("a")["train"].load(8, supervized=True)': '"supervized"',
}


@pytest.mark.slow
def test_mypy_catches_misspelt_options_and_passes_right_ones(tmp_path):
    (package := tmp_path / "tree/tfshard").mkdir(parents=True)
    for path in (*(ROOT / "app").iterdir(), ROOT / "core", ROOT / "pipelines", ROOT / "transforms"):
        (package / path.name).symlink_to(path)
    (tmp_path / "user.py").write_text("\n".join(["import tfshard", *CALLS]))
    done = subprocess.run(
        [sys.executable, "-m", "mypy", "--config-file", ROOT / "pyproject.toml", "--follow-imports=silent", "user.py"],
        cwd=tmp_path, env=os.environ | {"MYPYPATH": "tree"}, capture_output=True, text=True,
    )  # fmt: skip
    errors = dict(re.findall(r"user\.py:(\d+): error: (.*)", done.stdout))
    for line, (call, named) in enumerate(CALLS.items(), 2):
        assert named in errors.get(str(line), "") if named else str(line) not in errors, (call, done.stdout)


def test_steps_as_keywords_give_what_flags_and_objects_give(tmp_path, cli):
    pictures(source := tmp_path / "in", each=3)
    tfshard.convert(
        source, tmp_path / "keywords", resize_mode="pad", resize=(8, 16), clahe=True, grayscale=False
    )
    tfshard.convert(source, tmp_path / "objects", [tfshard.Resize((8, 16), mode="pad"), tfshard.Clahe()])
    tfshard.convert(source, tmp_path / "both", [tfshard.Resize((8, 16))], resize_mode="pad", clahe=True)
    cli("convert", source, tmp_path / "flags", "--resize", "16x8", "--resize-mode", "pad", "--clahe")
    for name in ("keywords", "both", "flags"):
        assert dataset_bytes(tmp_path / name) == dataset_bytes(tmp_path / "objects")


def test_a_recipe_takes_steps_as_keys(tmp_path, cli):
    pictures(tmp_path / "in", each=2)
    (tmp_path / "a.toml").write_text('source = "in"\noutput = "out"\ngrayscale = true\nresize = 8\n')
    assert cli("convert", "--recipe", tmp_path / "a.toml").code == 0
    assert [step["step"] for step in tfshard.open(tmp_path / "out").recipe["steps"]] == [
        "grayscale",
        "resize",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"resise": 64}, "Did you mean resize"),
        ({"resize_mode": "pad"}, "changes the step --resize"),
        ({"clahe": 2.0}, "expected true or false"),
        ({"resize": 8, "resize_mode": "padded"}, "padded"),
    ],
)
def test_a_wrong_keyword_of_a_step_says_what_is_wrong(tmp_path, options, message):
    pictures(tmp_path / "in", each=1)
    with pytest.raises(tfshard.UsageError, match=message):
        tfshard.convert(tmp_path / "in", tmp_path / "out", **options)


def test_the_typed_options_of_load_are_those_that_it_takes():
    from tfshard.loading.options import LoadArguments, LoadOptions

    taken = {field.name for field in dataclasses.fields(LoadOptions)}
    assert set(LoadArguments.__annotations__) - {"training"} == taken - {"batch_size", "training"}
