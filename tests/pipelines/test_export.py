"""Each export under its own reader, and converted back."""

import datetime
import json
import os

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from pycocotools.coco import COCO

import tfshard
from tests import foreign
from tests.golden import sources
from tests.pictures import decoded, encoded, noise, save
from tests.readback import payloads_of
from tests.servers.transfer import contents
from tfshard import DataError, UsageError
from tfshard.core.jobs.exports import tasks

SAMPLES = sources.samples(20)


@pytest.fixture(autouse=True)
def _here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()


@pytest.fixture
def dataset(tmp_path):
    return lambda build, **options: tfshard.convert(build(tmp_path / "in", SAMPLES), "data", **options)


def files_in(folder):
    return sorted(os.path.join(top, name) for top, _, names in os.walk(folder) for name in names)


@pytest.mark.parametrize(
    ("build", "options", "to"),
    [
        (sources.split_folders, {}, "images"),
        (sources.masks, {}, "images"),
        (sources.jsonl_list, {}, "images"),
        (sources.coco, {"split": "train=0.7,val=0.3"}, "coco"),
        (sources.yolo, {}, "yolo"),
        (sources.csv, {"label": "kind", "type": "fare=float64", "split": "train=0.7,test=0.3"}, "parquet"),
        (sources.jsonl, {}, "parquet"),
        (sources.split_folders, {}, "parquet"),
        (sources.coco, {}, "parquet"),
        (sources.csv, {"label": "kind"}, "tfds"),
        (sources.coco, {}, "tfds"),
        (sources.split_folders, {}, "arrayrecord"),
        (sources.csv, {"label": "kind"}, "arrayrecord"),
    ],
)
def test_converting_an_export_gives_the_first_records(cli, dataset, build, options, to):
    dataset(build, **options)
    outcome = cli("export", "data", "out", "--to", to, "--json")
    assert outcome.code == 0, outcome.err
    back = cli("convert", "out", "back", *json.loads(outcome.out)["convert_flags"])
    assert back.code == 0, back.err
    compared = cli("diff", "data", "back")
    assert compared.code == 0, compared.out
    first, second = (tfshard.open(name).features for name in ("data", "back"))
    assert {name: each.content for name, each in second.items()} == {
        name: each.content for name, each in first.items()
    }
    assert sorted(os.listdir()) == ["back", "data", "in", "out"]


def test_pycocotools_reads_the_real_boxes_masks_and_keypoints(shared_data):
    source = next(shared_data.glob("**/instances_*.json"))
    tfshard.convert(source, "data", masks=True)
    tfshard.export("data", "out", "coco")
    first, (second,) = COCO(source), [COCO(path) for path in files_in("out") if path.endswith(".json")]
    assert sorted(second.imgs) == sorted(first.imgs)
    for image in first.imgs:
        for old, new in zip(first.imgToAnns[image], second.imgToAnns[image], strict=True):
            assert (new["category_id"], new["iscrowd"]) == (old["category_id"], old["iscrowd"])
            assert new["bbox"] == pytest.approx(old["bbox"], abs=0.02)
            assert np.array_equal(second.annToMask(new), first.annToMask(old))


def test_yolo_has_a_label_file_for_each_image_and_its_names(dataset, tmp_path):
    dataset(sources.coco)
    assert "has no place for" in tfshard.export("data", "out", "yolo")["warnings"][0]
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert config == {"train": "images/train", "names": {0: "cat", 1: "dog", 2: "emu"}}
    assert (tmp_path / "out/images/train" / SAMPLES[0].name).read_bytes() == SAMPLES[0].image
    assert (tmp_path / f"out/labels/train/{SAMPLES[0].stem}.txt").read_text() == "1 0.25 0.375 0.5 0.5\n"


def test_parquet_gets_back_doubles_dates_booleans_and_label_names():
    moment = datetime.datetime(2024, 2, 29, 12, 0, 0, 5)
    table = pa.table(
        {
            "at": [moment, None] * 4,
            "day": [moment.date(), datetime.date(1960, 1, 1)] * 4,
            "exact": [0.1, None] * 4,
            "kind": ["dog", "cat"] * 4,
            "paid": [True, False] * 4,
            "tags": [["é"], []] * 4,
        }
    )
    tfshard.convert(table, "data", label="kind", type="exact=float64")
    tfshard.export("data", "out", "parquet")
    assert pq.read_table("out").to_pylist() == table.to_pylist()


