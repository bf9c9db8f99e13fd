"""The steps of a source of pictures, ending in the one that stores them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from tfshard.core.base.features import Content, Feature, Features, merge_features
from tfshard.core.media.image import png
from tfshard.core.media.image.encoding import encode_picture
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.image.crop_circle import CropCircle
from tfshard.core.steps.image.grayscale import Grayscale
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.image.step import PictureStep, as_size
from tfshard.core.steps.step import Step

_LABEL = "image/class/label"
_MASK = "segmentation/class"
# Re-encoding a JPEG at the default quality can double it, which is no cause for alarm.
_FAR_LARGER = 3


def picture_chain(steps: Sequence[Step], options: PictureOptions) -> tuple[Step, ...]:
    """The steps, one for one, and a last one that turns each Picture into features."""
    prepared = (
        step.before(steps[at + 1 :]) if isinstance(step, PictureStep) else step
        for at, step in enumerate(steps)
    )
    return (*prepared, StorePictures(options))


def first_resize(steps: Sequence[Step]) -> int | None:
    """The longer side that pictures are resized to, if no step needs their full pixels before that."""
    step = next((step for step in steps if not isinstance(step, CropCircle | Grayscale)), None)
    return max(as_size(step.size)) if isinstance(step, Resize) else None


def label_feature(options: PictureOptions) -> str:
    return "label" if options.layout == "raw" else _LABEL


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
            one = {name: Feature("bytes", content=content, dtype=dtype, dims=dims)}
            features |= merge_features({name: features[name]}, one) if name in features else one
        return features


@dataclass(frozen=True)
class StorePictures(Step):
    """Encodes every picture of a record, or checks it and passes its bytes through."""

    name: ClassVar[str] = "store-pictures"

    options: PictureOptions

    def apply(self, batch: Batch) -> Batch:
        tally = _Tally()
        stored = batch.map_records(lambda record: self._stored(record, tally))
        return stored.noting(tally.repairs, self._warnings(tally), tally.declared())

    def _stored(self, record: Record, tally: _Tally) -> Record:
        # Everything that can reject comes first, so that a rejected record leaves no trace in the tally.
        pictures = [
            (key, picture, encode_picture(picture, self.options))
            for key, value in record.items()
            if isinstance(value, Picture)
            for picture in [value.with_channels(self.options.channels)]
        ]
        stored = dict(record)
        if self.options.layout == "raw" and _LABEL in stored:
            stored["label"] = stored.pop(_LABEL)
        for key, picture, encoded in pictures:
            del stored[key]
            dims = (picture.height, picture.width, picture.channels)
            if self.options.layout == "raw":
                prefix = "" if key == "image" else f"{key}_"
                name, sides = f"{key}_raw", (f"{prefix}height", f"{prefix}width", f"{prefix}depth")
            else:
                name, sides = f"{key}/encoded", (f"{key}/height", f"{key}/width", f"{key}/channels")
                stored[f"{key}/format"] = encoded.format
            stored[name] = encoded.data
            stored.update(zip(sides, dims, strict=True))
            stored.update((f"{key}/{part}", value) for part, value in _attachments(picture).items())
            tally.kinds.add((name, "array" if encoded.format == "raw" else "image", encoded.dtype, dims))
            if picture.mask is not None:
                tally.kinds.add(
                    (f"{key}/{_MASK}/encoded", "mask", picture.mask.dtype.name, picture.mask.shape)
                )
            if picture.objects is not None and picture.objects.masks is not None:
                tally.kinds.add((f"{key}/object/mask", "mask", "uint8", (*dims[:2], 1)))
            if repairs := picture.all_repairs:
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


def _attachments(picture: Picture) -> dict[str, Any]:
    features = dict(picture.findings)
    if picture.mask is not None:
        features |= {f"{_MASK}/encoded": png.encode(picture.mask), f"{_MASK}/format": "png"}
    if picture.objects is not None:
        features |= {
            f"object/{name}": value for name, value in picture.objects.features(picture.size).items()
        }
    if picture.circles is not None:
        x, y, radius = picture.circles.T.astype(np.float32)
        features |= {"circles/x": x, "circles/y": y, "circles/radius": radius}
    return features
