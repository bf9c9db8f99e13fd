"""Plans a COCO file as large as train2017, against `json.load` on it."""

import itertools
import json
import os
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import CACHE, run
from benchmarks.results import Figure, Table, whole

IMAGES, ANNOTATIONS = 120_000, 860_000

_LOAD = "import json, sys; json.load(open(sys.argv[1]))"
# All that a job does before its workers have every chunk: list, parse, find, check, number, order and cut.
_PLAN = """
import sys
from tfshard.core.jobs.planning import open_source
from tfshard.core.jobs.recipe import Recipe

recipe = Recipe.of({"source": sys.argv[1], "masks": sys.argv[2] == "masks"})
print(sum(1 for _ in open_source(recipe).refs()))
"""


def generated(polygons: bool, count: int, annotations: int) -> Path:
    """With polygons of 24 points on average, the file has the size of the real one."""
    path = CACHE / f"coco-{count}-{annotations}" / ("polygons.json" if polygons else "boxes.json")
    if path.exists():
        return path
    names = _images(path.parent / "images", count)
    random = np.random.default_rng(0)
    images = [{"file_name": name, "height": 480, "width": 640, "id": at} for at, name in enumerate(names)]
    categories = [{"id": at, "name": f"class {at}"} for at in range(1, 81)]
    boxes = random.uniform(1, (320, 240, 319, 239), (annotations, 4)).round(2)
    owners, kinds = random.integers((0, 1), (count, 81), (annotations, 2)).T.tolist()
    outlines = [json.dumps(random.uniform(0, 480, 2 * n).round(2).tolist()) for n in range(4, 45)]
    with open(partial := path.with_suffix(".partial"), "w") as stream:
        stream.write(f'{{"images": {json.dumps(images)}, "annotations": [')
        for at, box in enumerate(boxes.tolist()):
            outline = f'"segmentation": [{outlines[at % len(outlines)]}], ' * polygons
            stream.write(
                f'{", " * bool(at)}{{{outline}"area": {box[2] * box[3]}, "iscrowd": 0, '
                f'"image_id": {owners[at]}, "bbox": {box}, "category_id": {kinds[at]}, "id": {at}}}'
            )
        stream.write(f'], "categories": {json.dumps(categories)}}}')
    return partial.rename(path)


def _images(folder: Path, count: int) -> list[str]:
    """Hard links to a few files, since planning reads no pixels."""
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{at:012d}.jpg" for at in range(count)]
    for at, name in enumerate(names):
        if (folder / name).exists():
            continue
        if at % 10_000:
            os.link(folder / names[at - at % 10_000], folder / name)
        else:
            Image.new("RGB", (640, 480)).save(folder / name)
    return names


def planning() -> Iterator[Table]:
    rows = []
    for polygons, option in ((True, "boxes"), (True, "masks"), (False, "boxes")):
        path = generated(polygons, IMAGES, ANNOTATIONS)
        load, plan = run(sys.executable, "-c", _LOAD, path), run(sys.executable, "-c", _PLAN, path, option)
        if int(plan.stdout) != IMAGES:
            raise SystemExit("the plan does not have every image")
        name = f"{path.stem}, {path.stat().st_size / 1e6:.0f} MB{', `--masks`' * (option == 'masks')}"
        costs = ((Figure(each.cpu_seconds), whole(each.peak_bytes / 1e6)) for each in (plan, load))
        rows.append([name, *itertools.chain(*costs)])
    yield Table(
        "COCO", ("file", "planning, CPU seconds", "peak MB", "`json.load`, CPU seconds", "peak MB"), rows
    )
