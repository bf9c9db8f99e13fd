"""Serialized tensors, TensorFlow Datasets' features, Spark's folders and images that are no use."""

import json

import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tests import foreign
from tests.pictures import noise
from tests.readback import records_of


def parsed_by_the_printed_code(cli, path):
    program = {"__name__": "parser"}
    exec(cli("inspect", path, "--code").out, program)
    return next(iter(program["load"]()))


@pytest.mark.parametrize("dtype", ["float32", "float64", "uint8", "int64", "bool", "float16"])
@pytest.mark.parametrize("shape", [(), (4, 5)])
def test_a_serialized_tensor_loads_in_its_type_and_shape(cli, tmp_path, dtype, shape):
    arrays = [np.full(shape, at % 2 + at / 4).astype(dtype) for at in range(4)]
    records = [{"x": tf.io.serialize_tensor(each).numpy(), "label": 1} for each in arrays]
    foreign.write(tmp_path / "a.tfrecord", records)
    split = tfshard.open(tmp_path)["train"]
    loaded = next(iter(split.load(4)))["x"].numpy()
    assert (loaded.dtype, loaded.tolist()) == (dtype, np.array(arrays).tolist())
    assert next(iter(split.load(4, supervised=True)))[0].shape == (4, *shape)
    assert np.array_equal(split[3]["x"], arrays[3])
    assert np.array_equal(parsed_by_the_printed_code(cli, tmp_path)["x"], arrays[0])


def test_what_tfds_writes_loads_as_tfds_loads_it(cli, tmp_path):
    import tensorflow_datasets as tfds

    kinds = tfds.features
    features = kinds.FeaturesDict(
        {
            "grid": kinds.Tensor(shape=(3, 2), dtype=np.float32),
            "exact": kinds.Tensor(shape=(2,), dtype=np.float64, encoding="bytes"),
            "packed": kinds.Tensor(shape=(None, 2), dtype=np.int16, encoding="zlib"),
            "any": kinds.Tensor(shape=(None, None), dtype=np.int32, encoding="bytes"),
            "frames": kinds.Sequence(kinds.Image(shape=(24, 32, 3))),
            "flag": np.bool_,
        }
    )
    record = {
        "grid": np.arange(6, dtype=np.float32).reshape(3, 2),
        "exact": np.array([0.1, 0.3]),
        "packed": np.arange(8, dtype=np.int16).reshape(4, 2),
        "any": np.arange(6, dtype=np.int32).reshape(2, 3),
        "frames": np.array([noise(0), noise(1)]),
        "flag": np.True_,
    }
    payload = features.serialize_example(record)
    foreign.write(tmp_path / "in/toy-train.tfrecord-00000-of-00001", [payload])
    features.save_config(tmp_path / "in")
    copy = tfshard.reshard(tmp_path / "in", tmp_path / "copy")
    for loaded in (
        next(iter(tfshard.open(tmp_path / "in")["train"].load())),
        next(iter(copy["train"].load())),
        parsed_by_the_printed_code(cli, tmp_path / "in"),
    ):
        for name, theirs in features.deserialize_example(payload).items():
            ours = loaded[name if name in loaded else f"{name}/value"]
            assert (ours.dtype, ours.numpy().tolist()) == (theirs.dtype, theirs.numpy().tolist()), name


def test_real_episodes_have_the_shapes_that_their_features_state(shared_data):
    episode = next(iter(tfshard.open(shared_data / "tfrecords/tfds_episodes")["train"].load()))
    steps = len(episode["steps/reward"])
    assert episode["steps/action"].shape == (steps, 7)
    assert episode["steps/observation/image_0"].shape == (steps, 64, 64, 3)


def test_the_value_of_a_partition_folder_is_a_feature(cli, tmp_path):
    for label, code in (0, "007"), (1, "12"):
        foreign.write(tmp_path / f"in/label={label}/code={code}/part-00000.tfrecord", [{"x": 0.5 + label}])
    expected = [{"code": [b"007"], "label": [0], "x": [0.5]}, {"code": [b"12"], "label": [1], "x": [1.5]}]
    assert tfshard.reshard(tmp_path / "in", tmp_path / "out")["train"].class_counts == {"0": 1, "1": 1}
    assert records_of(tmp_path / "out") == expected
    for _ in range(2):
        split = tfshard.open(tmp_path / "in")["train"]
        assert next(iter(split.load(2, supervised=True)))[1].numpy().tolist() == [0, 1]
        assert split[1]["code"] == "12"
        assert cli("index", tmp_path / "in").code == 0
    assert parsed_by_the_printed_code(cli, tmp_path / "in")["code"] == b"007"


def test_empty_and_undecodable_images_are_counted_and_never_black_in_silence(cli, capfd, tmp_path):
    sound = foreign.encoded(noise(), "JPEG")
    foreign.write(tmp_path / "a.tfrecord", [{"image/encoded": each} for each in (sound, b"", sound[:700])])
    facts = json.loads(cli("inspect", tmp_path, "--json").out)["features"]["image/encoded"]
    assert (facts["empty"], facts["undecodable"]) == (1, 1)
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(tfshard.open(tmp_path)["train"].load(image_size=8))
    assert "an empty image/encoded is loaded as black" in capfd.readouterr().err
