from dataclasses import replace

import pytest

from tests.core.sources.annotations.builders import coco_folder, image, read, voc, voc_object, write
from tfshard import DataError
from tfshard.core.index.classes import Classes
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe

BOX = [10, 20, 40, 60]
MAP = "item { id: 4 name: 'dog' }\nitem { id: 9 name: 'raccoon' }\n"


def named(folder, *labels):
    for label in labels:
        image(folder / f"{label}.png")
        write(folder / f"{label}.xml", voc(f"{label}.png", voc_object(label, BOX)))
    return folder


def classes_after(known, source, **options):
    recipe = replace(Recipe.of({"source": source, **options}), known_classes=Classes.from_ids(known))
    return open_source(recipe).info.classes.id_of


def test_a_label_missing_from_the_given_map_is_rejected_with_the_nearest(tmp_path):
    result = read(named(tmp_path, "dog", "racoon"), label_map=write(tmp_path / "map.pbtxt", MAP))
    assert result.objects("dog.png") == [("dog", 4, BOX)]
    assert '"racoon" is not in the label map; the nearest is "raccoon"' in result.rejects[0]


@pytest.mark.parametrize(
    ("name", "text", "number", "expected"),
    [
        ("map.pbtxt", MAP, 9, ("raccoon", 9)),
        ("names.txt", "cat\ndog\n", 0, ("cat", 1)),
        ("names.txt", "cat\ndog\n", 1, ("dog", 2)),
    ],
)
def test_a_label_map_names_bare_numbers_as_it_counts_them(tmp_path, name, text, number, expected):
    rows = [{"image_path": image(tmp_path / "a.png"), "class_ids": [number], "gt_boxes": [BOX]}]
    result = read(rows, box_format="xyxy", label_map=write(tmp_path / name, text))
    assert result.objects("a.png") == [(*expected, BOX)]


def test_earlier_ids_stay_when_a_class_that_sorts_first_is_added(tmp_path):
    assert classes_after({"dog": 1, "fox": 2}, named(tmp_path, "ant", "fox")) == {
        "dog": 1,
        "fox": 2,
        "ant": 3,
    }


def test_earlier_ids_stay_when_coco_is_exported_with_other_ids(tmp_path):
    source = coco_folder(tmp_path, {"a.png": [(1, BOX)]}, categories=[(1, "ant"), (2, "cat"), (3, "dog")])
    assert classes_after({"cat": 1, "dog": 2}, source) == {"cat": 1, "dog": 2, "ant": 3}


def test_earlier_ids_stay_when_the_class_0_first_occurs(tmp_path):
    rows = [{"image_path": image(tmp_path / "a.png"), "class_ids": [0, 1], "gt_boxes": [BOX, BOX]}]
    assert classes_after({"1": 1}, rows, box_format="xyxy") == {"1": 1, "0": 2}


def test_a_label_map_may_not_move_an_earlier_id(tmp_path):
    with pytest.raises(DataError, match='no longer gives "dog" the id 1'):
        classes_after({"dog": 1}, named(tmp_path, "dog"), label_map=write(tmp_path / "map.pbtxt", MAP))
