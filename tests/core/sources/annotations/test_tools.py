"""The exports of labelling tools, turned boxes, and boxes in unusual tables."""

import base64
import json
import math
import shlex

import numpy as np
import pytest

from tests import tool_exports
from tests.golden import sources
from tests.pictures import decoded, encoded, noise, run, save
from tfshard import DataError, Resize, UsageError

PICTURE = encoded(noise(0, 100, 200))
TURNED = "turned box replaced by the upright box that holds it"


def boxes_of(record):
    sides = [record[f"image/object/bbox/{side}"] for side in ("xmin", "ymin", "xmax", "ymax")]
    size = record["image/width"], record["image/height"]
    return (np.array(sides).T.reshape(-1, 4) * (*size, *size)).round(2).tolist()


def names_of(record):
    return record["image/object/class/text"]


@pytest.mark.parametrize("tool", ["labelme", "cvat", "label_studio", "vott"])
def test_a_tools_folder_is_detected_and_gives_its_boxes(tmp_path, tool):
    samples = sources.samples(12)
    getattr(tool_exports, tool)(tmp_path, samples)
    result = run(tmp_path)
    found = {r["image/encoded"]: list(zip(names_of(r), boxes_of(r), strict=True)) for r in result.records}
    assert found == {s.image: [(sources.CLASSES[at], box) for at, *box in s.objects] for s in samples}
    assert (result.info.format, result.warnings) == (tool.replace("_", "-"), "")


def labelme(*shapes, **others):
    rows = [dict(zip(("label", "shape_type", "points", "group_id"), each, strict=False)) for each in shapes]
    return json.dumps({"shapes": rows, "imagePath": "a.png", "imageWidth": 200, "imageHeight": 100} | others)


def test_labelme_shapes_give_boxes_masks_and_points_with_the_picture_inside(tmp_path):
    square = [[0, 0], [10, 0], [10, 10], [0, 10]]
    shapes = [
        ("cat", "polygon", square, 1),
        ("cat", "polygon", [[x + 20, y] for x, y in square], 1),
        ("nose", "point", [[5, 5]], 1),
        ("ball", "circle", [[100, 50], [110, 50]]),
    ]
    save(tmp_path, {"a.json": labelme(*shapes, imageData=base64.b64encode(PICTURE).decode())})
    record = run(tmp_path, masks=True).only
    assert (record["image/encoded"], names_of(record)) == (PICTURE, ["cat", "ball"])
    assert boxes_of(record) == [[0, 0, 30, 10], [90, 40, 110, 60]]
    assert [int(decoded(each).sum()) for each in record["image/object/mask"]] == pytest.approx(
        [200, 314], abs=5
    )
    assert record["image/object/keypoint/visibility"] == [2, 0]
    assert "For their masks, give --masks" in run(tmp_path).warnings


def test_a_malformed_file_is_one_reject_and_a_picture_with_no_file_is_told_of(tmp_path):
    sound = labelme(("cat", "rectangle", [[1, 1], [5, 5]]))
    files = {"a.json": sound, "b.json": labelme(("cat", "polygon", "x")), "c.json": sound[:50]}
    save(tmp_path, files | {f"{name}.png": PICTURE for name in "ad"})
    result = run(tmp_path)
    assert (len(result.records), result.reasons) == (1, ["bad annotation"] * 2)
    assert "left out 1 image that no annotation names (d.png)" in result.warnings


def cvat(body):
    image = f'<image name="a.png" width="200" height="100">{body}</image>'
    return f"<annotations><version>1.1</version>{image}</annotations>"


def test_a_cvat_mask_runs_along_the_rows_of_its_box(tmp_path):
    body = '<mask label="x" rle="1, 2, 2, 1" left="10" top="20" width="3" height="2"/>'
    save(tmp_path, {"a.png": PICTURE, "a.xml": cvat(body)})
    mask = decoded(run(tmp_path, masks=True).only["image/object/mask"][0])[..., 0]
    assert np.argwhere(mask).tolist() == [[20, 11], [20, 12], [21, 12]]


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("<annotations><version>1.1</version><track/></annotations>", UsageError, "CVAT for images"),
        ('<!DOCTYPE a [<!ENTITY e "x">]>' + cvat("&e;"), DataError, "entities are never expanded"),
        (cvat("")[:-9], DataError, "is not XML that can be read"),
    ],
)
def test_cvat_xml_that_cannot_be_read_says_why(tmp_path, text, error, message):
    save(tmp_path, {"a.png": PICTURE, "a.xml": text})
    with pytest.raises(error, match=message):
        run(tmp_path)


