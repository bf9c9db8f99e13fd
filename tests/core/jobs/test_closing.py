import io
import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import tfshard
from tests.pictures import encoded, noise, save
from tests.readback import manifest_of, records_of, rejects_of
from tfshard import DataError, Resize, UsageError
from tfshard.core.dataset.tally import Tally

LABEL, TEXT = "image/class/label", "image/class/text"
BOXES = [
    {
        "image_path": f"in/{name}/{name}0.png",
        "class_ids": [name] * 2,
        "gt_boxes": [[1, 1, 9, 9], [2, 2, 8, 8]],
    }
    for name in ("ant", "bee", "cat")
]
STEPS = """
def relabel(record):
    mammal = record["image/class/label"] >= 2
    return record | {"image/class/text": "mammal" if mammal else "insect", "image/class/label": int(mammal)}

def rename(record):
    return record | {"image/class/text": "mammal" if record["image/class/text"] > "c" else "insect"}
"""


@pytest.fixture(autouse=True)
def animals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save("in", [f"{name}/{name}{at}.png" for name in ("ant", "bee", "cat") for at in range(2)])
    Path("mine.py").write_text(STEPS)


def convert(source="in", steps=(), **options):
    return tfshard.convert(source, "out", list(steps), workers=1, **options)


def written(label=LABEL, text=TEXT, folder="out"):
    """Each id with its name, as TensorFlow reads them."""
    return Counter(
        (number, name.decode())
        for record in records_of(folder)
        for number, name in zip(record[label], record[text], strict=True)
    )


@pytest.mark.parametrize(("layout", "label"), [("standard", LABEL), ("raw", "label")])
def test_the_classes_are_those_that_a_step_wrote(cli, layout, label):
    def relabel(record):
        mammal = record[TEXT] == "cat"
        return record | {TEXT: "mammal" if mammal else "insect", label: int(mammal)}

    assert convert(steps=[relabel], layout=layout)["train"].class_counts == {"insect": 4, "mammal": 2}
    assert written(label) == {(0, "insect"): 4, (1, "mammal"): 2}
    assert cli("verify", "out").code == 0


def test_a_step_that_changes_no_label_keeps_the_classes_that_it_empties():
    data = convert(steps=[lambda record: None if record[TEXT] == "bee" else record])
    assert data["train"].class_counts == {"ant": 2, "bee": 0, "cat": 2}


def test_a_step_can_label_images_that_had_no_label():
    data = convert("in/ant", [lambda record: record | {LABEL: 3, TEXT: "small"}])
    assert (data.classes, data.class_ids, manifest_of("out")["label"]) == (["small"], [3], LABEL)


@pytest.mark.parametrize(
    ("change", "clash"),
    [({LABEL: 0}, 'the id 0 two names, "ant" and "'), ({TEXT: "x"}, 'the class "x" two ids')],
)
def test_ids_and_names_must_go_one_to_one(change, clash):
    with pytest.raises(DataError, match=f"{clash}.*--classes"):
        convert(steps=[lambda record: record | change])
    assert not Path("out/manifest.json").exists()


def test_names_survive_staging_so_that_a_resumed_job_has_them():
    tally = Tally(names={(0, "a"), (0, "b")})
    assert Tally.from_json(json.loads(json.dumps(tally.to_json()))) == tally


def test_declared_classes_number_what_a_step_named(cli):
    done = cli(
        "convert", "in", "out", "--step", "mine.py:rename", "--classes", "mammal,fish,insect", "--workers", 1
    )
    assert done.code == 0, done.err
    assert tfshard.open("out")["train"].class_counts == {"mammal": 2, "fish": 0, "insect": 4}
    assert written() == {(0, "mammal"): 2, (2, "insect"): 4}


def test_an_undeclared_class_is_rejected_by_name():
    assert convert(classes=["cat", "bees", "ant"]).classes == ["cat", "bees", "ant"]
    assert written() == {(0, "cat"): 2, (2, "ant"): 2}
    assert {row["detail"] for row in rejects_of("out")} == {
        '--classes does not have "bee". Did you mean bees?'
    }


def test_declared_classes_name_bare_ids():
    convert((np.zeros((3, 4, 4), np.uint8), np.array([1, 1, 2])), classes=["no", "maybe", "yes"])
    assert written() == {(1, "maybe"): 2, (2, "yes"): 1}


@pytest.mark.parametrize("classes", ["a,a", "a,,b", {"a", "b"}])
def test_classes_need_an_order_and_distinct_names(classes):
    with pytest.raises(UsageError, match="classes cannot be"):
        convert(classes=classes)


def test_classes_need_a_label():
    with pytest.raises(UsageError, match="the source has none"):
        convert("in/ant", classes="a,b")


