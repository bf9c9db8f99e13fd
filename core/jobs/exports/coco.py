"""COCO: a folder of images for each split, with its `_annotations.coco.json`."""

import functools
import json
import re
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np

from tfshard.core import storage
from tfshard.core.base.hashing import hash_text
from tfshard.core.index.splits import key_text
from tfshard.core.jobs.exports.boxes import Boxes, shortened
from tfshard.core.jobs.exports.exporter import Done, left_out
from tfshard.core.jobs.exports.image_files import Placed, plain, safe_name
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.media.image.geometry import Size
from tfshard.core.media.image.objects import Objects
from tfshard.core.records.batch import Record

_LISTS = ("images", "annotations")
_IDS = ("image/original_id", "image/source_id", "image/id")
_OWN_COLUMNS = ("class/label", "class/text", "label", "area", "is_crowd")
_COPY_BYTES = 1 << 20


class Coco(Boxes):
    format: ClassVar[str] = "coco"

    def folders(self, split: str, record: Record, folders: list[str]) -> list[str]:
        return [safe_name(split), *folders]

    def more_claims(self, split: str, record: Record) -> list[str]:
        return [] if (stated := _stated_id(record)) is None else [f"\0{split}/{stated}"]

    @functools.cached_property
    def _extras(self) -> list[str]:
        """The image's other features that JSON can hold."""
        features = self.described.features
        others = self.others(*self.layout.object_features, *_IDS)
        return [name for name in others if features[name].type != "bytes" or features[name].content == "text"]

    def warnings(self) -> list[str]:
        others = self.others(*self.layout.object_features, *_IDS, *self._extras)
        return left_out([*others, *(image.name for image in self.layout.images[1:])], self.format)

    def way_back(self) -> list[str]:
        return ["--masks"] * (f"{self.layout.objects}mask" in self.described.features)

    def write(self, task: Task, folder: str, spare: str) -> Iterator[Any]:
        serial = count = points = 0
        paths = [storage.join(spare, f"{task.number}-{key}") for key in _LISTS]
        with (
            storage.writing(paths[0], sync=False) as images,
            storage.writing(paths[1], sync=False) as annotations,
        ):
            for run in task.runs():
                for placed in self.placed(task, run, serial, [*self.layout.names, *self._extras]):
                    path, size = self.save(placed, self.layout.images[0], folder)
                    image = self._image(task, placed, path.partition("/")[2], size)
                    images.write(_line(image))
                    objects, labels = self.objects(placed, size)
                    points = max(points, 0 if objects.keypoints is None else objects.keypoints.shape[1])
                    for annotation in _annotations(objects, labels, size):
                        count += 1
                        annotations.write(
                            _line({"id": (task.place << 32) + count, "image_id": image["id"], **annotation})
                        )
                serial += len(run.records)
                yield len(run.records)
        yield (points,)

    def _image(self, task: Task, placed: Placed, name: str, size: Size) -> dict[str, Any]:
        stated = _stated_id(placed.record)
        if stated is None or self.is_repeated(f"\0{task.split}/{stated}"):
            # 53 bits survive JSON and float64.
            stated = hash_text(f"{task.number}/{placed.serial}") >> 11
        extras = {
            name: plain(placed.record[name]) for name in self._extras if placed.record[name] is not None
        }
        return extras | {"id": stated, "file_name": name, "width": size.width, "height": size.height}

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        points = max(each.noted[0] for each in done)
        skeleton = {"keypoints": [str(at + 1) for at in range(points)], "skeleton": []} if points else {}
        categories = [
            {"id": number, "name": name, **skeleton} for number, name in self.classes.name_of.items()
        ]
        for split in self.splits:
            with storage.writing(storage.join(folder, safe_name(split), "_annotations.coco.json")) as stream:
                stream.write(json.dumps({"info": {}, "licenses": [], "categories": categories}).encode()[:-1])
                for key in _LISTS:
                    stream.write(f',\n"{key}": ['.encode())
                    paths = (
                        storage.join(spare, f"{e.task.number}-{key}") for e in done if e.task.split == split
                    )
                    for at, data in enumerate(data for path in paths for data in _contents(path)):
                        stream.write(data if at else data[1:])
                    stream.write(b"\n]")
                stream.write(b"}\n")


def _stated_id(record: Record) -> int | str | None:
    text = next((key_text(record[name]) for name in _IDS if record.get(name) not in (None, "", b"")), None)
    return int(text) if text and re.fullmatch(r"0|[1-9][0-9]{0,17}", text) else text


def _line(value: dict[str, Any]) -> bytes:
    """It starts with the comma, which the first of a list then loses. JSON has no NaN."""
    text = json.dumps(value)
    if "NaN" in text or "Infinity" in text:
        text = json.dumps(json.loads(text, parse_constant=lambda _: None))
    return f",\n{text}".encode()


def _contents(path: str) -> Iterator[bytes]:
    with storage.open_file(path) as stream:
        yield from iter(lambda: stream.read(_COPY_BYTES), b"")


def _annotations(objects: Objects, labels: list[int], size: Size) -> Iterator[dict[str, Any]]:
    sides = objects.boxes[:, 2:] - objects.boxes[:, :2]
    boxes = shortened(
        np.hstack([objects.boxes[:, :2], sides]),
        lambda rows: np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:]]) / (*size, *size),
    )
    columns = {name: plain(values.tolist()) for name, values in objects.columns.items()}
    areas = columns.get("area") or sides.prod(axis=1).round(4).tolist()
    for at, (box, label) in enumerate(zip(boxes, labels, strict=True)):
        crowd = int(columns["is_crowd"][at]) if "is_crowd" in columns else 0
        made = {"category_id": label, "bbox": box, "area": areas[at], "iscrowd": crowd}
        if objects.masks is not None:
            made["segmentation"] = _run_lengths(objects.masks[at])
        if objects.keypoints is not None:
            points = shortened(objects.keypoints[at], lambda rows: rows / (*size, 1))
            made["keypoints"] = [value for x, y, seen in points for value in (x, y, int(seen))]
            made["num_keypoints"] = sum(seen > 0 for *_, seen in points)
        if attributes := {name: values[at] for name, values in columns.items() if name not in _OWN_COLUMNS}:
            made["attributes"] = attributes
        yield made


def _run_lengths(mask: np.ndarray) -> dict[str, Any]:
    from pycocotools import mask as coco_mask

    encoded = coco_mask.encode(np.asfortranarray(mask))
    return {"size": list(map(int, encoded["size"])), "counts": encoded["counts"].decode()}
