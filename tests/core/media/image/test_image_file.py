"""Every kind of file, as TensorFlow then decodes it."""

import struct
import zlib

import cv2
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image, ImageOps

from tests.pictures import decoded, difference, encoded, noise, run, save, smooth
from tfshard import Resize


def loaded(record, dtype=tf.uint8):
    pixels = tf.io.decode_image(record["image/encoded"], dtype=dtype).numpy()
    assert pixels.shape == (record["image/height"], record["image/width"], record["image/channels"])
    assert record["image/encoded"].startswith(
        {"jpeg": b"\xff\xd8", "png": b"\x89PNG"}[record["image/format"]]
    )
    return pixels


@pytest.fixture
def one(tmp_path):
    def convert(data, name="a.jpg", **options):
        save(tmp_path, {name: data})
        return run(tmp_path / name, **options)

    return convert


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(2, 9))
def test_exif_orientation_is_applied_and_removed(one, orientation, format):
    image = Image.fromarray(smooth())
    exif = image.getexif()
    exif[0x0112] = orientation
    upright = ImageOps.exif_transpose(image)
    data = encoded(smooth(), format, exif=exif, **({} if format == "TIFF" else {"quality": 98}))
    record = one(data).only
    assert difference(loaded(record), np.asarray(upright)) < 3
    assert b"Exif" not in record["image/encoded"] and b"eXIf" not in record["image/encoded"]
    small = loaded(one(data, steps=[Resize(30)], image_format="png").only)
    assert difference(small, np.asarray(upright.resize((30, 30), Image.Resampling.BILINEAR))) < 4


def test_real_photographs_of_every_orientation_come_out_alike(shared_data):
    result = run(shared_data / "orientation", steps=[Resize(300, "fit")])
    first, *others = map(loaded, result.records)
    assert first.shape == (200, 300, 3)
    assert [difference(first, other) < 5 for other in others] == [True] * 7
    assert result.repairs["turned upright by its EXIF orientation"] == 7


@pytest.mark.parametrize(
    ("mode", "format", "options", "channels"),
    [
        ("CMYK", "JPEG", {}, 3), ("CMYK", "TIFF", {}, 3), ("P", "PNG", {}, 3), ("P", "GIF", {}, 3),
        ("L", "JPEG", {}, 1), ("L", "PNG", {}, 1), ("1", "PNG", {}, 1), ("LA", "PNG", {}, 1),
        ("RGB", "JPEG", {"progressive": True}, 3), ("RGB", "BMP", {}, 3), ("RGB", "PPM", {}, 3),
        ("RGB", "WEBP", {}, 3), ("RGB", "JPEG2000", {}, 3), ("RGB", "AVIF", {}, 3),
    ],
)  # fmt: skip
def test_each_kind_is_read_by_content_and_keeps_its_colours(one, mode, format, options, channels):
    image = Image.fromarray(smooth()).convert(mode)
    expected = np.atleast_3d(np.asarray(image.convert("L" if channels == 1 else "RGB")))
    assert difference(loaded(one(encoded(image, format, **options)).only), expected) < 4


def test_files_from_other_programs_keep_their_colours(shared_data):
    folder = shared_data / "formats"
    result = run(folder)
    pixels = {record["image/filename"]: loaded(record) for record in result.records}
    assert (len(pixels), result.rejects) == (10, [])
    assert difference(pixels["pil_sample_cmyk.jpg"], pixels["pil_sample_rgb.jpg"]) < 8
    assert difference(pixels["tiff_16bit_RGB.tiff"], pixels["tiff_16bit_RGB_target.png"]) < 1
    assert pixels["transparent.webp"][0, 0].min() > 250


def test_the_png_suite_equals_what_libpng_reads(shared_data):
    result = run(shared_data / "pngsuite")
    assert (len(result.records), result.rejects) == (161, [])
    for record in result.records:
        name = record["image/filename"]
        data = (shared_data / "pngsuite" / name).read_bytes()
        deep = data[24] == 16
        rgba = tf.io.decode_png(data, 4, tf.uint16 if deep else tf.uint8).numpy() / (65535 if deep else 255)
        if b"tRNS" not in data and data[25] < 4:
            rgba[..., 3] = 1  # TensorFlow's filler is not opaque below 8 bits
        expected = 255 * (rgba[..., :3] * rgba[..., 3:] + 1 - rgba[..., 3:])
        if b"eXIf" not in data:
            assert np.abs(loaded(record) - expected).max() <= 1, name


