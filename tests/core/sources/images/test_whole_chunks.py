"""The quick way through small JPEGs and arrays, against the way that every other image takes."""

import io
import os

import numpy as np
import pytest
from PIL import Image

import tfshard
from tests.core.media.image.test_jpeg_walk import some_jpeg
from tests.pictures import encoded, noise, save
from tests.readback import manifest_of, payloads_of, rejects_of
from tfshard.core.base.errors import DataError
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe
from tfshard.core.media.image import jpeg
from tfshard.core.media.image._jpeg_walk import plain_sizes
from tfshard.core.sources.images import findings
from tfshard.core.sources.images.whole_chunks import WholeChunkReader

SOUND = encoded(noise(), "JPEG")


def turned():
    exif, saved = Image.Exif(), io.BytesIO()
    exif[0x0112] = 6
    Image.fromarray(noise()).save(saved, "JPEG", exif=exif)
    return saved.getvalue()


def quickly(folder, files, **options):
    """The refs of these files, and a reader for them."""
    save(folder, files)
    source = open_source(Recipe.of({"source": str(folder), **options}))
    return list(source.refs()), WholeChunkReader(source.reader)


def assert_same_either_way(source, count, tmp_path, monkeypatch, **options):
    with monkeypatch.context() as patch:
        patch.setattr(findings.ImageReader, "__call__", None)
        tfshard.convert(source, tmp_path / "quick", folds=2, **options)
    monkeypatch.setattr(findings, "can_read_whole_chunks", lambda *_: False)
    tfshard.convert(source, tmp_path / "usual", folds=2, **options)
    quick, usual = (manifest_of(tmp_path / name) for name in ("quick", "usual"))
    assert payloads_of(tmp_path / "quick") == payloads_of(tmp_path / "usual")
    assert (quick, quick["records"], rejects_of(tmp_path / "quick")) == (usual, count, [])


@pytest.mark.parametrize(
    ("listed", "resize"), [(False, None), (True, None), (False, "stretch"), (False, "fit"), (True, "pad")]
)
def test_the_records_and_the_manifest_are_the_same_either_way(listed, resize, tmp_path, monkeypatch):
    files = {f"{'ab'[seed % 2]}/{seed}.jpg": SOUND if listed else some_jpeg(seed) for seed in range(80)}
    save(source := tmp_path / "in", files)
    if listed:
        rows = (f"{name},{at % 3},{at / 4 if at % 5 else ''}\n" for at, name in enumerate(files))
        (source := source / "list.csv").write_text("image,label,weight\n" + "".join(rows))
    steps = [tfshard.Resize((71, 211), resize)] if resize else []
    assert_same_either_way(source, 80, tmp_path, monkeypatch, steps=steps)


@pytest.mark.parametrize(
    ("shape", "dtype", "order"),
    [((8, 9, 3), "u1", "C"), ((8, 9), ">u2", "C"), ((3, 8, 9), "f4", "C"), ((8, 9, 1), "?", "F")],
)
def test_arrays_give_the_same_either_way(shape, dtype, order, tmp_path, monkeypatch):
    images = np.random.default_rng(0).integers(3, size=(80, *shape)).astype(dtype, order)
    labels = {"y_train": np.arange(50) % 3, "y_test": np.arange(30) % 3} if dtype != "f4" else {}
    np.savez(tmp_path / "in.npz", x_train=images[:50].copy(order), x_test=images[50:].copy(order), **labels)
    assert_same_either_way(tmp_path / "in.npz", 80, tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("odd", "options"),
    [
        (turned(), {}),
        (SOUND[:-40], {}),
        (b"", {}),
        (encoded(noise()), {}),
        (encoded(noise(channels=1), "JPEG"), {"channels": 3}),
        (encoded(noise(height=99), "JPEG"), {"max_pixels": 1000}),
    ],
    ids=["turned", "cut", "empty", "png", "grey", "large"],
)
@pytest.mark.parametrize("resize", [None, tfshard.Resize(8)])
def test_one_odd_file_sends_its_chunk_the_usual_way(odd, options, resize, tmp_path):
    refs, reader = quickly(tmp_path, {"1.jpg": SOUND, "2.jpg": odd, "3.jpg": SOUND}, **options)
    reader = WholeChunkReader(reader.usual, resize)
    assert [isinstance(batch.data, list) for batch in reader(refs)] == [True]
    assert [isinstance(batch.data, list) for batch in reader(refs[::2])] == [False]


@pytest.mark.parametrize("change", [lambda path: os.utime(path, ns=(1, 1)), os.unlink])
def test_a_file_that_changes_after_it_was_listed_stops_the_job(change, tmp_path):
    refs, reader = quickly(tmp_path, {"1.jpg": SOUND})
    change(tmp_path / "1.jpg")
    with pytest.raises(DataError, match=r"1\.jpg"):
        list(reader(refs))


def test_a_file_is_plain_only_if_its_header_says_the_same():
    random, plain = np.random.default_rng(0), 0
    for seed in range(600):
        data, sizes = bytearray(some_jpeg(seed)), np.empty((1, 3), np.int64)
        data[random.integers(min(len(data), 200))] = random.integers(256)
        if plain_sizes(np.frombuffer(data, np.uint8), np.array([0, len(data)]), sizes):
            header, plain = jpeg.read_header(bytes(data)), plain + 1
            assert (header.portable, header.orientation, header.repairs) == (True, 1, ())
            assert sizes.tolist() == [[header.size.height, header.size.width, header.channels]]
    assert 100 < plain < 600
