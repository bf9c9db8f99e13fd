"""Samples in the layouts that the first release did not read. Each function is like those of `golden.sources`."""

import contextlib
import json
import sqlite3

from tests.golden.sources import CLASSES, SIDE, parts, rows_of, write, write_images


def labelme(folder, samples):
    write_images(folder, samples)
    for s in samples:
        shapes = [
            {"label": CLASSES[at], "points": [box[:2], box[2:]], "shape_type": "rectangle"}
            for at, *box in s.objects
        ]
        write(folder / f"{s.stem}.json", json.dumps({"shapes": shapes, "imagePath": s.name}))
    return folder


def cvat(folder, samples):
    write_images(folder / "images", samples)
    box = '<box label="{}" xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
    images = "".join(
        f'<image name="{s.name}" width="{SIDE}" height="{SIDE}">'
        + "".join(box.format(CLASSES[at], *sides) for at, *sides in s.objects)
        + "</image>"
        for s in samples
    )
    return write(folder / "annotations.xml", f"<annotations><version>1.1</version>{images}</annotations>")


def label_studio(folder, samples):
    write_images(folder / "images", samples)

    def result(at, left, top, right, bottom):
        sides = {"x": left, "y": top, "width": right - left, "height": bottom - top}
        value = {name: 100 * pixels / SIDE for name, pixels in sides.items()}
        size = {"original_width": SIDE, "original_height": SIDE}
        return size | {"from_name": "label", "value": value | {"rectanglelabels": [CLASSES[at]]}}

    tasks = [
        {
            "annotations": [{"result": [result(*each) for each in s.objects]}],
            "data": {"image": f"/data/upload/1/0a1b2c3d-{s.name}"},
        }
        for s in samples
    ]
    return write(folder / "project.json", json.dumps(tasks))


def vott(folder, samples):
    write_images(folder, samples)

    def region(at, left, top, right, bottom):
        box = {"left": left, "top": top, "width": right - left, "height": bottom - top}
        return {"type": "RECTANGLE", "tags": [CLASSES[at]], "boundingBox": box}

    assets = {
        s.stem: {
            "asset": {"name": s.name, "size": {"width": SIDE, "height": SIDE}, "state": 2, "type": 1},
            "regions": [region(*each) for each in s.objects],
        }
        for s in samples
    }
    return write(folder / "project-export.json", json.dumps({"assets": assets}))


def documents(folder, samples):
    for s in samples:
        write(folder / s.label / f"{s.stem}.txt", f"On {s.stem}\nDraft {s.revision}\n")
    return folder


def aligned(folder, samples):
    for name, part in parts(samples):
        write(folder / f"{name}.en", "".join(f"A {s.label} named {s.stem}\n" for s in part))
        write(folder / f"{name}.de", "".join(f"{s.stem}, Fassung {s.revision}\n" for s in part))
    return folder


def workbook(folder, samples):
    import openpyxl

    book, rows = openpyxl.Workbook(), rows_of(samples)
    for row in (list(rows[0]), *(list(row.values()) for row in rows)):
        book.active.append(row)
    book.save(folder / "rows.xlsx")
    return folder / "rows.xlsx"


def avro(folder, samples):
    import fastavro

    kinds = {
        "trip": "long",
        "driver": "string",
        "zone": "int",
        "fare": ["null", "double"],
        "paid": "boolean",
        "kind": "string",
    }
    schema = {
        "type": "record",
        "name": "trip",
        "fields": [{"name": n, "type": kind} for n, kind in kinds.items()],
    }
    with open(folder / "rows.avro", "wb") as stream:
        fastavro.writer(stream, schema, rows_of(samples), "deflate", sync_interval=200, sync_marker=bytes(16))
    return folder / "rows.avro"


def orc(folder, samples):
    import pyarrow.orc

    pyarrow.orc.write_table(pyarrow.Table.from_pylist(rows_of(samples)), folder / "rows.orc")
    return folder / "rows.orc"


def sqlite(folder, samples):
    (folder / "rows.db").unlink(missing_ok=True)
    with contextlib.closing(sqlite3.connect(folder / "rows.db")) as database, database:
        database.execute("CREATE TABLE trips (trip, driver, zone, fare, paid, kind)")
        database.executemany(
            "INSERT INTO trips VALUES (:trip, :driver, :zone, :fare, :paid, :kind)", rows_of(samples)
        )
    return folder / "rows.db"
