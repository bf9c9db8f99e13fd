"""tfshard-slim where there is PyTorch and Grain, and no TensorFlow: `make test-newest`."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import grain
import numpy as np
import pytest
import torch

import tfshard
from tfshard.core.base import package

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    subprocess.run([sys.executable, ROOT / "docs/examples/demo.py", folder], check=True)
    return folder


@pytest.fixture(scope="module")
def records(demo):
    return tfshard.convert(demo / "shapes", demo / "out/shapes", resize=64, shards=2)["train"].decoded()


def check_epoch(batches, records):
    expected, names = {record["image/filename"]: record for record in records}, []
    for batch in batches:
        assert torch.from_numpy(batch["image"]).shape == (8, 64, 64, 3)
        for at, name in enumerate(batch["image/filename"]):
            boxes = batch["image/object/bbox"][at][batch["image/object/bbox/present"][at]]
            np.testing.assert_array_equal(batch["image"][at], expected[name]["image"])
            np.testing.assert_array_equal(boxes, expected[name]["image/object/bbox"])
            names.append(name)
    assert sorted(names) == sorted(expected) and names != list(expected)


def test_this_is_the_slim_package_with_no_tensorflow():
    assert package.distribution().name == "tfshard-slim"
    assert not any(map(importlib.util.find_spec, ("tensorflow", "tfx_bsl")))


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_pytorch_loads_a_shuffled_epoch_on_two_workers(records, start):
    assert records[7]["image"].shape == (64, 64, 3)
    options = {"num_workers": 2, "collate_fn": records.collate, "multiprocessing_context": start}
    check_epoch(torch.utils.data.DataLoader(records, 8, shuffle=True, **options), records)


def test_grain_loads_a_shuffled_epoch(records):
    batches = grain.MapDataset.source(records).shuffle(seed=0).batch(8, batch_fn=records.collate)
    check_epoch(batches.to_iter_dataset(), records)


def test_the_other_commands_need_no_tensorflow(demo, cli, monkeypatch):
    monkeypatch.chdir(demo)
    Path("night.toml").write_text('source = "photos"\noutput = "nights"\n')
    for words in (
        "convert retina.csv retina-out --preset fundus",
        "convert trips.csv fitted --vocabulary driver --hash-buckets payment=9 --standardize fare --dedupe",
        "reshard fitted again --shards 3",
        "diff fitted again",
        "inspect again --code",
        "export again parquet --to parquet",
        "export out/photos tfds --to tfds",
        "nightly night.toml",
        "convert photos --resize 8 --preview",
    ):
        assert cli(*words.split()).code == 0, words
    assert tfshard.open("retina-out").preprocess("retina/10_left.jpg").shape == (512, 512, 3)
    assert tfshard.open("retina-out").preprocess("retina/10_left.jpg", image_size=32).shape == (32, 32, 3)
    assert tfshard.open("fitted").preprocess({"driver": "nobody"})["driver"] == 200
    assert tfshard.open("again")["train"].arrow().read_all().num_rows == 5000


def test_what_needs_tensorflow_says_so(demo):
    data = tfshard.open(demo / "out/trips")
    for call in (data["train"].load, data["train"].tfxio, data.serving_layer):
        with pytest.raises(tfshard.UsageError, match="needs TensorFlow"):
            call()
