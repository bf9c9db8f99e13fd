"""The steps of a source of pictures, ending in the one that stores them."""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tfshard.core.base.features import Content, Feature, Features, declare
from tfshard.core.media.image import png
from tfshard.core.media.image.encoding import encode_picture
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.image.crop_circle import CropCircle
from tfshard.core.steps.image.grayscale import Grayscale
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.image.step import PictureStep, as_size
from tfshard.core.steps.step import Step

_LABEL = "image/class/label"
MASK = "segmentation/class"
# Re-encoding a JPEG at the default quality can double it, which is no cause for alarm.
_FAR_LARGER = 3


def picture_chain(steps: Sequence[Step], options: PictureOptions) -> tuple[Step, ...]:
    """The steps, and a last one that turns each Picture into features."""
    return (*prepared(steps, options), StorePictures(options))


def prepared(steps: Sequence[Step], options: PictureOptions) -> Iterator[Step]:
    """Tells each picture step what follows it, and opens for it the images that a user's step has made."""
    for at, step in enumerate(steps):
        if isinstance(step, PictureStep):
            if at and not isinstance(steps[at - 1], PictureStep):
                yield OpenPictures(options)
            step = step.before(steps[at + 1 :])
        yield step


def first_resize(steps: Sequence[Step]) -> int | None:
    """The longer side that pictures are resized to, if no step needs their full pixels before that."""
    step = next((step for step in steps if not isinstance(step, CropCircle | Grayscale)), None)
    return max(as_size(step.size)) if isinstance(step, Resize) else None


def label_feature(options: PictureOptions) -> str:
    return "label" if options.layout == "raw" else _LABEL


def _values(batch: Batch) -> Iterator[Any]:
    """Every value of a batch of dicts. Arrow columns hold no picture."""
    return itertools.chain.from_iterable(map(dict.values, batch.data if isinstance(batch.data, list) else ()))


def _has_pictures(batch: Batch) -> bool:
    return Picture in map(type, _values(batch))


@dataclass(frozen=True)
class OpenPictures(Step):
    """Makes pictures of the Pillow images that a step put into a row, as if each had been a file.

    Attributes:
        expected: The recipe asks for something that only pictures have, so an array or a file's bytes under
            "image" is one too. Otherwise those are stored like any other value.
    """

    name: ClassVar[str] = "open-pictures"

    options: PictureOptions
    expected: bool = True

    def apply(self, batch: Batch) -> Batch:
        one_of_each_type = dict(zip(map(type, _values(batch)), _values(batch), strict=True)).values()
        if not (self.expected or any(map(is_pillow, one_of_each_type))):
            return batch
        batch = batch.map_records(self._opened)
        if len(batch) and not _has_pictures(batch) and (flags := self.options.given()):
            return batch.noting(
                warnings=[f"{flags[0]} does nothing for the rows that no step gave an image."]
            )
        return batch

    def _opened(self, record: Record) -> Record:
        made = {
            key: open_picture(pillow_file(value), self.options)
            for key, value in record.items()
            if is_pillow(value)
        }
        image = record.get("image")
        if self.expected and not any(isinstance(value, Picture) for value in record.values()):
            if isinstance(image, bytes):
                made["image"] = open_picture(image, self.options)
            elif hasattr(image, "__array__"):
                made["image"] = Picture.from_array(image)
        return record | made if made else record


@dataclass
class _Tally:
    """What is learnt from storing a batch."""

    repairs: Counter[str] = field(default_factory=Counter)
    kinds: set[tuple[str, Content, str, tuple[int, ...] | None]] = field(default_factory=set)
    photo_bytes: int = 0
    stored_photo_bytes: int = 0

    def declared(self) -> Features:
        features: Features = {}
        for name, content, dtype, dims in self.kinds:
            declare(features, name, Feature("bytes", content=content, dtype=dtype, dims=dims))
        return features


