import io

import numpy as np
import pytest
from PIL import Image, ImageDraw

from tests.core.sources.annotations.builders import boxes_of, coco, read, write
from tfshard import Clahe, CropCircle, Grayscale, Resize

# What turns upright pixels into those that a camera stores with each orientation.
TO_STORED = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_90,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_270,
}


def painted(folder, orientation, frame, random):
    """A white rectangle on a dim disc, annotated with its box, its outline and its centre."""
    upright = Image.new("RGB", (int(random.integers(300, 400)), 260))
    x, pen = upright.width // 2 + int(random.integers(-20, 20)), ImageDraw.Draw(upright)
    pen.circle((x, 130), 120, (110, 50, 30))
    left, top = x + int(random.integers(-60, 10)), int(random.integers(70, 130))
    pen.rectangle(
        (left, top, left + int(random.integers(30, 50)), top + int(random.integers(30, 50))), "white"
    )
    stored = upright.transpose(TO_STORED[orientation]) if orientation > 1 else upright
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored.save(folder / "a.jpg", quality=97, exif=exif)
    drawn_on = stored if frame == "stored" else upright
    left, top, right, bottom = extent(np.asarray(drawn_on).min(axis=2) > 200)
    annotation = {
        "category_id": 1,
        "bbox": [left, top, right - left, bottom - top],
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        "keypoints": [(left + right) / 2, (top + bottom) / 2, 2],
    }
    return write(folder / "a.json", coco({"a.jpg": [annotation]}, size=drawn_on.size))


def extent(where):
    rows, columns = np.nonzero(where)
    return [int(columns.min()), int(rows.min()), int(columns.max()) + 1, int(rows.max()) + 1]


def some_steps(random):
    def resize():
        mode = str(random.choice(["stretch", "fit", "pad", "crop", "shorter"]))
        height, width = map(int, random.integers(150, 260, 2))
        return Resize(height if mode == "shorter" else (height, width), mode)

    makers = [resize, resize, lambda: CropCircle(margin=random.uniform(-0.2, 0.2)), Grayscale]
    steps = [makers[at]() for at in random.integers(len(makers), size=random.integers(4))]
    return steps + [Clahe()] * int(random.random() < 0.3)


def check(record):
    pixels = np.asarray(Image.open(io.BytesIO(record["image/encoded"][0])).convert("L"))
    (box,), white = boxes_of(record), extent(pixels > 190)
    np.testing.assert_allclose(box, white, atol=1.6)
    mask = np.asarray(Image.open(io.BytesIO(record["image/object/mask"][0])))
    assert mask.shape == pixels.shape
    np.testing.assert_allclose(extent(mask), white, atol=2)
    y, x = (record[f"image/object/keypoint/{axis}"][0] for axis in "yx")
    assert pixels[int(y * pixels.shape[0]), int(x * pixels.shape[1])] > 190


@pytest.mark.slow
@pytest.mark.parametrize("frame", ["upright", "stored"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_painted_rectangle_stays_in_its_box_after_any_chain_of_steps(tmp_path, orientation, frame):
    random = np.random.default_rng([orientation, len(frame)])
    # Up to 4 the size is the same in both frames, so it cannot tell.
    told = {"box_frame": "stored"} if frame == "stored" and orientation < 5 else {}
    for _ in range(10):
        source = painted(tmp_path, orientation, frame, random)
        check(read(source, steps=some_steps(random), masks=True, **told).records["a.jpg"])


def test_taking_the_boxes_for_upright_is_reported_where_the_size_cannot_tell(tmp_path):
    repairs = read(painted(tmp_path, 3, "upright", np.random.default_rng(0))).tally.repairs
    assert any("--box-frame" in kind for kind in repairs)
