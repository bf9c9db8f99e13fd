import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.pictures import decoded, encoded, noise, run
from tfshard import DataError
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.sources.images import cells

IMAGES = [encoded(noise(seed), "JPEG") for seed in range(23)]
CELL = pa.struct([("bytes", pa.binary()), ("path", pa.string())])


def hugging_face(path, images, labels, named=True):
    column = pa.array(
        [{"bytes": d, "path": f"{at}.jpg" if named else None} for at, d in enumerate(images)], CELL
    )
    features = {"image": {"_type": "Image"}, "label": {"names": ["zebra", "ant"], "_type": "ClassLabel"}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    path.parent.mkdir(exist_ok=True)
    pq.write_table(pa.table({"image": column, "label": labels}, metadata=metadata), path, row_group_size=7)
    return path


def test_hugging_faces_layout_keeps_its_splits_bytes_and_class_numbers(tmp_path):
    hugging_face(tmp_path / "data/train-00000-of-00001.parquet", IMAGES[:20], [0, 1] * 10)
    hugging_face(tmp_path / "data/test-00000-of-00001.parquet", IMAGES[20:], [-1] * 3, named=False)
    (tmp_path / "README.md").write_text("# A dataset")
    result = run(tmp_path)
    assert result.info.classes.id_of == {"zebra": 0, "ant": 1}
    assert result.by("image/class/label", "image/encoded") == dict(
        zip(IMAGES, [0, 1] * 10 + [None] * 3, strict=True)
    )
    assert result.by("@split", "image/encoded") == dict(
        zip(IMAGES, ["train"] * 20 + ["test"] * 3, strict=True)
    )
    assert result.by("image/filename", "image/encoded")[IMAGES[5]] == "5.jpg"
    assert result.info.shuffle_records


@pytest.mark.parametrize("batch_bytes", [1, 4000, 1 << 20])
def test_cells_are_read_rightly_in_any_order(tmp_path, monkeypatch, batch_bytes):
    monkeypatch.setattr(cells, "_BATCH_BYTES", batch_bytes)
    source = open_source(Recipe.of({"source": hugging_face(tmp_path / "a.parquet", IMAGES, [0] * 23)}))
    parts = [ref.detail.files[0] for ref in source.refs()]
    for at in np.random.default_rng(0).integers(23, size=80):
        assert parts[at].read() == IMAGES[at]


def test_plain_binary_columns_are_images_and_masks(tmp_path):
    mask = noise(channels=1)
    table = pa.table(
        {"jpg": [IMAGES[0], None, b"junk"], "annotation": [encoded(mask)] * 3, "blob": [b"\0\1"] * 3}
    )
    pq.write_table(table, tmp_path / "a.parquet")
    result = run(tmp_path / "a.parquet")
    assert (result.only["image/encoded"], result.only["blob"]) == (IMAGES[0], b"\0\1")
    assert np.array_equal(decoded(result.only["image/segmentation/class/encoded"]), mask)
    assert [(r["row"], r["reason"]) for r in result.rejects] == [(2, "no image"), (3, "not an image")]


def test_cells_that_hold_only_a_path_are_looked_up(tmp_path):
    (tmp_path / "0.jpg").write_bytes(IMAGES[0])
    assert run(hugging_face(tmp_path / "a.parquet", [None], [1])).only["image/encoded"] == IMAGES[0]


def test_images_with_no_name_keep_their_split_when_rows_move(tmp_path):
    def splits(images):
        source = hugging_face(tmp_path / "a.parquet", images, [0] * 23, named=False)
        return run(source, folds=2).by("@split", "image/encoded")

    assert splits(IMAGES) == splits(IMAGES[::-1])
    assert set(splits(IMAGES).values()) == {"fold0", "fold1"}


def test_a_damaged_file_stops_the_job_by_name(tmp_path):
    path = hugging_face(tmp_path / "a.parquet", IMAGES, [0] * 23)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(DataError, match=r"a\.parquet"):
        run(path)
