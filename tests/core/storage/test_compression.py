"""Every format takes every compression, and gives the records that its plain file gives."""

import bz2
import gzip
import io
import json
import lzma
import tarfile
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

import tfshard
from tests.readback import manifest_of
from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.reading.stream import as_record_file, stream
from tfshard.core.storage import streams

TABLE = pa.table({"n": [1, 2, 3], "word": ["a", "b", "c"]})


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    def write(buffer):
        with zipfile.ZipFile(buffer, "w", method) as archive:
            for name, data in files.items():
                archive.writestr(name, data)

    return written(write)


def tarred(files):
    def write(buffer):
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name, data in files.items():
                info = tarfile.TarInfo(name)
                info.size = len(data)
                archive.addfile(info, io.BytesIO(data))

    return written(write)


def arrow(new):
    def write(buffer):
        with new(buffer, TABLE.schema) as writer:
            writer.write_table(TABLE)

    return written(write)


PACKERS = {
    "gz": lambda name, data: gzip.compress(data),
    "bz2": lambda name, data: bz2.compress(data),
    "xz": lambda name, data: lzma.compress(data),
    "zst": lambda name, data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda name, data: zipped({name: data, f"__MACOSX/._{name}": b"junk"}),
}
IMAGES = {
    f"{name}.png": written(lambda buffer, name=name: Image.new("RGB", (8, 8), name).save(buffer, "PNG"))
    for name in ("red", "blue")
}
COCO = {
    "images": [{"id": at, "file_name": name, "width": 8, "height": 8} for at, name in enumerate(IMAGES)],
    "annotations": [{"id": 1, "image_id": 0, "category_id": 1, "bbox": [1, 1, 4, 4]}],
    "categories": [{"id": 1, "name": "dot"}],
}
FILES = {
    "rows.csv": b"n,word\n1,a\n2,b\n",
    "rows.jsonl": b'{"n": 1}\n{"n": 2}\n',
    "rows.json": b'[{"n": 1}, {"n": 2}]',
    "lines.txt": b"one line\nand another\n",
    "rows.svm": b"1 1:0.5 3:2\n0 2:1\n",
    "rows.parquet": written(lambda buffer: pq.write_table(TABLE, buffer, row_group_size=2)),
    "rows.arrow": arrow(pa.ipc.new_file),
    "rows.arrows": arrow(pa.ipc.new_stream),
    "pixels.npy": written(lambda buffer: np.save(buffer, np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3))),
    "cells.parquet": written(lambda buffer: pq.write_table(pa.table({"image": [*IMAGES.values()]}), buffer)),
    "list.csv": b"image,label\nred.png,warm\nblue.png,cold\n",
    "boxes.csv": b"filename,class,xmin,ymin,xmax,ymax\nred.png,dot,1,1,5,5\n",
    "coco.json": json.dumps(COCO).encode(),
    "photos.tar": tarred({f"{name[0]}/{name}": data for name, data in IMAGES.items()}),
    "theirs.tfrecord": None,
}


def converted(source):
    output = source.parent.parent / f"out-{source.name}"
    tfshard.convert(source, output)
    shards = [shard["path"] for split in manifest_of(output)["splits"].values() for shard in split["shards"]]
    runs = [run for shard in shards for run in stream(str(output / shard))]
    return sorted(bytes(run.payload(at)) for run in runs for at in range(len(run)))


@pytest.fixture(scope="module", params=FILES)
def plain(request, tmp_path_factory):
    (folder := tmp_path_factory.mktemp("plain") / "source").mkdir()
    for name, data in IMAGES.items():
        (folder / name).write_bytes(data)
    path = folder / request.param
    if FILES[path.name] is None:
        tfshard.convert(TABLE, folder.parent / "theirs", compression="none")
        path.write_bytes(next((folder.parent / "theirs").rglob("*.tfrecord")).read_bytes())
    else:
        path.write_bytes(FILES[path.name])
    return path, converted(path)


