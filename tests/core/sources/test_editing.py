"""--where and the class edits, on every kind of source and on its records."""

import json
from collections import Counter

import numpy as np
import pytest

import tfshard
from tests import foreign
from tests.golden import sources
from tests.pictures import decoded, encoded, noise, run, save
from tests.readback import manifest_of, payloads_of, records_of
from tfshard import DataError, UsageError

SAMPLES = sources.samples(20)
LABELS = Counter(each.label for each in SAMPLES)


@pytest.fixture(params=["convert", "reshard"])
def edit(request, tmp_path):
    """Edits a source as it is converted, or its dataset afterwards."""

    def edited(source, first=None, **edits):
        if request.param == "convert":
            data = tfshard.convert(source, tmp_path / "out", **(first or {}), **edits)
        else:
            tfshard.convert(source, tmp_path / "first", **(first or {}))
            data = tfshard.reshard(tmp_path / "first", tmp_path / "out", **edits)
        return data, records_of(tmp_path / "out")

    return edited


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "in").mkdir()
    return tmp_path / "in"


def test_kept_classes_are_numbered_anew_and_the_others_filtered(edit, folder):
    data, records = edit(sources.split_folders(folder, SAMPLES), keep_classes=["emu", "dog"])
    assert (data.classes, data.class_ids) == (["dog", "emu"], [0, 1])
    pairs = Counter((r["image/class/label"][0], r["image/class/text"][0]) for r in records)
    assert pairs == {(0, b"dog"): LABELS["dog"], (1, b"emu"): LABELS["emu"]}
    assert manifest_of(data.path)["inputs"]["filtered"] == LABELS["cat"]


def test_classes_with_one_new_name_merge_in_a_table(edit, folder):
    source = sources.csv(folder, SAMPLES)
    data, records = edit(source, {"label": "kind"}, rename_classes={"cat": "pet", "dog": "pet"})
    assert data.classes == ["pet", "emu"]
    expected = [(row["trip"], int(row["kind"] == "emu")) for row in sources.rows_of(SAMPLES)]
    assert [(r["trip"][0], r["kind"][0]) for r in records] == expected
    assert data["train"].class_counts["emu"] == sum(label for _, label in expected)


def test_a_label_of_numbers_leaves_no_empty_class(edit, folder):
    save(folder, {"a.csv": "x,y\n" + "".join(f"{at},{at % 4}\n" for at in range(40))})
    data, records = edit(folder / "a.csv", {"label": "y"}, drop_classes="1")
    assert (data.classes, data.class_ids) == (["0", "2", "3"], [0, 1, 2])
    assert {(r["x"][0] % 4, r["y"][0]) for r in records} == {(0, 0), (2, 1), (3, 2)}


@pytest.mark.parametrize("drop_empty", [False, True])
def test_boxes_of_a_dropped_class_go_with_all_their_features(edit, folder, drop_empty):
    data, records = edit(sources.coco(folder, SAMPLES), drop_classes="cat", drop_empty=drop_empty)
    expected = {s.name: [(at, left) for at, left, *_ in s.objects if at] for s in SAMPLES}
    found = {}
    for record in records:
        own = {n.removeprefix("image/object/"): v for n, v in record.items() if "/object/" in n}
        assert len(set(map(len, own.values()))) == 1
        assert own["class/text"] == [sources.CLASSES[at].encode() for at in own["class/label"]]
        lefts = [round(16 * left) for left in own["bbox/xmin"]]
        found[record["image/filename"][0].decode()] = list(zip(own["class/label"], lefts, strict=True))
    assert found == {name: boxes for name, boxes in expected.items() if boxes or not drop_empty}
    label_map = (folder.parent / "out/label_map.pbtxt").read_text()
    assert (data.class_ids, "cat" in label_map, "emu" in label_map) == ([1, 2], False, True)


def test_the_pixels_of_a_dropped_class_become_background(edit, folder):
    mask = np.array([[0, 1], [2, 3], [255, 3]], np.uint8)[..., None]
    files = {"images/a.png": encoded(noise(0, 3, 2)), "masks/a.png": encoded(mask)}
    save(folder, files | {"class_names.txt": "background\nroad\ncar\nbus\n"})
    data, (record,) = edit(folder, drop_classes="road", rename_classes="bus=car")
    assert (data.classes, data.num_classes()) == (["background", "car"], 2)
    assert decoded(record["image/segmentation/class/encoded"][0]).ravel().tolist() == [0, 0, 1, 1, 255, 1]


