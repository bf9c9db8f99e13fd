import numpy as np
import pytest
import tensorflow as tf

import tfshard
from tests.foreign import encoded, example, write
from tfshard.core.reading import description

ROWS = [
    {"id": 0, "fare": 1.5, "town": "Zürich", "stops": [1, 2, 3], "a b/ü": [1.0, 2.0], "label": 1},
    {"id": 1, "fare": None, "stops": [], "label": 0},
    {"id": 2, "fare": np.zeros(0), "town": "", "stops": [4], "a b/ü": [3.0, 4.0]},
]


def split_of(folder, records):
    return tfshard.open(write(folder / "train.tfrecord", records))["train"]


def first(dataset):
    return tf.nest.map_structure(
        lambda value: value.to_list() if isinstance(value, tf.RaggedTensor) else np.asarray(value).tolist(),
        next(iter(dataset)),
    )


def unchanged(record):
    return record


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    return split_of(tmp_path_factory.mktemp("rows"), ROWS)


@pytest.fixture(params=[None, unchanged], ids=["by batch", "by record"])
def augment(request):
    return request.param


def test_missing_values_get_a_default_and_a_mask(rows, augment):
    batch = first(rows.load(3, with_mask=True, defaults={"fare": -1, "stops": 9}, augment=augment))
    assert batch == {
        "id": [0, 1, 2],
        "id/present": [True] * 3,
        "fare": [1.5, -1, -1],
        "fare/present": [True, False, False],
        "town": ["Zürich".encode(), b"", b""],
        "town/present": [True, False, True],
        "stops": [[1, 2, 3], [9, 9, 9], [4, 9, 9]],
        "stops/present": [[True] * 3, [False] * 3, [True, False, False]],
        "a b/ü": [[1, 2], [0, 0], [3, 4]],
        "a b/ü/present": [True, False, True],
        "label": [1, 0, -1],
        "label/present": [True, True, False],
    }


def test_lists_are_ragged_on_request(rows, augment):
    assert first(rows.load(3, columns=["stops"], ragged=True, augment=augment)) == {
        "stops": [[1, 2, 3], [], [4]]
    }


@pytest.mark.parametrize("columns", [["id"], ["id", "stops"]])
def test_with_no_batch_size_records_come_singly(rows, columns):
    dataset = rows.load(columns=columns)
    assert len(dataset) == len(list(dataset)) == 3
    assert first(dataset) == {name: ROWS[0][name] for name in columns}


def test_a_supervised_table_has_numbers_only(rows, caplog):
    inputs, label = first(rows.load(3, supervised=True, one_hot=True))
    assert sorted(inputs) == ["a b/ü", "fare", "id", "stops"]
    assert label == [[0, 1], [1, 0], [0, 0]]
    assert "leaves out the text columns town" in caplog.text
    assert first(rows.load(3, supervised=True, columns="id", label="fare")) == ([0, 1, 2], [1.5, 0, 0])
    assert first(rows.load(3, supervised=True, columns="fare", label=False, with_id="id")) == (
        [1.5, 0, 0],
        [0, 1, 2],
    )


def test_text_labels_are_numbered_and_several_labels_make_one_vector(tmp_path):
    named = split_of(tmp_path / "a", [{"x": 1.0, "label": name} for name in ("dog", "cat", "eel", "dog")])
    assert named.classes == ["cat", "dog", "eel"]
    assert first(named.load(4, supervised=True))[1] == [1, 0, 2, 1]
    several = split_of(tmp_path / "b", [{"x": 1.0, "labels": labels} for labels in ([5, 9], [], [7])])
    assert first(several.load(3, supervised=True))[1] == [[1, 0, 1], [0, 0, 0], [0, 1, 0]]


def test_a_label_that_is_stored_one_hot_comes_as_it_is(tmp_path):
    labels = [[0, 0, 1], [1, 0, 0]]
    assert (
        first(split_of(tmp_path, [{"x": 1.0, "label": row} for row in labels]).load(2, supervised=True))[1]
        == labels
    )


def test_feature_lists_keep_their_steps(tmp_path, augment):
    lists = [{"x": [[1.0, 2.0], [3.0, 4.0]], "words": [["a"], ["b", "c"]]}, {"x": [[5.0, 6.0]], "words": []}]
    split = split_of(tmp_path, [example({"x": n}, steps) for n, steps in enumerate(lists)])
    assert first(split.load(2, ragged=True, augment=augment)) == {
        "x": [0, 1],
        "feature_lists/x": [[[1, 2], [3, 4]], [[5, 6]]],
        "words": [[[b"a"], [b"b", b"c"]], []],
    }
    padded = first(split.load(2, with_mask=True, augment=augment))
    assert padded["feature_lists/x"] == [[[1, 2], [3, 4]], [[5, 6], [0, 0]]]
    assert padded["words/present"] == [[[True, False], [True, True]], [[False, False], [False, False]]]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32"])