@pytest.mark.parametrize(
    ("options", "behind"), [({}, (255, 255, 255)), ({"background": "#102030"}, (16, 32, 48))]
)
def test_transparency_is_composed_over_the_background(one, options, behind):
    rgba = noise(channels=4)
    expected = Image.alpha_composite(Image.new("RGBA", (32, 24), behind), Image.fromarray(rgba))
    result = one(encoded(rgba), **options)
    assert np.abs(loaded(result.only) - np.asarray(expected, int)[..., :3]).max() <= 1
    assert result.repairs == {"transparency replaced by the background": 1}


def test_the_fundus_preset_composes_over_black(one):
    clear = encoded(np.full((64, 64, 4), (200, 200, 200, 0), np.uint8))
    assert loaded(one(clear, preset="fundus").only).max() < 10


@pytest.mark.parametrize("extension", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3])
def test_sixteen_bits_are_scaled_or_kept(one, extension, channels):
    deep = noise(channels=channels, dtype=np.uint16)
    data = cv2.imencode(extension, deep[..., ::-1])[1].tobytes()
    assert np.array_equal(loaded(one(data).only), np.rint(deep / 257))
    assert np.array_equal(loaded(one(data, bit_depth=16).only, tf.uint16), deep)


@pytest.mark.filterwarnings("ignore::UserWarning:PIL")
@pytest.mark.parametrize("options", [{}, {"steps": [Resize(16)]}])
@pytest.mark.parametrize(
    ("format", "saving"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("PNG", {}),
        ("WEBP", {}),
        ("GIF", {}),
        ("BMP", {}),
        ("TIFF", {}),
    ],
)
def test_a_file_cut_anywhere_is_rejected(tmp_path, format, saving, options, capfd):
    data = encoded(noise(0, 80, 80), format, **saving)
    lengths = {0, 1, 3, 20, *np.random.default_rng(0).integers(len(data) - 8, size=25).tolist()}
    save(tmp_path, {f"{length}.jpg": data[:length] for length in lengths})
    result = run(tmp_path, **options)
    assert (result.records, len(result.rejects)) == ([], len(lengths))
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_whatever_damage_is_let_through_still_decodes_in_tensorflow(tmp_path, format):
    random = np.random.default_rng(1)
    for number in range(300):
        data = bytearray(encoded(smooth(), format))
        data[random.integers(len(data) if number % 2 else 640)] = random.integers(256)
        save(tmp_path, {f"{number}.jpg": bytes(data)})
    result = run(tmp_path, max_pixels=10**6)
    assert result.rejects and len(result.records) + len(result.rejects) == 300
    for record in result.records:
        loaded(record)


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "empty file"),
        (b"<!doctype html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
    ],
)
def test_what_is_no_image_is_rejected_with_what_it_is(one, data, said):
    (reject,) = one(data).rejects
    assert said in reject["reason"] + reject["detail"]


def test_too_many_pixels_are_rejected_from_the_header_alone(one):
    data = bytearray(encoded(noise()))
    data[16:24] = struct.pack(">II", 20_000, 12_501)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    assert one(bytes(data)).reasons == ["too many pixels"]
    assert one(encoded(noise()), max_pixels=767).reasons == ["too many pixels"]
    assert one(encoded(noise()), max_pixels=768).records


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_file_that_needs_no_change_is_passed_through(one, format):
    data = encoded(smooth(), format)
    assert one(data).only["image/encoded"] == data
    assert one(data, steps=[Resize(500, "fit", enlarge=False)]).only["image/encoded"] == data


def test_the_stored_format_can_be_chosen(one):
    data = encoded(smooth(), "JPEG")
    assert np.array_equal(loaded(one(data, image_format="png").only), decoded(data))
    assert len(one(data, quality=20).only["image/encoded"]) < len(data)
    assert loaded(one(data, channels=1).only).shape[2] == 1
    raw = one(data, image_format="raw")
    assert raw.only["image/encoded"] == decoded(data).tobytes()
    assert "far larger than their source" in raw.warnings
    assert not one(data, image_format="raw", steps=[Resize(8)]).warnings
