import io
import json
import random
from pathlib import Path

import numpy as np
import pydicom
import pytest
from pydicom.pixels import apply_color_lut, apply_modality_lut, apply_voi_lut

import tfshard
from tests.golden.sources import write
from tests.media import dicom, dicom_slice, made, reason, volume_in
from tests.pictures import decoded, encoded, run, save
from tests.readback import payloads_of
from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.dicom import Dicom

SHIPPED = Path(pydicom.__file__).parent / "data/test_files"
RAMP = np.arange(0, 2400, 100, dtype=np.int16).reshape(4, 6)
GREY = [
    *(
        "CT_small",
        "MR_small",
        "MR_small_RLE",
        "MR_small_bigendian",
        "MR_small_implicit",
        "MR_small_jp2klossless",
    ),
    *(
        "MR_small_jpeg_ls_lossless",
        "JPEG2000",
        "JPEGLSNearLossless_16",
        "693_J2KI",
        "image_dfl",
        "liver_1frame",
    ),
]
COLOUR = [
    *(
        "SC_rgb_rle_2frame",
        "SC_rgb_jpeg_dcmtk",
        "SC_rgb_jpeg_gdcm",
        "SC_ybr_full_422_uncompressed",
        "SC_rgb_small_odd",
    ),
    *("examples_ybr_color", "examples_jpeg2k", "SC_rgb_jls_lossy_line", "ExplVR_BigEnd", "examples_palette"),
]


def shipped(name):
    return (SHIPPED / f"{name}.dcm").read_bytes()


def pixels_of(data, **options):
    return decoded(made("dicom", data, **options).only["image/encoded"])[..., 0]


@pytest.mark.parametrize("name", GREY)
def test_real_values_are_those_that_pydicom_reads(name):
    theirs = pydicom.dcmread(SHIPPED / f"{name}.dcm")
    ours = np.frombuffer(made("dicom", shipped(name), window="none").only["image/encoded"], np.float32)
    assert np.array_equal(ours, apply_modality_lut(theirs.pixel_array, theirs).ravel())


@pytest.mark.parametrize("name", COLOUR)
def test_every_frame_has_the_colours_that_pydicom_reads(name):
    theirs = pydicom.dcmread(SHIPPED / f"{name}.dcm")
    wanted = theirs.pixel_array
    wanted = apply_color_lut(wanted, theirs) / 257 if name == "examples_palette" else wanted
    ours = np.array([decoded(record["image/encoded"]) for record in made("dicom", shipped(name)).records])
    # Two JPEG decoders may spread halved colour differently.
    assert np.abs(ours.reshape(wanted.shape) - wanted.astype(float)).mean() < 1


@pytest.mark.parametrize("function", ["LINEAR", "LINEAR_EXACT", "SIGMOID"])
@pytest.mark.parametrize("colours", ["MONOCHROME1", "MONOCHROME2"])
def test_the_files_window_is_applied_to_rescaled_values_as_pydicom_does(function, colours):
    tags = {"RescaleSlope": 0.5, "RescaleIntercept": -100, "WindowCenter": [400, 9], "WindowWidth": [700, 9]}
    data = dicom(RAMP, colours, VOILUTFunction=function, **tags)
    theirs = pydicom.dcmread(io.BytesIO(data))
    low, high = apply_modality_lut(np.array([-32768, 32767]), theirs)
    shares = (apply_voi_lut(apply_modality_lut(RAMP, theirs), theirs) - low) / (high - low)
    assert np.abs(pixels_of(data) - 255 * (shares if colours == "MONOCHROME2" else 1 - shares)).max() <= 0.51


def test_a_table_in_the_file_comes_before_its_window():
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [3, 1, 8])
    table.add_new("LUTData", "US", [10, 200, 30])
    data = dicom(
        np.array([[0, 1, 2, 3, 4]], np.uint16), VOILUTSequence=[table], WindowCenter=1, WindowWidth=9
    )
    assert pixels_of(data).tolist() == [[10, 10, 200, 30, 30]]