@pytest.mark.parametrize("declared", [False, True])
def test_the_label_map_follows_the_objects(cli, declared):
    label, text = "image/object/class/label", "image/object/class/text"

    def merge(record):
        cats = record[text] == "cat"
        ids = {} if declared else {label: cats + 1}
        return record | {text: np.where(cats, "mammal", "insect")} | ids

    convert(BOXES, [merge], box_format="xyxy", classes="insect,mammal" if declared else None)
    assert written(label, text) == {(1, "insect"): 4, (2, "mammal"): 2}
    items = 'item { id: 1 name: "insect" } item { id: 2 name: "mammal" }'
    assert Path("out/label_map.pbtxt").read_text().split() == items.split()
    assert cli("verify", "out").code == 0


def test_a_step_may_give_a_table_new_words_once_they_are_declared():
    rows = [{"stars": stars, "kind": kind} for stars, kind in enumerate("abcab")]
    steps = [lambda row: row | {"kind": "good" if row["stars"] > 2 else "bad"}]
    with pytest.raises(DataError, match=r'the value "bad".*--classes'):
        convert(rows, steps, label="kind")
    data = convert(rows, steps, label="kind", classes=["good", "bad"])
    assert data["train"].class_counts == {"good": 2, "bad": 3}
    assert [record["kind"] for record in records_of("out")] == [[1], [1], [1], [0], [0]]


@pytest.mark.parametrize(
    ("function", "more"), [("relabel", ""), ("rename", 'classes = ["insect", "mammal"]')]
)
def test_later_nights_keep_the_classes_and_show_the_step_the_same_ids(cli, function, more):
    step = f'{{step = "step", function = "mine.py:{function}", version = "1"}}'
    Path("r.toml").write_text(f'source = "in"\noutput = "out"\nworkers = 1\nsteps = [{step}]\n{more}')
    tfshard.nightly("r.toml")
    assert tfshard.nightly("r.toml")["status"] == "unchanged"
    save("in", ["ant/late.png", "ant/later.png"])
    Path("in/cat/cat0.png").unlink()
    assert not tfshard.nightly("r.toml")["rebuilt"]
    data = tfshard.open("out")
    assert data["train"].class_counts == {"insect": 6, "mammal": 1}
    assert written(folder=data.path) == {(0, "insect"): 6, (1, "mammal"): 1}
    assert cli("verify", "out").code == 0


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ('"ant"', '"elk"', 'the records call the class 0 "ant", and the manifest calls it "elk"'),
        ("[2, 2, 2]", "[1, 3, 2]", 'train has 2 of the class "ant", and the manifest says 1'),
    ],
)
def test_verify_holds_the_classes_against_the_records(cli, old, new, problem):
    convert()
    Path("out/manifest.json").write_text(json.dumps(manifest_of("out")).replace(old, new))
    outcome = cli("verify", "out")
    assert outcome.code == 1
    assert problem in outcome.err


@pytest.mark.parametrize("form", ["pillow", "array", "file"])
def test_a_row_becomes_an_image_that_built_in_steps_change_and_load_decodes(form):
    def draw(row):
        pixels = np.full((12, 20), row["tone"], np.uint8)
        file = io.BytesIO()
        Image.fromarray(pixels).save(file, "PNG")
        return row | {
            "image": {"pillow": Image.fromarray(pixels), "array": pixels, "file": file.getvalue()}[form]
        }

    Path("rows.csv").write_text("tone,kind\n10,dark\n200,light\n")
    data = convert("rows.csv", [draw, Resize(6)], label="kind", channels=3, image_format="png")
    stored = [np.asarray(Image.open(io.BytesIO(record["image/encoded"][0]))) for record in records_of("out")]
    assert np.array_equal(stored, [np.full((6, 6, 3), tone) for tone in (10, 200)])
    if form == "pillow":
        images, labels = next(iter(data["train"].load(batch_size=2, supervised=True, shuffle=False)))
        assert np.array_equal(images, stored)
        assert labels.numpy().tolist() == [0, 1]


def test_a_pillow_image_from_a_row_is_opened_as_a_file_would_be():
    convert([{"x": 1}], [lambda row: {"image": Image.new("RGBA", (2, 2))}], background="#102030")
    (record,) = records_of("out")
    assert Image.open(io.BytesIO(record["image/encoded"][0])).getpixel((0, 0)) == (16, 32, 48)


def test_an_array_stays_an_array_where_nothing_asks_for_an_image():
    convert([{"x": 1}], [lambda row: {"image": np.eye(2, dtype=int)}])
    assert records_of("out") == [{"image": [1, 0, 0, 1], "image/shape": [2, 2]}]


def test_a_list_of_bare_ids_is_still_read_as_images_when_a_step_comes_first():
    save(
        ".",
        {
            "list/a1.png": encoded(noise()),
            "list/a2.png": encoded(noise()),
            "list/t.csv": "x,label\na1,u\na2,v\n",
        },
    )
    convert("list/t.csv", [lambda record: record, Resize(4)])
    assert [record["image/width"] for record in records_of("out")] == [[4], [4]]
