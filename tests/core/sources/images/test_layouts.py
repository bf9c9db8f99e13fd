"""Folders as other tools leave them: masks, files beside the images, and files that nothing reads."""

import io
import json
import os
import tarfile

import numpy as np
import pytest
import tifffile
from PIL import Image

import tfshard
from tests.pictures import decoded, encoded, noise, run, save
from tfshard import DataError, Resize
from tfshard.core.sources.images.mask_classes import MaskClasses

MASK = "image/segmentation/class/encoded"
PHOTO = encoded(noise(0, 4, 6), "JPEG")
IDS = np.eye(4, 6, dtype=np.uint8)[..., None]
COLOURED = encoded(IDS * np.array([200, 40, 90], np.uint8))


def test_voc_segmentation_has_its_splits_and_classes(tmp_path):
    files = {"ImageSets/Segmentation/train.txt": "a\nb\n", "ImageSets/Segmentation/val.txt": "c\n"}
    for name in "abc":
        files |= {f"JPEGImages/{name}.jpg": PHOTO}
        files |= {f"Segmentation{kind}/{name}.png": COLOURED for kind in ("Class", "Object")}
    save(tmp_path, files | {"labelmap.txt": "# label:color_rgb\nbackground:0,0,0::\nleaf:200,40,90::\n"})
    result = run(tmp_path)
    assert sorted(result.by("@split").values()) == ["train", "train", "val"]
    assert (result.info.label, result.info.mask_classes.names) == (None, ("background", "leaf"))
    assert all(np.array_equal(decoded(record[MASK]), IDS) for record in result.records)


def test_the_real_voc_layout_keeps_its_palette_indices(cli, shared_data, tmp_path):
    folder = shared_data / "exports/voc_segmentation"
    data = tfshard.convert(folder, tmp_path / "out")
    assert (data.records, data.num_classes(), data.classes[6]) == (3, 21, "bus")
    for record in data["train"]:
        name = record["image/filename"].replace("JPEGImages", "SegmentationClass").replace("jpg", "png")
        assert np.array_equal(decoded(record[MASK])[..., 0], Image.open(folder / name))
    cli("report", tmp_path / "out", "--output", tmp_path / "page.html")
    assert "bottle" in (tmp_path / "page.html").read_text().partition("Mask classes</h2>")[2]


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}.jpg", "{}_mask.png"),
        ("{}.jpg", "mask_{}.png"),
        ("img_{}.jpg", "seg_{}.png"),
        ("photos/{}.jpg", "ground_truth/{}_gt.png"),
        ("leftImg8bit/train/ulm/ulm_{}_leftImg8bit.png", "gtFine/train/ulm/ulm_{}_gtFine_labelIds.png"),
    ],
)
def test_masks_pair_by_a_suffix_or_prefix_beside_or_apart(tmp_path, image, mask):
    save(
        tmp_path,
        {image.format(n): PHOTO for n in (1, 2)} | {mask.format(n): encoded(IDS * n) for n in (1, 2)},
    )
    result = run(tmp_path)
    assert {name: decoded(data).max() for name, data in result.by(MASK).items()} == {
        image.format(n): n for n in (1, 2)
    }
    assert result.info.label is None
    assert len(run(tmp_path, plain_folders=True).records) == 4


