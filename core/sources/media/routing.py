"""Which inputs go to the built-in decoders' processes, and with what settings."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import DICOM, TIFF_SIGNATURES, is_dicom, is_heic
from tfshard.core.sources.images import names
from tfshard.core.sources.images.mask_classes import MaskClasses
from tfshard.core.sources.media.call import MediaCall
from tfshard.core.sources.media.making import MediaSettings
from tfshard.core.sources.options import SourceSettings
from tfshard.core.steps.image.chain import prepared
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.image.tile import Tile
from tfshard.core.steps.step import Step

_TIMEOUT = 120.0
_HEIC, _TIFF = (".heic", ".heif"), (".tif", ".tiff")


@dataclass(frozen=True)
class Routing:
    """Attributes:
    everything: The source is of a kind that only they read.
    endings: Otherwise, those of the files that they get unseen.
    """

    call: MediaCall
    everything: bool
    endings: tuple[str, ...]

    @classmethod
    def of(cls, settings: SourceSettings, mask_classes: MaskClasses, masked: bool) -> "Routing":
        steps, edits = first_steps(settings.steps, settings.pictures), settings.edits
        chooses = bool(edits.where or edits.dedupes or (edits.relabels and masked))
        later = len(steps) < len(settings.steps)
        media = MediaSettings(
            settings.kind,
            settings.pictures,
            settings.volumes,
            settings.audio,
            settings.video,
            steps,
            stores=not later and not (edits.relabels and masked),
            together=later or chooses,
            plain_pictures=chooses or settings.previewing,
            mask_classes=mask_classes,
            folder=settings.spill_folder,
        )
        # A TIFF that is handed over before the steps would not be decoded there at all.
        tiffs = not media.plain_pictures or (bool(steps) and isinstance(steps[0], Tile))
        everything = settings.kind not in (None, DICOM) or settings.volumes.series
        endings = (*DICOM.endings, *_HEIC, *_TIFF * tiffs)
        return cls(MediaCall(media, settings.source.decoder_timeout or _TIMEOUT), everything, endings)

    def takes_name(self, name: str) -> bool:
        unnamed = self.call.settings.kind == DICOM and not names.has_image_name(name)
        return self.everything or unnamed or name.lower().endswith(self.endings)

    def takes_content(self, content: object) -> bool:
        if not isinstance(content, bytes) or content.startswith((b"\xff\xd8", b"\x89PNG")):
            return False
        return (
            is_dicom(content)
            or is_heic(content)
            or (_TIFF[0] in self.endings and content[:4] in TIFF_SIGNATURES)
        )


def first_steps(steps: Sequence[Step], options: PictureOptions) -> tuple[PictureStep, ...]:
    """The built-in image steps that come before any other."""
    first = itertools.takewhile(lambda step: isinstance(step, PictureStep), prepared(steps, options))
    return tuple(step for step in first if isinstance(step, PictureStep))