def test_a_given_window_replaces_the_files_and_may_start_with_a_minus(cli, tmp_path):
    save(
        tmp_path,
        {"in/IM1": dicom(RAMP, RescaleIntercept=-1000, RescaleSlope=1, WindowCenter=0, WindowWidth=9)},
    )
    assert (
        cli("convert", tmp_path / "in", tmp_path / "out", "--window", "-500,1000", "--bit-depth", 16).code
        == 0
    )
    data = tfshard.open(tmp_path / "out")
    pixels = next(iter(data["train"].load()))["image"].numpy()[..., 0]
    assert np.array_equal(pixels, np.rint((RAMP / 999).clip(0, 1) * 65535))
    assert np.allclose(data.preprocess(tmp_path / "in/IM1")[..., 0], pixels / 257)


def test_without_a_window_the_values_are_stretched_less_the_padding():
    result = made("dicom", dicom(np.array([[-2000, -10, 0, 10]], np.int16), PixelPaddingValue=-2000))
    assert decoded(result.only["image/encoded"]).ravel().tolist() == [0, 0, 128, 255]
    assert "stretched" in next(iter(result.repairs))


@pytest.mark.parametrize(
    ("data", "why"),
    [
        (shipped("MR_truncated"), "damaged or truncated DICOM"),
        (shipped("JPEG2000")[:-100], "damaged or truncated DICOM"),
        (shipped("CT_small")[:700], "damaged or truncated DICOM"),
        (shipped("rtplan"), "DICOM with no image"),
        (shipped("rtstruct"), "DICOM with no image"),
        (shipped("JPGExtended"), "no library for its compression"),
        (b"<html>", "not an image"),
    ],
    ids=range(7),
)
def test_a_bad_file_has_its_true_reason(data, why):
    assert reason("dicom", data) == why


def test_a_missing_size_is_named():
    with pytest.raises(Rejected) as raised:
        Dicom(io.BytesIO(shipped("nested_priv_SQ"))).count(100)
    assert raised.value.detail == "it has pixels, but no Rows"


def test_limits_are_checked_by_the_header():
    lying = {"Rows": 60000, "Columns": 60000}
    assert reason("dicom", dicom(RAMP, **lying)) == "too many pixels"
    assert reason("dicom", dicom(RAMP, NumberOfFrames=10**8)) == "too many voxels"
    assert (
        reason("dicom", [dicom_slice(RAMP, 0), dicom_slice(RAMP, 1)], series=True, max_voxels=47)
        == "too many voxels"
    )


@pytest.mark.parametrize("packing", ["", "zip", "gztar"])
def test_files_are_found_by_content_and_no_tag_is_stored_unasked(tmp_path, packing):
    import shutil

    for number in range(24):
        name = ("IM%d", "1.2.840.%d", "scan%d.dcm")[number % 3] % number
        data = dicom(RAMP + number, PatientID=f"secret{number % 8}", PatientName="Secret^Name", Modality="CT")
        write(tmp_path / "in" / ("ill", "well")[number % 2] / name, data)
    write(tmp_path / "in/DICOMDIR", (SHIPPED / "dicomdirtests/DICOMDIR").read_bytes())
    source = shutil.make_archive(tmp_path / "in", packing, tmp_path / "in") if packing else tmp_path / "in"
    data = tfshard.convert(source, tmp_path / "out", group_by="PatientID", folds=2, compression="none")
    assert (data.records, data.inputs.rejected, data.classes) == (24, 0, ["ill", "well"])

    def number(record):
        return int(record["image/filename"].removesuffix(".dcm").lstrip("ilwe/IMscan").split(".")[-1])

    assert len({(number(record) % 8, split) for split in data for record in data[split]}) == 8
    assert not any(b"ecret" in path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file())
    assert not any(
        name.startswith("dicom/")
        for name in json.loads((tmp_path / "out/manifest.json").read_text())["features"]
    )


def test_named_tags_have_one_type_in_every_file():
    tags = ["Modality", "SliceThickness", "SeriesNumber", "WindowCenter", "PatientAge"]
    data = dicom(RAMP, Modality="CT", SliceThickness=2, SeriesNumber=3, WindowCenter=40, WindowWidth=400)
    stored = {
        name: value for name, value in made("dicom", data, dicom_tags=tags).only.items() if "dicom/" in name
    }
    assert stored == {
        "dicom/Modality": "CT",
        "dicom/SliceThickness": 2,
        "dicom/SeriesNumber": 3,
        "dicom/WindowCenter": [40],
    }


