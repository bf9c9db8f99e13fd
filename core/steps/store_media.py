"""The step that stores the sound, clips and volumes that a user's step has had as arrays."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, Medium
from tfshard.core.media.audio.cutting import CLIPPED
from tfshard.core.media.audio.wav import as_pcm, sound_features
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.media.notes import Notes
from tfshard.core.media.video.clips import StoredFrame, clip_features
from tfshard.core.media.volume.volume import volume_features
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.step import Step

_MOST_CHANNELS = 16


def to_be_stored(medium: Medium) -> Feature:
    """Declared under the name of an array, this marks it for `StoreMedia`. No stored medium lacks its `dims`."""
    return Feature("bytes", medium=medium)


@dataclass(frozen=True)
class StoreMedia(Step):
    name: ClassVar[str] = "store-media"

    options: PictureOptions

    def apply(self, batch: Batch) -> Batch:
        media = {
            key: each.medium for key, each in batch.declared.items() if each.medium and each.dims is None
        }
        if not media:
            return batch
        batch, notes = (
            replace(batch, declared={k: v for k, v in batch.declared.items() if k not in media}),
            Notes(),
        )

        def stored(record: Record) -> Record:
            record = dict(record)
            for key, medium in media.items():
                if (value := record.pop(key, None)) is not None:
                    store = {"audio": _sound, "video": self._clip, "volume": self._volume}[medium]
                    record |= store(key, np.asarray(value), record, notes)
            return record

        return batch.map_records(stored).noting(notes.repairs, declared=notes.declared)

    def _volume(self, key: str, values: Any, record: Record, notes: Notes) -> Record:
        return volume_features(key, values, record.pop(f"{key}/mask", None), self.options.dtype, notes)

    def _clip(self, key: str, frames: Any, record: Record, notes: Notes) -> Record:
        masks = record.pop(f"{key}/mask", None)
        if frames.ndim not in (3, 4) or not len(frames) or (masks is not None and len(masks) != len(frames)):
            raise Rejected(
                "not a clip", f"{frames.shape}; expected frames x height x width x channels, and a mask each"
            )
        natural = record.get(f"{key}/format", "jpeg")
        pictures = [structs.replace(Picture.from_array(each), natural_format=natural) for each in frames]
        if masks is not None:
            pictures = [
                each.with_mask(mask, self.options) for each, mask in zip(pictures, masks, strict=True)
            ]
        return clip_features(key, [StoredFrame.of(each, self.options) for each in pictures], notes)


def _sound(key: str, samples: Any, record: Record, notes: Notes) -> Record:
    samples, rate = samples[:, None] if samples.ndim == 1 else samples, record.get(f"{key}/sample_rate")
    typed = samples.dtype == np.int16 or samples.dtype.kind == "f"
    if not (typed and samples.ndim == 2 and 0 < samples.shape[1] <= _MOST_CHANNELS):
        raise Rejected(
            "not a sound",
            f"{samples.dtype} of shape {samples.shape}; expected decimals, samples x channels. Give other values "
            f'a name of their own, and leave "{key}" out',
        )
    if not isinstance(rate, int | np.integer) or not 0 < rate < 2**24:
        raise Rejected("not a sound", f'"{key}/sample_rate" must be a whole number, not {rate!r}')
    samples, clipped = as_pcm(samples)
    notes.repairs.update([CLIPPED] * clipped)
    length = {f"{key}/length": min(record.get(f"{key}/length", len(samples)), len(samples))}
    return sound_features(key, samples, int(rate), notes) | length
