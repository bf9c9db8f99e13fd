"""The steps on one dict, with no job around them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tfshard.core import storage
from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.jobs.conversion import applied
from tfshard.core.jobs.dicts.batching import as_dict, batch_of
from tfshard.core.jobs.dicts.schema import Described
from tfshard.core.media.image.exposed import is_pillow, pillow_file
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture, open_picture
from tfshard.core.records.batch import Record
from tfshard.core.steps.image.chain import picture_chain
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step

_ATTACHED = ("object/", "segmentation/", "circles/")


@dataclass(frozen=True)
class Preprocessing:
    """`images` are the keys that hold pictures."""

    steps: Sequence[Step]
    images: tuple[str, ...]
    options: PictureOptions

    def __call__(self, record: Any) -> list[Record] | Rejected:
        batch = batch_of([as_dict(record)]).map_records(self._opened)
        for step in picture_chain(self.steps, self.options):
            batch = applied(step, batch)
        for reject in batch.rejects:
            return Rejected(reject.reason, reject.detail)
        return [
            made
            | {
                name: Described.of(made[name], batch.declared[name])
                for name in _pictures_in(made, batch.declared)
            }
            for made in batch.records()
        ]

    def _opened(self, record: Record) -> Record:
        needed = any(isinstance(step, PictureStep) for step in self.steps)
        for key in self.images:
            if record.get(key) is None and needed:
                record[key] = _take_stored(record, key)
            if record.get(key) is not None:
                record[key] = self._picture(record[key])
        return record

    def _picture(self, value: Any) -> Picture:
        if isinstance(value, str | os.PathLike):
            try:
                value = storage.read(os.fspath(value))
            except OSError as error:
                raise Rejected("the image cannot be read", f"{value}: {error.strerror or error}") from None
        value = pillow_file(value) if is_pillow(value) else value
        if isinstance(value, bytes | bytearray | memoryview):
            return open_picture(bytes(value), self.options)
        return Picture.from_array(value)


def _take_stored(record: Record, key: str) -> Any:
    """The picture of a record that was read from a dataset."""
    if record.get(f"{key}/encoded") is None:
        raise Rejected("no image", f'the record has neither "{key}" nor "{key}/encoded"')
    for name in record:
        if name.startswith(tuple(f"{key}/{part}" for part in _ATTACHED)):
            raise UsageError(
                f'Preprocess would change "{key}/encoded" and leave "{name}" as it is. Convert the annotated '
                "source with those steps instead, or remove such features first."
            )
    return record.pop(f"{key}/encoded")


def _pictures_in(record: Record, declared: Any) -> list[str]:
    return [name for name in declared if isinstance(record.get(name), bytes)]