def test_label_studios_brush_is_decoded(tmp_path):
    runs = [(0, 4 * 205), (255, 4 * 3), (0, 4 * 10_000), (0, 4 * 9792)]
    bits = f"{80_000:032b}{7:05b}" + "1111" * 4 + "".join(f"100{n - 1:016b}{value:08b}" for value, n in runs)
    rle = [int(bits[at : at + 8].ljust(8, "0"), 2) for at in range(0, len(bits), 8)]
    result = {"original_width": 200, "original_height": 100, "value": {"rle": rle, "brushlabels": ["ink"]}}
    tasks = [
        {"data": {"image": "a.png"}, "annotations": [{"result": [result]}]},
        {"data": {"image": "b.png"}},
    ]
    save(tmp_path, {"a.png": PICTURE, "tasks.json": json.dumps(tasks)})
    made = run(tmp_path, masks=True)
    assert np.argwhere(decoded(made.only["image/object/mask"][0])[..., 0]).tolist() == [
        [1, 5],
        [1, 6],
        [1, 7],
    ]
    assert "1 image that nobody has labelled yet" in made.warnings


def coco(**annotation):
    return json.dumps(
        {
            "images": [{"id": 1, "file_name": "a.png", "width": 200, "height": 100}],
            "annotations": [{"id": 1, "image_id": 1, "category_id": 1, **annotation}],
            "categories": [{"id": 1, "name": "ship"}],
        }
    )


def voc(body):
    return f"<annotation><filename>a.png</filename><object><name>ship</name>{body}</object></annotation>"


def turned_in_every_format():
    """40 by 20 around (100, 50), and 30 degrees clockwise."""
    cos, sin = math.cos(math.pi / 6), 0.5
    corners = [
        (100 + x * cos - y * sin, 50 + x * sin + y * cos)
        for x, y in ((-20, -10), (20, -10), (20, 10), (-20, 10))
    ]
    flat = [value for corner in corners for value in corner]
    percent = {
        "x": flat[0] / 2,
        "y": flat[1],
        "width": 20,
        "height": 20,
        "rotation": 30,
        "rectanglelabels": ["ship"],
    }
    result = {"original_width": 200, "original_height": 100, "value": percent}
    return [
        {"a.json": coco(bbox=[80, 40, 40, 20], attributes={"rotation": 30})},
        {"a.json": coco(bbox=flat)},
        {"a.xml": cvat('<box label="ship" xtl="80" ytl="40" xbr="120" ybr="60" rotation="30"/>')},
        {
            "a.xml": voc(
                f"<robndbox><cx>100</cx><cy>50</cy><w>40</w><h>20</h><angle>{math.pi / 6}</angle></robndbox>"
            )
        },
        {"a.json": json.dumps([{"data": {"image": "a.png"}, "annotations": [{"result": [result]}]}])},
        {"a.json": labelme(("ship", "oriented_rectangle", corners))},
        {"a.txt": "0 " + " ".join(f"{x / 200} {y / 100}" for x, y in corners), "classes.txt": "ship"},
        {"a.csv": "filename,class,xmin,ymin,xmax,ymax,angle\na.png,ship,80,40,120,60,30\n"},
        {"a.csv": f"filename,class,xmin,ymin,xmax,ymax,angle\na.png,ship,80,40,120,60,{math.pi / 6}\n"},
        {"a.csv": f"filename,class,x1,y1,x2,y2,x3,y3,x4,y4\na.png,ship,{','.join(map(str, flat))}\n"},
    ]


@pytest.mark.parametrize("files", turned_in_every_format())
def test_a_turned_box_gives_the_upright_one_that_holds_it_and_its_angle(tmp_path, files):
    save(tmp_path, files | {"a.png": PICTURE})
    result = run(tmp_path)
    assert boxes_of(result.only) == [[77.68, 31.34, 122.32, 68.66]]
    assert result.only["image/object/angle"] == pytest.approx([30], abs=1e-3)
    assert result.repairs[TURNED] == 1


def test_keypoints_at_zero_or_below_are_not_visible(tmp_path):
    save(tmp_path, {"a.png": PICTURE})
    row = {
        "image_path": "a.png",
        "class_ids": [1],
        "gt_boxes": [[1, 1, 50, 50]],
        "keypoints": [[[0, 0], [-1, -1], [0, 5]]],
    }
    assert run([row], root=tmp_path, box_format="xyxy").only["image/object/keypoint/visibility"] == [0, 0, 2]


