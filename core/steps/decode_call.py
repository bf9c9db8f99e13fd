"""One call of a user's decoder, or of their source's `read`. This is what a worker process imports for it."""

import pickle
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.watchdog import watching
from tfshard.core.media.decoders import Decoder
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.steps.extensions import Extension

IMAGE = "image"
_Record = dict[str, Any]


class Files(NamedTuple):
    """The files of one input.

    Attributes:
        contents: By the name of the feature that each becomes.
        mask: That of the first. `mask_is_image` if tfshard is to read it, and not the decoder.
    """

    contents: dict[str, Any]
    mask: Any = None
    mask_is_image: bool = True


@dataclass(frozen=True)
class DecodeCall:
    """Gives the record of `Files`, or of a source's pickled `Input`; or why there is none."""

    extension: Extension
    options: PictureOptions
    pictures: bool
    timeout: float | None = None

    def __call__(self, argument: Files | bytes) -> _Record | Rejected:
        try:
            with watching(self.timeout):
                if isinstance(argument, bytes):
                    return self._features(
                        IMAGE, self.extension.own.read(pickle.loads(argument)), self.pictures
                    )
                return self._record(argument)
        except Rejected as why:
            return Rejected(why.reason, why.detail)

    def _record(self, files: Files) -> _Record:
        record: _Record = {}
        for name, data in files.contents.items():
            masked = files.mask is not None and not record
            value = self._decoded(data)
            if isinstance(value, Mapping) and len(files.contents) > 1:
                value = {name if key == IMAGE else f"{name}/{key}": each for key, each in value.items()}
            record |= self._features(name, value, self.pictures or (masked and files.mask_is_image))
            if masked:
                record |= self._masked(name, record.get(name), files)
        return record

    def _decoded(self, data: Any) -> Any:
        own = self.extension.own
        return (own.decode if isinstance(own, Decoder) else own)(data) if isinstance(data, bytes) else data

    def _features(self, name: str, value: Any, picture: bool) -> _Record:
        if not (isinstance(value, Mapping | bytes) or hasattr(value, "__array__") or _is_pillow(value)):
            raise Rejected(
                "no record was given",
                f"{self.extension} gave {type(value).__name__}. Return an array, a Pillow image or a dict",
            )
        if not isinstance(value, Mapping):
            return {name: self._value(value, True, picture or isinstance(value, bytes))}
        return {key: self._value(each, key == name, picture) for key, each in _flat(value)}

    def _value(self, value: Any, is_main: bool, picture: bool) -> Any:
        if _is_pillow(value):
            from tfshard.core.media.image.exposed import pillow_file

            return _pictures().open_picture(pillow_file(value), self.options)
        if isinstance(value, bytes):
            encoded = is_main and (picture or value.startswith((b"\xff\xd8\xff", b"\x89PNG\r\n")))
            return _pictures().open_picture(value, self.options) if encoded else value
        if not hasattr(value, "__array__") or isinstance(value, np.generic):
            return value
        array = np.asarray(value)
        colour = array.dtype == np.uint8 and array.shape[2:] == (3,) and array.size
        return _pictures().Picture.from_array(array) if is_main and (picture or colour) else array

    def _masked(self, name: str, value: Any, files: Files) -> _Record:
        mask = files.mask if files.mask_is_image else self._decoded(files.mask)
        if isinstance(mask, Mapping):
            mask = mask.get(IMAGE)
        if not isinstance(mask, bytes):
            mask = np.asarray(mask)
        if hasattr(value, "with_mask"):
            return {name: value.with_mask(mask, self.options)}
        if not (isinstance(value, np.ndarray) and isinstance(mask, np.ndarray) and mask.ndim):
            raise Rejected("a mask for no image", f'in a dict, the decoder must give the array as "{IMAGE}"')
        if mask.shape != value.shape[: mask.ndim]:
            raise Rejected("mask and image differ in size", f"{mask.shape} and {value.shape}")
        return {f"{name}/mask": mask}


def _flat(features: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in features.items():
        if not isinstance(key, str):
            raise Rejected("no record was given", f"the key {key!r} is not text")
        if isinstance(value, Mapping):
            yield from _flat(value, f"{prefix}{key}/")
        else:
            yield prefix + key, value


def _is_pillow(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _pictures() -> Any:
    """Imported late, so that a process that decodes sound never pays for OpenCV."""
    from tfshard.core.media.image import picture

    return picture
