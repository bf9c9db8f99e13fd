import json
import pickle

import numpy as np
import pytest

from tests import sources
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Objects, Picture
from tfshard.core.sources.images.batching import Footprint, batches
from tfshard.core.steps.image.clahe import Clahe
from tfshard.core.steps.image.crop_circle import CropCircle
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.record_step import RecordStep

PLAIN = Picture.from_array(np.zeros((16, 32, 3), np.uint8))
MASKED = PLAIN.with_mask(np.zeros((16, 32, 1), np.uint16), PictureOptions()).with_objects(
    Objects([[0, 0, 32, 16]] * 5, masks=np.ones((5, 16, 32), np.uint8))
)


def lengths(record, *steps):
    footprint = pickle.loads(pickle.dumps(Footprint.of(steps, PictureOptions())))
    return [len(batch) for batch in batches([(record, "train", None)] * 200, footprint)]


@pytest.mark.parametrize("picture", [PLAIN, MASKED], ids=["plain", "masked"])
@pytest.mark.parametrize(
    "steps",
    [
        [],
        [Resize(100)],
        [Clahe(), Resize(100, "pad")],
        [Resize(8), Resize(200, "fit"), Resize(20)],
        [CropCircle(), Resize(90, "shorter")],
        [Resize(100, enlarge=False)],
    ],
)
def test_the_footprint_is_the_most_that_the_steps_make_of_a_picture(picture, steps):
    expected, most = Footprint.of(steps, PictureOptions())(picture), picture.decoded_bytes
    for step in steps:
        picture = step(picture)
        most = max(most, picture.decoded_bytes)
    assert expected == most


def test_every_picture_of_a_record_counts():
    assert lengths({"image": PLAIN}) == [200]
    assert lengths({"image": PLAIN}, Resize(1024)) == [5] * 40
    assert lengths({"left": PLAIN, "right": PLAIN}, Resize(1024)) == [2] * 100


def test_room_is_left_for_a_step_of_the_users_own():
    assert max(lengths({"image": PLAIN}, RecordStep("copy:copy"))) == 16


@pytest.mark.parametrize("annotated", [False, True])
def test_readers_cut_batches_by_the_enlarged_size(tmp_path, annotated):
    source = sources.pictures(tmp_path / "photos", ["ant"], 12)
    if annotated:
        images = [{"id": at, "file_name": f"ant/ant{at}.png", "width": 24, "height": 24} for at in range(12)]
        boxes = [{"id": at, "image_id": at, "category_id": 1, "bbox": [1, 1, 9, 9]} for at in range(12)]
        coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "ant"}]}
        (source := source / "coco.json").write_text(json.dumps(coco))
    opened = open_source(Recipe.of({"source": source, "steps": [Resize(1024)]}))
    assert [len(batch) for batch in opened.reader(list(opened.refs()))] == [5, 5, 2]
