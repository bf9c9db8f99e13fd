"""DICOM, NIfTI, sound and video as kinds of source. They are found, labelled and split exactly as images are."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from tfshard.core.base import extras
from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import flags_of
from tfshard.core.index.listing import Listing
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import AUDIO, DICOM, FRAMES, KINDS, NIFTI, VIDEO
from tfshard.core.media.options import AudioOptions, VideoOptions, VolumeOptions
from tfshard.core.sources.images import lists
from tfshard.core.sources.images.source import Images
from tfshard.core.sources.options import DECODING, SourceSettings
from tfshard.core.steps.image.step import PictureStep

_OF_PIXELS = flags_of(PictureOptions) - {"--layout"}
_OF_MASKS = {"--mask-folder", "--mask-column", "--mask-colors"}
_OF_VOLUMES = flags_of(VolumeOptions)
_NOT_FOR_FRAMES = {"--window", "--dtype", *_OF_VOLUMES}
# By kind: the flags that it takes besides those of images, and those of images that it does not take.
_FLAGS: dict[object, tuple[set[str], set[str]]] = {
    DICOM: (set(), set()),
    NIFTI: ({"--slices"}, {"--series", "--dicom-tags", "--mask-colors", "--background"}),
    AUDIO: (flags_of(AudioOptions), _OF_PIXELS | _OF_MASKS | _OF_VOLUMES),
    VIDEO: (flags_of(VideoOptions), _NOT_FOR_FRAMES | _OF_MASKS | {"--bit-depth", "--background"}),
    FRAMES: (flags_of(VideoOptions) - {"--fps"}, _NOT_FOR_FRAMES),
}


class Media(Images):
    formats = tuple(KINDS)

    def __init__(self, format: str, settings: SourceSettings) -> None:
        self.kind = KINDS[format]
        super().__init__(format, replace(settings, kind=self.kind))
        self.layout = "images"

    @classmethod
    def detect(cls, listings: Sequence[Listing], settings: SourceSettings) -> str | None:
        """`Images` has told, since it looks at the same files and cells."""
        return None

    def settle(self, listings: Sequence[Listing]) -> None:
        extras.require(self.kind.modules, self.kind.extra, f"reading {self.kind.noun}")
        if lists.is_list(listings, self.settings):
            self.layout = "image-table"
        super().settle(listings)
        if self.kind == FRAMES and self.lists_files:
            raise UsageError(
                "frames are read from a folder for each video, and not from a list. Give the folders."
            )
        if self.kind == NIFTI and self.settings.pictures.window == "file":
            raise UsageError("a NIfTI file has no window of its own. Give --window CENTER,WIDTH.")
        if self.settings.stacks or self.kind in (NIFTI, AUDIO):
            self._check_steps()

    @property
    def description(self) -> str:
        return f"a list of {self.kind.noun}" if self.lists_files else self.kind.noun

    def options(self) -> Collection[str]:
        more, fewer = _FLAGS[self.kind]
        return {*super().options(), *more} - fewer - {*DECODING}

    def _check_steps(self) -> None:
        steps, options = self.settings.steps, self.settings.pictures
        built_in = [isinstance(step, PictureStep) for step in steps]
        if self.kind == AUDIO and built_in[:1] == [True]:
            raise UsageError(
                f"the step {steps[0].name} is for images, and these are sound files. Leave it out."
            )
        if self.kind != AUDIO and any(step.name == "hough-circles" for step in steps):
            raise UsageError(
                "hough-circles is for single images, and not for clips or volumes. Leave it out."
            )
        if not self.settings.stacks:
            return
        if built_in != sorted(built_in, reverse=True):
            raise UsageError(
                "on clips and volumes, the built-in steps must come before your own. Reorder them."
            )
        volumes = self.kind in (NIFTI, DICOM)
        if options.layout == "raw" or options.image_format in (("jpeg", "png") if volumes else ("raw",)):
            what = "volumes are stored as raw values" if volumes else "frames are stored as JPEG or PNG"
            raise UsageError(f"{what}, under names of their own. Leave out --image-format and --layout raw.")
        if volumes and options.quality:
            raise UsageError("volumes are stored as raw values. Leave out --quality.")
