"""One small source of every kind. A change to what these functions write invalidates the recorded results.

Each takes an empty folder and a list of samples, and returns the source to give tfshard. Images, zip files and
TFRecords are put together by hand, so that their bytes depend on no library's version.
"""

import io
import json
import os
import struct
import tarfile
import zipfile
import zlib
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import tfshard

CLASSES = ("cat", "dog", "emu", "ant")
SIDE = 16


@dataclass(frozen=True)
class Sample:
    number: int
    class_id: int
    revision: int = 0

    @property
    def label(self):
        return CLASSES[self.class_id]

    @property
    def patient(self):
        """Shared by three samples, whose labels mostly differ."""
        return self.number // 3 + 10

    @property
    def stem(self):
        return f"{self.patient}_{'Bé'[self.number % 2]}{self.number}"

    @property
    def name(self):
        return self.stem + (".jpg" if self.number % 4 == 1 else ".png")

    @property
    def pixels(self):
        row = (np.arange(SIDE) * (1 + self.revision) + self.number).astype(np.uint8)
        return np.tile(row, (SIDE, 1))

    @property
    def image(self):
        return png(self.pixels) if self.name.endswith(".png") else jpeg(f"{self.number}.{self.revision}")

    @property
    def objects(self):
        """None, one or two of (class id, left, top, right, bottom)."""
        left = self.number % 5
        both = [(self.class_id, left, 2, left + 8, 10), (self.number % 3, 4, 6, 12, 14)]
        return [] if self.number % 11 == 7 else both[: 1 + (self.number % 4 == 2)]

    @property
    def split(self):
        return ("train", "train", "val", "train", "test", "train", "train")[self.number % 7]


def samples(count):
    """The classes are of unequal size, and do not first appear in name order."""
    return [Sample(number, (1, 0, 0, 2, 0, 1, 0, 1, 2, 0)[number % 10]) for number in range(count)]


def png(pixels):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    stored = b"\x78\x01\x01" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows
    bodies = (
        b"IHDR" + struct.pack(">II5B", SIDE, SIDE, 8, 0, 0, 0, 0),
        b"IDAT" + stored + struct.pack(">I", zlib.adler32(rows)),
        b"IEND",
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, bodies))


def jpeg(comment):
    """Four flat grey blocks. Only the comment tells two of these files apart."""
    one_code = b"\1" + bytes(16)
    segments = (
        (0xFE, comment.encode()),
        (0xDB, b"\0" + b"\1" * 64),
        (0xC0, struct.pack(">BHH4B", 8, SIDE, SIDE, 1, 1, 0x11, 0)),
        (0xC4, b"\x00" + one_code + b"\x10" + one_code),
        (0xDA, bytes([1, 1, 0, 0, 63, 0])),
    )
    headers = b"".join(struct.pack(">BBH", 0xFF, mark, len(body) + 2) + body for mark, body in segments)
    return b"\xff\xd8" + headers + b"\0\xff\xd9"


def write(path, content):
    """The file's time follows from its content, so only an edited file looks changed to a nightly run."""
    data = content.encode() if isinstance(content, str) else content
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    time = 1_700_000_000 + zlib.crc32(data) % 1_000_000
    os.utime(path, (time, time))
    return path


def write_images(folder, samples):
    for sample in samples:
        write(folder / sample.name, sample.image)


def delimited(rows, delimiter=","):
    lines = [rows[0].keys(), *(row.values() for row in rows)]
    return "".join(
        delimiter.join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines
    )


def json_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def parts(samples):
    """The samples four to a file, by the file's name."""
    found = {}
    for sample in samples:
        found.setdefault(f"part-{sample.number // 4:02}", []).append(sample)
    return found.items()


# Images


def class_folders(folder, samples):
    for sample in samples:
        below = "more/" if sample.number % 8 == 6 else ""
        write(folder / sample.label / below / sample.name, sample.image)
    write(folder / "emu" / samples[-4].name, samples[-4].image)
    write(folder / "cat/broken.png", b"no picture")
    write(folder / "cat/.hidden.png", samples[0].image)
    return folder


def split_folders(folder, samples):
    for sample in samples:
        write(folder / sample.split / sample.label / sample.name, sample.image)
    return folder


def flat_folder(folder, samples):
    write_images(folder, samples)
    return folder


def named_splits(folder, samples):
    return {
        "train": class_folders(folder / "a", samples[:30]),
        "holdout": class_folders(folder / "b", samples[30:]),
    }


def masks(folder, samples):
    write_images(folder / "images", samples)
    for sample in samples:
        write(folder / "masks" / f"{sample.stem}.png", png(sample.pixels % (2 + sample.class_id)))
    return folder


def zip_file(folder, samples):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w") as archive:
        for sample in samples:
            member = zipfile.ZipInfo(f"{sample.label}/{sample.name}", (2023, 11, 14, 0, 0, 0))
            archive.writestr(member, sample.image)
    return write(folder / "photos.zip", data.getvalue())


