import cv2
import numpy as np

import tfshard
from tests.pictures import decoded, encoded, save, smooth
from tests.readback import records_of


def test_it_equals_the_opencv_formula_and_is_replayed(cli, tmp_path):
    pixels = smooth()
    save(tmp_path, {"in/a.png": encoded(pixels)})
    cli(
        "convert",
        tmp_path / "in",
        tmp_path / "out",
        "--subtract-local-mean",
        "--subtract-local-mean-sigma",
        5,
    )
    expected = cv2.addWeighted(pixels, 4, cv2.GaussianBlur(pixels, (0, 0), 5), -4, 128)
    assert np.array_equal(decoded(records_of(tmp_path / "out")[0]["image/encoded"][0]), expected)
    assert np.array_equal(tfshard.open(tmp_path / "out").preprocess(pixels), expected)
