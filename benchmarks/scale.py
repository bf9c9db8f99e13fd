"""Peak memory for very large sources, on real files.

Each source is converted at its full size and at a tenth of it. A night is measured twice: the first, which converts
everything, and the next, after one input has been added. The images are hard links to a few JPEGs of 8 pixels.
"""

import io
import json
import os
import shutil
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from benchmarks.measure import CACHE, TFSHARD, Run, run, scratch
from benchmarks.results import Cell, Table, whole

CLASSES = 1000
BOXES_AN_IMAGE = 10
SPLIT = "train=0.9,validation=0.1"
# ext4 allows 65,000 names for one file.
_LINKS_A_FILE = 60_000


def cached(name: str, make: Callable[[Path], None]) -> Path:
    folder = CACHE / "scale" / name
    if not (ready := folder.with_suffix(".ready")).exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        ready.touch()
    return folder


def picture() -> bytes:
    saved = io.BytesIO()
    Image.new("RGB", (8, 8), "teal").save(saved, "JPEG", optimize=True)
    return saved.getvalue()


def name_in(number: int, classes: int) -> str:
    return f"class{number % classes:03}/" * (classes > 1) + f"{number:08}.jpg"


def images(count: int, classes: int = 1) -> Path:
    def make(folder: Path) -> None:
        for number in range(classes if classes > 1 else 0):
            (folder / name_in(number, classes)).parent.mkdir()
        # Folder by folder, which is far kinder to the disk.
        numbers = (number for first in range(classes) for number in range(first, count, classes))
        original = ""
        for made, number in enumerate(numbers):
            path = f"{folder}/{name_in(number, classes)}"
            if made % _LINKS_A_FILE:
                os.link(original, path)
            else:
                Path(original := path).write_bytes(picture())

    return cached(f"images-{count}-{classes}", make)


def flat(count: int) -> dict[str, object]:
    return {"source": images(count)}


def classes(count: int) -> dict[str, object]:
    return {"source": images(count, CLASSES)}


def paths(count: int) -> dict[str, object]:
    def make(folder: Path) -> None:
        with (folder / "list.csv").open("w") as stream:
            stream.write("image,label\n")
            stream.writelines(f"{name_in(at, CLASSES)},kind{at % 100}\n" for at in range(count))

    return {"source": cached(f"list-{count}", make) / "list.csv", "root": images(count, CLASSES)}


def coco(boxes: int) -> dict[str, object]:
    count = boxes // BOXES_AN_IMAGE

    def make(folder: Path) -> None:
        categories = json.dumps([{"id": at, "name": f"kind{at}"} for at in range(1, 81)])
        # As in COCO's own files, an image's boxes are scattered.
        owners = np.random.default_rng(0).permutation(boxes) % count
        with (folder / "coco.json").open("w") as stream:
            stream.write(f'{{"categories": {categories}, "images": [')
            stream.writelines(
                f'{"," * bool(at)}{{"id": {at}, "file_name": "{name_in(at, 1)}", "width": 8, "height": 8}}'
                for at in range(count)
            )
            stream.write('], "annotations": [')
            stream.writelines(
                f'{"," * bool(at)}{{"id": {at}, "image_id": {owner}, "category_id": {at % 80 + 1}, '
                f'"bbox": [{at % 3}.5, {at % 4}.25, 3.0, 4.0], "area": 12.0, "iscrowd": 0}}'
                for at, owner in enumerate(owners.tolist())
            )
            stream.write("]}")

    return {"source": cached(f"coco-{boxes}", make) / "coco.json", "root": images(count)}


def rows(count: int) -> dict[str, object]:
    def make(folder: Path) -> None:
        random, names = np.random.default_rng(0), pa.array([f"kind{at}" for at in range(10)])
        for part, ids in enumerate(np.array_split(np.arange(count), 5)):
            labels = names.take(np.minimum(random.geometric(0.4, len(ids)), 10) - 1)
            table = pa.table({"id": ids, "value": random.integers(1000, size=len(ids)), "label": labels})
            pyarrow.csv.write_csv(table, folder / f"part{part}.csv")

    return {"source": cached(f"rows-{count}", make), "label": "label"}


MILLIONS = float(os.environ.get("TFSHARD_BENCH_MILLIONS", 1))
SOURCES = {
    classes: ("images in 1,000 class folders", round(MILLIONS * 1e6)),
    flat: ("images in one folder", round(MILLIONS * 1e6)),
    paths: ("paths in a list", round(MILLIONS * 1e6)),
    coco: ("COCO boxes", round(MILLIONS * 1e6)),
    rows: ("rows with a text label", round(MILLIONS * 1e7)),
}


def added_input(kind: str, count: int) -> tuple[str, str | bytes] | None:
    """The name and the content of one more file, for a source that is a folder."""
    if kind in ("flat", "classes"):
        return name_in(count, CLASSES if kind == "classes" else 1), picture()
    return ("part5.csv", f"id,value,label\n{count},1,kind0\n") if kind == "rows" else None


def measure(make: Callable[[int], dict[str, object]], count: int) -> list[Run]:
    """`convert`, the first night and the next."""
    keys = make(count) | {"split": SPLIT}
    with scratch() as folder:
        recipe = folder / "recipe.toml"
        recipe.write_text("".join(f"{key} = {json.dumps(str(value))}\n" for key, value in keys.items()))
        stratified = ["--stratify"] * (make is rows)
        runs = [run(*TFSHARD, "convert", "--recipe", recipe, folder / "out", "--json", *stratified)]
        shutil.rmtree(folder / "out")
        recipe.write_text(recipe.read_text() + 'output = "versions"\n')
        runs.append(run(*TFSHARD, "nightly", recipe))
        runs.append(next_night(make.__name__, Path(str(keys["source"])), keys, count, recipe))
    whole_job, first, last = (json.loads(each.stdout) for each in runs)
    assert whole_job["records"] == first["records"] == count // (BOXES_AN_IMAGE if make is coco else 1)
    assert (last["status"], last["rebuilt"], last["added"] + last["changed"]) == ("published", False, 1)
    return runs


def next_night(kind: str, source: Path, keys: dict[str, object], count: int, recipe: Path) -> Run:
    """Adds a file to the source for as long as the night takes. Where a list names the images, one is replaced."""
    if added := added_input(kind, count):
        path, content = source / added[0], added[1]
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    else:
        path = Path(str(keys["root"]), name_in(0, CLASSES if kind == "paths" else 1))
        path.unlink()
        path.write_bytes(picture())
    try:
        return run(*TFSHARD, "nightly", recipe)
    finally:
        if added:
            path.unlink()


def memory() -> Iterator[Table]:
    table: list[list[Cell]] = [
        [f"{count:,} {name}", *(whole(each.peak_bytes / 1e6) for each in measure(make, count))]
        for make, (name, full) in SOURCES.items()
        for count in (full // 10, full)
    ]
    yield Table("scale", ("peak MB", "`convert`", "the first night", "the next night"), table)
