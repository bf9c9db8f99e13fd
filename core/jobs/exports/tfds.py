"""A folder that `tfds.builder_from_directory` opens: plain TFRecords, and the two files that describe them."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.features import Feature, Shape
from tfshard.core.jobs.exports.exporter import Done, Exporter
from tfshard.core.jobs.exports.tasks import Task
from tfshard.core.reading.labels import MAX_CLASSES
from tfshard.core.reading.tfds import UNUSED

_CLASSES = {
    "featuresDict": "features_dict.FeaturesDict",
    "sequence": "sequence_feature.Sequence",
    "tensor": "tensor_feature.Tensor",
    "text": "text_feature.Text",
    "image": "image_feature.Image",
    "classLabel": "class_label_feature.ClassLabel",
}
_DTYPES = {"int64": "int64", "float": "float32", "bytes": "string"}


class Tfds(Exporter):
    """A feature that some records lack becomes a sequence of one value or none, since TFDS has no missing values."""

    def check(self) -> None:
        if self.described.kind != "Example":
            raise UsageError("TensorFlow Datasets holds only Examples. Use --to arrayrecord.")
        for split in self.splits:
            if split == "all" or not re.fullmatch(r"[A-Za-z0-9_-]+", split):
                raise UsageError(f"TensorFlow Datasets has no split {split!r}. Rename it, as in NAME=PATH.")

    @property
    def _dataset(self) -> str:
        name = "_".join(re.findall("[a-z0-9]+", self.name.lower()))
        return name if name[:1].isalpha() else f"data_{name}".rstrip("_")

    @property
    def _class_names(self) -> list[str]:
        """One for every id up to the largest. None at all where a ClassLabel could not hold them."""
        label, classes = self.described.label, self.described.classes
        if (
            not (label and classes)
            or self.described.features[label].type != "int64"
            or classes.ids[-1] >= MAX_CLASSES
        ):
            return []
        names = [classes.name_of.get(number, UNUSED.format(number)) for number in range(classes.ids[-1] + 1)]
        names = [" ".join(name.split()) for name in names]
        return names if all(names) and len(set(names)) == len(names) else []

    def write(self, task: Task, folder: str, spare: str) -> Iterator[Any]:
        size = 0
        with storage.writing(
            storage.join(folder, f"{self._dataset}-{task.split}.tfrecord-{task.series}")
        ) as stream:
            for run in task.runs():
                size += stream.write(run.records.bytes.data)
                yield len(run.records)
        yield (size,)

    def finish(self, done: Sequence[Done], folder: str, spare: str) -> None:
        features, label = self.described.features, self.described.label
        described = {name: self._node(name, feature) for name, feature in features.items()}
        splits = [
            {
                "name": split,
                "shardLengths": [str(each.records) for each in done if each.task.split == split],
                "numBytes": str(sum(each.noted[0] for each in done if each.task.split == split)),
                "filepathTemplate": "{DATASET}-{SPLIT}.{FILEFORMAT}-{SHARD_X_OF_Y}",
            }
            for split in self.splits
        ]
        info: dict[str, Any] = {
            "name": self._dataset,
            "version": "1.0.0",
            "fileFormat": "tfrecord",
            "splits": splits,
        }
        if label and (image := next((name for name, f in features.items() if f.content == "image"), None)):
            info["supervisedKeys"] = {"tuple": {"items": [{"featureKey": image}, {"featureKey": label}]}}
        if label and (names := self._class_names):
            lines = "".join(f"{name}\n" for name in names)
            storage.write(storage.join(folder, f"{label.replace('/', '.')}.labels.txt"), lines.encode())
        for name, document in (
            ("features", _node("featuresDict", features=described)),
            ("dataset_info", info),
        ):
            storage.write(storage.join(folder, f"{name}.json"), json.dumps(document, indent=1).encode())

    def _node(self, name: str, feature: Feature) -> dict[str, Any]:
        dims, dtype = feature.dims, feature.dtype
        if (
            feature.encoding == "numbers"
            and dims is not None
            and dims.count(None) < 2
            and not feature.optional
        ):
            return _tensor(dims, str(dtype))
        if name == self.described.label and self._class_names:
            one = _node("classLabel", numClasses=str(len(self._class_names)))
        elif feature.content in ("image", "mask") and dtype in ("uint8", "uint16"):
            height, width, channels = (dims or (None,) * 3)[-3:]
            one = _node("image", shape=_shape((height, width, channels or 3)), dtype=dtype)
        elif feature.content == "array" and dims is not None and dims.count(None) < 2 and feature.shape == ():
            one = _tensor(dims, str(dtype), "bytes")
        elif feature.content == "text":
            one = _node("text")
        else:
            one = _tensor((), "bool" if feature.logical_type == "bool" else _DTYPES[feature.type])
        if feature.shape == () and not feature.optional:
            return one
        length = None if feature.optional else feature.shape[0]
        return _node("sequence", feature=one, length=str(length or -1))


def _node(kind: str, **content: Any) -> dict[str, Any]:
    return {"pythonClassName": f"tensorflow_datasets.core.features.{_CLASSES[kind]}", kind: content}


def _tensor(dims: Shape, dtype: str, encoding: str = "none") -> dict[str, Any]:
    return _node("tensor", shape=_shape(dims), dtype=dtype, encoding=encoding)


def _shape(dims: Shape) -> dict[str, Any]:
    return {"dimensions": [str(-1 if size is None else size) for size in dims]}
