import io
import json
import shutil

import numpy as np
import pytest
from PIL import Image
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from tests.core.sources.annotations.builders import boxes_of, coco, coco_folder, image, read, write
from tfshard import DataError
from tfshard.core.sources.annotations import files

BOX = [10, 20, 30, 40]
CORNERS = [10, 20, 40, 60]


def masks_of(record):
    return [np.asarray(Image.open(io.BytesIO(data))) for data in record["image/object/mask"]]


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_the_public_set_equals_what_pycocotools_reads(shared_data):
    reference = COCO(str(next((shared_data / "coco").rglob("*.json"))))
    result = read(shared_data / "coco", masks=True)
    assert len(result.records) == 50 and not result.tally.repairs
    for id_, facts in reference.imgs.items():
        record, expected = result.records[facts["file_name"]], reference.imgToAnns[id_]
        corners = [[x, y, x + w, y + h] for x, y, w, h in (each["bbox"] for each in expected)]
        np.testing.assert_allclose(boxes_of(record), corners, atol=0.011)
        assert record["image/source_id"] == [b"%d" % id_]
        assert record["image/object/class/label"] == [each["category_id"] for each in expected]
        assert record["image/object/is_crowd"] == [each["iscrowd"] for each in expected]
        assert record["image/object/area"] == pytest.approx([each["area"] for each in expected])
        for mask, each in zip(masks_of(record), expected, strict=True):
            assert np.array_equal(mask, reference.annToMask(each))
    assert result.info.classes.id_of == {each["name"]: id_ for id_, each in reference.cats.items()}


def test_compressed_run_lengths_decode_to_the_mask_that_pycocotools_encoded(tmp_path):
    random = np.random.default_rng(1)
    masks = [(random.random((100, 200)) < share).astype(np.uint8) for share in (0.001, 0.1, 0.5, 0.999, 1)]
    runs = [coco_mask.encode(np.asfortranarray(mask)) for mask in masks]
    objects = [
        {
            "category_id": 1,
            "bbox": BOX,
            "segmentation": {"size": each["size"], "counts": each["counts"].decode()},
        }
        for each in runs
    ]
    record = read(coco_folder(tmp_path, {"a.png": objects}), masks=True).records["a.png"]
    assert np.array_equal(masks_of(record), masks)


def test_ids_with_gaps_are_kept_and_text_image_ids_become_numbers(tmp_path):
    document = coco({"a.png": [(90, BOX)]}, categories=[(3, "cat"), (90, "dog")])
    document["images"][0]["id"] = document["annotations"][0]["image_id"] = "frame-7"
    image(tmp_path / "a.png")
    result = read(write(tmp_path / "a.json", document))
    record = result.records["a.png"]
    assert result.objects("a.png") == [("dog", 90, CORNERS)]
    assert record["image/source_id"][0].isdigit() and record["image/original_id"] == [b"frame-7"]
    assert result.info.files["label_map.pbtxt"].split() == (
        b'item { id: 3 name: "cat" } item { id: 90 name: "dog" }'.split()
    )


@pytest.mark.parametrize("parent", ["animals", "cat"])
@pytest.mark.parametrize("zipped", [False, True])
def test_a_roboflow_export_loses_its_category_0_and_has_one_map(tmp_path, parent, zipped):
    folder, name = tmp_path / "export", "_annotations.coco.json"
    coco_folder(
        folder / "train", {"a.png": [(2, BOX)]}, name, categories=[(0, parent), (1, "cat"), (2, "dog")]
    )
    coco_folder(folder / "valid", {"b.png": [(1, BOX)]}, name, categories=[(0, parent), (1, "dog")])
    write(folder / "README.roboflow.txt", "exported")
    result = read(shutil.make_archive(folder, "zip", folder) if zipped else folder)
    assert result.info.classes.id_of == {"cat": 1, "dog": 2}
    assert result.objects("a.png") == result.objects("b.png") == [("dog", 2, CORNERS)]
    assert result.splits["a.png"] == "train" and result.splits["b.png"].startswith("val")
    assert f'left out the class "{parent}"' in result.said and "matched by name" in result.said


def test_a_category_0_that_is_used_shifts_every_id(tmp_path):
    result = read(coco_folder(tmp_path, {"a.png": [(0, BOX)]}, categories=[(0, "cat"), (1, "dog")]))
    assert result.info.classes.id_of == {"cat": 1, "dog": 2} and "shifted up by 1" in result.said
    assert result.objects("a.png") == [("cat", 1, CORNERS)]


@pytest.mark.parametrize("images", ["images", "images/default"])
def test_a_cvat_export_is_found(tmp_path, images):
    drawn = {"category_id": 1, "bbox": BOX, "segmentation": [], "attributes": {"occluded": False}}
    image(tmp_path / images / "a.png")
    write(tmp_path / "annotations/instances_default.json", coco({"a.png": [drawn]}))
    assert read(tmp_path).objects("a.png") == [("cat", 1, CORNERS)]


