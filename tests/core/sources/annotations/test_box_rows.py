import json

import numpy as np
import pandas as pd
import pytest

import tfshard
from tests.core.sources.annotations.builders import boxes_of, image, read, write
from tests.readback import records_of
from tfshard.core.sources.annotations import rows as annotation_rows

FIRST, SECOND = [10, 20, 40, 60], [50.5, 5, 190, 95]
EXPECTED = {"a.png": [("3", 3, FIRST), ("1", 1, SECOND)], "b.png": [], "c.png": [("1", 1, FIRST)]}
HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


@pytest.fixture
def dicts(tmp_path):
    return [
        {
            "image_path": image(tmp_path / name),
            "class_ids": [o[1] for o in each],
            "gt_boxes": [o[2] for o in each],
        }
        for name, each in EXPECTED.items()
    ]


def saved(frame, path):
    (frame.to_parquet if path.suffix == ".parquet" else frame.to_csv)(path, index=False)
    return path


FORMS = {
    "list": lambda rows, _: rows,
    "generator": lambda rows, _: (row for row in rows),
    "numpy": lambda rows, _: [
        row | {key: np.array(row[key]) for key in ("class_ids", "gt_boxes")} for row in rows
    ],
    "frame": lambda rows, _: pd.DataFrame(rows),
    "json": lambda rows, folder: write(folder / "boxes.json", rows),
    "jsonl": lambda rows, folder: write(folder / "boxes.jsonl", "\n".join(map(json.dumps, rows))),
    "csv": lambda rows, folder: saved(pd.DataFrame(rows), folder / "boxes.csv"),
    "parquet": lambda rows, folder: saved(pd.DataFrame(rows), folder / "boxes.parquet"),
}


@pytest.mark.parametrize("form", FORMS)
def test_dicts_need_only_their_box_format(tmp_path, dicts, form):
    result = read(FORMS[form](dicts, tmp_path), box_format="xyxy")
    assert {name: result.objects(name) for name in result.records} == EXPECTED


def test_dicts_go_straight_into_convert(tmp_path, dicts):
    tfshard.convert(dicts, tmp_path / "out", box_format="xyxy")
    found = {
        record["image/filename"][0].decode(): boxes_of(record) for record in records_of(tmp_path / "out")
    }
    assert found == {name: [each[2] for each in objects] for name, objects in EXPECTED.items()}
    assert 'id: 3\n  name: "3"' in (tmp_path / "out/label_map.pbtxt").read_text()


def test_the_job_graph_for_a_cluster_does_not_grow_with_the_dicts(
    tmp_path, dicts, monkeypatch, planned_by_workers
):
    import apache_beam as beam

    def graph_bytes(rows):
        sizes = []

        def submit(pipeline, **_):
            sizes.append(pipeline.to_runner_api().ByteSize())
            raise tfshard.DataError("not submitted")

        monkeypatch.setattr(beam.Pipeline, "run", submit)
        with pytest.raises(tfshard.DataError, match="not submitted"):
            tfshard.convert(rows, tmp_path / str(len(rows)), box_format="xyxy", **planned_by_workers)
        return sizes[0]

    many = [row | {"id": at} for at, row in enumerate(dicts * 3000)]
    assert graph_bytes(many) < graph_bytes(dicts) + 1000


def test_keypoints_are_in_the_unit_of_the_boxes(dicts):
    row = dicts[2] | {"gt_boxes": [[0.1, 0.1, 0.9, 0.9]], "keypoints": [[[0.25, 0.5], [0.75, 0.5]]]}
    record = read([row], box_format="rel_xyxy").records["c.png"]
    assert record["image/object/keypoint/x"] == [0.25, 0.75] and record["image/object/keypoint/num"] == [2]


def test_other_keys_are_mapped_by_the_caller(dicts):
    renamed = [
        {"pic": row["image_path"], "kinds": row["class_ids"], "where": row["gt_boxes"]} for row in dicts
    ]
    keys = {"image_path": "pic", "class_ids": "kinds", "gt_boxes": "where"}
    assert read(renamed, box_format="xyxy", annotation_keys=keys).objects("a.png") == EXPECTED["a.png"]
    with pytest.raises(tfshard.UsageError, match="has no image_path; it has pic, kinds, where"):
        read(renamed, box_format="xyxy")


