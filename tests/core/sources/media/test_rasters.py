import io
import itertools

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

import tfshard
from tests.media import made, reason
from tests.pictures import decoded, difference, encoded, noise, smooth
from tfshard.core.sources.media import pictures


def tiff(values, **options):
    tifffile.imwrite(
        stream := io.BytesIO(), values, **{"photometric": "minisblack", "metadata": None} | options
    )
    return stream.getvalue()


def raw_of(result, at=0):
    record = result.records[at]
    shape = [record[f"image/{side}"] for side in ("height", "width", "channels")]
    return np.frombuffer(record["image/encoded"], result.features["image/encoded"].dtype).reshape(shape)


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "int32", "float32", "float64"])
def test_every_band_and_value_is_kept_however_it_is_laid_out(dtype):
    values = (noise(0, 20, 30, 6).astype(float) - 100 * (dtype[0] != "u")).astype(dtype)
    first = np.moveaxis(values, -1, 0)
    for data in (
        tiff(values, planarconfig="contig"),
        tiff(first, planarconfig="separate", compression="lzw", byteorder=">"),
        tiff(first, metadata={}),
        tiff(values, metadata={}),
    ):
        assert np.array_equal(raw_of(made(None, data)), values)


def test_decimals_are_kept_also_between_0_and_1_unless_an_image_format_is_asked_for():
    values = noise(0, 8, 8, 1).astype(np.float32) / 255
    assert np.array_equal(raw_of(made(None, tiff(values[..., 0]))), values)
    assert np.array_equal(
        decoded(made(None, tiff(values[..., 0]), image_format="png").only["image/encoded"]), noise(0, 8, 8, 1)
    )


def test_bands_are_chosen_in_order_and_may_be_alpha():
    values = noise(0, 8, 8, 4)
    data = tiff(values, photometric="rgb", extrasamples=["unassalpha"])
    assert "last TIFF band taken for transparency (--bands all keeps it)" in made(None, data).repairs
    assert np.array_equal(raw_of(made(None, data, bands="all")), values)
    assert np.array_equal(raw_of(made(None, data, bands=[4, 1])), values[..., [3, 0]])
    assert np.array_equal(
        decoded(made(None, encoded(values[..., :3]), bands="2").only["image/encoded"]), values[..., 1:2]
    )
    assert reason(None, data, bands="5") == "no such band"


def test_each_band_is_resized_as_pillow_would():
    values = noise(0, 40, 60, 7).astype(np.float32)
    ours = raw_of(made(None, tiff(values, planarconfig="contig"), steps=[tfshard.Resize((10, 20))]))
    theirs = [Image.fromarray(values[..., at]).resize((20, 10), Image.Resampling.BILINEAR) for at in range(7)]
    assert np.allclose(ours, np.dstack(theirs), atol=0.01)


LAYOUTS = [
    {},
    {"rowsperstrip": 7, "compression": "zlib"},
    {"tile": (16, 32), "compression": "lzw"},
    {"tile": (32, 16)},
]


@pytest.mark.parametrize(
    ("layout", "planar", "bands"),
    list(itertools.product(LAYOUTS, ["contig", "separate"], [3, 4, 5])),
    ids=repr,
)
def test_windows_give_the_tiles_that_the_whole_raster_would(monkeypatch, layout, planar, bands):
    values = noise(bands, 70, 90, bands, np.uint16 if bands == 5 else np.uint8)
    kind = {"photometric": "rgb"} if bands < 5 else {}
    data = tiff(
        values if planar == "contig" else np.moveaxis(values, -1, 0), planarconfig=planar, **layout, **kind
    )
    mask = np.zeros((70, 90), np.uint8)
    mask[5:50, 60:] = 2
    steps = [tfshard.Tile((25, 40), overlap=5, keep_empty=False)]
    masks = [tiff(mask, **layout) if planar == "contig" else encoded(mask[..., None])]
    whole = made(None, data, masks, steps=steps)
    monkeypatch.setattr(pictures, "WINDOWED_FROM", 0)
    monkeypatch.setattr(pictures, "open_picture", None)
    by_windows = made(None, data, masks, steps=steps)
    for record in (*whole.records, *by_windows.records):
        del record["image/source_id"]
    assert len(whole.records) == 8
    assert (by_windows.records, by_windows.repairs) == (whole.records, whole.repairs)


def test_a_raster_beyond_the_pixel_limit_is_still_tiled_and_a_cut_one_is_rejected_whole(monkeypatch):
    monkeypatch.setattr(pictures, "WINDOWED_FROM", 0)
    data, options = tiff(noise(0, 64, 64, 2), planarconfig="contig", tile=(16, 16)), {"max_pixels": 1000}
    assert reason(None, data, **options) == "too many pixels"
    assert len(made(None, data, steps=[tfshard.Tile(16)], **options).records) == 16
    assert reason(None, data[:-100], steps=[tfshard.Tile(16)]) == "damaged or truncated image"


@pytest.mark.parametrize("name", ["RGBA.uint16.tif", "float.tif", "float_raster_with_nodata.tif"])
def test_real_rasters_are_what_tifffile_reads(shared_data, name):
    path = shared_data / "rasters" / name
    assert np.array_equal(
        raw_of(made(None, path.read_bytes())), np.atleast_3d(tifffile.imread(path)), equal_nan=True
    )


def test_raw_values_among_encoded_images_get_a_warning_whose_advice_works(cli, tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "in/a.tif").write_bytes(tiff(np.full((4, 4), 900, np.float32)))
    (tmp_path / "in/b.tif").write_bytes(tiff(np.full((4, 4), 9, np.uint8)))
    assert "--dtype float32" in cli("convert", tmp_path / "in", tmp_path / "mixed").err
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", dtype="float32")
    assert [float(each["image"][0, 0, 0]) for each in data["train"].load()] == [900, 9]


@pytest.mark.parametrize("orientation", [1, 3, 6, 7])
def test_heic_is_upright(orientation):
    import pillow_heif

    photo, exif = Image.fromarray(smooth()), Image.Exif()
    exif[0x0112] = orientation
    file = pillow_heif.from_pillow(photo)
    # The encoder makes the file's own transforms of this, as a phone does.
    file.info["exif"] = exif.tobytes()
    file.save(stream := io.BytesIO(), quality=95)
    tagged = Image.open(io.BytesIO(encoded(smooth(), exif=exif)))
    record = made(None, stream.getvalue()).only
    assert record["image/format"] == "jpeg"
    assert difference(decoded(record["image/encoded"]), np.asarray(ImageOps.exif_transpose(tagged))) < 3
    assert reason(None, stream.getvalue()[:-200]) == "damaged or truncated image"
    assert reason(None, stream.getvalue(), max_pixels=100) == "too many pixels"
