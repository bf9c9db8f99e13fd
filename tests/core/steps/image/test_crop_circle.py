import cv2
import numpy as np
import pytest

from benchmarks.image_inputs import photographs_in
from benchmarks.images_circles import error_of, found_in, masked_photographs
from benchmarks.images_discs import HARDSHIPS, photograph
from tests.pictures import decoded, encoded, noise, run, save
from tfshard import CropCircle, HoughCircles, Rejected, UsageError
from tfshard.core.media.image.picture import Picture


def disc(x=210, y=150, radius=120, background=0):
    rows, columns = np.mgrid[:300, :400] + 0.5
    inside = np.hypot(columns - x, rows - y) < radius
    return Picture.from_array(np.where(inside[..., None], (200, 120, 60), background).astype(np.uint8))


@pytest.mark.slow
@pytest.mark.parametrize("hardship", HARDSHIPS)
def test_a_known_disc_is_placed_within_one_percent(hardship):
    for seed in range(4):
        error = error_of(*photograph(1000 + 10 * HARDSHIPS.index(hardship) + seed, {hardship}))
        assert error is not None and error < 0.01


def test_real_discs_agree_with_their_field_of_view_masks(shared_data):
    assert [error_of(*case) < 0.01 for case in masked_photographs(shared_data)] == [True] * 8


def test_a_disc_is_found_in_every_fundus_photograph_and_in_few_others(shared_data):
    radii = [found_in(path.read_bytes())[2] for path in photographs_in(shared_data / "fundus")]
    assert len(radii) == 22 and min(radii) > 450
    assert sum(bool(found_in(path.read_bytes())) for path in photographs_in(shared_data / "photos")[::3]) <= 1


def test_a_disc_cut_by_the_frame_is_padded_round_and_centred():
    cropped = CropCircle()(disc(190, 120, 180))
    assert cropped.findings["circle/found"] == 1
    assert cropped.width == cropped.height == pytest.approx(360, abs=1)
    rows, columns = np.mgrid[: cropped.height, : cropped.width] + 0.5
    expected = (np.hypot(rows - 180, columns - 180) < 180) & (rows > 60)
    assert ((cropped.pixels[..., 0] > 100) == expected).mean() > 0.995


def test_margin_widens_the_crop_and_mask_blacks_out_the_rest():
    plain, masked = (CropCircle(margin=0.1, mask=mask)(disc(background=50)).pixels for mask in (False, True))
    assert plain.shape == (264, 264, 3)
    assert (plain[5, 132, 0], masked[5, 132, 0], masked[20, 132, 0]) == (50, 0, 200)


def test_a_disc_outside_the_range_of_radii_is_a_miss():
    with pytest.raises(Rejected, match="no circle found"):
        CropCircle(min_radius=0.45, on_miss="reject")(disc())
    with pytest.raises(UsageError, match="not pixels"):
        CropCircle(max_radius=300)


def test_a_miss_is_kept_and_counted_or_rejected(tmp_path):
    files = save(tmp_path, {"disc.png": encoded(disc().pixels), "none.png": encoded(noise(0, 200, 200))})
    kept = run(tmp_path, steps=[CropCircle()])
    assert kept.by("image/circle/found") == {"disc.png": 1, "none.png": 0}
    assert kept.by("image/encoded")["none.png"] == files["none.png"]
    assert kept.repairs == {"no circle found; kept uncropped": 1}
    strict = run(tmp_path, steps=[CropCircle(on_miss="reject")])
    assert strict.reasons == ["no circle found"]
    assert [strict.only[f"image/circle/{name}"] for name in ("x", "y", "radius")] == pytest.approx(
        [210, 150, 120], abs=0.5
    )
    assert decoded(strict.only["image/encoded"]).shape == (240, 240, 3)


@pytest.mark.parametrize("shape", [(1, 1, 3), (2, 900, 3), (17, 17, 1), (300, 300, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_tiny_and_blank_pictures_are_misses(shape, dtype):
    picture = Picture.from_array(np.zeros(shape, dtype))
    assert CropCircle()(picture).findings["circle/found"] == 0
    assert not len(HoughCircles()(picture).circles)


def test_hough_circles_stores_every_circle_and_leaves_the_bytes_alone(tmp_path):
    circles = [(1100, 600, 300), (300, 300, 150), (400, 900, 80)]
    pixels = np.full((1200, 1600, 3), 20, np.uint8)
    for x, y, radius in circles:
        cv2.circle(pixels, (x, y), radius, (220, 220, 220), -1)
    files = save(tmp_path, {"coins.jpg": encoded(pixels, "JPEG")})
    record = run(tmp_path, steps=[HoughCircles()]).only
    found = np.transpose([record[f"image/circles/{name}"] for name in ("x", "y", "radius")])
    assert np.abs(found - circles).max() < 4
    assert record["image/encoded"] == files["coins.jpg"]
