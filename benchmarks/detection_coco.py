"""Plans a COCO file as large as train2017, against `json.load` on it: `python -m benchmarks.detection_coco`.

Give two numbers, of images and of annotations, for another size.
"""

import json
import os
import statistics
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.measure import CACHE, print_table, run

IMAGES, ANNOTATIONS = 120_000, 860_000
ROUNDS = 3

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


def main() -> None:
    rows = []
    count, annotations = map(int, sys.argv[1:] or (IMAGES, ANNOTATIONS))
    for polygons, option in ((True, "boxes"), (True, "masks"), (False, "boxes")):
        path = generated(polygons, count, annotations)
        pairs = [
            (run(sys.executable, "-c", _LOAD, path), run(sys.executable, "-c", _PLAN, path, option))
            for _ in range(ROUNDS)
        ]
        if any(int(plan.stdout) != count for _, plan in pairs):
            raise SystemExit("the plan does not have every image")
        load, plan = (statistics.median(pair[side].cpu_seconds for pair in pairs) for side in (0, 1))
        peaks = [f"{max(pair[side].peak_bytes for pair in pairs) / 1e9:.2f} GB" for side in (0, 1)]
        name = f"{path.stem}, {path.stat().st_size / 1e6:.0f} MB{', --masks' * (option == 'masks')}"
        rows.append((name, f"{load:.2f} s", peaks[0], f"{plan:.2f} s", peaks[1], f"{plan / load:.2f}"))
    print_table(("file", "json.load, CPU", "its memory", "planning, CPU", "its memory", "ratio"), rows)


if __name__ == "__main__":
    main()