@pytest.mark.parametrize("heights", [(4, 4), (4, 2)])
def test_raw_pixels_come_back_in_their_shape(tmp_path, dtype, heights):
    images = [np.arange(height * 15, dtype=dtype).reshape(height, 5, 3) for height in heights]
    split = split_of(
        tmp_path, [{"image_raw": i.tobytes(), "height": len(i), "width": 5, "depth": 3} for i in images]
    )
    for at, record in enumerate(split.load(columns="image_raw").as_numpy_iterator()):
        for found in (record["image_raw"], split[at]["image_raw"]):
            np.testing.assert_array_equal(found, images[at], strict=True)


def test_an_array_that_is_stored_beside_its_shape_gets_it_back(tmp_path):
    arrays = [np.arange(6.0).reshape(2, 3), np.arange(3.0).reshape(1, 3)]
    split = split_of(tmp_path, [{"x": array.ravel(), "x/shape": array.shape} for array in arrays])
    assert first(split.load(2, columns="x")) == {"x": [[[0, 1, 2], [3, 4, 5]], [[0, 1, 2], [0, 0, 0]]]}


def test_sixteen_bit_images_are_kept_or_scaled_but_never_clamped(tmp_path):
    pixels = np.array([[0, 257], [25700, 65535]], np.uint16)
    split = split_of(tmp_path, [{"image": encoded(pixels), "label": 0}])
    assert first(split.load(image_size=2))["image"] == pixels[..., None].tolist()
    np.testing.assert_allclose(np.ravel(first(split.load(supervised=True))[0]), [0, 1, 100, 255], rtol=1e-6)


def test_grey_colour_and_missing_images_load_together(tmp_path):
    grey, colour = np.full((4, 6), 80, np.uint8), np.full((3, 3, 3), (1, 2, 3), np.uint8)
    images = [encoded(grey, "JPEG"), encoded(colour), encoded(colour, "BMP"), b""]
    split = split_of(tmp_path, [{"image/encoded": data} for data in images])
    for augment in (None, tfshard.Augment(crop=0.5)):
        batch = first(split.load(4, image_size=1, with_mask=True, augment=augment))
        assert np.reshape(batch["image"], (4, 3)).tolist() == [[80] * 3, [1, 2, 3], [1, 2, 3], [0] * 3]
        assert batch["image/present"] == [True, True, True, False]
    assert first(split.load(4, decode=False).map(lambda r: tf.strings.length(r["image/encoded"]))) == list(
        map(len, images)
    )
    with pytest.raises(tfshard.UsageError, match=r"differ in size.*Give image_size"):
        split.load(4, supervised=True, label=False)


def test_what_a_sample_missed_is_filled_or_an_error_and_never_cut(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(description.surveyed, "__defaults__", (1000, None))
    records = [{"x": 1, "pad": bytes(30_000)}] * 20
    assert first(split_of(tmp_path / "a", [*records, {}]).load(21, columns="x"))["x"] == [1] * 20 + [0]
    assert "came from a sample: run tfshard index" in caplog.text
    with pytest.raises(tf.errors.InvalidArgumentError, match="x varies in length"):
        list(split_of(tmp_path / "b", [*records, {"x": [1, 2]}]).load(21))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shufle": True}, "no option 'shufle'. Did you mean shuffle"),
        ({"columns": ["far"]}, "no feature 'far'. Did you mean fare"),
        ({"batch_size": 0}, "batch_size must be a whole number of at least 1"),
        ({"repeat": True, "epochs": 2}, "Give one of them"),
        ({"shard": (2, 2)}, "no host 2 among 2"),
        ({"image_size": 8}, "none is being loaded"),
        ({"augment": True}, "changes images, and none is being loaded"),
        ({"one_hot": True}, "supervised=True"),
        ({"defaults": {"id": "x"}}, "does not fit id"),
        ({"supervised": True, "max_boxes": 3}, "records with boxes"),
    ],
)
def test_an_option_that_cannot_work_is_refused_by_name(rows, options, message):
    with pytest.raises(tfshard.UsageError, match=message):
        rows.load(**options)


def test_float64_columns_come_back_exactly(tmp_path, augment):
    rows = [{"one": 0.1, "many": [0.1, 1e300]}, {"one": None, "many": [0.3]}]
    split = tfshard.convert(rows, tmp_path / "out", type={"one": "float64", "many": "float64"})["train"]
    assert (split[0]["one"], split[0]["many"].tolist(), split[1]["one"]) == (0.1, [0.1, 1e300], None)
    assert first(split.load(2, with_mask=True, defaults={"one": -0.7, "many": 0.1}, augment=augment)) == {
        "one": [0.1, -0.7],
        "one/present": [True, False],
        "many": [[0.1, 1e300], [0.3, 0.1]],
        "many/present": [[True, True], [True, False]],
    }


def test_a_mask_never_replaces_a_feature_of_its_name(tmp_path):
    split = split_of(tmp_path, [{"x": 1, "x/present": 7}])
    assert first(split.load()) == {"x": 1, "x/present": 7}
    with pytest.raises(tfshard.UsageError, match="would replace the feature x/present"):
        split.load(with_mask=True)
