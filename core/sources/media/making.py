"""What the decoders of all media share while they make the records of one input."""

import functools
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.media.kinds import Kind
from tfshard.core.media.notes import Notes
from tfshard.core.media.options import AudioOptions, VideoOptions, VolumeOptions
from tfshard.core.records.batch import Assignment, Batch, Inputs, Record
from tfshard.core.sources.images.mask_classes import MaskClasses
from tfshard.core.sources.media.inputs import Given, content_of
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.step import Step


@dataclass(frozen=True)
class MediaSettings:
    """Attributes:
    kind: That of every file; None where each is told by its content.
    steps: The built-in ones with which the recipe begins. They run in the decoder's process, frame by frame.
    stores: No step follows those, so the records are made as they will be stored.
    together: Something later may drop or reject some of an input's records, and leave the others.
    plain_pictures: An image that needs nothing else is handed over before the steps, as one from a JPEG would be.
    folder: For temporary files.
    """

    kind: Kind | None
    pictures: PictureOptions
    volumes: VolumeOptions
    audio: AudioOptions
    video: VideoOptions
    steps: tuple[PictureStep, ...] = ()
    stores: bool = False
    together: bool = True
    plain_pictures: bool = False
    mask_classes: MaskClasses = field(default_factory=MaskClasses)
    folder: str | None = None


@dataclass
class Making:
    """`counting` is for a second try at a video; `stepped` says whether the records have been through the steps."""

    settings: MediaSettings
    counting: bool = False
    stepped: bool = True
    notes: Notes = field(default_factory=Notes)

    def masked(self, picture: Picture, mask: Given | None) -> Picture:
        if mask is None:
            return picture
        return self.settings.mask_classes.on(picture, content_of(mask), self.settings.pictures)

    def through(self, steps: tuple[Step, ...], record: Record) -> list[Record]:
        """What these steps make of one record."""
        if not steps:
            return [record]
        batch = functools.reduce(lambda own, step: step.apply(own), steps, Batch.read([record], _one_input()))
        for reject in batch.rejects:
            raise Rejected(reject.reason, reject.detail)
        self.notes.absorb(Notes(batch.repairs, set(batch.warnings), batch.declared))
        return batch.records()


def under(key: str, facts: dict[str, Any]) -> Record:
    return {f"{key}/{name}": value for name, value in facts.items()}


@functools.cache
def _one_input() -> Inputs:
    return Inputs(np.zeros(1, np.int32), Assignment.of([""]))
