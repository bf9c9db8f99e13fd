"""Every file of the public test data, against TensorFlow's own reading of it."""

import json

import pytest
import tensorflow as tf

import tfshard
from tests.foreign import COMPRESSIONS

# The records, their kind and layout, and how many features they have.
KNOWN = {
    "tfrecords/audioset": (33, "SequenceExample", None, 5),
    "tfrecords/criteo": (200, "Example", None, 40),
    "tfrecords/nucleus": (8, "other", None, 0),
    "tfrecords/roboflow_layout": (3, "Example", "Object Detection", 12),
    "tfrecords/slim_images": (25, "Example", "TF-Slim", 9),
    "tfrecords/tfds_mnist": (10_000, "Example", "TFDS", 2),
    "tfrecords/tfrecorder": (2, "Example", None, 7),
    "tfrecords/tfx_penguin": (334, "Example", None, 5),
    "tfrecords/tfx_sequence": (4500, "SequenceExample", None, 3),
    "tfrecords/tfx_taxi": (5091, "Example", None, 18),
    "voc/test.record": (40, "Example", "Object Detection", 12),
}


def length(dataset):
    return int(dataset.reduce(0, lambda count, _: count + 1))


@pytest.mark.slow
@pytest.mark.parametrize("name", KNOWN)
def test_it_counts_is_inspected_verifies_loads_and_its_code_runs(cli, shared_data, name):
    path = shared_data / name
    count, found = (json.loads(cli(command, path, "--json").out) for command in ("count", "inspect"))
    assert (count["records"], found["kind"], found["layout"], len(found["features"])) == KNOWN[name]
    assert cli("verify", path).code == cli("head", path).code == 0
    program = {"__name__": "__main__"}
    exec(cli("inspect", path, "--code").out, program)
    for split in tfshard.open(path).values():
        expected = [
            length(tf.data.TFRecordDataset(file.path, COMPRESSIONS[file.compression])) for file in split.files
        ]
        assert [file["records"] for file in count["splits"][split.name]["files"]] == expected
        assert length(program["load"](split.name)) == split.arrow().read_all().num_rows == sum(expected)
        ids = [n for batch in split.load(64, shuffle=True, with_id=True) for n in batch["record_id"].numpy()]
        assert sorted(ids) == list(range(sum(expected)))


def test_loaded_values_and_masks_are_those_that_protobuf_reads(shared_data):
    split = tfshard.open(shared_data / "tfrecords/tfx_taxi")["train"]
    (batch,) = split.load(len(split), with_mask=True).as_numpy_iterator()
    for at in range(0, len(split), 17):
        for name, feature in tf.train.Example.FromString(split.raw(at)).features.feature.items():
            kind = feature.WhichOneof("kind")
            assert [batch[name][at]] * int(batch[f"{name}/present"][at]) == (
                getattr(feature, kind).value if kind else []
            )


def test_the_raccoons_load_with_all_of_their_boxes(shared_data):
    split = tfshard.open(shared_data / "voc/test.record")["test"]
    ((images, targets),) = split.load(40, supervised=True, image_size=32, ragged=True)
    assert images.shape == (40, 32, 32, 3)
    assert targets["labels"].flat_values.numpy().tolist() == [0] * 44
