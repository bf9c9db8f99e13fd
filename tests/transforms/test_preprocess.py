import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import apache_beam as beam
import numpy as np
import pytest
from apache_beam.typehints import TypeCheckError
from PIL import Image

import tfshard
from tests.needs import need
from tests.readback import manifest_of, records_of
from tests.transforms.running import collected, in_bundles, pipeline
from tfshard import Clahe, Resize
from tfshard.transforms import Preprocess, ReadDataset, WriteDataset

EXAMPLES = Path(__file__).parents[2] / "docs" / "examples"


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("samples")
    runpy.run_path(str(EXAMPLES / "samples.py"))["photos"](folder, np.random.default_rng(0))
    return folder / "photos"


def pictures_of(folder):
    return sorted(record["image/encoded"] for record in records_of(folder))


def test_pictures_come_out_as_convert_stores_them_from_files_and_from_a_dataset(photos, tmp_path):
    steps = [Resize(32), Clahe()]
    tfshard.convert(photos, tmp_path / "converted", steps)
    tfshard.convert(photos, tmp_path / "plain")
    files = sorted(photos.glob("*/*.jpg"))
    with pipeline() as begin:
        dicts = in_bundles(
            begin, [{"image": f} for f in files[:50]], [{"image": f.read_bytes()} for f in files[50:]]
        )
        dicts | Preprocess(*steps) | WriteDataset(tmp_path / "own")
    with pipeline() as begin:
        begin | ReadDataset(tmp_path / "plain") | Preprocess(*steps) | WriteDataset(tmp_path / "again")
    assert (
        pictures_of(tmp_path / "own")
        == pictures_of(tmp_path / "again")
        == pictures_of(tmp_path / "converted")
    )
    for key in ("features", "classes"):
        assert manifest_of(tmp_path / "again")[key] == manifest_of(tmp_path / "converted")[key]


def test_raw_pixels_keep_their_type_through_the_users_own_transforms(tmp_path):
    array = np.linspace(0, 1, 24, dtype=np.float32).reshape(4, 6, 1)
    with pipeline() as begin:
        stored = in_bundles(begin, [{"scan": array}]) | Preprocess(image="scan")
        stored | beam.Map(lambda record: {**record, "id": 1}) | beam.Reshuffle() | WriteDataset(tmp_path)
    np.testing.assert_array_equal(tfshard.open(tmp_path)["train"][0]["scan/encoded"], array)


def test_each_record_is_given_dropped_or_rejected_with_its_reason(tmp_path):
    def step(record):
        return None if record["id"] == 0 else [record | {"inverse": 1 / (record["id"] - 1)}] * 2

    picture = Image.new("RGB", (8, 8))
    dicts = [{"id": number, "image": picture} for number in range(3)]
    dicts += [{"id": 3, "image": b"text"}, {"id": 4}, {"id": 5, "image": str(tmp_path / "gone.jpg")}]
    with pipeline() as begin:
        good, bad = in_bundles(begin, dicts) | Preprocess(Resize(4), step).with_rejects()
        given, rejected = collected(good, tmp_path), collected(bad, tmp_path)
    assert [(record["id"], record["image/width"]) for record in given()] == [(2, 4), (2, 4)]
    assert {each["record"]["id"]: each["reason"] for each in rejected()} == {
        1: "the step raised ZeroDivisionError",
        3: "not an image",
        4: "no image",
        5: "the image cannot be read",
    }
    counters = begin.result.metrics().query()["counters"]
    assert {each.key.metric.name: each.result for each in counters} == {
        "preprocess_converted": 1,
        "preprocess_filtered": 1,
        "preprocess_rejected": 4,
    }


@pytest.mark.parametrize(
    ("record", "complaint"),
    [
        ({"id": 7, "image": b"text"}, "'id': 7.*not an image.*with_rejects"),
        ({"image/encoded": b"", "image/object/bbox/xmin": [0.5]}, 'leave "image/object/bbox/xmin" as it is'),
    ],
)
def test_nothing_is_dropped_or_left_misaligned_in_silence(record, complaint):
    with pytest.raises(Exception, match=complaint), pipeline() as begin:
        in_bundles(begin, [record]) | Preprocess(Resize(4))


@pytest.mark.parametrize("transform", [lambda out: Preprocess(), WriteDataset])
def test_an_input_that_cannot_be_records_is_refused_when_the_pipeline_is_built(transform, tmp_path):
    with pytest.raises(TypeCheckError, match="takes dicts"):
        pipeline() | beam.Create(["a line"]) | transform(tmp_path)


def test_beam_checks_what_follows_against_the_output_type():
    def count(number: int) -> int:
        return number

    with pytest.raises(TypeCheckError):
        pipeline() | beam.Create([{"id": 1}]) | Preprocess() | beam.Map(count)


@pytest.mark.slow
def test_the_example_runs_under_a_plain_pipeline(photos, tmp_path):
    # With a network, Beam's default runner would download Prism.
    offline = ["unshare", "--map-root-user", "--net"]
    need(
        shutil.which("unshare") and not subprocess.run([*offline, "true"]).returncode,
        "unshare does not work here",
    )
    subprocess.run(
        [*offline, sys.executable, EXAMPLES / "own_pipeline.py", photos, tmp_path / "out"], check=True
    )
    assert len({record["name"][0] for record in records_of(tmp_path / "out")}) == 120
    assert manifest_of(tmp_path / "out")["classes"] == ["circle", "square", "triangle"]
