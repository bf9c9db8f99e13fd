import io

import cv2
import numpy as np
import pytest
import simplejpeg
from PIL import Image

from tests.pictures import decoded, difference, encoded, noise, smooth
from tfshard.core.media.image._jpeg_walk import is_flawless, reduce_into


def some_jpeg(seed, pixels=None):
    random = np.random.default_rng(seed)
    height, width = random.integers(1, 70, 2).tolist()
    pixels = (noise, smooth)[seed % 2](seed, height, width) if pixels is None else pixels
    pixels = pixels[..., : random.choice([1, 3, 3])]
    settings = {
        cv2.IMWRITE_JPEG_QUALITY: random.choice([5, 50, 90, 100]),
        cv2.IMWRITE_JPEG_OPTIMIZE: random.integers(2),
        cv2.IMWRITE_JPEG_RST_INTERVAL: random.choice([0, 0, 1, 3]),
        cv2.IMWRITE_JPEG_SAMPLING_FACTOR: random.choice([0x111111, 0x211111, 0x121111, 0x221111]),
    }
    return cv2.imencode(".jpg", pixels, [int(value) for pair in settings.items() for value in pair])[
        1
    ].tobytes()


def test_sound_baseline_files_are_vouched_for_and_no_part_of_one_is():
    for seed in range(300):
        data = some_jpeg(seed)
        assert is_flawless(data) and is_flawless(data + b"a trailer"), seed
        cuts = np.random.default_rng(seed).integers(len(data), size=20).tolist()
        assert not any(is_flawless(data[:cut]) for cut in [*cuts, len(data) - 1])
        assert not is_flawless(data[:-3] + data[-2:])


def test_a_progressive_file_is_left_to_libjpeg():
    assert not is_flawless(encoded(smooth(), "JPEG", progressive=True))


@pytest.mark.parametrize("seed", range(20))
def test_whatever_is_vouched_for_decodes_in_libjpeg_without_a_warning(seed):
    random, sound = np.random.default_rng(seed), some_jpeg(seed)
    verdicts = set()
    for _ in range(1500):
        data = bytearray(sound)
        # After the JFIF segment, whose version libjpeg remarks on though it shapes no pixel.
        for at in random.integers(20, len(data) - 4, size=random.integers(1, 3)).tolist():
            data[at : at + random.choice([1, 1, 1, 0, 2])] = random.bytes(1)
        verdicts.add(vouched := is_flawless(bytes(data)))
        if vouched:
            simplejpeg.decode_jpeg(bytes(data), strict=True)
    assert verdicts == {True, False}


def reduced(data, reduction, portable=False):
    height, width, channels = decoded(data).shape
    pixels = np.zeros((-(-height // reduction), -(-width // reduction), channels), np.uint8)
    return pixels if reduce_into(data, pixels, reduction, portable) else None


@pytest.mark.parametrize("reduction", [4, 8])
def test_a_reduced_picture_is_libjpegs_full_one_made_small(reduction):
    for seed in range(60):
        data = some_jpeg(seed, smooth(seed, 200 + seed, 300 - seed))
        full = Image.open(io.BytesIO(data))
        found = reduced(data, reduction)
        expected = np.atleast_3d(np.asarray(full.reduce(reduction)))
        assert difference(found, expected) < 2, seed
        assert np.array_equal(found, reduced(data, reduction, portable=True))


def test_detail_inside_a_block_keeps_its_place():
    for sampling in range(3):
        pixels = np.asarray(Image.fromarray(noise(0, 12, 12)).resize((144, 144), Image.Resampling.BICUBIC))
        data = encoded(pixels, "JPEG", quality=98, subsampling=sampling)
        assert difference(reduced(data, 4), np.asarray(Image.open(io.BytesIO(data)).reduce(4))) < 3


def test_colours_that_are_not_ycbcr_and_a_wrong_size_are_left_to_libjpeg():
    assert reduced(encoded(smooth(), "JPEG", keep_rgb=True), 4) is None
    assert not reduce_into(encoded(smooth(), "JPEG"), np.zeros((24, 31, 3), np.uint8), 4)
