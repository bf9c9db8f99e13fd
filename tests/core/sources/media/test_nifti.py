import itertools
from pathlib import Path

import nibabel
import numpy as np
import pytest

import tfshard
from tests.media import made, nifti, reason, volume_in
from tests.pictures import decoded, run, save

SHIPPED = Path(nibabel.__file__).parent / "tests/data"
VALUES = np.arange(120, dtype=np.int16).reshape(4, 5, 6)
MASK = (VALUES % 3).astype(np.uint8)


def turned(canonical):
    """As the manual says."""
    return canonical.reshape(*canonical.shape[:3], -1)[::-1, ::-1].transpose(2, 1, 0, 3)


@pytest.mark.parametrize(
    "name", ["anatomical.nii", "functional.nii", "example4d.nii.gz", "example_nifti2.nii.gz"]
)
def test_a_volume_is_what_nibabel_reads(name):
    theirs = nibabel.as_closest_canonical(nibabel.load(SHIPPED / name))
    result = made("nifti", (SHIPPED / name).read_bytes())
    assert np.allclose(volume_in(result), turned(theirs.get_fdata()), rtol=1e-6)
    assert np.allclose(result.only["volume/spacing"], theirs.header.get_zooms()[2::-1])


def test_every_orientation_gives_the_same_volume_and_mask():
    image, mask = (nibabel.Nifti1Image(each, np.diag([1.0, 2, 3, 1])) for each in (VALUES, MASK))
    turns = [
        np.c_[axes, signs]
        for axes in itertools.permutations(range(3))
        for signs in itertools.product((1, -1), repeat=3)
    ]
    for own, of_mask in zip(turns, reversed(turns), strict=True):
        result = made("nifti", image.as_reoriented(own).to_bytes(), [mask.as_reoriented(of_mask).to_bytes()])
        assert np.array_equal(volume_in(result), turned(VALUES)) and volume_in(result).dtype == np.int16
        assert np.array_equal(volume_in(result, "volume/mask"), turned(MASK))
        assert result.only["volume/spacing"].tolist() == [3, 2, 1]


@pytest.mark.parametrize(
    ("plane", "count", "spacing"), [("axial", 6, [2, 1]), ("coronal", 5, [3, 1]), ("sagittal", 4, [3, 2])]
)
def test_slices_have_the_head_or_the_front_at_their_top(plane, count, spacing):
    values = np.zeros_like(VALUES)
    values[-1, -1, -1] = 100  # right, front, top
    records = made("nifti", nifti(values), slices=plane, window="50,100").records
    assert [record["image/slice"] for record in records] == list(range(count))
    assert decoded(records[-1 if plane == "axial" else 0]["image/encoded"])[0, 0] == 255
    assert records[0]["image/spacing"].tolist() == spacing


def test_resizing_keeps_the_mask_and_the_spacing_true():
    result = made("nifti", nifti(VALUES), [nifti(MASK)], steps=[tfshard.Resize((10, 2))])
    assert volume_in(result).shape == volume_in(result, "volume/mask").shape == (6, 10, 2, 1)
    assert result.only["volume/spacing"].tolist() == [3, 1, 2]


def test_a_volume_is_tiled_through_all_its_slices():
    result = made("nifti", nifti(VALUES), steps=[tfshard.Tile((5, 2))])
    assert [record["volume/tile/x"] for record in result.records] == [0, 2]
    assert np.array_equal(volume_in(result, at=1), turned(VALUES)[:, :, 2:])


def test_a_bad_file_has_its_true_reason():
    sound, moved = nifti(VALUES), np.diag([1.0, 2, 3, 1]) + np.eye(4, k=3) * 50
    assert (
        reason("nifti", sound[:-20])
        == reason("nifti", nifti(VALUES, packed=False)[:-2])
        == "damaged or truncated NIfTI"
    )
    assert reason("nifti", sound[:-8] + bytes(8)) == "damaged or truncated NIfTI"
    assert reason("nifti", b"text") == "not NIfTI"
    assert reason("nifti", (SHIPPED / "row_major.dconn.nii").read_bytes()) == "unsupported kind of volume"
    assert reason("nifti", sound[:-20], max_voxels=119) in ("too many voxels", "damaged or truncated NIfTI")
    assert reason("nifti", nifti(VALUES, packed=False)[:352], max_voxels=119) == "too many voxels"
    assert reason("nifti", sound, [nifti(MASK[1:])]) == "mask and volume differ in size"
    assert reason("nifti", sound, [nifti(MASK, moved)]) == "mask and volume lie in different places"
    assert reason("nifti", sound, [nifti(MASK / np.float32(2))]) == "mask: unsupported values"


@pytest.mark.parametrize(
    ("volume", "mask"),
    [
        ("imagesTr/la_{}.nii.gz", "labelsTr/la_{}.nii.gz"),
        ("imagesTr/la_{}_0000.nii.gz", "labelsTr/la_{}.nii.gz"),
        ("volume-{}.nii", "segmentation-{}.nii"),
        ("p{}.nii.gz", "p{}_seg.nii.gz"),
        ("case_{}/imaging.nii.gz", "case_{}/segmentation.nii.gz"),
    ],
)
def test_masks_are_paired_as_public_datasets_name_them(tmp_path, volume, mask):
    for at in (1, 2):
        save(tmp_path, {volume.format(at): nifti(VALUES + at), mask.format(at): nifti(MASK + at)})
    result = run(tmp_path, class_folder="none" if "case" in mask else "first")
    assert not result.rejects and not result.info.classes
    pairs = {
        (min(np.frombuffer(each["volume"], np.int16)), min(each["volume/mask"])) for each in result.records
    }
    assert pairs == {(1, 1), (2, 2)}


def test_the_slices_of_a_volume_stay_in_one_split(tmp_path):
    save(tmp_path / "in", {f"{at}.nii.gz": nifti(VALUES + at) for at in range(12)})
    data = tfshard.convert(tmp_path / "in", tmp_path / "out", slices="axial", folds=3)
    assert (data.records, data.inputs.converted) == (72, 12)
    assert len({(record["image/filename"], split) for split in data for record in data[split]}) == 12
    assert np.array_equal(data.preprocess(tmp_path / "in/0.nii.gz"), turned(VALUES))


def test_volumes_of_two_types_stop_the_job_until_one_is_chosen(tmp_path):
    save(tmp_path / "in", {"a.nii": nifti(VALUES), "b.nii": nifti(VALUES.astype(np.float32))})
    with pytest.raises(tfshard.DataError, match="give --dtype float32"):
        tfshard.convert(tmp_path / "in", tmp_path / "out")
    assert {
        each["volume"].dtype.name
        for each in tfshard.convert(tmp_path / "in", tmp_path / "out", dtype="float32")["train"]
    } == {"float32"}
    assert reason("nifti", nifti(VALUES * 3), dtype="uint8") == "values that uint8 cannot hold"
