"""Image files in a folder for each split and class, with their masks, and their other features beside them."""

import functools
import json
import posixpath
from collections.abc import Iterator, Sequence
from typing import ClassVar

from tfshard.core.index.classes import Classes
from tfshard.core.index.split_names import IMAGES
from tfshard.core.index.splits import DEFAULT_SPLIT
from tfshard.core.jobs.exports.exporter import Done, left_out
from tfshard.core.jobs.exports.image_files import ImageFiles, Placed, plain, safe_name, write
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.reading.columns import holds_doubles
from tfshard.core.reading.labels import object_prefix
from tfshard.core.records.batch import Record
from tfshard.core.sources.images.mask_names import is_layout_folder
from tfshard.core.sources.images.sidecars import FILE_NAME

_IMAGES, _MASKS = "images", "masks"


class Images(ImageFiles):
    format: ClassVar[str] = "images"

    @functools.cached_property
    def _class_folders(self) -> bool:
        """Whether each record has one label, and each class a name that will be read back from a folder."""
        label, names = self.described.label, self.described.classes.names
        if not (label and names) or self.described.features[label].shape != () or self.layout.masks:
            return False
        fit = all(safe_name(n) == n and not (IMAGES.split_called(n) or is_layout_folder(n)) for n in names)
        return (
            fit
            and len({name.casefold() for name in names}) == len(names)
            and not self.described.features[label].optional
        )

    @functools.cached_property
    def _beside(self) -> list[str]:
        """The features that go into a JSON file beside the image."""
        features = self.described.features
        objects = [name for name in features if name.startswith(object_prefix(self.described.label) or "\0")]
        return [
            name
            for name in dict.fromkeys([*self.others(*self.layout.masks[:1]), *objects])
            if features[name].type != "bytes"
            or features[name].content == "text"
            or holds_doubles(features[name])
        ]

    def folders(self, split: str, record: Record, folders: list[str]) -> list[str]:
        top = [] if self.splits == (DEFAULT_SPLIT,) else [safe_name(split)]
        if folders and (named := IMAGES.split_called(folders[0])):
            top, folders = (folders[:1] if named == split else top), folders[1:]
        own = [_IMAGES] if self.layout.masks else self.class_names(record) if self._class_folders else []
        if own and folders[:1] == own:
            return [*top, *folders]
        # Any other folder would be taken for a class.
        return [*top, *map(safe_name, own)]

    def write(self, task: Task, folder: str, spare: str) -> Iterator[int]:
        layout, serial = self.layout, 0
        for run in task.runs():
            for placed in self.placed(task, run, serial, [*layout.names, *self._beside]):
                path, _ = self.save(placed, layout.images[0], folder)
                for image in layout.images[1:]:
                    if placed.record[image.name] is not None:
                        self.save(placed, image, folder, f".{safe_name(image.key)}")
                self._write_beside(placed, path, folder)
            serial += len(run.records)
            yield len(run.records)

    def _write_beside(self, placed: Placed, path: str, folder: str) -> None:
        record = placed.record
        for name in self.layout.masks[:1]:
            if record[name]:
                top, _, rest = f"/{placed.stem}".partition(f"/{_IMAGES}/")
                write(folder, posixpath.join(top[1:], _MASKS, f"{rest}.png"), record[name])
        labelled = self.described.classes and not (self._class_folders or object_prefix(self.described.label))
        if labelled and record[self.described.label or ""] is not None:
            write(
                folder,
                f"{placed.stem}.cls",
                "".join(f"{name}\n" for name in self.class_names(record)).encode(),
            )
        names = [*self._beside, *[FILE_NAME] * (record.get(FILE_NAME) not in (None, path))]
        if values := {name: plain(record[name]) for name in names if record[name] is not None}:
            write(folder, f"{placed.stem}.json", json.dumps(values, ensure_ascii=False).encode())

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        if self.layout.masks and (classes := self.described.mask_classes):
            lines = "".join(f"{number}:{name}\n" for number, name in classes.name_of.items())
            write(folder, "class_names.txt", lines.encode())

    def warnings(self) -> list[str]:
        return left_out(
            [name for name in self.others(*self.layout.masks[:1]) if name not in self._beside], self.format
        )

    def way_back(self) -> list[str]:
        classes = self.described.classes
        if object_prefix(self.described.label) or classes == Classes.found(classes.names):
            return []
        return ["--classes", ",".join(classes.names)]
