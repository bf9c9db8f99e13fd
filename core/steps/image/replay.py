"""A dataset's steps on one image, without Beam, so that serving sees the pixels that training saw."""

import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfshard.core import storage
from tfshard.core.base.errors import DataError, Rejected, UsageError
from tfshard.core.base.units import counted
from tfshard.core.media import decoders
from tfshard.core.media.image import jpeg
from tfshard.core.media.image.colour import with_channels
from tfshard.core.media.image.encoding import encode_picture
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Assignment, Batch, Inputs, Record
from tfshard.core.steps.decode_call import Files
from tfshard.core.steps.decoding import Decoding, rejection
from tfshard.core.steps.extensions import Extension, claims, parse_decoder, usable
from tfshard.core.steps.image.chain import OpenPictures, prepared
from tfshard.core.steps.processes.channel import Failure
from tfshard.core.steps.processes.worker import attempt
from tfshard.core.steps.registry import UNKNOWN_STEPS, as_step, plugins
from tfshard.core.steps.step import Step


def preprocess(
    recipe: Mapping[str, Any],
    image: Any,
    *,
    channels: int | None = None,
    steps: Sequence[Any] | None = None,
    decoder: Any = None,
) -> Pixels:
    """The pixels that TensorFlow would decode had `image` been in the dataset, JPEG's loss included.

    Args:
        recipe: As the manifest records it.
        image: A path, a file's bytes, an array or a Pillow image.
        channels: The number that the dataset is loaded with.
        steps: The recorded steps with their code. None stands for one of the user's that is to be left out.
        decoder: The recorded decoder with its code. It reads a path or bytes; an array is what it has made.
    """
    options = PictureOptions.from_recorded(recipe)
    chain = list(prepared(steps_to_replay(recipe, steps), options))
    reading = Decoding.of(chain, options), _decoder(recipe, decoder, image)
    try:
        picture = _through([*chain, OpenPictures(options)], _opened(image, *reading)).with_channels(
            options.channels
        )
        pixels = _as_loaded(picture, options)
        return np.array(with_channels(pixels, channels or pixels.shape[2]))
    except Rejected as why:
        name = os.fspath(image) if isinstance(image, str | os.PathLike) else "the image"
        raise DataError(f"{name} cannot be preprocessed: {why}.") from None


def steps_to_replay(recipe: Mapping[str, Any], given: Sequence[Any] | None) -> list[Step]:
    tables = recipe.get("steps", ())
    return _recorded(tables) if given is None else _checked(tables, given)


def _decoder(recipe: Mapping[str, Any], given: Any, image: Any) -> Extension | None:
    """The recorded one. As with steps, a manifest can only name an installed one."""
    name, version = recipe.get("decoder"), recipe.get("decoder_version")
    if given is None:
        if name is None or not isinstance(image, str | os.PathLike | bytes | bytearray | memoryview):
            return None
        if name not in decoders.installed():
            raise UsageError(
                f"the dataset was made with the decoder {name}, and a manifest holds no code. "
                "Give it again: preprocess(image, decoder=...)."
            )
    try:
        decoder = parse_decoder(name if given is None else given)
    except ValueError as error:
        raise UsageError(f"the decoder cannot be used: {str(error).rstrip('.')}.") from None
    if name is None:
        raise UsageError("the dataset was made with no decoder. Leave out decoder=.")
    same = parse_decoder(name) if name in decoders.installed() else None
    names = {_bare(name), same and _bare(same.code.name)}
    changed = decoder.version is not None and decoder.version not in (
        version,
        str(version).rpartition("+")[0],
    )
    if changed or not ("<lambda>" in name or _bare(decoder.name) in names):
        raise UsageError(
            f"this decoder would give other pixels than the dataset has. It was made with {name}"
            f"{f', version {version}' if version else ''}. Give the same."
        )
    return decoder


def _bare(name: str) -> str:
    """Without its module, and with its settings."""
    code, bracket, settings = name.partition("(")
    return re.split("[:.]", code)[-1] + bracket + settings


def _recorded(tables: Sequence[Mapping[str, Any]]) -> list[Step]:
    # A manifest may come from anyone, so it never decides what is imported, beyond the installed plug-ins.
    for table in filter(_is_own, tables):
        if "class" not in table or table["step"] not in plugins():
            what = f"step {table['class']}" if "class" in table else f"function {table['function']}"
            raise UsageError(
                f"the dataset was made with the {what}, and a manifest holds no code. "
                "Give all the steps again: preprocess(..., steps=[...])."
            )
    return _checked(tables, tables)


