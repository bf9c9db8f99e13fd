"""Whole conversions, read back by three readers that tfshard has no part in."""

import hashlib
import io
import json
import pickle
import shutil

import apache_beam as beam
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from apache_beam.io.tfrecordio import ReadFromTFRecord
from apache_beam.options.pipeline_options import PipelineOptions
from apache_beam.testing.util import assert_that, equal_to
from PIL import Image

import tfshard
from tests.pictures import noise, run, save
from tests.readback import dataset_bytes, parse, payloads_of, records_of
from tfshard.core import storage
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.pipelines.local import local_pipeline


def digest_of(payload):
    return hashlib.sha256(payload).digest()


@pytest.mark.parametrize(("name", "count"), [("fundus", 22), ("photos", 200)])
def test_real_images_are_read_back_equal_to_their_files(shared_data, tmp_path, name, count):
    coder = pytest.importorskip("tfx_bsl.coders.example_coder")
    source = shared_data / name
    data = tfshard.convert(source, tmp_path, shards=3)
    payloads = payloads_of(tmp_path)
    records = list(map(parse, payloads))
    files = [path for path in source.rglob("*") if path.suffix.lower() in (".jpg", ".png")]
    files = [path for path in files if path.parent.name != "masks"]
    assert sorted(source / record["image/filename"][0].decode() for record in records) == sorted(files)
    assert len(files) == count
    for record in records:
        path = record["image/filename"][0].decode()
        assert record["image/encoded"] == [(source / path).read_bytes()]
        image = Image.open(io.BytesIO(record["image/encoded"][0]))
        assert [*record["image/width"], *record["image/height"]] == list(image.size)
        assert data.classes[record["image/class/label"][0]] == path.split("/")[0]
    assert coder.ExamplesToRecordBatchDecoder().DecodeBatch(payloads).to_pylist() == records
    with local_pipeline(PipelineOptions([]), 1) as pipeline:
        digests = pipeline | ReadFromTFRecord(f"{tmp_path}/train-*") | beam.Map(digest_of)
        assert_that(digests, equal_to(list(map(digest_of, payloads))))


def test_the_fundus_preset_gives_the_same_bytes_on_one_worker_and_two(shared_data, tmp_path):
    for workers in (1, 2):
        tfshard.convert(
            f"{shared_data}/fundus/chase/**/*.jpg", tmp_path / str(workers), preset="fundus", workers=workers
        )
    assert dataset_bytes(tmp_path / "1") == dataset_bytes(tmp_path / "2")
    assert [(r["image/circle/found"], r["image/width"]) for r in records_of(tmp_path / "1")] == [
        ([1], [512])
    ] * 8


@pytest.mark.parametrize("kind", ["memory", "compressed"])
def test_arrays_come_back_from_the_loader_shuffled_and_whole(tmp_path, kind):
    source = images, labels = (
        np.stack([noise(at, 30, 30) for at in range(300)]).astype(np.float32),
        np.arange(300) // 30,
    )
    if kind == "compressed":
        np.savez_compressed(source := tmp_path / "a.npz", images=images, labels=labels)
    data = tfshard.convert(source, tmp_path / "out", workers=2)
    order = [record["image/index"][0] for record in records_of(tmp_path / "out")]
    assert order != sorted(order) == list(range(300))
    found = next(iter(data["train"].load(batch_size=300, supervised=True)))
    assert np.array_equal(found[0], images[order]) and np.array_equal(found[1], labels[order])


def test_the_kaggle_form_from_the_command_line(tmp_path, cli):
    save(tmp_path / "scans", [f"{at}_{eye}.jpeg" for at in range(10) for eye in ("left", "right")])
    rows = "".join(f"{at}_{eye},{at % 2}\n" for at in range(10) for eye in ("left", "right"))
    save(tmp_path, {"labels.csv": f"image,level\n{rows}"})
    done = cli(
        "convert", tmp_path / "labels.csv", tmp_path / "out", "--root", tmp_path / "scans", "--resize", 8,
        "--split", "train=0.8,validation=0.2", "--group-by", r"^(\d+)_", "--stratify", "--json",
    )  # fmt: skip
    counts = {name: split["classes"] for name, split in json.loads(done.out)["splits"].items()}
    assert counts == {"train": {"0": 8, "1": 8}, "validation": {"0": 2, "1": 2}}


def test_a_night_converts_again_only_the_image_whose_label_changed(tmp_path):
    save(tmp_path, ["scans/a.jpg", "scans/b.jpg", "scans/c.jpg"])
    save(
        tmp_path,
        {"job.toml": 'source = "scans.csv"\noutput = "out"\n', "scans.csv": "image,level\na,0\nb,1\nc,1\n"},
    )
    tfshard.nightly(tmp_path / "job.toml")
    save(tmp_path, {"scans.csv": "image,level\nc,1\nb,1\na,0\n"})
    assert tfshard.nightly(tmp_path / "job.toml")["status"] == "unchanged"
    save(tmp_path, {"scans.csv": "image,level\na,0\nb,0\nc,1\n"})
    assert tfshard.nightly(tmp_path / "job.toml")["status"] == "published"
    records = records_of(tfshard.open(tmp_path / "out").path)
    assert sorted((*r["image/filename"], *r["image/class/label"]) for r in records) == [
        (b"a.jpg", 0), (b"b.jpg", 0), (b"c.jpg", 1),
    ]  # fmt: skip


def test_a_reader_travels_to_a_worker_without_its_listing(tmp_path):
    save(tmp_path, ["scans/first.jpg", "scans/second.jpg"])
    save(tmp_path, {"scans.csv": "image,level\nfirst,0\nsecond,1\n"})
    source = open_source(Recipe.of({"source": tmp_path / "scans.csv"}))
    packed = pickle.dumps(source.reader)
    assert b"second" not in packed
    assert sum(map(len, pickle.loads(packed)(list(source.refs())))) == 2


@pytest.mark.parametrize("name", ["scans", "scans.csv", "scans.zip", "a.parquet", "a.npy", "a.npz"])
def test_a_bucket_gives_what_a_disk_gives(tmp_path, bucket, name):
    files = save(tmp_path, [f"scans/{at}.jpg" for at in range(5)])
    save(tmp_path, {"scans.csv": "image,level\n" + "".join(f"{at},{at}\n" for at in range(5))})
    shutil.make_archive(tmp_path / "scans", "zip", tmp_path / "scans")
    pq.write_table(pa.table({"image": list(files.values())}), tmp_path / "a.parquet")
    np.save(tmp_path / "a.npy", images := np.stack([noise(at) for at in range(5)]))
    np.savez(tmp_path / "a.npz", images)
    for file in storage.walk(str(tmp_path)):
        storage.copy(file.path, f"{bucket}/{file.name}")
    records = run(f"{bucket}/{name}").records
    assert len(records) == 5
    assert records == run(tmp_path / name).records
