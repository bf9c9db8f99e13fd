"""The built-in decoders as one function, which runs in worker processes: a crash or a hang there costs one input."""

import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected, TfshardError
from tfshard.core.media.kinds import AUDIO, FRAMES, NIFTI, VIDEO
from tfshard.core.media.video.decoding import MustCount
from tfshard.core.records.batch import Record
from tfshard.core.sources.media.inputs import Given, MediaInput
from tfshard.core.sources.media.making import Making, MediaSettings
from tfshard.core.sources.media.pictures import picture_records
from tfshard.core.sources.media.sounds import sound_records
from tfshard.core.sources.media.videos import frame_records, video_records
from tfshard.core.sources.media.volumes import volume_records
from tfshard.core.steps.decode_call import IMAGE
from tfshard.core.steps.decoded import Decoded
from tfshard.core.steps.image.chain import StorePictures

_Maker = Callable[[str, list[Given], list[Given], Making], Iterator[Record]]


@dataclass(frozen=True)
class MediaCall:
    """Gives the records of an input, or why it has none, or an error that must stop the job."""

    settings: MediaSettings
    timeout: float | None = None
    identity: str = field(default_factory=lambda: uuid.uuid4().hex, compare=False)

    def __str__(self) -> str:
        return f"the decoder of {self.settings.kind.noun if self.settings.kind else 'images'}"

    def __call__(self, given: MediaInput) -> Decoded | Exception:
        try:
            with watchdog.watching(self.timeout):
                try:
                    return self._decoded(given, Making(self.settings))
                except MustCount:
                    return self._decoded(given, Making(self.settings, counting=True))
        except Rejected as why:
            return Rejected(why.reason, why.detail)
        except MemoryError:
            return Rejected("not enough memory to decode it")
        except (TfshardError, OSError) as error:
            return error

    def _decoded(self, given: MediaInput, making: Making) -> Decoded:
        settings = self.settings
        decoded = Decoded(making.notes, together=settings.together, folder=settings.folder)
        for record in self._records(given, making):
            stores = settings.stores and making.stepped
            decoded.add(making.through((StorePictures(settings.pictures),), record)[0] if stores else record)
            watchdog.progress()
        decoded.steps_done = len(settings.steps) * making.stepped
        return decoded

    def _records(self, given: MediaInput, making: Making) -> Iterator[Record]:
        if not (chosen := self._maker()):
            yield from picture_records(given, making)
            return
        main, make = chosen
        columns = [
            make(main if name == IMAGE else name, files, [] if at else given.masks, making)
            for at, (name, files) in enumerate(given.files.items())
        ]
        for parts in itertools.zip_longest(*columns):
            if None in parts:
                raise Rejected("files of one row differ in length", " and ".join(given.files))
            record = {name: value for part in parts for name, value in part.items()}
            for name in record.keys() & given.features.keys():
                raise Rejected(
                    "a feature is given twice", f'the source has "{name}" already: give it --rename'
                )
            yield record | given.features

    def _maker(self) -> tuple[str, _Maker] | None:
        """With what the medium's features are named after. None for images."""
        kind, volumes = self.settings.kind, self.settings.volumes
        if kind == NIFTI or volumes.series:
            return IMAGE if volumes.slices else "volume", volume_records
        makers: dict[object, tuple[str, _Maker]] = {
            AUDIO: ("audio", sound_records),
            VIDEO: ("video", video_records),
            FRAMES: ("video", frame_records),
        }
        return makers.get(kind)
