import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import numpy as np
import pytest

import tfshard
from tests.pictures import noise, save
from tests.plugins import EXAMPLE, install_example, register
from tests.readback import dataset_bytes, manifest_of
from tfshard import DataError, UsageError
from tfshard.core.steps.registry import as_step


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    site = tmp_path / "site-packages"
    install_example(site)
    register(
        site, "other", "[tfshard.steps]\nbroken = no_such:Step\nlabel = no_such:Step\nresize = no_such:Step"
    )
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    save("in", ["a/0.png", "b/1.png"])
    yield
    for name in [name for name in sys.modules if name.startswith("tfshard_example")]:
        del sys.modules[name]


def test_a_registered_step_is_the_same_as_a_flag_in_a_recipe_and_in_python(cli):
    from tfshard_example.tiles import Tiles

    done = cli(
        "convert", "in", "flags", "--tiles", 12, "--tiles-min-contrast=2", "--resize", 4, "--workers", 1
    )
    assert done.code == 0, done.err
    Path("r.toml").write_text(
        'steps = [{step = "tiles", side = 12}, {step = "resize", size = 4}]\nworkers = 1'
    )
    assert cli("convert", "in", "recipe", "--recipe", "r.toml", "--tiles-min-contrast", 2).code == 0
    data = tfshard.convert("in", "python", [Tiles(12, 2), tfshard.Resize(4)], workers=1)
    assert dataset_bytes("flags") == dataset_bytes("recipe") == dataset_bytes("python")
    assert data["train"].class_counts == {"a": 4, "b": 4}
    recorded = {"step": "tiles", "class": "Tiles", "version": "1", "side": 12, "min_contrast": 2.0}
    assert manifest_of("python")["recipe"]["steps"][0] == recorded
    assert data.preprocess(noise(0, 12, 12)).shape == (4, 4, 3)
    with pytest.raises(DataError, match=r"made 4 images of it: .* put None in the place"):
        data.preprocess("in/a/0.png")
    assert data.preprocess("in/a/0.png", steps=[None, tfshard.Resize(4)]).shape == (4, 4, 3)


def test_a_broken_plugin_stops_only_the_command_that_uses_it(cli):
    Path("rows.csv").write_text("x,y\n1,a\n")
    assert cli("convert", "rows.csv", "out", "--label", "y").code == 0
    assert "tfshard_example" not in sys.modules
    failed = cli("convert", "in", "other", "--broken")
    assert failed.code == 2
    assert '"broken" in tfshard.steps, from other, is broken' in failed.err
    assert "side must be at least 1" in cli("convert", "in", "other", "--tiles", 0).err
    assert "side cannot be 'x': expected a whole number" in cli("convert", "in", "other", "--tiles", "x").err


def test_the_help_lists_the_plugins_that_load(cli):
    done = cli("help", "steps")
    out, err = done.out, done.err
    assert "--tiles SIDE Cuts each image into square tiles. Their side in pixels." in " ".join(out.split())
    assert '"broken"' in err


def test_a_class_that_is_not_registered_is_sent_to_the_workers_and_recorded():
    @dataclass(frozen=True)
    class AddTone(tfshard.Step):
        amount: int | None = 1
        way: Literal["up", "down"] = "up"
        only: tuple[int, ...] = field(default_factory=tuple)

        def __call__(self, record):
            return record | {"image": record["image"] + self.amount}

    data = tfshard.convert("in", "out", [AddTone(3)], workers=1)
    assert data.recipe["steps"] == [
        {"step": "add-tone", "class": "AddTone", "version": None, "amount": 3, "way": "up", "only": []}
    ]
    assert not as_step(AddTone(None)).repeatable
    assert np.array_equal(data.preprocess("in/a/0.png", steps=[AddTone(3)]), noise(0) + 3)
    with pytest.raises(UsageError, match="made with the step AddTone"):
        data.preprocess("in/a/0.png")
    with pytest.raises(UsageError, match=r"step 1 is not add-tone\(amount=4"):
        data.preprocess("in/a/0.png", steps=[AddTone(4)])


def test_a_class_that_a_manifest_cannot_describe_is_refused():
    class Undecorated(tfshard.Step):
        size: int = 1

    @dataclass(frozen=True)
    class Idle(tfshard.Step):
        pass

    @dataclass(frozen=True)
    class Weighted(tfshard.Step):
        weights: dict | None = None

        def __call__(self, record):
            return record

    for kind, cause in (
        (Undecorated, "frozen dataclass"),
        (Idle, "__call__"),
        (Weighted, 'the field "weights"'),
    ):
        with pytest.raises(UsageError, match=cause):
            as_step(kind())


def test_the_manual_shows_the_example_as_it_is():
    code = (EXAMPLE / "tfshard_example/tiles.py").read_text()
    assert code in (EXAMPLE.parents[1] / "extending.md").read_text()
    assert len(code.splitlines()) < 40
