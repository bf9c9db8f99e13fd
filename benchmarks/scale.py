"""Peak memory for very large sources, on real files: `python -m benchmarks.scale [SOURCE...] [--share 0.1]`.

Each source is converted at its full size and at a tenth of it. A night is measured twice: the first, which converts
everything, and the next, after one input has been added. The images are hard links to a few JPEGs of 8 pixels.
"""

import argparse
import io
import json
import os
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

from benchmarks.measure import CACHE, TFSHARD, Run, print_table, run, scratch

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


SOURCES = {flat: 5_000_000, classes: 5_000_000, paths: 5_000_000, coco: 5_000_000, rows: 50_000_000}


def added_input(kind: str, count: int) -> tuple[str, str | bytes] | None:
    """The name and the content of one more file, for a source that is a folder."""
    if kind in ("flat", "classes"):
        return name_in(count, CLASSES if kind == "classes" else 1), picture()
    return ("part5.csv", f"id,value,label\n{count},1,kind0\n") if kind == "rows" else None


def measure(make: Callable[[int], dict[str, object]], count: int, jobs: list[str]) -> dict[str, Run]:
    keys, runs = make(count) | {"split": SPLIT}, {}
    records = count // (BOXES_AN_IMAGE if make is coco else 1)
    with scratch() as folder:
        recipe = folder / "recipe.toml"
        recipe.write_text("".join(f"{key} = {json.dumps(str(value))}\n" for key, value in keys.items()))

        def note(job: str, done: Run) -> None:
            runs[job] = done
            print(
                f"{make.__name__} {count:,}, {job}: {done.peak_bytes / 1e6:.0f} MB, {done.seconds:.0f} s",
                flush=True,
            )

        if "convert" in jobs:
            stratified = ["--stratify"] * (make is rows)
            note(
                "convert", run(*TFSHARD, "convert", "--recipe", recipe, folder / "out", "--json", *stratified)
            )
            assert json.loads(runs["convert"].stdout)["records"] == records
            shutil.rmtree(folder / "out")
        if "night" in jobs or "nights" in jobs:
            recipe.write_text(recipe.read_text() + 'output = "versions"\n')
            note("first night", run(*TFSHARD, "nightly", recipe))
            assert json.loads(runs["first night"].stdout)["records"] == records
        if "nights" in jobs:
            note("next night", next_night(make.__name__, Path(str(keys["source"])), keys, count, recipe))
            line = json.loads(runs["next night"].stdout)
            assert (line["status"], line["rebuilt"], line["added"] + line["changed"]) == (
                "published",
                False,
                1,
            )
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


def main() -> None:
    by_name = {make.__name__: make for make in SOURCES}
    parser = argparse.ArgumentParser()
    parser.add_argument("sources", nargs="*", metavar="SOURCE", help=", ".join(by_name))
    parser.add_argument("--share", type=float, default=1, help="of the full sizes")
    parser.add_argument(
        "--jobs", nargs="*", choices=("convert", "night", "nights"), default=["convert", "nights"]
    )
    arguments = parser.parse_args()
    for make in [by_name[name] for name in arguments.sources] or SOURCES:
        count = round(SOURCES[make] * arguments.share)
        small, large = (measure(make, each, arguments.jobs) for each in (count // 10, count))
        print_table(
            (make.__name__, f"peak for {count // 10:,}", f"peak for {count:,}", "ratio", "seconds"),
            [
                (job, *(f"{each[job].peak_bytes / 1e6:.0f} MB" for each in (small, large)),
                 f"{large[job].peak_bytes / small[job].peak_bytes:.2f}", f"{large[job].seconds:,.0f}")
                for job in large
            ],
        )  # fmt: skip


if __name__ == "__main__":
    main()
