"""A dataset's steps on one image, without Beam, so that serving sees the pixels that training saw."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.settings import settings_of
from tfshard.core.media.image import jpeg
from tfshard.core.media.image.colour import with_channels
from tfshard.core.media.image.encoding import encode_picture
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Assignment, Batch, Inputs
from tfshard.core.steps.image.chain import picture_chain
from tfshard.core.steps.registry import STEPS, as_step
from tfshard.core.steps.step import Step


def preprocess(
    recipe: Mapping[str, Any], image: Any, *, channels: int | None = None, steps: Sequence[Any] | None = None
) -> Pixels:
    """The pixels that TensorFlow would decode had `image` been in the dataset, JPEG's loss included.

    Args:
        recipe: As the manifest records it.
        image: A path, a file's bytes, an array or a Pillow image.
        channels: The number that the dataset is loaded with.
        steps: Replaces the recorded steps.
    """
    options = PictureOptions(
        **{s.name: recipe[s.name] for s in settings_of(PictureOptions) if s.name in recipe}
    )
    chain = picture_chain(_recorded(recipe) if steps is None else [as_step(step) for step in steps], options)
    try:
        picture = _through(chain[:-1], _opened(image, options)).with_channels(options.channels)
        pixels = _as_loaded(picture, options)
        return np.array(with_channels(pixels, channels or pixels.shape[2]))
    except Rejected as why:
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else "the image"
        raise DataError(f"{name} cannot be preprocessed: {why}.") from None


def _recorded(recipe: Mapping[str, Any]) -> list[Step]:
    steps = recipe.get("steps", ())
    for step in steps:
        # A manifest may come from anyone, so it never decides what is imported.
        if step["step"] in STEPS and "function" in step:
            raise UsageError(
                f"the dataset was made with the function {step['function']}, and a manifest holds no code. "
                "Give all the steps again: preprocess(image, steps=[...])."
            )
    return [as_step(step) for step in steps]


def _opened(image: Any, options: PictureOptions) -> Picture:
    if isinstance(image, str | os.PathLike):
        try:
            image = storage.read(storage.absolute(image))
        except OSError as error:
            raise Rejected("it cannot be read", error.strerror or str(error)) from None
    elif is_pillow(image):
        image = pillow_file(image)
    elif hasattr(image, "numpy"):
        image = image.numpy()
    if isinstance(image, bytes | bytearray | memoryview):
        return open_picture(bytes(image), options)
    return Picture.from_array(image)


def _through(steps: Sequence[Step], picture: Picture) -> Picture:
    batch = Batch.read([{"image": picture}], Inputs(np.zeros(1, np.int32), Assignment.of(["train"])))
    for step in steps:
        batch = step.apply(batch)
    if batch.rejects:
        raise Rejected(batch.rejects[0].reason, batch.rejects[0].detail)
    pictures = [record["image"] for record in batch.records() if isinstance(record.get("image"), Picture)]
    if len(pictures) != 1:
        raise Rejected(
            f"the steps made {len(pictures)} images of it",
            "pass steps=[...] without those that drop or multiply",
        )
    return pictures[0]


def _as_loaded(picture: Picture, options: PictureOptions) -> Pixels:
    encoded = encode_picture(picture, options)
    if encoded.format != "jpeg":
        return picture.pixels
    pixels = jpeg.decode_like_tensorflow(encoded.data, picture.channels)
    return picture.pixels if pixels is None else pixels