def test_a_record_with_several_labels_keeps_the_others(edit, folder):
    save(folder, ["a.png", "b.png"])
    rows = [{"image": "a.png", "label": ["sea", "sky"]}, {"image": "b.png", "label": ["sea"]}]
    save(folder, {"list.jsonl": "\n".join(map(json.dumps, rows))})
    _, records = edit(folder / "list.jsonl", {"shuffle": False}, drop_classes="sea")
    assert [(r["image/class/label"], r["image/class/text"]) for r in records] == [([0], [b"sky"]), ([], [])]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"keep_classes": "cta"}, 'names "cta", and there is no such class. Did you mean cat'),
        ({"drop_classes": "cat,dog,emu"}, "names every class"),
        ({"keep_classes": "cat", "drop_classes": "dog"}, "Give one of them"),
        ({"where": "fare >"}, "not a condition in SQL"),
        ({"where": "faer > 1"}, "no such feature. Did you mean fare"),
        ({"where": "random() < 0.5"}, "cannot use random"),
        ({"where": "trip IN (SELECT 1)"}, "cannot use a subquery"),
        ({"where": "true; SELECT 1"}, "not a condition in SQL"),
    ],
)
def test_an_edit_that_cannot_be_meant_is_refused(edit, folder, edits, message):
    with pytest.raises(UsageError, match=message):
        edit(sources.csv(folder, SAMPLES), {"label": "kind"}, **edits)


def test_where_keeps_the_rows_for_which_it_is_true_and_so_not_missing_ones(edit, folder):
    _, records = edit(sources.csv(folder, SAMPLES), where="fare > 3 AND driver <> 'd12' AND paid")
    rows = sources.rows_of(SAMPLES)
    expected = [r["trip"] for r in rows if (r["fare"] or 0) > 3 and r["driver"] != "d12" and r["paid"]]
    assert [record["trip"][0] for record in records] == expected


def test_where_sees_an_images_size_and_boxes(edit, folder):
    condition = """"image/width" = 16 AND list_contains("image/object/class/text", 'emu')"""
    _, records = edit(sources.coco(folder, SAMPLES), where=condition)
    expected = {s.name.encode() for s in SAMPLES if any(at == 2 for at, *_ in s.objects)}
    assert {record["image/filename"][0] for record in records} == expected


def test_where_leaves_the_bytes_of_other_peoples_records_alone(tmp_path):
    payloads = [foreign.example({"z": at, "a": None, "m": "x"}, {"s": [[at]]}) for at in range(30)]
    foreign.write(tmp_path / "in.tfrecord", payloads)
    tfshard.reshard(tmp_path / "in.tfrecord", tmp_path / "out", where="z % 3 = 0")
    assert payloads_of(tmp_path / "out") == payloads[::3]


def test_an_edit_moves_no_record_to_another_split(folder):
    source, options = sources.csv(folder, SAMPLES), {"label": "kind", "split": "train=0.5,test=0.5"}
    before = {(r["trip"], r["@split"]) for r in run(source, **options).records}
    after = run(source, **options, drop_classes="cat", where="trip > 2").records
    assert after
    assert {(r["trip"], r["@split"]) for r in after} < before


def test_datasets_whose_ids_disagree_merge_by_name_on_request(tmp_path):
    for name, classes in ("a", ["cat", "dog"]), ("b", ["ant", "dog", "emu"]):
        save(tmp_path / name, [f"{each}/{name}{each}.png" for each in classes])
        tfshard.convert(tmp_path / name, tmp_path / f"{name}-data")
    both = [tmp_path / "a-data", tmp_path / "b-data"]
    with pytest.raises(DataError, match="add --merge-classes"):
        tfshard.reshard(both, tmp_path / "out")
    data = tfshard.reshard(both, tmp_path / "out", merge_classes=True)
    assert data["train"].class_counts == {"cat": 1, "dog": 2, "ant": 1, "emu": 1}
    for record in records_of(tmp_path / "out"):
        name = data.classes[record["image/class/label"][0]].encode()
        assert record["image/class/text"] == [name]
        assert record["image/filename"][0].startswith(name)


def test_a_night_under_an_edit_converts_only_what_is_new(tmp_path):
    save(tmp_path / "in", ["ant/1.png", "cat/2.png", "dog/3.png"])
    recipe = 'source = "in"\noutput = "out"\ndrop-classes = ["ant"]\nrename-classes = "cat=puss"\n'
    save(tmp_path, {"recipe.toml": recipe})
    tfshard.nightly(tmp_path / "recipe.toml")
    save(tmp_path / "in", {"dog/4.png": encoded(noise(9))})
    assert tfshard.nightly(tmp_path / "recipe.toml")["added"] == 1
    assert tfshard.open(tmp_path / "out")["train"].class_counts == {"puss": 1, "dog": 2}
