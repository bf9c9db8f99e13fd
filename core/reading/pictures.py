"""The images, masks and objects in stored records: where they lie, and the pictures that they make."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, Features
from tfshard.core.media.image.masks import read_mask
from tfshard.core.media.image.objects import Objects
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.reading.pixels import size_features
from tfshard.core.reading.survey import OBJECT_PREFIX
from tfshard.core.reading.tensors import decoded_array
from tfshard.core.records.batch import Record

MAIN = "image"
TFDS_OBJECTS = "objects/"
SIDES = ("xmin", "ymin", "xmax", "ymax")
KEYPOINT = ("keypoint/x", "keypoint/y", "keypoint/visibility", "keypoint/num")
MALFORMED = "malformed objects"

_OF_INSTANCES = re.compile("instance|panoptic|object", re.IGNORECASE)
# A box from 0 to 1 may overhang its image, but not by half of it.
_MOST_RELATIVE = 1.5
_NUMBERS = {"int64": np.int64, "float": np.float32, "bytes": object}


@dataclass(frozen=True)
class StoredImage:
    """The feature `name`, which steps see as `key`.

    Attributes:
        facts: The features that hold its `height`, `width`, `channels`, `format` and `sha256`, of those that exist.
    """

    key: str
    name: str
    feature: Feature
    facts: Mapping[str, str]


@dataclass(frozen=True)
class PictureLayout:
    """Attributes:
    images: The first has the masks and the objects.
    masks: One of class ids comes first.
    objects: What the names of the objects' features start with.
    """

    features: Features
    images: tuple[StoredImage, ...] = ()
    masks: tuple[str, ...] = ()
    objects: str | None = None

    @classmethod
    def of(cls, features: Features) -> "PictureLayout":
        single = {name: f for name, f in features.items() if f.shape == () and not (f.sequence or f.medium)}
        names = sorted((n for n in single if _is_image(n, features)), key=lambda name: _stem(name) != MAIN)
        stems = (
            [MAIN] if len(names) == 1 and not {MAIN} & features.keys() - {*names} else list(map(_stem, names))
        )
        keys = stems if len({*stems, *features.keys() - {*names}}) == len(features) else names
        images = (
            StoredImage(k, n, features[n], _facts(n, features, n == names[0]))
            for k, n in zip(keys, names, strict=True)
        )
        masks = sorted(
            (n for n, f in single.items() if f.content == "mask"), key=lambda n: bool(_OF_INSTANCES.search(n))
        )
        floats = {
            name for name, feature in features.items() if feature.type == "float" and not feature.sequence
        }
        objects = TFDS_OBJECTS if f"{TFDS_OBJECTS}bbox" in floats else None
        if floats >= {f"{OBJECT_PREFIX}bbox/{side}" for side in SIDES}:
            objects = OBJECT_PREFIX
        return cls(
            features, tuple(images), tuple(n for n in masks if not n.startswith(OBJECT_PREFIX)), objects
        )

    @property
    def class_masks(self) -> tuple[str, ...]:
        """The masks whose values are class ids."""
        return tuple(name for name in self.masks if not _OF_INSTANCES.search(name))

    @property
    def object_features(self) -> list[str]:
        prefix = self.objects
        return [
            name for name, f in self.features.items() if prefix and name.startswith(prefix) and not f.sequence
        ]

    @property
    def names(self) -> list[str]:
        """Of every feature that a picture takes in."""
        own = [name for image in self.images for name in (image.name, *image.facts.values())]
        return [*own, *self.masks, *self.object_features] if own else []

    def opened(self, record: Record, options: PictureOptions) -> Record:
        """The record with a Picture in place of `names`. Its values are those of `typed_columns`."""
        made = {name: value for name, value in record.items() if name not in self.names}
        for at, image in enumerate(self.images):
            if record[image.name] is not None:
                picture = picture_of(image, record, options)
                made[image.key] = picture if at else self._annotated(picture, record, options)
            elif at == 0:
                raise Rejected("no image", f'"{image.name}" is missing')
        return made

    def boxes(self, record: Record) -> np.ndarray:
        """N x 4: left, top, right and bottom, from 0 to 1."""
        if self.objects == TFDS_OBJECTS:
            flat = as_list(record[f"{TFDS_OBJECTS}bbox"])
            sides = [flat[at::4] for at in (1, 0, 3, 2)]
        else:
            sides = [as_list(record[f"{OBJECT_PREFIX}bbox/{side}"]) for side in SIDES]
        if len(set(map(len, sides))) > 1:
            raise Rejected(MALFORMED, "the sides of the boxes differ in number")
        boxes = np.array(sides, np.float64).T.reshape(-1, 4)
        if not (np.abs(boxes) <= _MOST_RELATIVE).all():
            raise Rejected(MALFORMED, f"boxes must be from 0 to 1, and one has {np.abs(boxes).max():g}")
        return boxes

    def _annotated(self, picture: Picture, record: Record, options: PictureOptions) -> Picture:
        masks = {name: picture.with_mask(record[name], options).mask for name in self.masks if record[name]}
        first = masks.pop(self.masks[0], None) if self.masks else None
        objects = self.objects_in(record, picture, options) if self.objects else None
        return structs.replace(picture, mask=first, more_masks=masks, objects=objects)

    def objects_in(self, record: Record, picture: Picture, options: PictureOptions) -> Objects:
        assert self.objects
        boxes, columns = self.boxes(record) * (*picture.size, *picture.size), {}
        for name in self.object_features:
            part = name.removeprefix(self.objects)
            values = np.array(as_list(record[name]), _NUMBERS[self.features[name].type])
            # Many writers leave a feature that they have nothing for empty.
            if part.split("/")[0] == "bbox" and part.removeprefix("bbox").lstrip("/") in ("", *SIDES):
                continue
            if len(values) == len(boxes) and (record[name] is not None):
                columns[part] = values
            elif len(values) and len(boxes) and not len(values) % len(boxes):
                columns[part] = values.reshape(len(boxes), -1)
            elif len(values):
                raise Rejected(MALFORMED, f'{len(boxes)} boxes, and {len(values)} values in "{name}"')
        masks = None
        if "mask" in columns and self.features[f"{self.objects}mask"].type == "bytes":
            planes = [
                picture.with_mask(read_mask(data, options), options).mask for data in columns.pop("mask")
            ]
            masks = np.array([plane.any(axis=2) for plane in planes if plane is not None], np.uint8)
            masks = masks.reshape(len(boxes), picture.height, picture.width)
        return Objects(boxes, columns, _keypoints(columns, picture), masks)


def as_list(value: Any) -> list[Any]:
    """A feature that had one value in every record comes as that value."""
    return value if isinstance(value, list) else [] if value is None else [value]


def _is_image(name: str, features: Features) -> bool:
    feature = features[name]
    if feature.content == "image":
        return True
    if feature.encoding:
        return (
            feature.encoding == "tensor"
            and len(feature.dims or ()) == 3
            and bool(re.search("im(a?g|$)", name))
        )
    return feature.content == "array" and len(feature.dims or ()) == 3 and f"{name}/shape" not in features


def _stem(name: str) -> str:
    return re.sub(r"[/_](encoded|raw|data|bytes)$", "", name)


def _facts(name: str, features: Features, first: bool) -> dict[str, str]:
    stem = _stem(name)
    sizes = zip(("height", "width", "channels"), size_features(name, features) or (), strict=False)
    # Sizes under a general name are those of the first image alone.
    facts = {
        fact: n for fact, n in sizes if n and (first or n.startswith(stem)) and features[n].type == "int64"
    }
    texts = {"format": f"{stem}/format", "sha256": f"{stem}/key/sha256"}
    facts |= {fact: n for fact, n in texts.items() if n in features and features[n].type == "bytes"}
    return {fact: n for fact, n in facts.items() if features[n].shape == ()}


def picture_of(image: StoredImage, record: Record, options: PictureOptions) -> Picture:
    data, feature = record[image.name], image.feature
    if feature.content == "image":
        lossless = options.quality is None and options.image_format != "jpeg"
        deep = feature.dtype == "uint16" and lossless
        # TensorFlow ignores an EXIF orientation, so boxes and masks were made for the pixels as they are stored.
        return open_picture(data, replace(options, bit_depth=16) if deep else options, upright=False)
    if not data:
        raise Rejected("empty file")
    if feature.encoding:
        return Picture.from_array(decoded_array(image.name, [data], feature, []))
    stated = [record.get(image.facts.get(fact, "")) for fact in ("height", "width", "channels")]
    dims = [own or told or -1 for own, told in zip(feature.dims or (), stated, strict=True)]
    try:
        return Picture.from_array(
            np.frombuffer(data, np.dtype(feature.dtype).newbyteorder("<")).reshape(dims)
        )
    except ValueError:
        raise Rejected(
            "not an image", f"{len(data):,} bytes do not make {'x'.join(map(str, dims))}"
        ) from None


def _keypoints(columns: dict[str, Any], picture: Picture) -> np.ndarray | None:
    """Takes them out of `columns`."""
    if not columns.keys() >= {*KEYPOINT[:2]}:
        return None
    x, y, seen, _ = (columns.pop(name, None) for name in KEYPOINT)
    if x.shape != y.shape or (seen is not None and seen.shape != x.shape):
        raise Rejected(MALFORMED, "the parts of the keypoints differ in number")
    seen = np.where(np.isfinite(x + y), 2, 0) if seen is None else seen
    points = np.stack([x.astype(np.float64) * picture.width, y.astype(np.float64) * picture.height, seen], -1)
    return np.nan_to_num(points).reshape(len(x), x.size // max(len(x), 1), 3)
