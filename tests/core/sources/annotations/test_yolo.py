import shutil
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.core.sources.annotations.builders import image, read, write

ROW = "1 0.25 0.5 0.1 0.2\n"
DOG = ("dog", 2, [40, 40, 60, 60])
NAME = "images/train/a.png"


def dataset(folder, rows, config="names: [cat, dog]\n"):
    image(folder / NAME)
    write(folder / "labels/train/a.txt", rows)
    write(folder / "data.yaml", f"train: images/train\n{config}")
    return folder


def test_the_public_set_equals_its_label_files(shared_data):
    folder = shared_data / "yolo"
    result, names = read(folder), yaml.safe_load((folder / "data.yaml").read_text())["names"]
    labels = {path.stem: np.loadtxt(path, ndmin=2) for path in folder.rglob("0*.txt")}
    assert len(result.records) == 34 and sum(map(len, labels.values())) == 210
    for name, record in result.records.items():
        rows = labels.get(Path(name).stem, np.zeros((0, 5)))
        assert record["image/object/class/label"] == (rows[:, 0] + 1).tolist()
        assert record["image/object/class/text"] == [names[int(at)].encode() for at in rows[:, 0]]
        np.testing.assert_allclose(record["image/object/bbox/xmin"], rows[:, 1] - rows[:, 3] / 2, atol=1e-5)
        np.testing.assert_allclose(record["image/object/bbox/ymax"], rows[:, 2] + rows[:, 4] / 2, atol=1e-5)
    assert list(result.splits.values()).count("val") == 8


def test_ids_are_shifted_even_when_class_0_does_not_occur(tmp_path):
    result = read(dataset(tmp_path, ROW))
    assert result.objects(NAME) == [DOG] and "shifted up by 1" in result.said


def test_a_polygon_gives_its_box_and_on_request_its_mask(tmp_path):
    result = read(dataset(tmp_path, "0 0.1 0.2 0.5 0.1 0.3 0.9\n" + ROW), masks=True)
    assert result.objects(NAME) == [("cat", 1, [20, 10, 100, 90]), DOG]
    assert len(result.records[NAME]["image/object/mask"]) == 2
    assert result.tally.repairs == {"object with no mask given an empty one": 1}


def test_a_missing_label_file_means_no_objects_and_a_missing_image_a_reject(tmp_path):
    image(tmp_path / "images/train/bare.png")
    write(tmp_path / "labels/train/gone.txt", ROW)
    result = read(dataset(tmp_path, ROW))
    assert result.objects("images/train/bare.png") == [] and "no label file" in result.said
    assert [row["file"] for row in result.tally.rejects] == [str(tmp_path / "labels/train/gone.txt")]


def test_pose_rows_give_keypoints(tmp_path):
    folder = dataset(
        tmp_path, "1 0.25 0.5 0.1 0.2 0.25 0.5 2 0 0 0\n", "names: [cat, dog]\nkpt_shape: [2, 3]"
    )
    result = read(folder)
    assert result.objects(NAME) == [DOG] and result.records[NAME]["image/object/keypoint/x"] == [0.25, 0]


@pytest.mark.parametrize(
    ("row", "cause"),
    [("2 .5 .5 .1 .1", "class 2 has no name"), ("dog .5 .5 .1 .1", "only numbers"), ("0 .5 .5", "not a box")],
)
def test_a_bad_row_is_rejected_with_its_file_and_line(tmp_path, row, cause):
    (reject,) = read(dataset(tmp_path, ROW + row)).tally.rejects
    assert (Path(reject["file"]).name, reject["line"]) == ("a.txt", 2) and cause in reject["detail"]


def test_names_that_yaml_would_turn_into_values_stay_text(tmp_path):
    assert read(dataset(tmp_path, ROW, "names:\n  0: no\n  1: 007\n")).info.classes.names == ("no", "007")


@pytest.mark.parametrize("given", ["folder", "yaml", "zip"])
def test_a_roboflow_export_is_read(tmp_path, given):
    folder = tmp_path / "export"
    for split in ("train", "valid"):
        image(folder / split / "images/a.png")
        write(folder / split / "labels/a.txt", ROW)
    config = (
        "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnc: 2\nnames: ['cat', 'dog']"
    )
    sources = {"yaml": write(folder / "data.yaml", config), "zip": shutil.make_archive(folder, "zip", folder)}
    result = read(sources.get(given, folder))
    assert result.splits == {"train/images/a.png": "train", "valid/images/a.png": "val"}
    assert result.objects("valid/images/a.png") == [DOG]


def test_cvat_s_darknet_export_is_read(tmp_path):
    image(tmp_path / "obj_train_data/a.png")
    write(tmp_path / "obj_train_data/a.txt", ROW)
    write(tmp_path / "obj.names", "cat\ndog\n")
    write(tmp_path / "train.txt", "data/obj_train_data/a.png\n")
    assert read(tmp_path).objects("obj_train_data/a.png") == [DOG]


def test_cvat_s_ultralytics_export_is_read(tmp_path):
    dataset(tmp_path, ROW)
    write(tmp_path / "data.yaml", "names:\n  0: cat\n  1: dog\npath: .\ntrain: train.txt\n")
    write(tmp_path / "train.txt", "data/images/train/a.png\n")
    assert read(tmp_path).objects(NAME) == [DOG]


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_other_line_endings_are_read(tmp_path, ending):
    dataset(tmp_path, (ROW * 2).replace("\n", ending))
    write(tmp_path / "data.yaml", f"train: images/train{ending}names: [cat, dog]{ending}")
    assert read(tmp_path).objects(NAME) == [DOG] * 2


def test_a_list_may_repeat_an_image_and_name_one_that_is_gone(tmp_path):
    dataset(tmp_path, ROW)
    image(tmp_path / "images/train/unlisted.png")
    write(tmp_path / "labels/train/unlisted.txt", ROW)
    write(tmp_path / "data.yaml", "names: [cat, dog]\ntrain: train.txt\n")
    write(tmp_path / "train.txt", f"{NAME}\r\n/old/machine/{NAME}\r\n\r\nimages/train/gone.png")
    result = read(tmp_path)
    assert result.tally.records == 1 and result.objects(NAME) == [DOG]
    assert result.rejects == ["image not found: a list of images names it"]
    assert "left out 1 image that no split" in result.said
