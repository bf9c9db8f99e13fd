import json
import random

import numpy as np
import pytest

import tfshard
from tests.golden import sources
from tests.pictures import decoded, encoded, noise, run, save
from tfshard import Tile, UsageError


@pytest.mark.parametrize("seed", range(12))
def test_tiles_cover_their_image_and_mask_with_its_own_pixels(tmp_path, seed):
    chance = random.Random(seed)
    height, width, side = chance.randrange(5, 40), chance.randrange(5, 40), chance.randrange(6, 20)
    pixels, mask = noise(seed, height, width), noise(seed + 1, height, width, 1) % 4
    save(tmp_path, {"images/a.png": encoded(pixels), "masks/a.png": encoded(mask)})
    tiles = run(tmp_path, steps=[Tile(side, overlap=chance.choice([0, 0.5, 3]))]).records
    covered = np.zeros((height, width), bool)
    for tile in tiles:
        window = np.s_[
            tile["image/tile/y"] : tile["image/tile/y"] + side,
            tile["image/tile/x"] : tile["image/tile/x"] + side,
        ]
        assert np.array_equal(decoded(tile["image/encoded"]), pixels[window])
        assert np.array_equal(decoded(tile["image/segmentation/class/encoded"]), mask[window])
        assert (tile["image/height"], tile["image/width"]) == (min(side, height), min(side, width))
        covered[window] = True
    assert covered.all()
    assert len({tile["image/source_id"] for tile in tiles}) == len(tiles)


@pytest.fixture
def one_box(tmp_path):
    """Four fifths of it are in the first of three tiles."""
    annotation = {
        "id": 1,
        "image_id": 7,
        "category_id": 1,
        "bbox": [2, 0, 10, 5],
        "keypoints": [4, 1, 2, 11, 1, 2],
    }
    document = {
        "images": [{"id": 7, "file_name": "a.png", "width": 30, "height": 10}],
        "annotations": [annotation | {"segmentation": [[2, 0, 12, 0, 12, 5, 2, 5]]}],
        "categories": [{"id": 1, "name": "tree"}],
    }
    save(tmp_path, {"a.png": encoded(noise(0, 10, 30)), "a.json": json.dumps(document)})
    return tmp_path / "a.json"


def test_a_box_its_mask_and_its_keypoints_follow_into_each_tile(one_box):
    first, second, third = run(one_box, steps=[Tile(10, min_visible=0.2)], masks=True).records
    assert first["image/object/bbox/xmin"] + first["image/object/bbox/xmax"] == pytest.approx([0.2, 1])
    assert second["image/object/bbox/xmin"] + second["image/object/bbox/xmax"] == pytest.approx([0, 0.2])
    assert [tile["image/object/keypoint/visibility"] for tile in (first, second)] == [[2, 0], [0, 2]]
    assert second["image/object/keypoint/x"][1] == pytest.approx(0.1)
    assert [decoded(tile["image/object/mask"][0]).sum() for tile in (first, second)] == [40, 10]
    assert (third["image/object/class/label"], third["image/tile/source_id"]) == ([], "7")


def test_a_sliver_and_empty_tiles_can_be_left_out(one_box):
    assert run(one_box, steps=[Tile(10, keep_empty=False)]).only["image/tile/x"] == 0
    assert run(one_box, steps=[Tile(10, min_visible=0.9)]).repairs == {
        "object that no tile shows enough of dropped": 1
    }


def test_an_images_tiles_share_its_split(tmp_path):
    source, split = sources.coco(tmp_path, sources.samples(20)), "train=0.5,test=0.5"
    whole, tiles = run(source, split=split).by("@split"), run(source, split=split, steps=[Tile(8)]).records
    assert len(tiles) == 80
    assert {(tile["image/filename"], tile["@split"]) for tile in tiles} == set(whole.items())


def test_an_overlap_of_a_whole_tile_is_refused():
    with pytest.raises(UsageError, match="fewer whole pixels than a tile has"):
        Tile(8, overlap=8)


def test_every_real_tree_is_in_some_tile_and_the_report_says_where(cli, shared_data, tmp_path):
    source = shared_data / "rasters/trees/OSBS_029.csv"
    outcome = cli(
        "convert", source, tmp_path / "out", "--tile", 200, "--tile-overlap", 100, "--tile-min-visible", 1
    )
    assert outcome.code == 0, outcome.err
    corners = {
        (round(x * 200) + tile["image/tile/x"], round(y * 200) + tile["image/tile/y"])
        for tile in tfshard.open(tmp_path / "out")["train"]
        for x, y in zip(tile["image/object/bbox/xmin"], tile["image/object/bbox/ymin"], strict=True)
    }
    assert len(corners) == 61
    cli("report", tmp_path / "out", "--output", tmp_path / "page.html")
    assert "tile at 100, 200" in (tmp_path / "page.html").read_text()
