import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from benchmarks.image_inputs import full_size_fundus
from benchmarks.images import reduced_decode_psnr
from tests.pictures import noise, smooth
from tfshard import Grayscale, Resize, UsageError
from tfshard.core.media.image._resample import resample_into
from tfshard.core.media.image.picture import Objects, Picture


def resized(pixels, *arguments, **options):
    return Resize(*arguments, **options)(Picture.from_array(pixels)).pixels


@pytest.mark.parametrize("seed", range(30))
def test_any_size_equals_tensorflows_antialiased_resize(seed):
    random = np.random.default_rng(seed)
    height, width, *size = random.integers(1, 90, 4).tolist()
    pixels = noise(seed, height, width, int(random.integers(1, 6)), (np.uint8, np.uint16)[seed % 2])
    expected = tf.image.resize(pixels, size, antialias=True).numpy()
    assert np.abs(resized(pixels, tuple(size)) - expected).max() <= 0.51 + np.iinfo(pixels.dtype).max * 2e-5


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_the_portable_kernel_gives_the_same_bits(dtype):
    source = noise(0, 61, 83).astype(dtype)
    quick, portable = np.empty((2, 17, 29, 3), dtype)
    resample_into(source, quick, -3.5, 2.25, 90, 55)
    resample_into(source, portable, -3.5, 2.25, 90, 55, portable=True)
    assert np.array_equal(quick, portable)


@pytest.mark.parametrize(
    ("size", "mode", "enlarge", "shape"),
    [
        (20, "stretch", True, (20, 20)), ("30x10", "stretch", True, (10, 30)), (20, "fit", True, (10, 20)),
        (20, "pad", True, (20, 20)), (20, "crop", True, (20, 20)), (20, "shorter", True, (20, 40)),
        (200, "fit", True, (100, 200)), (200, "fit", False, (40, 80)), (200, "pad", False, (200, 200)),
        (60, "stretch", False, (40, 60)), (60, "crop", False, (40, 60)), (60, "shorter", False, (40, 80)),
    ],
)  # fmt: skip
def test_each_mode_gives_its_size(size, mode, enlarge, shape):
    assert resized(noise(0, 40, 80), size, mode, enlarge).shape[:2] == shape


def test_padding_is_black_and_centred_and_a_crop_takes_the_centre():
    pixels = smooth(0, 40, 80)
    padded = resized(pixels, 20, "pad")
    assert np.array_equal(padded[5:15], resized(pixels, 20, "fit"))
    assert not padded[:5].any() and not padded[15:].any()
    assert np.array_equal(resized(pixels, 20, "crop"), resized(pixels, 20, "shorter")[:, 10:30])


@pytest.mark.parametrize("mode", ["stretch", "fit", "pad", "crop", "shorter"])
def test_a_box_and_a_mask_stay_on_their_object(mode):
    pixels = np.zeros((40, 80, 1), np.uint8)
    pixels[8:24, 28:44] = 255
    picture = (
        Picture.from_array(pixels).with_objects(Objects(np.array([[28, 8, 44, 24]]))).with_mask(pixels, None)
    )
    moved = Resize(20, mode)(picture)
    for plane in (moved.pixels > 127, moved.mask):
        assert Image.fromarray(plane[..., 0] > 0).getbbox() == tuple(moved.objects.boxes[0])


@pytest.mark.parametrize("size", [0, "axb", 1.5, True, (1, 2, 3), 20_000])
def test_a_size_that_makes_no_sense_is_refused(size):
    with pytest.raises(UsageError):
        Resize(size)


def test_grayscale_equals_pillows():
    expected = np.asarray(Image.fromarray(noise()).convert("L"), int)
    assert np.abs(Grayscale()(Picture.from_array(noise())).pixels[..., 0] - expected).max() <= 1


@pytest.mark.usefixtures("shared_data")
def test_the_reduced_decode_stays_above_42_db():
    assert min(reduced_decode_psnr(path.read_bytes()) for path in full_size_fundus()[::4]) > 42
