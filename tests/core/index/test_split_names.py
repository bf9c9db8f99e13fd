import pytest

from tfshard.core.index.split_names import ARRAYS, DATA_FILES, IMAGES, RECORDS, names_splits


@pytest.mark.parametrize(
    ("name", "images", "data_files", "records"),
    [
        ("Val", "val", "val", "val"),
        ("training", "train", "train", "training"),
        ("val2017", None, "val", "val2017"),
        ("trainval", None, "train", None),
        ("test_hard", None, None, "test_hard"),
        ("holdout", None, None, "holdout"),
        ("trains", None, None, None),
    ],
)
def test_each_kind_of_source_reads_a_name_as_it_always_has(name, images, data_files, records):
    assert [each.split_called(name) for each in (IMAGES, DATA_FILES, RECORDS)] == [
        images,
        data_files,
        records,
    ]


@pytest.mark.parametrize(
    ("naming", "path", "split"),
    [
        (IMAGES, "train/test.csv", "train"),
        (IMAGES, "data/extra-00000-of-00002.parquet", "extra"),
        (DATA_FILES, "train/test.csv", "test"),
        (DATA_FILES, "val/train_test.json", "val"),
        (DATA_FILES, "instances_train2017.json", "train"),
        (ARRAYS, "testX", "test"),
        (ARRAYS, "latest", None),
    ],
)
def test_a_word_of_a_path_names_its_split(naming, path, split):
    assert naming.split_in(path) == split


def test_a_column_names_splits_if_it_has_several_and_nothing_else():
    assert names_splits(["train", "Test"])
    assert not names_splits(["train", "train"])
    assert not names_splits(["train", "test", "bus"])
