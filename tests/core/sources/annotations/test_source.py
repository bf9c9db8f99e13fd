import json
import os

import pytest

from tests.core.sources.annotations.builders import coco, coco_folder, image, read, voc, voc_object, write
from tfshard import TfshardError, UsageError
from tfshard.core.dataset.ledger import ref_id
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe

BOX = [10, 20, 40, 60]


def as_coco(folder, objects):
    labels = ["cat", "dog"]
    listed = {name: [(labels.index(label) + 1, [x, 20, 5, 5])] for name, (label, x) in objects.items()}
    write(folder / "a.json", coco(listed))


def as_voc(folder, objects):
    for name, (label, x) in objects.items():
        write((folder / name).with_suffix(".xml"), voc(name, voc_object(label, [x, 20, 40, 60])))


def as_yolo(folder, objects):
    for name, (label, x) in objects.items():
        write((folder / name).with_suffix(".txt"), f"{int(label == 'dog')} {x / 50} 0.5 0.1 0.1")


def as_csv(folder, objects):
    rows = [f"{name},{label},{x},20,40,60,day" for name, (label, x) in objects.items()]
    write(folder / "a.csv", "\n".join(["filename,class,xmin,ymin,xmax,ymax,light", *rows]))


def ids_of(source, **options):
    return {ref.key: ref_id(ref) for ref in open_source(Recipe.of({"source": source, **options})).refs()}


def changed(before, after):
    return {key for key in after if after[key] != before.get(key)}


@pytest.mark.parametrize("save", [as_coco, as_voc, as_yolo, as_csv])
def test_only_the_refs_whose_image_or_annotation_changed_get_a_new_id(tmp_path, save):
    objects = dict.fromkeys(["same.png", "moved.png", "relabelled.png", "repainted.png"], ("cat", 10))
    for name in objects:
        image(tmp_path / name)
    save(tmp_path, objects)
    before = ids_of(tmp_path)
    save(tmp_path, objects | {"moved.png": ("cat", 11), "relabelled.png": ("dog", 10)})
    image(tmp_path / "repainted.png", (300, 100))
    assert changed(before, ids_of(tmp_path)) == {"moved.png", "relabelled.png", "repainted.png"}


def test_a_changed_extra_key_changes_the_id_of_its_ref_alone(tmp_path):
    rows = [
        {
            "image_path": os.path.basename(image(tmp_path / name)),
            "class_ids": [1],
            "gt_boxes": [BOX],
            "by": "x",
        }
        for name in ("a.png", "b.png")
    ]
    before = ids_of(write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, rows))), box_format="xyxy")
    write(tmp_path / "a.jsonl", "\n".join(map(json.dumps, [rows[1], rows[0] | {"by": "y"}])))
    assert changed(before, ids_of(tmp_path / "a.jsonl", box_format="xyxy")) == {"a.png"}


def test_a_rejected_label_is_tried_again_once_the_label_map_has_it(tmp_path):
    objects = {"a.png": ("cat", 10), "b.png": ("dog", 10)}
    for name in objects:
        image(tmp_path / "in" / name)
    as_voc(tmp_path / "in", objects)
    before = ids_of(tmp_path / "in", label_map=write(tmp_path / "map.txt", "cat"))
    assert changed(before, ids_of(tmp_path / "in", label_map=write(tmp_path / "map.txt", "cat\ndog"))) == {
        "b.png"
    }


def test_an_image_keeps_its_split_when_others_are_added(tmp_path):
    names = [f"{number}.png" for number in range(40)]
    few, many = (
        read(coco_folder(tmp_path, dict.fromkeys(some, ())), split="train=0.5,test=0.5").splits
        for some in (names[20:], names)
    )
    assert few.items() <= many.items() and set(few.values()) == {"train", "test"}


def test_two_kinds_of_annotations_need_a_choice(tmp_path):
    coco_folder(tmp_path, {"a.png": []})
    as_voc(tmp_path, {"a.png": ("cat", 10)})
    with pytest.raises(UsageError, match=r"coco and voc annotations\. Choose one with --format"):
        read(tmp_path)
    assert read(tmp_path, format="voc").objects("a.png") == [("cat", 1, BOX)]


@pytest.mark.parametrize("option", [{"box_format": "xyxy"}, {"masks": True}, {"label_map": "a.csv"}])
@pytest.mark.parametrize(("name", "kind"), [("", "images"), ("a.csv", "csv")])
def test_a_detection_option_is_refused_under_another_format(tmp_path, name, kind, option):
    image(tmp_path / "a.png")
    as_csv(tmp_path, {"a.png": ("cat", 10)})
    with pytest.raises(UsageError, match="--" + next(iter(option)).replace("_", "-")):
        open_source(Recipe.of({"source": tmp_path / name, "format": kind, **option}))


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.json", "// exported\n" + json.dumps(coco({"a.png": []})), "line 1, column 1 is not JSON"),
        ("a.csv", "which,xmin,ymin,xmax,ymax\na.png,1,2,3,4\n", "has no image_path"),
        ("a.xml", "<annotations>\n<version>1.1</version></annotations>", "annotates no images"),
    ],
)
def test_annotations_that_cannot_be_read_are_not_passed_over(tmp_path, name, text, cause):
    image(tmp_path / "a.png")
    write(tmp_path / name, text)
    with pytest.raises(TfshardError, match=cause):
        read(tmp_path)