def test_tfds_opens_its_export_with_images_labels_and_missing_values(dataset):
    import tensorflow_datasets as tfds

    data = dataset(sources.jsonl_list, split_column="part", shuffle=False)
    tfshard.export("data", "out", "tfds")
    builder = tfds.builder_from_directory("out")
    assert {name: split.num_examples for name, split in builder.info.splits.items()} == {
        n: len(s) for n, s in data.items()
    }
    image, label = next(iter(builder.as_dataset("train", as_supervised=True)))
    assert np.array_equal(image[..., 0], SAMPLES[0].pixels)
    assert builder.info.features["image/class/label"].int2str(int(label)) == "5"
    tfshard.convert([{"a": 1, "b": "x"}, {"a": 2}], "rows")
    tfshard.export("rows", "gaps", "tfds")
    assert [row["b"].numpy().tolist() for row in tfds.builder_from_directory("gaps").as_dataset("train")] == [
        [b"x"],
        [],
    ]


def test_grain_reads_the_same_bytes_from_several_files(dataset, monkeypatch):
    import grain

    monkeypatch.setattr(tasks, "TASK_BYTES", 3000)
    dataset(sources.coco, shards=3)
    tfshard.export("data", "out", "arrayrecord")
    files = [path for path in files_in("out") if path.endswith(".arrayrecord")]
    source = grain.sources.ArrayRecordDataSource(files)
    assert len(files) > 3
    assert [source[at] for at in range(len(source))] == payloads_of("data")


def test_names_from_records_never_leave_the_output_nor_replace_each_other(tmp_path):
    names = [
        "../../up.png",
        f"{tmp_path}/in/x.png",
        "C:\\x.png",
        "a.png",
        "A.png",
        "a.png",
        "",
        ".",
        "n\0.png",
        "é" * 300,
    ]
    images = [foreign.encoded(noise(at)) for at in range(len(names))]
    records = [
        {"image/encoded": image, "image/filename": name, "image/class/text": "../.."}
        for image, name in zip(images, names, strict=True)
    ]
    foreign.write("in/a.tfrecord", records)
    tfshard.export("in", "deep/down/out", "images")
    assert [path for path in files_in(".") if not path.startswith("./deep/down/out/")] == ["./in/a.tfrecord"]
    written = [(tmp_path / path).read_bytes() for path in files_in("deep") if path.endswith(".png")]
    assert sorted(written) == sorted(images)


def test_raw_pixels_come_out_as_png(tmp_path):
    foreign.write(
        "in/a.tfrecord", [{"image_raw": noise().tobytes(), "height": 24, "width": 32, "depth": 3, "label": 4}]
    )
    tfshard.export("in", "out", "images")
    (path,) = (tmp_path / "out/4").iterdir()
    assert np.array_equal(decoded(path.read_bytes()), noise())


def test_a_record_that_cannot_be_exported_leaves_nothing():
    foreign.write("in/a.tfrecord", [{"image/encoded": each} for each in (encoded(noise()), b"")])
    with pytest.raises(DataError, match=r"a\.tfrecord, record 1: .* is empty\. Nothing was exported"):
        tfshard.export("in", "out", "images")
    assert os.listdir() == ["in"]


@pytest.mark.parametrize(("to", "message"), [("coco", "needs images"), ("parket", "Did you mean parquet")])
def test_a_format_that_does_not_fit_is_refused(to, message):
    with pytest.raises(UsageError, match=message):
        tfshard.export(foreign.numbered("in", [2]), "out", to)


def test_an_export_replaces_nothing(tmp_path):
    save("out", {"mine.txt": "keep"})
    with pytest.raises(UsageError, match=r"is not empty: it has mine\.txt"):
        tfshard.export(foreign.numbered("in", [2]), "out", "parquet")
    assert files_in("out") == ["out/mine.txt"]


@pytest.mark.parametrize("to", ["coco", "parquet"])
def test_bundles_that_run_twice_give_the_same_files(dataset, planned_by_workers, to):
    dataset(sources.coco)
    tfshard.export("data", "once/out", to)
    tfshard.export("data", "twice/out", to, **planned_by_workers)
    assert contents("twice/out") == contents("once/out")


def test_an_export_to_a_bucket_has_the_same_files(dataset, bucket):
    dataset(sources.coco)
    tfshard.export("data", "out", "coco")
    tfshard.export("data", f"{bucket}/out", "coco")
    assert contents(f"{bucket}/out") == contents("out")
