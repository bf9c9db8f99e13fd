import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageEnhance

import tfshard
from tests.app.loading.conftest import HEIGHT, WIDTH
from tfshard import Augment
from tfshard.loading.colour import recoloured

GEOMETRY = {"flip": True, "flip_vertical": True, "rotate": 30, "crop": 0.3}
COLOURS = {"brightness": 0.3, "contrast": 0.3, "saturation": 0.3, "hue": 0.1}


def images(dataset):
    return np.concatenate([batch for batch, _ in dataset.as_numpy_iterator()])


def test_supervised_images_are_float32_to_255_and_an_xla_step_takes_them(photos):
    dataset = photos.load(7, supervised=True, one_hot=True, drop_remainder=True)
    assert dataset.element_spec == (
        tf.TensorSpec([7, 24, 32, 3], tf.float32),
        tf.TensorSpec([7, 3], tf.float32),
    )
    np.testing.assert_array_equal(
        images(dataset), [tf.io.decode_jpeg(record["image/encoded"]) for record in photos]
    )
    step = tf.function(lambda x, y: tf.reduce_sum(y, 0) + 0 * tf.reduce_mean(x), jit_compile=True)
    assert step(*next(iter(dataset))).numpy().tolist() == [3, 2, 2]


def test_the_graph_holds_no_python(photos):
    def operations(**options):
        graph = photos.load(
            4, supervised=True, shuffle=True, augment=Augment(**GEOMETRY, **COLOURS), **options
        )
        definition = tf.compat.v1.GraphDef.FromString(graph._as_serialized_graph().numpy())
        return {node.op for function in definition.library.function for node in function.node_def}

    assert "PyFunc" in operations(python_map=lambda record: record, workers=1)
    assert not [name for name in operations() if "Py" in name or name == "GeneratorDataset"]


def test_augmentation_is_seeded_new_each_epoch_and_resumes_exactly(photos):
    def load(**options):
        return images(
            photos.load(7, supervised=True, augment=Augment(**GEOMETRY, **COLOURS), epochs=2, **options)
        )

    whole = load(seed=1)
    assert whole.min() >= 0 and whole.max() <= 255
    assert (whole[:14] != whole[14:]).any(axis=(1, 2, 3)).all()
    assert (whole != load(seed=2)).any(axis=(1, 2, 3)).all()
    np.testing.assert_array_equal(load(seed=1, start_step=3), whole[21:])


def test_one_argument_tells_training_from_validation(photos):
    options = {"supervised": True, "augment": True, "repeat": True, "drop_remainder": True, "image_size": 16}
    plain = images(photos.load(4, supervised=True, image_size=16))
    np.testing.assert_array_equal(images(photos.load(4, training=False, **options)), plain)
    assert not np.array_equal(images(photos.load(4, training=True, **options).take(3)), plain[:12])


def test_decoding_only_the_crop_of_a_jpeg_gives_the_crop_of_the_whole(photos):
    options = {"supervised": True, "augment": Augment(crop=0.3), "seed": 1}
    part, whole = images(photos.load(7, **options)), images(photos.load(7, cache=True, **options))
    assert np.abs(part - whole).mean() < 0.5 < np.abs(part - images(photos.load(7, supervised=True))).mean()


@pytest.mark.slow
@pytest.mark.parametrize("chosen", [*({name: value} for name, value in GEOMETRY.items()), GEOMETRY], ids=str)
def test_boxes_masks_and_keypoints_follow_the_pixels(scenes, chosen):
    dataset = scenes.load(augment=Augment(**chosen), image_size=(60, 50), epochs=4, seed=0)
    seen = 0
    for record in dataset.as_numpy_iterator():
        of = {key.removeprefix("image/object/"): value for key, value in record.items()}
        for channel, label in enumerate((3, 7, 90)):
            rows, columns = np.nonzero(record["image"][..., channel] > 127)
            if label not in of["class/label"]:
                assert len(rows) == 0
            if len(rows) < 20:
                continue
            seen, at = seen + 1, of["class/label"].tolist().index(label)
            box = np.array([of[f"bbox/{side}"][at] for side in ("xmin", "ymin", "xmax", "ymax")]) * (
                50,
                60,
                50,
                60,
            )
            slack = (np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]) - box) * (
                1,
                1,
                -1,
                -1,
            )
            assert slack.min() > -1
            assert slack.max() < 1.5 or "rotate" in chosen
            pixels = record["image"][..., channel]
            assert not of["mask"][at][pixels == 0].any() and of["mask"][at][pixels == 255].all()
            if of["keypoint/visibility"][at]:
                assert pixels[int(of["keypoint/y"][at] * 59.99), int(of["keypoint/x"][at] * 49.99)] > 64
    assert seen > 40


