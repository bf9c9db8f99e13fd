import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import tfshard
from benchmarks.images_discs import photograph
from tests.pictures import encoded, run, save, smooth
from tfshard import DataError, Resize, UsageError
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.steps.image.replay import preprocess


@pytest.mark.parametrize(
    "options",
    [{}, {"preset": "fundus"}, {"preset": "fundus", "image_format": "png"}, {"steps": [Resize("40x30", "pad")]},
     {"steps": ["grayscale", "clahe"], "quality": 60}],
)  # fmt: skip
def test_replay_gives_the_very_pixels_that_tensorflow_decodes(tmp_path, options):
    data = photograph(1, set(), 1100)[0]
    save(tmp_path, {"a.jpg": data})
    stored = tf.io.decode_image(run(tmp_path, **options).only["image/encoded"]).numpy()
    recipe = Recipe.of(options).to_json()
    for image in (tmp_path / "a.jpg", data):
        assert np.array_equal(preprocess(recipe, image), stored)


def test_an_array_and_a_pillow_image_are_replayed_too():
    recipe = Recipe.of({"steps": [Resize(16)]}).to_json()
    expected = preprocess(recipe, encoded(smooth()))
    assert np.array_equal(preprocess(recipe, smooth()), expected)
    assert np.array_equal(preprocess(recipe, Image.fromarray(smooth())), expected)


def test_a_manifest_never_decides_what_is_imported():
    recipe = {"steps": [{"step": "step", "function": "os:abort"}]}
    with pytest.raises(UsageError, match="Give all the steps again"):
        preprocess(recipe, smooth())

    def abort(record):
        return {"image": record["image"][::-1]}

    flipped = preprocess(recipe, smooth(), steps=[abort])
    assert np.array_equal(flipped, smooth()[::-1])


def test_a_bad_image_is_a_clear_error(tmp_path):
    with pytest.raises(DataError, match=r"a\.jpg cannot be preprocessed"):
        preprocess({}, tmp_path / "a.jpg")


def test_serving_sees_what_training_saw_without_beam_or_tensorflow(tmp_path):
    save(tmp_path, {"in/eye/a.jpg": photograph(1, set())[0]})
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", preset="fundus")
    images, _ = next(iter(data["train"].load(batch_size=1, supervised=True)))
    program = (
        "import sys, numpy, tfshard; numpy.save('served', tfshard.open('out').preprocess('in/eye/a.jpg'));"
        "assert not {'apache_beam', 'tensorflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert np.array_equal(np.load(tmp_path / "served.npy"), images[0])


def flip(record):
    return record | {"image": record["image"][::-1]}


MADE_WITH = {"steps": [Resize(8).to_json(), {"step": "step", "function": "train.py:flip", "version": "2"}]}


def test_a_function_is_known_by_its_name_in_any_module_and_none_leaves_it_out():
    flipped = preprocess(MADE_WITH, smooth(), steps=[Resize(8), flip])
    assert np.array_equal(flipped[::-1], preprocess(MADE_WITH, smooth(), steps=[Resize(8), None]))


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([Resize(9), flip], r"step 1 is not resize\(size=9"),
        ([flip, Resize(8)], "step 1 is not step"),
        ([None, flip], "step 1 is not None"),
        ([Resize(8), lambda record: record], "step 2 is not .*lambda"),
        ([Resize(8), tfshard.RecordStep(flip, version="3")], "step 2 is not .*version='3'"),
        ([Resize(8)], "it had 2 steps, not 1"),
    ],
)
def test_steps_that_differ_from_the_manifest_are_refused(steps, cause):
    with pytest.raises(UsageError, match=rf"{cause}.* made with resize\(size=8.*train.py:flip"):
        preprocess(MADE_WITH, smooth(), steps=steps)
