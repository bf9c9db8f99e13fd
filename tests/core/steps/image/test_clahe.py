import cv2
import numpy as np
import pytest

from tests.pictures import difference, noise, smooth
from tfshard import Clahe, Rejected
from tfshard.core.media.image.picture import Picture


def equalised(pixels, **options):
    return Clahe(**options)(Picture.from_array(pixels)).pixels


@pytest.mark.parametrize(("limit", "tiles", "grid"), [(2, 8, (8, 8)), (4.5, "6x3", (6, 3)), (0, 1, (1, 1))])
@pytest.mark.parametrize("black", [[], [0, 1, 2, 50, 99, 100], range(40), range(101)])
def test_lightness_equals_opencvs_result(limit, tiles, grid, black):
    pixels = smooth(0, 101, 131).copy()
    pixels[list(black)] = 0
    lab = cv2.cvtColor(pixels, cv2.COLOR_RGB2Lab)
    lab[..., 0] = cv2.createCLAHE(limit, grid).apply(lab[..., 0])
    assert np.array_equal(
        equalised(pixels, clip_limit=limit, tiles=tiles), cv2.cvtColor(lab, cv2.COLOR_Lab2RGB)
    )


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_green_and_grey_equal_opencvs_result(dtype):
    pixels, theirs = noise(0, 50, 70, dtype=dtype), cv2.createCLAHE(2, (8, 8))
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    assert np.array_equal(equalised(pixels, channel="green")[..., 0], theirs.apply(pixels[..., 1]))
    assert np.array_equal(equalised(pixels, channel="grey")[..., 0], theirs.apply(grey))
    assert np.array_equal(equalised(grey)[..., 0], theirs.apply(grey))


def test_sixteen_bit_colour_is_equalised_like_eight():
    pixels = smooth() // 2 + 40
    deep = equalised(pixels.astype(np.uint16) * 257, clip_limit=0, tiles=2)
    assert deep.dtype == np.uint16
    assert (
        difference(deep / 257, equalised(pixels, clip_limit=0, tiles=2)) < 3 < difference(deep / 257, pixels)
    )


def test_floats_beyond_one_are_rejected():
    with pytest.raises(Rejected, match="8 or 16 bits"):
        equalised(np.full((8, 8), 2, np.float32))