def test_extra_keys_become_features_and_a_list_of_each_box_follows_its_box(dicts):
    dicts[0]["gt_boxes"][0] = [500, 500, 600, 600]
    for row, weight, scores in zip(dicts, (1, 2.5, None), ([0.25, 0.5], [], [1]), strict=True):
        row |= {"camera": "north", "weight": weight, "score": scores}
    records = read(dicts, box_format="xyxy").records
    first = records["a.png"]
    assert (first["camera"], first["weight"], first["image/object/score"]) == ([b"north"], [1.0], [0.5])
    assert isinstance(first["weight"][0], float) and "weight" not in records["c.png"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"class_ids": [1]}, "2 boxes, and 1 classes"),
        ({"gt_boxes": [[1, 2, 3], [1, 2, 3, 4]]}, "a box needs four numbers"),
        ({"class_ids": [1, -1]}, "has the class -1"),
        ({"class_ids": [1, 2.5]}, "has the class 2.5"),
        ({"image_path": None}, "it names no image"),
    ],
)
def test_a_bad_dict_is_rejected_with_its_row(dicts, change, cause):
    result = read([*dicts[1:], dicts[0] | change], box_format="xyxy")
    (reject,) = result.tally.rejects
    assert reject["row"] == 3 and cause in reject["detail"] and len(result.records) == 2


def test_a_csv_with_a_row_for_each_box_needs_no_flag(tmp_path, dicts):
    rows = (
        "a.png,200,100,NA,10,20,40,60\nb.png,200,100,,,,,\n"
        "c.png,200,100,x,1,2,top,4\na.png,200,100,cat,50.5,5,190,95\n"
    )
    result = read(write(tmp_path / "boxes.csv", HEADER + rows))
    assert result.objects("a.png") == [("NA", 1, FIRST), ("cat", 2, SECOND)] and result.objects("b.png") == []
    assert [reject["line"] for reject in result.tally.rejects] == [4]


def test_an_image_is_rejected_whole_when_one_of_its_rows_cannot_be_read(tmp_path, dicts):
    rows = "a.png,200,100,cat,10,20,40,60\na.png,200,100,cat,10,20\nc.png,200,100,cat,10,20,40,60\n"
    result = read(write(tmp_path / "boxes.csv", HEADER + rows))
    assert list(result.records) == ["c.png"] and 3 in [reject["line"] for reject in result.tally.rejects]


def test_roboflow_s_csv_export_has_a_split_in_each_folder(tmp_path):
    for split in ("train", "test"):
        image(tmp_path / split / f"{split}.png")
        write(tmp_path / split / "_annotations.csv", f"{HEADER}\n{split}.png,200,100,cat,10,20,40,60\n")
    assert read(tmp_path).splits == {"train.png": "train", "test.png": "test"}


def test_the_public_csv_gives_the_boxes_of_the_xml(shared_data):
    from_csv, from_xml = read(shared_data / "voc/raccoon_labels.csv"), read(shared_data / "voc")
    assert len(from_csv.records) == 60
    assert all(from_csv.objects(name) == from_xml.objects(name) for name in from_xml.records)


def test_a_separator_at_the_end_of_each_line_makes_no_feature(tmp_path, dicts):
    plain = HEADER + "a.png,200,100,cat,10,20,40,60\n"
    expected = read(write(tmp_path / "boxes.csv", plain)).records
    assert read(write(tmp_path / "boxes.csv", plain.replace("\n", ",\n"))).records == expected


def test_extra_keys_get_one_type_across_batches(dicts, monkeypatch):
    for row, weight, sizes in zip(dicts, (1, 2, 2.5), ([1, 2, 3], [4], [0.5, 1]), strict=True):
        row |= {"weight": weight, "sizes": sizes}
    dicts[2]["score"] = [7]
    expected = read(dicts, box_format="xyxy").records
    monkeypatch.setattr(annotation_rows, "BATCH", 1)
    records = read(dicts, box_format="xyxy").records
    assert repr(records["a.png"]) == repr(expected["a.png"]) and records["c.png"] == expected["c.png"]
    assert repr([records["a.png"][key] for key in ("weight", "sizes", "image/object/score")]) == (
        "[[1.0], [1.0, 2.0, 3.0], [nan, nan]]"
    )


def test_the_boxes_of_an_image_are_gathered_in_order_from_all_batches(dicts, monkeypatch):
    monkeypatch.setattr(annotation_rows, "BATCH", 2)
    rows = [
        {"image_path": dicts[at % 2]["image_path"], "class_ids": at + 1, "gt_boxes": FIRST} for at in range(7)
    ]
    result = read(rows, box_format="xyxy")
    assert [[id_ for _, id_, _ in result.objects(name)] for name in ("a.png", "b.png")] == [
        [1, 3, 5, 7],
        [2, 4, 6],
    ]