@pytest.mark.parametrize(
    ("mask", "warning", "colours"),
    [
        (COLOURED, "the colours #000000, #c8285a", "leaf=#c8285a"),
        (encoded(IDS * 255), "grey levels 0, 255", "leaf=255"),
    ],
    ids=["colours", "greys"],
)
def test_masks_that_hold_no_ids_get_a_warning_until_their_colours_are_named(tmp_path, mask, warning, colours):
    save(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": mask})
    assert warning in run(tmp_path).warnings
    result = run(tmp_path, mask_colors=colours)
    assert (decoded(result.only[MASK]).tolist(), result.warnings) == (IDS.tolist(), "")


def test_a_colour_of_no_class_is_a_reject(tmp_path):
    save(tmp_path, {"images/a.jpg": PHOTO, "masks/a.png": COLOURED})
    assert run(tmp_path, mask_colors="leaf=#010203").reasons == ["the mask has a colour of no class"]


def test_a_tools_output_is_never_a_class(tmp_path):
    save(tmp_path, ["cat/a.png", "dog/b.png", "runs/first/results.png"])
    result = run(tmp_path)
    assert result.info.classes.names == ("cat", "dog")
    assert "runs/first/results.png" in result.warnings


def test_people_with_and_without_a_mask_are_two_classes(tmp_path):
    save(tmp_path, ["mask/1.jpg", "face/1.jpg"])
    result = run(tmp_path)
    assert result.info.classes.names == ("face", "mask")
    assert "give it as --mask-folder" in result.warnings


@pytest.mark.parametrize("archive", [False, True])
def test_captions_labels_and_features_are_stored_with_their_image(tmp_path, archive):
    files = {}
    for at, name in enumerate("ab"):
        files |= {f"{name}.jpg": PHOTO, f"{name}.txt": "A garden\n", f"{name}.cls": str(at)}
        files[f"{name}.json"] = json.dumps({"score": (1, 0.5)[at], "by": {"id": at}})
    source = tmp_path / "in"
    save(source, files)
    if archive:
        with tarfile.open(source := tmp_path / "00000.tar", "w") as tar:
            for name in files:
                tar.add(tmp_path / "in" / name, name)
    result = run(source, shuffle=False)
    found = [[r[name] for name in ("caption", "image/class/label", "score", "by/id")] for r in result.records]
    assert (found, result.warnings) == ([["A garden", 0, 1.0, 0], ["A garden", 1, 0.5, 1]], "")


def test_another_kind_of_file_beside_an_image_gets_a_warning_that_names_sidecars(tmp_path):
    save(tmp_path, {"a.jpg": PHOTO, "a.pts": b"\0\1"})
    assert "give --sidecars all" in run(tmp_path).warnings
    assert run(tmp_path, sidecars="all").only["sidecar/pts"] == b"\0\1"
    assert run(tmp_path, sidecars="none").warnings == ""


def test_every_other_file_is_clutter_or_is_told_of(tmp_path):
    save(tmp_path, {"a.jpg": PHOTO, "README.md": "x", "LICENSE": "x", "train.py": "x"})
    assert run(tmp_path).warnings == ""
    save(tmp_path, {"grades.xlsx": "x", "regions.geojson": "{}"})
    assert all(name in run(tmp_path).warnings for name in ("grades.xlsx", "regions.geojson"))


@pytest.mark.parametrize("source", ["", "train/metadata.jsonl"])
def test_captions_that_repeat_stay_text(tmp_path, source):
    rows = [{"file_name": f"{at}.jpg", "text": f"garden {at % 2}"} for at in range(30)]
    save(
        tmp_path / "train",
        {row["file_name"]: PHOTO for row in rows} | {"metadata.jsonl": "\n".join(map(json.dumps, rows))},
    )
    result = run(tmp_path / source)
    assert (result.info.label, {record["text"] for record in result.records}) == (
        None,
        {"garden 0", "garden 1"},
    )


def test_a_saved_hugging_face_dataset_keeps_its_class_names(tmp_path):
    import datasets

    label = datasets.ClassLabel(names=["owl", "cat"])
    for name, column, values in (
        ("images", datasets.Image(), [{"bytes": PHOTO, "path": None}] * 2),
        ("rows", datasets.Value("string"), ["a", "b"]),
    ):
        features = datasets.Features({"x": column, "label": label})
        datasets.Dataset.from_dict({"x": values, "label": [1, 0]}, features).save_to_disk(tmp_path / name)
        data = tfshard.convert(tmp_path / name, tmp_path / f"{name}-data")
        assert data["train"].class_counts == {"owl": 1, "cat": 1}
        assert ("image/encoded" in data.features) == (name == "images")


def test_coordinates_that_a_step_leaves_behind_are_named(tmp_path):
    save(tmp_path, {"a.jpg": PHOTO, "a.csv": "image,nose_x,nose_y,age\na.jpg,1,2,3\n"})
    assert "stored unchanged: nose_x, nose_y." in run(tmp_path / "a.csv", steps=[Resize(2)]).warnings
    assert run(tmp_path / "a.csv").warnings == ""


def test_a_totals_row_and_inf_are_no_classes(tmp_path):
    save(
        tmp_path,
        {f"{n}.jpg": PHOTO for n in "abc"} | {"a.csv": "image,label\na.jpg,0\nb.jpg,1\nc.jpg,inf\nTotal,1\n"},
    )
    result = run(tmp_path / "a.csv")
    assert (result.info.classes.names, result.reasons) == (("0", "1"), ["a row of totals", "no label"])


def test_skip_missing_converts_the_images_that_are_there(tmp_path):
    save(tmp_path, {"0.jpg": PHOTO, "a.csv": "image,label\n" + "".join(f"{at}.jpg,x\n" for at in range(300))})
    with pytest.raises(DataError, match="--skip-missing"):
        tfshard.convert(tmp_path / "a.csv", tmp_path / "out")
    data = tfshard.convert(tmp_path / "a.csv", tmp_path / "out", skip_missing=True)
    assert (data.records, data.inputs.filtered) == (1, 299)


def test_a_pipe_named_like_an_image_is_rejected(tmp_path):
    save(tmp_path, ["a.jpg"])
    os.mkfifo(tmp_path / "b.jpg")
    (reject,) = run(tmp_path).rejects
    assert "a pipe or a device" in reject["detail"]


@pytest.mark.parametrize(("dtype", "bands"), [("uint8", 4), ("uint8", 6), ("float32", 3), ("int16", 2)])
def test_the_bands_of_a_tiff_are_kept(tmp_path, dtype, bands):
    pixels, file = (noise(0, 8, 8, bands) * 1.0).astype(dtype), io.BytesIO()
    colours = 3 if bands > 2 else 1
    kind = {"photometric": "rgb" if bands > 2 else "minisblack", "extrasamples": [0] * (bands - colours)}
    tifffile.imwrite(file, pixels.squeeze(), **kind, planarconfig="contig" if bands > 1 else None)
    save(tmp_path, {"in/a.tif": file.getvalue()})
    loaded = next(iter(tfshard.convert(tmp_path / "in", tmp_path / "out")["train"].load()))["image"]
    assert (loaded.dtype, loaded.numpy().tolist()) == (dtype, pixels.tolist())


@pytest.mark.parametrize("name", ["rgb1_fake_nir_epsg3857.tif", "float.tif"])
def test_real_rasters_load_as_tifffile_reads_them(shared_data, tmp_path, name):
    path = shared_data / "rasters" / name
    loaded = next(iter(tfshard.convert(path, tmp_path / "out")["train"].load()))["image"]
    assert np.array_equal(loaded, np.atleast_3d(tifffile.imread(path)), equal_nan=True)


def test_a_list_of_colours_may_have_spaces_and_one_with_an_odd_line_names_no_class():
    read = MaskClasses.read(b"background: 0, 0, 0::\nleaf:200, 40, 90::\n", "labelmap.txt")
    assert (read.classes.names, read.colours) == (("background", "leaf"), {0: 0, 0xC8285A: 1})
    with pytest.raises(tfshard.UsageError, match='has the line "Total,40,90"'):
        MaskClasses.read(b"background:0,0,0::\nTotal,40,90\n", "labelmap.txt")
