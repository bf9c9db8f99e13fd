"""A dataset's decoding and steps on one new sound, video or scan, without Beam."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.features import Feature
from tfshard.core.index.listing import is_hidden
from tfshard.core.jobs.conversion import records_of, storable
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import AUDIO, DICOM, FRAMES, NIFTI, VIDEO, Kind
from tfshard.core.media.options import AudioOptions, VideoOptions, VolumeOptions
from tfshard.core.reading.media import decoded
from tfshard.core.reading.values import RecordValues
from tfshard.core.sources.images.batching import Footprint, batches
from tfshard.core.sources.images.names import is_image
from tfshard.core.sources.media.call import MediaCall
from tfshard.core.sources.media.inputs import Given, MediaInput
from tfshard.core.sources.media.making import MediaSettings
from tfshard.core.sources.media.routing import first_steps
from tfshard.core.sources.media.stacking import natural_order
from tfshard.core.steps.decode_call import IMAGE
from tfshard.core.steps.image.chain import StorePictures, prepared
from tfshard.core.steps.image.replay import steps_to_replay
from tfshard.core.steps.store_media import StoreMedia

_CUTTING = ("hop", "clip_frames", "slices")


def replay_media(
    recipe: Mapping[str, Any], feature: Feature, source: Any, steps: Sequence[Any] | None
) -> Any:
    """What `feature` would hold for a path or bytes, decoded; with a first axis of records if the recipe cuts files."""
    chain = steps_to_replay(recipe, steps)
    pictures, volumes = PictureOptions.from_recorded(recipe), VolumeOptions.from_recorded(recipe)
    audio, video = AudioOptions.from_recorded(recipe), VideoOptions.from_recorded(recipe)
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the file"
    try:
        files, is_folder = _files(source)
        first = first_steps(chain, pictures)
        kind = _kind(recipe, feature, is_folder)
        settings = MediaSettings(
            kind, pictures, volumes, audio, video, first, stores=len(first) == len(chain)
        )
        made = MediaCall(settings)(MediaInput({IMAGE: files}, [], {}))
        if isinstance(made, Exception):
            raise made
        (batch,) = batches([(made, "", None)], Footprint())
        for step in (*prepared(chain, pictures), StoreMedia(pictures), StorePictures(pictures)):
            batch = step.apply(batch)
        batch = storable(batch)
        for reject in batch.rejects:
            raise Rejected(reject.reason, reject.detail)
        records, features = records_of(batch)
        main = next(
            (
                n
                for n, f in features.items()
                if f.medium == feature.medium
                and (f.content or f.medium)
                and f.content not in ("text", "mask")
            ),
            None,
        )
        cuts = any(key in recipe for key in _CUTTING) or any(step.name == "tile" for step in chain)
        if main is None or not len(records) or (len(records) > 1 and not cuts):
            cause = "in steps=[...], put None in the place of each that drops or multiplies"
            raise Rejected(f"the steps made {len(records) * bool(main)} records of it", cause)
        values = RecordValues(features)
        arrays = [decoded(values(records.payload(at))[main], feature) for at in range(len(records))]
        return np.stack(arrays) if cuts else arrays[0]
    except Rejected as why:
        raise DataError(f"{name} cannot be preprocessed: {why}.") from None


def _files(source: Any) -> tuple[list[Given], bool]:
    """And whether they are those of a folder."""
    if isinstance(source, bytes | bytearray | memoryview):
        return [bytes(source)], False
    if not isinstance(source, str | os.PathLike):
        raise UsageError(
            f"this dataset was made from files. Give a path or bytes, not {type(source).__name__}."
        )
    path = storage.absolute(source)
    if storage.is_folder(path):
        files = [file for file in storage.files_in(path) if not is_hidden(file.name) and is_image(file)]
        if not files:
            raise Rejected("the folder has no frames or slices")
        return [*sorted(files, key=lambda file: natural_order(file.name))], True
    if (file := storage.stat(path)) is None:
        raise Rejected("it cannot be read", "there is no such file")
    return [file], False


def _kind(recipe: Mapping[str, Any], feature: Feature, is_folder: bool) -> Kind:
    if feature.medium == "video":
        return FRAMES if is_folder else VIDEO
    if is_folder and not recipe.get("series"):
        raise Rejected("it is a folder", "give one file")
    return AUDIO if feature.medium == "audio" else DICOM if recipe.get("series") else NIFTI