@dataclass(frozen=True)
class StorePictures(Step):
    """Encodes every picture of a record, or checks it and passes its bytes through."""

    name: ClassVar[str] = "store-pictures"

    options: PictureOptions

    def apply(self, batch: Batch) -> Batch:
        if not _has_pictures(batch) and self.options.layout != "raw":
            return batch
        tally = _Tally()
        stored = batch.map_records(lambda record: self._stored(record, tally))
        return stored.noting(tally.repairs, self._warnings(tally), tally.declared())

    def _stored(self, record: Record, tally: _Tally) -> Record:
        options, raw, stored, pictures = self.options, self.options.layout == "raw", dict(record), []
        # Everything that can reject comes first, so that a rejected record leaves no trace in the tally.
        for key, value in record.items():
            if isinstance(value, Picture):
                picture = value.with_channels(options.channels)
                pictures.append((key, picture, encode_picture(picture, options)))
        if raw and _LABEL in stored:
            stored["label"] = stored.pop(_LABEL)
        for key, picture, encoded in pictures:
            del stored[key]
            name, height, width, channels, format = _feature_names(key, raw)
            size = picture.canvas.size
            dims = size.height, size.width, picture.canvas.channels
            if format:
                stored[format] = encoded.format
            stored[name] = encoded.data
            stored[height], stored[width], stored[channels] = dims
            for part, value in _attachments(picture).items():
                stored[f"{key}/{part}"] = value
            tally.kinds.add((name, "array" if encoded.format == "raw" else "image", encoded.dtype, dims))
            if picture.mask is not None:
                tally.kinds.add(
                    (f"{key}/{MASK}/encoded", "mask", picture.mask.dtype.name, picture.mask.shape)
                )
            tally.kinds |= {
                (f"{key}/{n}", "mask", m.dtype.name, m.shape) for n, m in picture.more_masks.items()
            }
            if picture.objects is not None and picture.objects.masks is not None:
                tally.kinds.add((f"{key}/object/mask", "mask", "uint8", (*dims[:2], 1)))
            if repairs := picture.all_repairs + encoded.repairs:
                tally.repairs.update(repairs)
            if picture.natural_format == "jpeg":
                tally.photo_bytes += picture.source_bytes
                tally.stored_photo_bytes += len(encoded.data)
        return stored

    def _warnings(self, tally: _Tally) -> list[str]:
        chosen, quality = self.options.stored_format, self.options.quality
        if tally.stored_photo_bytes <= _FAR_LARGER * tally.photo_bytes:
            return []
        if chosen in ("png", "raw"):
            choice, advice = f"as {'PNG' if chosen == 'png' else 'raw pixels'}", "--image-format jpeg"
        elif quality is not None:
            choice, advice = f"at quality {quality}", "A lower --quality"
        else:
            return []
        return [
            f"Stored {choice}, photographs become far larger than their source files (more than "
            f"{_FAR_LARGER} times, before gzip). {advice} keeps them small."
        ]


@functools.lru_cache
def _feature_names(key: str, raw: bool) -> tuple[str, str, str, str, str | None]:
    """Of a picture's bytes, height, width, channels and format."""
    if not raw:
        return f"{key}/encoded", f"{key}/height", f"{key}/width", f"{key}/channels", f"{key}/format"
    prefix = "" if key == "image" else f"{key}_"
    return f"{key}_raw", f"{prefix}height", f"{prefix}width", f"{prefix}depth", None


def _attachments(picture: Picture) -> dict[str, Any]:
    features = dict(picture.findings)
    for name, mask in picture.more_masks.items():
        features[name] = png.encode(mask)
    if picture.mask is not None:
        features |= {f"{MASK}/encoded": png.encode(picture.mask), f"{MASK}/format": "png"}
    if picture.objects is not None:
        features |= {
            f"object/{name}": value for name, value in picture.objects.features(picture.size).items()
        }
    if picture.circles is not None:
        x, y, radius = picture.circles.T.astype(np.float32)
        features |= {"circles/x": x, "circles/y": y, "circles/radius": radius}
    return features