def tar_file(folder, samples):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz") as archive:
        for sample in reversed(samples):
            member = tarfile.TarInfo(f"photos/{sample.label}/{sample.name}")
            member.size, member.mtime = len(sample.image), 1_700_000_000
            archive.addfile(member, io.BytesIO(sample.image))
    return write(folder / "photos.tar.gz", data.getvalue())


def csv_list(folder, samples):
    """Ids without extensions, and a repeated row."""
    write_images(folder / "images", samples)
    rows = [
        {
            "id": s.stem,
            "label": s.label,
            "patient": f"{s.patient:04}",
            "age": 20 + s.number,
            "dose": s.patient / 10,
        }
        for s in samples
    ]
    return write(folder / "list.csv", delimited([*rows, rows[-5]]))


def csv_list_with_gap(folder, samples):
    """One more row, whose image is missing.

    No stored root can have it: the first release put the folder's absolute path into such a row's fingerprint.
    """
    path = csv_list(folder, samples)
    return write(path, path.read_bytes() + b"99_gone,dog,0024,62,2.4\n")


def jsonl_list(folder, samples):
    write_images(folder / "images", samples)
    rows = [
        {"file": f"images/{s.name}", "label": s.class_id * 5, "patient": s.patient, "part": s.split}
        for s in samples
    ]
    return write(folder / "list.jsonl", json_lines(rows))


def hugging_face(folder, samples):
    """Every fifth image has no name, and the class names are not in name order."""
    rows = [
        {
            "image": {"bytes": s.image, "path": s.name if s.number % 5 else None},
            "label": s.class_id,
            "patient": s.patient,
        }
        for s in samples
    ]
    features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": ["owl", "cat", "emu"]}}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.Table.from_pylist(rows, metadata=metadata), folder / "data.parquet", row_group_size=20)
    return folder / "data.parquet"


def arrays(folder, samples):
    return np.stack([s.pixels for s in samples]), np.array([s.class_id for s in samples])


def npz(folder, samples):
    x, y = arrays(folder, samples)
    np.savez(folder / "arrays.npz", x_train=x[8:], y_train=y[8:], x_test=x[:8], y_test=y[:8])
    return folder / "arrays.npz"


def image_dicts(folder, samples):
    write_images(folder, samples)
    return [{"image": str(folder / s.name), "label": s.label, "patient": s.patient} for s in samples]


def image_generator(folder, samples):
    return ({"image": s.image, "label": s.label, "patient": s.patient} for s in samples)


# Annotations


def coco(folder, samples):
    write_images(folder / "images", samples)
    objects = [
        {
            "image_id": s.number + 500,
            "category_id": 2 * class_id + 1,
            "bbox": [left, top, right - left, bottom - top],
            "area": 64,
            "iscrowd": int(s.number == 8),
        }
        for s in reversed(samples)
        for class_id, left, top, right, bottom in s.objects
    ]
    document = {
        "images": [
            {"id": s.number + 500, "file_name": s.name, "width": SIDE, "height": SIDE} for s in samples
        ],
        "annotations": [{"id": number, **found} for number, found in enumerate(objects, 1)],
        "categories": [
            {"id": 2 * at + 1, "name": CLASSES[at]} for at in sorted({s.class_id for s in samples})
        ],
    }
    return write(folder / "annotations.json", json.dumps(document))


def coco_splits(folder, samples):
    for name, part in ("train2017", samples[10:]), ("val2017", samples[:10]):
        written = coco(folder, part)
        (folder / "images").rename(folder / name)
        write(folder / f"annotations/instances_{name}.json", written.read_bytes())
        written.unlink()
    return folder


def voc(folder, samples):
    write_images(folder / "JPEGImages", samples)
    for s in samples:
        objects = "".join(
            f"<object><name>{CLASSES[class_id]}</name><difficult>{s.number % 2}</difficult><bndbox>"
            f"<xmin>{left}</xmin><ymin>{top}</ymin><xmax>{right}</xmax><ymax>{bottom}</ymax></bndbox></object>"
            for class_id, left, top, right, bottom in s.objects
        )
        size = f"<size><width>{SIDE}</width><height>{SIDE}</height></size>"
        text = f"<annotation><filename>{s.name}</filename>{size}{objects}</annotation>"
        write(folder / f"Annotations/{s.stem}.xml", text)
    for split in "train", "val", "test":
        write(
            folder / f"ImageSets/Main/{split}.txt",
            "".join(f"{s.stem}\n" for s in samples if s.split == split),
        )
    return folder


def yolo(folder, samples):
    for s in samples:
        write(folder / "images" / s.split / s.name, s.image)
        lines = [
            f"{at} {(left + 4) / SIDE} {(top + 4) / SIDE} 0.5 0.5\n" for at, left, top, _, _ in s.objects
        ]
        if lines:
            write(folder / "labels" / s.split / f"{s.stem}.txt", "".join(lines))
    text = f"train: images/train\nval: images/val\ntest: images/test\nnames: {list(CLASSES)}\n"
    return write(folder / "data.yaml", text)


