"""YOLO, as Ultralytics reads it: images, a text file of boxes for each, and `data.yaml`."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tfshard.core.index.split_names import DATA_FILES
from tfshard.core.jobs.exports.boxes import Boxes, shortened
from tfshard.core.jobs.exports.exporter import Done, left_out
from tfshard.core.jobs.exports.image_files import safe_name, write
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.objects import Objects
from tfshard.core.reading.pictures import KEYPOINT, SIDES
from tfshard.core.records.batch import Record

_IMAGES = "images"
_VALIDATION = ("val", "valid", "validation", "dev", "eval")


class Yolo(Boxes):
    format: ClassVar[str] = "yolo"

    def folders(self, split: str, record: Record, folders: list[str]) -> list[str]:
        """An image that came from such a layout keeps its place in it."""
        named = [DATA_FILES.split_called(folder) for folder in folders[:2]]
        same = split in named or (
            split in _VALIDATION
            and len({*named} & {*_VALIDATION}) == len({*self.splits} & {*_VALIDATION}) == 1
        )
        if same and folders.count(_IMAGES) == 1 and _IMAGES in folders[:2]:
            return folders
        return [
            _IMAGES,
            safe_name(split),
            *(f for f in folders if f != _IMAGES and not DATA_FILES.split_called(f)),
        ]

    def warnings(self) -> list[str]:
        parts = "bbox", *(f"bbox/{side}" for side in SIDES), *KEYPOINT
        others = self.others("image/source_id", *(f"{self.layout.objects}{part}" for part in parts))
        return left_out([*others, *(image.name for image in self.layout.images[1:])], self.format)

    def way_back(self) -> list[str]:
        return []

    def write(self, task: Task, folder: str, spare: str) -> Iterator[Any]:
        homes, serial, points = set(), 0, 0
        place_of = {number: place for place, number in enumerate(self.classes.ids)}
        for run in task.runs():
            for placed in self.placed(task, run, serial, self.layout.names):
                path, size = self.save(placed, self.layout.images[0], folder)
                homes.add("/".join(path.split("/")[:2]))
                objects, labels = self.objects(placed, size)
                points = max(points, 0 if objects.keypoints is None else objects.keypoints.shape[1])
                rows = zip(labels, _numbers(objects, size), strict=True)
                text = "".join(f"{place_of[label]} {' '.join(map(_spelled, row))}\n" for label, row in rows)
                before, _, after = f"/{placed.stem}".partition(f"/{_IMAGES}/")
                write(folder, posixpath.join(before[1:], "labels", f"{after}.txt"), text.encode())
            serial += len(run.records)
            yield len(run.records)
        yield homes, points

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        import yaml

        config: dict[str, Any] = {}
        for split in self.splits:
            homes = sorted({home for each in done if each.task.split == split for home in each.noted[0]})
            # Ultralytics knows the split for validation only as val.
            key = "val" if split in _VALIDATION and "val" not in (*self.splits, *config) else split
            config[key] = homes[0] if len(homes) == 1 else homes
        if points := max(each.noted[1] for each in done):
            config["kpt_shape"] = [points, 3]
        config["names"] = dict(enumerate(self.classes.names))
        write(folder, "data.yaml", yaml.safe_dump(config, allow_unicode=True, sort_keys=False).encode())


def _numbers(objects: Objects, size: Size) -> list[list[float]]:
    first, second = objects.boxes[:, :2] / size, objects.boxes[:, 2:] / size
    boxes = shortened(
        np.hstack([(first + second) / 2, second - first]),
        lambda rows: np.hstack([rows[:, :2] - rows[:, 2:] / 2, rows[:, :2] + rows[:, 2:] / 2]).clip(0, 1),
    )
    if objects.keypoints is None:
        return boxes
    points = (shortened(each / (*size, 1), lambda rows: rows) for each in objects.keypoints)
    return [
        [*box, *(value for point in own for value in point)] for box, own in zip(boxes, points, strict=True)
    ]


def _spelled(value: float) -> str:
    return np.format_float_positional(value, trim="-")
