import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import tfshard
from tests.foreign import encoded, flip_byte, numbered, objects, write


def test_it_counts_each_file_and_split_and_the_steps(cli, tmp_path):
    numbered(numbered(tmp_path, [30, 12], "gzip"), [5], split="test")
    result = json.loads(cli("count", tmp_path, "--batch-size", 10, "--json").out)
    assert result["records"] == 47
    assert [file["records"] for file in result["splits"]["train"]["files"]] == [30, 12]
    assert {name: split["steps_per_epoch"] for name, split in result["splits"].items()} == {
        "test": 1,
        "train": 5,
    }
    text = cli(
        "count", tmp_path, "--split", "train", "--batch-size", 10, "--hosts", 2, "--drop-remainder"
    ).out
    assert text.startswith("42  train (2 files, ") and "2 steps per epoch" in text


def test_damage_is_an_error_with_its_place_and_salvage_counts_the_rest(cli, tmp_path):
    path = write(tmp_path / "a.tfrecord", [bytes(84)] * 10)
    flip_byte(path, 450)
    failed, salvaged = cli("count", path), cli("count", path, "--salvage", "--json")
    assert (failed.code, failed.out) == (1, "")
    assert (
        "a.tfrecord, record 4, offset 400: its data has a wrong CRC" in failed.err
        and "--salvage" in failed.err
    )
    assert (salvaged.code, json.loads(salvaged.out)["records"]) == (0, 9)
    assert "record 4, offset 400" in salvaged.err


def test_an_empty_file_has_no_records_and_says_so(cli, tmp_path):
    (tmp_path / "a.tfrecord").touch()
    write(tmp_path / "b.tfrecord", [], "gzip")
    done = cli("count", tmp_path, "--json")
    assert (done.code, json.loads(done.out)["records"]) == (0, 0)
    assert "a.tfrecord is empty" in done.err and "b.tfrecord is empty" in done.err


def test_a_dataset_is_counted_from_its_manifest_unless_a_shard_has_the_wrong_size(cli, tmp_path):
    shard = tfshard.convert([{"n": n} for n in range(50)], tmp_path / "out", shards=2)["train"].files[1]
    flip_byte(shard.path, 40)
    assert json.loads(cli("count", tmp_path / "out", "--json").out)["records"] == 50
    os.truncate(shard.path, 0)
    done = cli("count", tmp_path / "out")
    assert done.code == 1 and f"{shard.name} has 0 bytes" in done.err


@pytest.mark.slow
def test_one_file_for_each_image_is_one_split_and_a_wrong_label_map_is_pointed_out(cli, tmp_path):
    record = {"image/encoded": encoded(np.zeros((4, 4, 3), np.uint8))}
    sample = write(
        tmp_path / "train_at_night.tfrecord", [record | objects([0, 0, 1, 1], [0], **{"class/text": ["car"]})]
    )
    for number in range(1500):
        shutil.copy(sample, tmp_path / f"IMG_{number}.tfrecord")
    (tmp_path / "tf_label_map.pbtxt").write_text("item {\n id: 1\n name: 'car'\n}\n")
    assert list(json.loads(cli("count", tmp_path, "--json").out)["splits"]) == ["train"]
    assert "and 1,401 more" in cli("count", tmp_path).out
    assert 'label 0 is "car" in the records (1,501 times) and not in the map' in cli("inspect", tmp_path).err
    batches = tfshard.open(tmp_path)["train"].load(500, supervised=True, shuffle=True)
    assert [target["labels"].numpy().tolist() for _, target in batches] == [[[0]] * 500] * 3 + [[[0]]]


def test_no_reading_command_imports_tensorflow_or_beam_nor_does_reading_records(tmp_path):
    write(tmp_path / "train.tfrecord", [{"image": encoded(np.zeros((4, 4, 3), np.uint8), "JPEG")}])
    program = (
        "import sys, tfshard; from tfshard.cli.main import main\n"
        "assert not any(main([name, sys.argv[1]]) for name in ('count', 'inspect', 'head', 'verify', 'index'))\n"
        "split = tfshard.open(sys.argv[1])['train']\n"
        "assert [split[0]] == list(split) == split.arrow().read_all().to_pylist()\n"
        "assert not {'tensorflow', 'apache_beam'} & set(sys.modules)\n"
    )
    subprocess.run([sys.executable, "-c", program, tmp_path], check=True, timeout=120)