@pytest.mark.slow
@pytest.mark.parametrize(
    "suffix", [each if each == "zip" else pytest.param(each, marks=pytest.mark.slow) for each in PACKERS]
)
def test_a_compressed_file_gives_the_records_of_the_plain_one(plain, suffix):
    path, records = plain
    packed = path.with_name(f"{path.name}.{suffix}")
    if packed.name == "photos.tar.zip":
        packed = path.with_name("photos.zip")
        packed.write_bytes(zipped({f"{name[0]}/{name}": data for name, data in IMAGES.items()}))
    else:
        packed.write_bytes(PACKERS[suffix](path.name, path.read_bytes()))
    assert converted(packed) == records != []


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_a_zip_of_several_tables_and_a_folder_of_zips_read_as_the_folder_does(tmp_path, name, monkeypatch):
    monkeypatch.setattr(streams, "_SMALL_PART", 0)
    files = {f"{part}-{name}": FILES[name] for part in "ab"}
    for each, data in files.items():
        for path in (f"plain/{each}", f"twins/{each}"):
            storage.write(f"{tmp_path}/in/{path}", data)
        for path in (f"zips/{each}.zip", f"twins/{each}.zip"):
            storage.write(f"{tmp_path}/in/{path}", zipped({each: data}))
    (tmp_path / "in/all.zip").write_bytes(zipped(files))
    records = converted(tmp_path / "in/plain")
    for source in ("all.zip", "zips", "twins"):
        assert converted(tmp_path / "in" / source) == records != []


@pytest.mark.parametrize("suffix", PACKERS)
def test_compression_is_found_by_content_and_damage_is_named(tmp_path, suffix):
    data = np.random.default_rng(0).bytes(200_000)
    (path := tmp_path / "unnamed").write_bytes(packed := PACKERS[suffix]("a", data))
    for opener in (storage.open_inflated, storage.open_seekable):
        with opener(storage.stat(str(path))) as opened:
            assert opened.seek(0, io.SEEK_END) == len(data)
            for start in (150_000, 3, 199_998):
                opened.seek(start)
                assert opened.read(5) == data[start:][:5]
    path.write_bytes(packed[:-1000])
    with pytest.raises(DataError, match="unnamed is damaged or cut short"):
        storage.read_inflated(storage.stat(str(path)))


@pytest.mark.parametrize("small", [0, 1 << 20])
@pytest.mark.parametrize("pack", [zipped, tarred, lambda files: PACKERS["zst"]("", tarred(files))])
def test_a_member_is_read_like_any_file(tmp_path, monkeypatch, pack, small):
    monkeypatch.setattr(streams, "_SMALL_PART", small)
    (path := tmp_path / "archive").write_bytes(pack({"a": b"0123456789", "b.gz": gzip.compress(b"inner")}))
    a, b = storage.members(storage.stat(str(path))).files
    assert (storage.read_listed(a, 7, 10), storage.read_inflated(b)) == (b"789", b"inner")
    path.write_bytes(path.read_bytes() + b"\0")
    with pytest.raises(DataError, match="archive changed while"):
        storage.read_listed(a)


@pytest.mark.parametrize("plain", ["theirs.tfrecord"], indirect=True)
def test_records_that_tensorflow_cannot_inflate_are_counted_and_resharded(plain, cli, tmp_path):
    (path := tmp_path / "a.tfrecord.xz").write_bytes(packed := lzma.compress(plain[0].read_bytes()))
    assert "3" in cli("count", path).out.split()
    assert cli("reshard", path, tmp_path / "out").code == 0
    assert [split["records"] for split in manifest_of(tmp_path / "out")["splits"].values()] == [3]
    with pytest.raises(UsageError, match="xz, which TensorFlow cannot read"):
        as_record_file(str(path)).tf_compression()
    path.write_bytes(packed[:-20])
    assert "the xz data is damaged or cut short" in cli("count", path).err
