import json

import numpy as np
import pytest
import tifffile
from PIL import Image

import tfshard
from tests.foreign import encoded, flip_byte, numbered, write


def records(done):
    return [json.loads(line) for line in done.out.splitlines()]


@pytest.mark.parametrize("kind", ["foreign", "indexed", "dataset"])
def test_it_starts_at_any_index_across_files(cli, tmp_path, kind):
    if kind == "dataset":
        tfshard.convert([{"n": n} for n in range(12)], tmp_path / "data", shards=3)
    else:
        numbered(tmp_path / "data", [4, 0, 4, 4], "gzip")
    if kind == "indexed":
        cli("index", tmp_path / "data")
    assert records(cli("head", tmp_path / "data", "--start", 6, "-n", 3)) == [{"n": 6}, {"n": 7}, {"n": 8}]
    assert records(cli("head", tmp_path / "data", "--start", -1)) == [{"n": 11}]
    beyond = cli("head", tmp_path / "data", "--start", 12)
    assert beyond.code == 2 and "there are 12, counted from 0" in beyond.err


def test_every_value_is_valid_json(cli, tmp_path):
    path = write(
        tmp_path / "a",
        [{"f": [0.1, float("nan")], "text": "é", "blob": b"\xff\0", "big": 2**62 + 1, "no": None}],
    )
    blob = {"bytes": 2, "base64": "/wA="}
    assert records(cli("head", path)) == [
        {"f": [0.1, "nan"], "text": "é", "blob": blob, "big": 2**62 + 1, "no": None}
    ]


def test_it_saves_encoded_and_raw_pictures_inside_the_folder(cli, tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    path = write(
        tmp_path / "a", [{"../../x": encoded(pixels), "image_raw": pixels.tobytes(), "height": 2, "width": 4}]
    )
    assert "saved 2 pictures" in cli("head", path, "--images", tmp_path / "out").err
    assert [np.asarray(Image.open(file)).tolist() for file in (tmp_path / "out").iterdir()] == [
        pixels.tolist()
    ] * 2


def test_a_rasters_mark_for_no_data_does_not_wash_out_its_picture(cli, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.array([[-3.4e38, 0], [100, 500]], np.float32))
    assert cli("convert", tmp_path / "a.tif", tmp_path / "a").code == 0
    assert cli("head", tmp_path / "a", "--images", tmp_path / "out").code == 0
    assert np.asarray(Image.open(next((tmp_path / "out").iterdir()))).tolist() == [[0, 0], [51, 255]]


def test_damage_matters_only_once_it_is_reached(cli, tmp_path):
    (path,) = numbered(tmp_path, [6]).iterdir()
    flip_byte(path, path.stat().st_size // 2 + 14)
    assert cli("head", path, "-n", 3).code == 0
    assert cli("head", path, "-n", 4).code == 1
    assert [record["n"] for record in records(cli("head", path, "--salvage"))] == [0, 1, 2, 4, 5]
