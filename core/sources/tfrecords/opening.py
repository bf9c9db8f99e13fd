"""Stored features as the pictures and arrays that steps take, and those put back under the names that they had."""

import hashlib
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, Features, merge_dims
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.reading.columns import holds_doubles
from tfshard.core.reading.pictures import KEYPOINT, SIDES, TFDS_OBJECTS, PictureLayout, StoredImage, as_list
from tfshard.core.reading.tensors import decoded_array, encoded_array
from tfshard.core.reading.values import shape_features, shaped_array
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.image.chain import MASK, StorePictures
from tfshard.core.steps.step import Step
from tfshard.core.steps.store_arrays import is_numeric_array


def arrays_in(layout: PictureLayout) -> tuple[str, ...]:
    """The features that a user's step gets as NumPy arrays, in their shape."""
    features, pictures = layout.features, set(layout.names)
    return tuple(
        name
        for name, f in features.items()
        if name not in pictures and not (f.sequence or holds_doubles(f) or f.encoding == "images")
        if f.encoding or shape_features(name, features) or (f.content == "array" and f.shape == ())
    )


@dataclass(frozen=True)
class OpenRecords(Step):
    name: ClassVar[str] = "open-records"

    layout: PictureLayout
    arrays: tuple[str, ...]
    options: PictureOptions

    def apply(self, batch: Batch) -> Batch:
        return batch.map_records(self._opened)

    def _opened(self, record: Record) -> Record:
        features, made = self.layout.features, self.layout.opened(record, self.options)
        for name in self.arrays:
            sources, feature = shape_features(name, features), features[name]
            shape = [size for source in sources for size in as_list(record[source])]
            if (value := made[name]) is not None and feature.encoding:
                made[name] = decoded_array(name, as_list(value), feature, shape)
            elif value is not None:
                flat = (
                    value
                    if isinstance(value, bytes)
                    else np.array(value, feature.type.replace("float", "f4"))
                )
                made[name] = shaped_array(flat, feature, shape)
        return made


@dataclass(frozen=True)
class StoreRecords(Step):
    """Takes the place of `StorePictures`. A picture under a new name is stored as that would store it."""

    name: ClassVar[str] = "store-records"

    layout: PictureLayout
    arrays: tuple[str, ...]
    options: PictureOptions

    def apply(self, batch: Batch) -> Batch:
        if not isinstance(batch.data, list):
            return batch
        deep = any(image.feature.dtype == "uint16" for image in self.layout.images)
        lossless = self.options.quality is None and self.options.image_format != "jpeg"
        batch = StorePictures(
            replace(self.options, bit_depth=16) if deep and lossless else self.options
        ).apply(batch)
        declared: Features = dict(batch.declared)
        for old, new in self._names().items():
            if old in declared and old != new:
                declared[new] = declared.pop(old)
        shapes: dict[str, Feature] = {}
        stored = batch.map_records(lambda record: self._stored(record, shapes))
        return replace(stored, declared=declared | shapes)

    def _names(self) -> dict[str, str]:
        """The stored name of each image and mask, by the one that `StorePictures` gives it."""
        layout = self.layout
        names = {f"{image.key}/encoded": image.name for image in layout.images}
        for at, name in enumerate(layout.masks if layout.images else ()):
            names[f"{layout.images[0].key}/{name if at else f'{MASK}/encoded'}"] = name
        return names

    def _stored(self, record: Record, shapes: dict[str, Feature]) -> Record:
        record, layout = dict(record), self.layout
        for image in layout.images:
            if f"{image.key}/encoded" in record:
                self._store_facts(record, image, shapes)
        record = {self._names().get(name, name): value for name, value in record.items()}
        if layout.images and layout.masks:
            format = record.pop(f"{layout.images[0].key}/{MASK}/format", None)
            if (beside := layout.masks[0].removesuffix("encoded") + "format") in layout.features:
                record[beside] = format
        if layout.images and layout.objects:
            self._store_objects(record, f"{layout.images[0].key}/object/")
        for name in self.arrays:
            if is_numeric_array(value := record.get(name)) or isinstance(value, np.number):
                self._store_array(record, name, np.asarray(value), shapes)
        return record

    def _store_facts(self, record: Record, image: StoredImage, shapes: dict[str, Feature]) -> None:
        data = record[f"{image.key}/encoded"]
        facts = {
            fact: record.pop(f"{image.key}/{fact}") for fact in ("height", "width", "channels", "format")
        }
        dims = facts["height"], facts["width"], facts["channels"]
        if image.feature.encoding and facts["format"] == "raw":
            dtype = f"{np.dtype(image.feature.dtype).kind}{len(data) // int(np.prod(dims))}"
            self._store_array(record, image.name, np.frombuffer(data, dtype).reshape(dims), shapes)
            record[f"{image.key}/encoded"] = record.pop(image.name)
        elif facts["format"] == "raw" and not image.facts.keys() >= {"height", "width"}:
            # Raw pixels cannot be read without their size.
            record |= {f"{image.key}/{fact}": value for fact, value in facts.items()}
        if "sha256" in image.facts:
            facts["sha256"] = hashlib.sha256(data).hexdigest()
        record |= {name: facts[fact] for fact, name in image.facts.items()}

    def _store_objects(self, record: Record, prefix: str) -> None:
        layout = self.layout
        parts = {
            name.removeprefix(prefix): record.pop(name) for name in list(record) if name.startswith(prefix)
        }
        if layout.objects == TFDS_OBJECTS and parts:
            left, top, right, bottom = (parts.pop(f"bbox/{side}") for side in SIDES)
            parts["bbox"] = np.stack([top, left, bottom, right], 1).ravel()
        for part, values in parts.items():
            known = layout.features.get(f"{layout.objects}{part}")
            if known is None and part in KEYPOINT[2:]:
                continue
            if (
                known
                and known.type == "int64"
                and isinstance(values, np.ndarray)
                and values.dtype.kind == "f"
            ):
                values = np.rint(values).astype(np.int64)
            elif known and known.content != "text" and isinstance(values, pa.Array) and not len(values):
                values = values.cast(pa.binary())
            record[f"{layout.objects}{part}"] = values

    def _store_array(self, record: Record, name: str, array: Any, shapes: dict[str, Feature]) -> None:
        features, feature = self.layout.features, self.layout.features[name]
        if feature.type == "bytes":
            feature = replace(feature, dtype=array.dtype.name)
            if name in shapes and shapes[name].dtype != feature.dtype:
                raise Rejected(
                    "a value cannot be stored", f'"{name}" is {feature.dtype}, and was {shapes[name].dtype}'
                )
        record[name] = encoded_array(array, feature)
        if len(sources := shape_features(name, features)) == 1:
            record[sources[0]] = np.array(array.shape, np.int64)
        if feature.dims is not None:
            dims = merge_dims(shapes[name].dims, array.shape) if name in shapes else array.shape
            shapes[name] = replace(feature, dims=dims)
