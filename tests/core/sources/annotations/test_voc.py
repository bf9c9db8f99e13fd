import csv
import select
import socket
from collections import defaultdict

import numpy as np
import pytest

from tests.core.sources.annotations.builders import boxes_of, image, read, voc, voc_object, write
from tests.readback import parse, payloads_in

BOX = [10, 20, 40, 60]
CAT = voc_object("cat", BOX)


def one(folder, xml):
    image(folder / "a.png")
    write(folder / "a.xml", xml)
    return read(folder)


def test_the_public_set_equals_its_own_csv_and_record(shared_data):
    result = read(shared_data / "voc")
    expected = defaultdict(list)
    with open(shared_data / "voc/raccoon_labels.csv") as stream:
        for row in csv.DictReader(stream):
            expected[row["filename"]].append([int(row[side]) for side in ("xmin", "ymin", "xmax", "ymax")])
    assert {name: boxes_of(record) for name, record in result.records.items()} == expected
    reference = list(map(parse, payloads_in(shared_data / "voc/test.record", "none")))
    assert len(reference) == 40
    for theirs in reference:
        ours = result.records[theirs["image/filename"][0].decode()]
        for name in theirs.keys() - {"image/format", "image/source_id", "image/encoded"}:
            assert ours[name] == theirs[name], name


@pytest.mark.parametrize(("size", "repairs"), [((0, 0), 0), (("", ""), 0), ((640, 480), 1)])
def test_the_real_size_replaces_one_that_is_0_or_wrong(tmp_path, size, repairs):
    result = one(tmp_path, voc("a.png", CAT, size=size))
    assert result.records["a.png"]["image/width"] == [200] and result.objects("a.png") == [("cat", 1, BOX)]
    assert result.tally.repairs["stated image size replaced by the real one"] == repairs


def test_decimals_missing_flags_and_any_tag_order_are_read(tmp_path):
    shuffled = (
        "<object><difficult>1</difficult><bndbox><ymax>60.5</ymax><xmin> 10.25 </xmin><xmax>4e1</xmax>"
        "<ymin>20</ymin></bndbox><pose>Left</pose><name>dog</name></object>"
    )
    result = one(tmp_path, f"<annotation>{shuffled}{CAT}<filename>a.png</filename></annotation>")
    assert result.objects("a.png") == [("dog", 2, [10.25, 20, 40, 60.5]), ("cat", 1, BOX)]
    assert result.records["a.png"]["image/object/difficult"] == [1, 0]
    assert result.records["a.png"]["image/object/view"] == [b"Left", b"Unspecified"]


def test_a_part_is_not_an_object(tmp_path):
    hand = voc_object("hand", [1, 1, 5, 5]).replace("object>", "part>")
    assert one(tmp_path, voc("a.png", voc_object("person", BOX, hand))).objects("a.png") == [
        ("person", 1, BOX)
    ]


@pytest.mark.parametrize("filename", ["gone.jpg", "b.png", "", r"C:\old\IMG_1.JPG"])
def test_a_filename_that_does_not_match_falls_back_on_the_stem(tmp_path, filename):
    image(tmp_path / "b.png")
    write(tmp_path / "b.xml", voc("b.png"))
    result = one(tmp_path, voc(filename, CAT))
    assert result.objects("a.png") == [("cat", 1, BOX)] and result.objects("b.png") == []
    assert result.tally.repairs == {"image found by the name of its XML file": 1}


def test_entities_and_dtds_are_neither_fetched_nor_expanded(tmp_path):
    private = write(tmp_path / "private.dat", "wolf")
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/voc.dtd"
        doctypes = {
            "inline": '[<!ENTITY x "wolf">]',
            "file": f'[<!ENTITY x SYSTEM "{private.as_uri()}">]',
            "remote": f'SYSTEM "{address}"',
        }
        for name, doctype in doctypes.items():
            image(tmp_path / f"{name}.png")
            body = voc(f"{name}.png", voc_object("&x;", BOX))
            write(tmp_path / f"{name}.xml", f"<!DOCTYPE annotation {doctype}>{body}")
        plain = voc("a.png", voc_object("cat &amp; dog", BOX))
        result = one(tmp_path, f'<!DOCTYPE annotation SYSTEM "{address}">{plain}')
        assert select.select([server], [], [], 0)[0] == []
    assert result.info.classes.names == ("cat & dog",) and list(result.records) == ["a.png"]
    assert ["never expanded" in reject for reject in result.rejects] == [True] * 3


@pytest.mark.parametrize(
    ("xml", "reject"),
    [
        (voc("b.png", CAT)[:-5], "it is not XML"),
        (voc("b.png", voc_object("cat", [1, "top", 3, 4])), 'object 1 (cat) has the ymin "top"'),
        (voc("b.png", voc_object("cat", [1, np.nan, 3, 4])), "bad annotation"),
        (voc("b.png", voc_object("", BOX)), "object 1 has no name"),
    ],
)
def test_a_bad_file_is_rejected_by_name(tmp_path, xml, reject):
    image(tmp_path / "b.png")
    write(tmp_path / "b.xml", xml)
    result = one(tmp_path, voc("a.png", CAT))
    assert list(result.records) == ["a.png"] and reject in result.rejects[0]
    assert "b.xml" in str(result.tally.rejects[0])


def test_a_cvat_export_has_its_splits_and_its_label_map(tmp_path):
    for name, subset in (("a", "default"), ("b", "Test")):
        image(tmp_path / f"JPEGImages/{name}.png")
        write(tmp_path / f"Annotations/{name}.xml", voc(f"{name}.png", CAT))
        write(tmp_path / f"ImageSets/Main/{subset}.txt", f"{name}\n")
    lines = "# label:color_rgb:parts:actions\nbackground:0,0,0::\ndog:1,2,3::\ncat:4,5,6::\n"
    result = read(tmp_path, label_map=write(tmp_path / "labelmap.txt", lines))
    assert result.splits == {"a.png": "train", "b.png": "test"}
    assert result.info.classes.id_of == {"dog": 1, "cat": 2}


def test_a_roboflow_export_has_a_split_in_each_folder(tmp_path):
    for split, name in (("train", "dog"), ("test", "cat")):
        image(tmp_path / split / f"{name}_jpg.rf.1f.jpg")
        write(tmp_path / split / f"{name}_jpg.rf.1f.xml", voc(f"{name}_jpg.rf.1f.jpg", voc_object(name, BOX)))
    result = read(tmp_path)
    assert result.splits == {"dog_jpg.rf.1f.jpg": "train", "cat_jpg.rf.1f.jpg": "test"}
    assert result.objects("dog_jpg.rf.1f.jpg") == [("dog", 2, BOX)]


def test_val_overrules_trainval_and_what_no_list_names_is_left_out_aloud(tmp_path):
    for name in "abc":
        image(tmp_path / f"JPEGImages/{name}.png")
        write(tmp_path / f"Annotations/{name}.xml", voc(f"{name}.png", CAT))
    write(tmp_path / "ImageSets/Main/trainval.txt", "a\nb\n")
    write(tmp_path / "ImageSets/Main/val.txt", "b.png\n")
    result = read(tmp_path)
    assert result.splits == {"a.png": "train", "b.png": "val"}
    assert "left out 1 XML file that no list" in result.said and "left out 1 image that no" in result.said