def test_the_official_layout_gives_splits_whose_images_may_share_a_name(tmp_path):
    for subset, size in (("train2017", (200, 100)), ("val2017", (100, 200))):
        image(tmp_path / subset / "a.png", size)
        image(tmp_path / subset / f"{subset}.png", size)
        for kind in ("instances", "captions"):
            document = coco({"a.png": [], f"{subset}.png": [(1, BOX)]}, size=size)
            write(tmp_path / f"annotations/{kind}_{subset}.json", document)
    result = read(tmp_path)
    assert (result.splits["train2017.png"], result.splits["val2017.png"]) == ("train", "val")
    assert result.tally.records == 4 and not result.tally.repairs
    assert "left out annotations/captions_train2017.json" in result.said


def test_keypoints_are_stored_for_every_object(tmp_path):
    posed = {"category_id": 1, "bbox": BOX, "keypoints": [20, 25, 2, 0, 0, 0]}
    record = read(coco_folder(tmp_path, {"a.png": [posed, (2, BOX)]})).records["a.png"]
    assert record["image/object/keypoint/x"] == pytest.approx([0.1, 0, 0, 0])
    assert record["image/object/keypoint/y"] == [0.25, 0, 0, 0]
    assert record["image/object/keypoint/visibility"] == [2, 0, 0, 0]


@pytest.mark.parametrize(
    ("annotation", "reject"),
    [
        ((7, BOX), "there is no category with the id 7"),
        ((1, [1, 2, 3]), "neither a box of four numbers nor a polygon"),
        ((1, [1, 2, "x", 4]), "bad annotation"),
        ((1, [1, 2, float("nan"), 4]), "bad annotation"),
        ({"category_id": 1, "bbox": BOX, "image_id": 99}, "name the image_id 99"),
        (
            {"category_id": 1, "bbox": BOX, "segmentation": {"size": [100, 200], "counts": [5, 5]}},
            "do not add up",
        ),
    ],
)
def test_a_bad_annotation_is_rejected_and_the_other_images_convert(tmp_path, annotation, reject):
    result = read(coco_folder(tmp_path, {"a.png": [(1, BOX)], "b.png": [annotation]}), masks=True)
    assert len(result.rejects) == 1 and reject in result.rejects[0]
    assert result.objects("a.png") == [("cat", 1, CORNERS)]


def test_a_missing_image_is_rejected_and_no_image_at_all_asks_for_the_root(tmp_path):
    path = write(tmp_path / "notes/deep/a.json", coco({"a.png": [], "gone.png": []}))
    image(tmp_path / "elsewhere/a.png")
    with pytest.raises(DataError, match="Give their folder with --root"):
        read(path)
    result = read(path, root=tmp_path / "elsewhere")
    assert list(result.records) == ["a.png"] and "there is no gone.png" in result.rejects[0]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_other_encodings_read_as_utf_8_does(tmp_path, encoding):
    image(tmp_path / "a.png")
    document = json.dumps(coco({"a.png": [(1, BOX)]}, categories=[(1, "café")]), ensure_ascii=False)
    (tmp_path / "a.json").write_text(document, encoding)
    assert read(tmp_path).objects("a.png") == [("café", 1, CORNERS)]


def test_a_file_cut_short_is_an_error_with_its_place(tmp_path):
    path = coco_folder(tmp_path, {"a.png": [(1, BOX)]})
    path.write_text(path.read_text()[:-9])
    with pytest.raises(DataError, match=r"annotations\.json, line 1, column \d+ is not JSON"):
        read(tmp_path)


def test_boxes_meet_their_images_across_pieces_whatever_the_order_of_the_keys(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 200)
    objects = {f"{at}.png": [(1, BOX), (2, BOX), (1, [1, 1, at + 1, 1])] for at in range(5)}
    document = json.loads(coco_folder(tmp_path, objects).read_text())
    document["annotations"] = [each for at in range(3) for each in document["annotations"][at::3]]
    document["images"][2]["id"] = "3"
    result = read(write(tmp_path / "annotations.json", dict(reversed(document.items()))))
    for at in range(5):
        expected = [("cat", 1, CORNERS), ("dog", 2, CORNERS), ("cat", 1, [1, 1, at + 2, 2])]
        assert result.objects(f"{at}.png") == expected


def test_a_stray_byte_in_the_description_does_not_change_the_names(tmp_path):
    image(tmp_path / "a.png")
    document = coco({"a.png": [(1, BOX)]}, categories=[(1, "café")]) | {"info": "@"}
    (tmp_path / "a.json").write_bytes(
        json.dumps(document, ensure_ascii=False).encode().replace(b"@", b"\xa9")
    )
    assert read(tmp_path).objects("a.png") == [("café", 1, CORNERS)]


def test_a_second_list_of_annotations_is_refused(tmp_path):
    path = coco_folder(tmp_path, {"a.png": [(1, BOX)]})
    path.write_text(path.read_text()[:-1] + ', "annotations": []}')
    with pytest.raises(DataError, match='has "annotations" twice'):
        read(path)