def box_csv(folder, samples):
    """One box in each row, and the rows of an image are not neighbours."""
    write_images(folder / "images", samples)
    columns = "filename", "width", "height", "patient", "class", "xmin", "ymin", "xmax", "ymax"
    first, later = [], []
    for s in samples:
        boxes = [(CLASSES[class_id], *box) for class_id, *box in s.objects] or [(None,) * 5]
        rows = [dict(zip(columns, (s.name, SIDE, SIDE, s.patient, *box), strict=True)) for box in boxes]
        first += rows[:1]
        later += rows[1:]
    return write(folder / "boxes.csv", delimited(first + later))


def box_dicts(folder, samples):
    write_images(folder, samples)
    return [
        {
            "image_path": s.name,
            "class_ids": [class_id for class_id, *_ in s.objects],
            "gt_boxes": [box for _, *box in s.objects],
            "patient": s.patient,
        }
        for s in samples
    ]


# Tables and text


def rows_of(samples):
    """The last row comes twice, and once more under another label."""
    rows = [
        {
            "trip": s.number,
            "driver": f"d{s.patient}",
            "zone": s.patient,
            "fare": None if s.number % 9 == 4 else s.number * 1.1 + s.revision,
            "paid": s.number % 2 == 0,
            "kind": s.label,
        }
        for s in samples
    ]
    return [*rows, rows[-1], rows[-1] | {"kind": "emu"}]


def csv(folder, samples):
    return write(folder / "rows.csv", delimited(rows_of(samples)))


def csv_folder(folder, samples):
    for name, part in parts(samples):
        write(folder / f"{name}.csv", delimited(rows_of(part)))
    return folder


def tsv(folder, samples):
    return write(folder / "rows.tsv", delimited(rows_of(samples), "\t"))


def jsonl(folder, samples):
    """`release` holds both 1.1 and 1.10, which are one number but two texts."""
    lines = [
        f'{{"release": 1.{at // 2}{"0" * (at % 2)}, "tags": {list(range(at % 3))}, {json.dumps(row)[1:]}\n'
        for at, row in enumerate(rows_of(samples))
    ]
    return write(folder / "rows.jsonl", "".join(lines))


def json_array(folder, samples):
    rows = [row | {"car": {"seats": row["trip"] % 4}} for row in rows_of(samples)]
    return write(folder / "rows.json", json.dumps(rows, indent=1))


def parquet(folder, samples):
    pq.write_table(pa.Table.from_pylist(rows_of(samples)), folder / "rows.parquet", row_group_size=20)
    return folder / "rows.parquet"


def arrow(folder, samples):
    table = pa.Table.from_pylist(rows_of(samples))
    with pa.ipc.new_file(str(folder / "rows.arrow"), table.schema) as writer:
        writer.write_table(table, max_chunksize=20)
    return folder / "rows.arrow"


def text(folder, samples):
    return write(
        folder / "lines.txt", "".join(f"A {s.label} named {s.stem}\n" for s in samples) + "\nThe end\n"
    )


def libsvm(folder, samples):
    lines = [f"{s.class_id} qid:{s.patient} 1:{s.number / 4} {s.number % 5 + 2}:1\n" for s in samples]
    return write(folder / "rows.libsvm", "".join(lines))


def data_frame(folder, samples):
    import pandas

    return pandas.DataFrame(rows_of(samples))


def row_generator(folder, samples):
    return (row for row in rows_of(samples))


# TFRecords


def field(number, data):
    size = bytes([len(data)]) if len(data) < 128 else bytes([len(data) & 127 | 128, len(data) >> 7])
    return bytes([number << 3 | 2]) + size + data


def example(values):
    """A tf.train.Example of texts, and of integers below 128."""
    entries = b""
    for name, value in values.items():
        kind, data = (1, value.encode()) if isinstance(value, str) else (3, bytes([value]))
        entries += field(1, field(1, name.encode()) + field(2, field(kind, field(1, data))))
    return field(1, entries)


def with_checksum(data):
    crc = 0xFFFFFFFF
    for byte in data:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
    crc ^= 0xFFFFFFFF
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def tfrecords(folder, samples):
    for name, part in parts(samples):
        payloads = [
            example({"note": f"{s.stem}.{s.revision}", "label": s.class_id, "patient": s.patient})
            for s in part
        ]
        frames = [with_checksum(struct.pack("<Q", len(data))) + with_checksum(data) for data in payloads]
        write(folder / f"{name}.tfrecord", b"".join(frames))
    return folder


def image_dataset(folder, samples):
    tfshard.convert(split_folders(folder / "photos", samples), folder / "dataset", workers=1)
    return folder / "dataset"
