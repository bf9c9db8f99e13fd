import numpy as np
import pytest
from PIL import Image

from tests.pictures import noise, smooth
from tfshard import Rejected
from tfshard.core.media.image.picture import Objects, Picture
from tfshard.core.steps.record_call import RecordCall


def record_of(pixels):
    return {
        "image": Picture.from_array(pixels).with_objects(Objects([[2, 2, 10, 10]])),
        "image/source_id": "7",
    }


def resized(pixels, width, height):
    return np.asarray(Image.fromarray(pixels).resize((width, height)))


@pytest.mark.parametrize("pixels", [noise(0, 96, 128), smooth(), np.zeros((96, 128, 3), np.uint8)])
@pytest.mark.parametrize(
    "change",
    [
        lambda image: image[:, :64],
        lambda image: image[:48, :64] // 2 + 9,
        lambda image: image[:48, :64].mean(axis=2),
        lambda image: np.pad(image, ((0, 32), (0, 0), (0, 0))),
    ],
)
def test_boxes_rightly_stay_where_the_top_left_corner_does(pixels, change):
    (made,) = RecordCall(lambda record: record | {"image": change(record["image"])})(record_of(pixels))
    assert made["image"].objects.boxes.tolist() == [[2, 2, 10, 10]]
    assert made["image/source_id"] == "7"


@pytest.mark.parametrize("pixels", [noise(0, 96, 128), smooth()])
@pytest.mark.parametrize(
    "change",
    [
        lambda image: resized(image, 64, 48),
        lambda image: resized(image, 124, 96),
        lambda image: resized(image, 256, 192),
        lambda image: image[24:72, 32:96],
    ],
)
def test_a_step_that_moves_the_pixels_and_forgets_the_boxes_is_caught(pixels, change):
    why = RecordCall(lambda record: record | {"image": change(record["image"])})(record_of(pixels))
    assert isinstance(why, Rejected)
    assert why.reason == "a step resized the image but not its boxes"


def test_records_of_one_image_get_their_own_numeric_ids_through_any_number_of_steps():
    twice = RecordCall(lambda record: [record, record])
    ids = [last["image/source_id"] for first in twice(record_of(noise())) for last in twice(first)]
    assert len({int(each) for each in ids}) == 4
    assert ids == [last["image/source_id"] for first in twice(record_of(noise())) for last in twice(first)]
    chosen = RecordCall(lambda record: [record | {"image/source_id": each} for each in ("70", "71")])
    assert [each["image/source_id"] for each in chosen(record_of(noise()))] == ["70", "71"]