def test_paired_images_get_the_same_change_and_their_mask_keeps_its_values(pairs):
    inputs, masks = next(
        pairs.load(6, supervised=True, augment=Augment(**GEOMETRY, **COLOURS), seed=0).as_numpy_iterator()
    )
    np.testing.assert_array_equal(inputs["image"], inputs["after"])
    assert masks.dtype == np.int32 and set(masks.ravel()) == {0, 5}
    assert ((inputs["image"][..., :1] > 100) == (masks == 5)).mean() > 0.95


@pytest.mark.parametrize(
    ("name", "enhancer"),
    [
        ("brightness", ImageEnhance.Brightness),
        ("contrast", ImageEnhance.Contrast),
        ("saturation", ImageEnhance.Color),
    ],
)
def test_colour_changes_are_those_of_pillow(photos, name, enhancer):
    picture = Image.open(io.BytesIO(photos[0]["image/encoded"]))
    changed = recoloured(tf.constant(np.float32(picture)), Augment(**{name: 0.4}), tf.ones(4))
    np.testing.assert_allclose(np.clip(changed, 0, 255), enhancer(picture).enhance(1.4), atol=4)


def test_a_turn_of_hue_keeps_grey_and_half_a_turn_gives_the_opposite_colour():
    changed = recoloured(tf.constant([[[90.0, 90, 90], [140, 100, 100]]]), Augment(hue=0.5), tf.ones(4))
    np.testing.assert_allclose(changed[0], [[90, 90, 90], [83.9, 123.9, 123.9]], atol=0.1)


@pytest.mark.parametrize("box_format", ["xyxy", "yxyx", "xywh", "center_xywh", "rel_xyxy", "rel_center_xywh"])
def test_detection_boxes_are_as_keras_would_convert_them(scenes, box_format):
    import keras

    _, found = next(
        scenes.load(4, supervised=True, box_format=box_format, image_size=(20, 30)).as_numpy_iterator()
    )
    stored = np.stack(
        [scenes[3][f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")], 1
    )
    converted = keras.utils.bounding_boxes.convert_format(stored, "rel_xyxy", box_format, height=20, width=30)
    np.testing.assert_allclose(found["boxes"][3], converted, atol=1e-4)
    assert found["labels"].tolist() == [[-1, -1, -1], [0, -1, -1], [0, 1, -1], [0, 1, 2]]
    assert (found["boxes"][found["labels"] < 0] == -1).all()


def test_detection_targets_are_ragged_or_of_one_static_size(scenes):
    _, ragged = next(iter(scenes.load(4, supervised=True, ragged=True)))
    assert ragged["labels"].to_list() == [[], [0], [0, 1], [0, 1, 2]]
    assert ragged["boxes"].shape.as_list() == [4, None, 4]
    dataset = scenes.load(4, supervised=True, max_boxes=2, drop_remainder=True)
    assert dataset.element_spec == (
        tf.TensorSpec([4, HEIGHT, WIDTH, 3]),
        {"boxes": tf.TensorSpec([4, 2, 4]), "labels": tf.TensorSpec([4, 2], tf.int64)},
    )
    assert next(iter(dataset))[1]["labels"].numpy().tolist() == [[-1, -1], [0, -1], [0, 1], [0, 1]]


@pytest.mark.parametrize(("most", "warnings"), [(1, 1), (99, 0)])
def test_boxes_beyond_max_boxes_are_not_left_out_in_silence(scenes, capfd, most, warnings):
    list(scenes.load(4, supervised=True, max_boxes=most))
    assert capfd.readouterr().err.count("leaves out some boxes") == warnings


def test_an_amount_out_of_range_is_refused():
    with pytest.raises(tfshard.UsageError, match=r"hue must be a number from 0 to 0.5"):
        Augment(hue=2)