@pytest.mark.parametrize(
    "text",
    [
        "a.png,10,20,50,60,leaf\na.png,55,5,90,40,bud\n",
        'image,bbox,kind\na.png,"[10, 20, 40, 40]",leaf\na.png,"[55, 5, 35, 35]",bud\n',
        "image,x,y,w,h\na.png,10,20,40,40\na.png,55,5,35,35\n",
    ],
)
def test_the_flags_that_a_warning_gives_for_boxes_read_them(cli, tmp_path, text):
    import tfshard

    save(tmp_path, {"a.png": PICTURE, "a.csv": text})
    flags = run(tmp_path / "a.csv").warnings.partition("To read boxes, give ")[2].partition("\n")[0]
    outcome = cli("convert", tmp_path / "a.csv", tmp_path / "out", *shlex.split(flags.removesuffix(".")))
    assert outcome.code == 0, outcome.err
    (record,) = tfshard.open(tmp_path / "out")["train"]
    assert boxes_of(record) == [[10, 20, 50, 60], [55, 5, 90, 40]]


def test_boxes_with_no_class_are_of_one_and_a_totals_row_is_none(tmp_path):
    save(
        tmp_path,
        {"a.png": PICTURE, "a.csv": "filename;xmin;ymin;xmax;ymax\na.png;1,5;2;30;40\nTotal;1,5;2;30;40\n"},
    )
    result = run(tmp_path / "a.csv")
    assert (names_of(result.only), boxes_of(result.only)) == (["object"], [[1.5, 2, 30, 40]])
    assert result.reasons == ["a row of totals"]


@pytest.mark.parametrize("source", ["", "train/metadata.jsonl"])
def test_the_objects_of_a_hugging_face_folder_move_with_the_pixels(tmp_path, source):
    row = {"file_name": "a.png", "objects": {"bbox": [[60.0, 20.0, 30.0, 10.0]], "categories": [2]}}
    save(tmp_path, {"train/a.png": PICTURE, "train/metadata.jsonl": json.dumps(row)})
    record = run(tmp_path / source, steps=[Resize((50, 100))]).only
    assert (boxes_of(record), record["image/object/class/label"]) == ([[30, 10, 45, 15]], [2])


def test_a_yolo_path_from_another_machine_finds_only_its_own_folders(tmp_path):
    files = {f"data/{split}/images/a.png": PICTURE for split in ("train", "val")}
    files |= {f"data/{split}/labels/a.txt": "0 0.5 0.5 0.2 0.2" for split in ("train", "val")}
    config = "path: /elsewhere/project/data\ntrain: train/images\nval: val/images\nnames: [leaf]\n"
    save(tmp_path, files | {"data.yaml": config, "runs/a.png": PICTURE, "data/originals/a.png": PICTURE})
    for source in (tmp_path, tmp_path / "data.yaml"):
        assert sorted(record["@split"] for record in run(source).records) == ["train", "val"]


def test_real_exports_give_their_objects(shared_data):
    def counts(name, **options):
        result = run(shared_data / "exports" / name, **options)
        assert not result.rejects
        return result, {r["image/filename"].rpartition("/")[2]: names_of(r) for r in result.records}

    result, found = counts("labelme", masks=True)
    assert found["2011_000025.jpg"] == ["bus", "bus", "car"]
    assert found["2011_000003.jpg"] == ["person", "person", "bottle"]
    assert all(decoded(mask).any() for record in result.records for mask in record["image/object/mask"])
    assert counts("cvat_xml")[1] == {"img0.jpg": ["label1", "skeleton"], "img1.jpg": ["label2", "skeleton"]}
    assert len(counts("vott_json")[1]) == 3
    result, found = counts("yolo_oriented")
    assert (found, result.repairs[TURNED]) == ({"1.jpg": ["label_2", "label_4"]}, 2)


@pytest.mark.parametrize("name", ["data.json", "data_obb.json", "data_polygons.json"])
def test_real_label_studio_exports_give_a_box_for_each_region(shared_data, tmp_path, name):
    source, expected = shared_data / "exports/label_studio" / name, {}
    for task in json.loads(source.read_text()):
        if regions := task["annotations"][-1]["result"]:
            size, file = (
                (regions[0]["original_height"], regions[0]["original_width"], 1),
                task["file_upload"] if "polygons" in name else task["data"]["image"][1:],
            )
            save(tmp_path, {file: encoded(np.zeros(size, np.uint8))})
            expected[file] = len(regions)
    records = run(source, root=tmp_path).records
    assert {r["image/filename"].rpartition("/")[2]: len(boxes_of(r)) for r in records} == expected