def test_a_misspelt_tag_is_refused(tmp_path):
    save(tmp_path, {"a.dcm": dicom(RAMP)})
    with pytest.raises(tfshard.UsageError, match="Did you mean Modality"):
        run(tmp_path, dicom_tags="Modalty")


@pytest.mark.parametrize("seed", range(5))
def test_a_series_is_in_spatial_order_whatever_its_names_and_numbers(seed):
    order = random.Random(seed).sample(range(6), 6)
    # With the columns mirrored, the normal points down.
    axes, sign = ((1, 0, 0, 0, 1, 0), 1) if seed % 2 else ((-1, 0, 0, 0, 1, 0), -1)
    files = [
        dicom_slice(
            RAMP + at, sign * 2.5 * at, axes=axes, InstanceNumber=n, RescaleSlope=1, RescaleIntercept=-1024
        )
        for n, at in enumerate(order)
    ]
    result = made("dicom", files, series=True)
    assert volume_in(result).dtype == np.int16 and not result.repairs
    assert np.array_equal(volume_in(result)[..., 0], [RAMP + at - 1024 for at in range(6)])
    assert result.only["volume/spacing"].tolist() == [2.5, 0.5, 0.75]


def test_what_is_odd_about_a_series_is_said():
    def series(*heights, **last):
        return [*(dicom_slice(RAMP, each) for each in heights[:-1]), dicom_slice(RAMP, heights[-1], **last)]

    assert "unevenly" in next(iter(made("dicom", series(0, 1, 2, 4), series=True).repairs))
    assert reason("dicom", series(0, 1, 1), series=True) == "series is not one volume"
    assert (
        reason("dicom", series(0, 1, 2, axes=(0, 1, 0, 0, 0, 1)), series=True) == "series is not one volume"
    )
    halves = volume_in(made("dicom", series(0, 1, RescaleSlope=0.125), series=True))
    assert halves.dtype == np.float32 and np.array_equal(halves[..., 0], [RAMP, RAMP / 8])


def test_a_file_of_several_frames_is_one_volume_of_its_real_values():
    theirs = pydicom.dcmread(SHIPPED / "rtdose.dcm")
    ours = volume_in(made("dicom", shipped("rtdose"), series=True))
    assert np.allclose(ours[..., 0], theirs.pixel_array * theirs.DoseGridScaling)


def test_folders_of_series_become_labelled_volumes_with_their_masks(tmp_path):
    for patient, label in enumerate(["ill", "ill", "well"]):
        for at in range(3):
            name = f"{label}/p{patient}/p{patient}_{2 - at}"
            write(tmp_path / f"in/{name}.dcm", dicom_slice(RAMP + at, at, f"1.2.{patient}"))
            write(tmp_path / f"masks/{name}.png", encoded(np.full((4, 6, 1), at, np.uint8)))
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", series=True, mask_folder=tmp_path / "masks")
    assert (data.inputs.read, data["train"].class_counts) == (3, {"ill": 2, "well": 1})
    volumes, masks = next(iter(data["train"].load(3, supervised=True)))
    assert volumes.shape == masks.shape == (3, 3, 4, 6, 1)
    assert masks[0, :, 0, 0, 0].numpy().tolist() == volumes[0, :, 0, 0, 0].numpy().tolist() == [0, 1, 2]
    assert np.array_equal(data.preprocess(tmp_path / "in/well/p2"), volumes[0])
    assert len(payloads_of(tmp_path / "out")) == 3


def test_the_series_that_pydicom_ships_are_told_apart():
    result = run(SHIPPED / "dicomdirtests/98892001", series=True)
    assert [record["volume/shape"] for record in result.records] == [[5, 16, 16, 1]]
    assert result.reasons == ["series is not one volume"]


def test_boxes_on_dicom_files_are_detection_data(tmp_path):
    save(
        tmp_path,
        {"a.dcm": dicom(RAMP), "boxes.csv": "filename,xmin,ymin,xmax,ymax,class\na.dcm,0,0,3,2,spot\n"},
    )
    assert run(tmp_path / "boxes.csv").only["image/object/bbox/xmax"] == [0.5]
