import keras
import numpy as np
import pytest
import tensorflow as tf

import tfshard


def one(dataset):
    return next(dataset.as_numpy_iterator())


def test_a_function_may_branch_on_tensors_add_keys_and_take_a_seed(photos):
    def darken(record, seed):
        if record["n"] % 2 == 1:
            record["image"] = record["image"] * 0
        return record | {"draw": tf.random.stateless_uniform([], seed)}

    batch, again = (one(photos.load(14, augment=darken, seed=1)) for _ in range(2))
    assert batch["image"].any(axis=(1, 2, 3)).tolist() == [True, False] * 7
    assert len(set(batch["draw"])) == 14
    assert batch["draw"].tolist() == again["draw"].tolist()


def test_values_that_a_function_made_negative_are_not_clipped(photos):
    augment = [lambda record: record | {"image": record["image"] - 300}, tfshard.Augment(brightness=0.1)]
    assert one(photos.load(2, supervised=True, augment=augment))[0].max() < -30


@pytest.mark.parametrize("function", [tf.image.flip_left_right, lambda record: record["image"]])
def test_a_function_of_the_wrong_form_is_told_what_it_gets(photos, function):
    with pytest.raises(tfshard.UsageError, match=r"It gets a record, a dict with the keys .*image"):
        photos.load(2, augment=function)


def test_keras_layers_run_in_training_mode(photos):
    layers = keras.Sequential([keras.layers.RandomFlip("horizontal", seed=0), keras.layers.Rescaling(2.0)])
    plain, changed = (one(photos.load(14, supervised=True, augment=each))[0] for each in (None, layers))
    kept, flipped = ((changed == 2 * each).all(axis=(1, 2, 3)) for each in (plain, plain[:, :, ::-1]))
    assert (kept != flipped).all() and kept.any() and flipped.any()


@pytest.mark.slow
@pytest.mark.parametrize(
    "layer",
    [
        keras.layers.RandomFlip(seed=1),
        keras.layers.RandomRotation(0.2, seed=1),
        keras.layers.RandomZoom(0.4, seed=1),
        keras.layers.RandomTranslation(0.3, 0.3, seed=1),
        keras.layers.RandomCrop(12, 20, seed=1),
    ],
    ids=lambda layer: type(layer).__name__,
)
def test_a_keras_layer_changes_paired_images_and_their_mask_alike(pairs, layer):
    inputs, masks = one(pairs.load(6, supervised=True, augment=layer))
    np.testing.assert_array_equal(inputs["image"], inputs["after"])
    assert not np.array_equal(masks, one(pairs.load(6, supervised=True))[1])
    assert set(masks.ravel()) == {0, 5}
    assert ((inputs["image"][..., :1] > 100) == (masks == 5)).mean() > 0.97


def test_a_keras_layer_never_moves_pixels_away_from_their_boxes(scenes):
    plain, bright = (
        one(scenes.load(4, supervised=True, augment=a)) for a in (None, keras.layers.RandomBrightness(0.5))
    )
    np.testing.assert_array_equal(plain[1]["boxes"], bright[1]["boxes"])
    assert (plain[0] != bright[0]).any()
    with pytest.raises(tfshard.UsageError, match="the boxes would not follow"):
        scenes.load(4, supervised=True, augment=keras.layers.RandomFlip())