def _checked(tables: Sequence[Mapping[str, Any]], given: Sequence[Any]) -> list[Step]:
    """The given steps, if they are those that the manifest's `tables` describe."""
    steps = [None if step is None else as_step(step) for step in given]
    if list(tables) != [UNKNOWN_STEPS]:
        if len(steps) != len(tables):
            raise _refusal(tables, f"it had {counted(len(tables), 'step')}, not {len(steps)}")
        for number, (table, step) in enumerate(zip(tables, steps, strict=True), 1):
            if not (_is_own(table) if step is None else _is_same(table, step.to_json())):
                raise _refusal(tables, f"step {number} is not {step and _shown(step.to_json())}")
    return [step for step in steps if step is not None]


def _is_own(table: Mapping[str, Any]) -> bool:
    return "function" in table or "class" in table


def _is_same(recorded: Mapping[str, Any], given: Mapping[str, Any]) -> bool:
    """Code is known by its bare name, since what was a script in training is a module in serving."""
    if "class" in recorded:
        return {**recorded, "step": None} == {**given, "step": None}
    if "function" not in recorded:
        # A setting that came after the manifest was written takes its default.
        return as_step(recorded).to_json() == given
    before, now = (re.split("[:.]", str(each.get("function")))[-1] for each in (recorded, given))
    versions = {recorded.get("version"), given.get("version")} - {None}
    return recorded["step"] == given["step"] and before in (now, "<lambda>") and len(versions) < 2


def _refusal(tables: Sequence[Mapping[str, Any]], cause: str) -> UsageError:
    way_out = "Give the same, in the same order. None in the place of one of your own leaves it out."
    way_out = way_out if any(map(_is_own, tables)) else "Leave out steps=."
    return UsageError(
        f"these steps would give other pixels than the dataset has: {cause}. It was made with "
        f"{', '.join(map(_shown, tables)) or 'no steps'}. {way_out}"
    )


def _shown(table: Mapping[str, Any]) -> str:
    values = (
        f"{key}={value!r}"
        for key, value in table.items()
        if key not in ("step", "class") and value is not None
    )
    return f"{table['step']}({', '.join(values)})"


def _opened(image: Any, decoding: Decoding, decoder: Extension | None) -> Record:
    options, name = decoding.options, ""
    if isinstance(image, str | os.PathLike):
        name = os.fspath(image)
        try:
            image = storage.read(storage.absolute(image))
        except OSError as error:
            raise Rejected("it cannot be read", error.strerror or str(error)) from None
    elif is_pillow(image):
        image, decoder = pillow_file(image), None
    elif hasattr(image, "numpy"):
        image = image.numpy()
    if isinstance(image, bytes | bytearray | memoryview):
        data = bytes(image)
        try:
            if not decoder:
                return {"image": open_picture(data, options)}
        except Rejected:
            installed = usable(decoders.installed(), parse_decoder, [])
            if not (decoder := next((each for each in installed if claims(each, name, data)), None)):
                raise
        made = attempt(decoding.call(decoder), Files({"image": data}))
        if isinstance(made, Failure | Rejected):
            raise rejection(made, decoder) if isinstance(made, Failure) else made
        return made
    return {"image": Picture.from_array(image).with_bands(options.band_places)}


def _through(steps: Sequence[Step], record: Record) -> Picture:
    batch = Batch.read([record], Inputs(np.zeros(1, np.int32), Assignment.of(["train"])))
    for step in steps:
        batch = step.apply(batch)
    if batch.rejects:
        raise Rejected(batch.rejects[0].reason, batch.rejects[0].detail)
    pictures = [record["image"] for record in batch.records() if isinstance(record.get("image"), Picture)]
    if len(pictures) > 1 and any(step.name == "tile" for step in steps):
        raise Rejected(f"it makes {len(pictures)} tiles", "give one tile at a time")
    if len(pictures) != 1:
        raise Rejected(
            f"the steps made {len(pictures)} images of it",
            "in steps=[...], put None in the place of each that drops or multiplies",
        )
    return pictures[0]


def _as_loaded(picture: Picture, options: PictureOptions) -> Pixels:
    encoded = encode_picture(picture, options)
    if encoded.format != "jpeg":
        return picture.pixels
    pixels = jpeg.decode_like_tensorflow(encoded.data, picture.channels)
    return picture.pixels if pixels is None else pixels
