"""The options that every kind of source reads."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tfshard.core.base.errors import UsageError
from tfshard.core.base.plugins import Plugin, registered
from tfshard.core.base.settings import Settings, option, parse_duration
from tfshard.core.index.classes import Classes, parse_names
from tfshard.core.index.edits import EditOptions
from tfshard.core.index.listing import Location
from tfshard.core.index.splits import SplitOptions
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.kinds import FRAMES, NIFTI, VIDEO, Kind
from tfshard.core.media.options import AudioOptions, VideoOptions, VolumeOptions
from tfshard.core.records.blocks import Compression
from tfshard.core.sources import public
from tfshard.core.sources.annotations.options import DetectionOptions
from tfshard.core.sources.downloads.options import DownloadOptions
from tfshard.core.sources.images.options import ImageSourceOptions
from tfshard.core.sources.preparing import FitOptions, TimeOptions, TokenOptions
from tfshard.core.sources.selection import Selection
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.extensions import Extension, parse_decoder
from tfshard.core.steps.step import Step

SPLIT_COLUMNS = ("--split-column", "--key")
DECODING = ("--decoder", "--decoder-version")
NO_FILES = ...
"""Stands in the place of a path where a `tfshard.Source` is itself the source."""


def installed_sources() -> Mapping[str, Plugin]:
    return registered("tfshard.sources")


def parse_source(value: Any) -> Extension:
    named = isinstance(value, str) and ":" not in value
    return Extension.of(value, public.Source, installed_sources() if named else {}, "scan", "read")


def _parse_format(value: Any) -> str | Extension:
    """A name stays one, since it may be that of a built-in format."""
    if isinstance(value, Extension) or (isinstance(value, str) and ":" not in value):
        return value
    if not isinstance(value, str | type | public.Source):
        raise ValueError("expected a name, or a subclass of tfshard.Source")
    return parse_source(value)


@dataclass(frozen=True)
class SourceOptions(Settings):
    """Sources"""

    format: str | Extension | None = option(
        None,
        "The kind of source: a built-in one, an installed one, or FILE.py:CLASS.",
        metavar="KIND",
        parse=_parse_format,
        unset="detected",
        takes="str | Source | type[Source]",
    )
    files: tuple[str, ...] = option(
        (),
        "Take only the files whose paths end like this, such as '*.wav'.",
        metavar="GLOB,...",
        unset="the images, or what the decoder takes",
    )
    decoder: Extension | None = option(
        None,
        "Your own function from a file's bytes to an array, a Pillow image or a dict; or an installed decoder.",
        metavar="FILE.py:FUNCTION",
        parse=parse_decoder,
        takes="str | Decoder | type[Decoder] | Callable[[bytes], Any]",
    )
    decoder_version: str | None = option(
        None,
        "Any text that you change when the decoder changes. With it, an earlier run's work is reused.",
        metavar="TEXT",
        parse=str,
        unset="the decoder's own, or else work is never reused",
        takes="str | int",
    )
    decoder_timeout: float | None = option(
        None,
        "Reject a file whose decoder makes no progress for this long.",
        metavar="TIME",
        parse=parse_duration,
        minimum=0.001,
        unset="120s, and never for your own decoder",
        recorded=False,
    )
    label: str | None = option(None, "The column that holds the label.", metavar="COLUMN")
    classes: Sequence[str] = option(
        (),
        "The class names, in the order of their ids: from 0, or from 1 for objects. Labels are numbered by "
        "their text after the steps, and an input with another name is rejected.",
        metavar="A,B",
        parse=parse_names,
        unset="those of the source",
        takes="str | Sequence[str | int]",
    )
    root: str | None = option(
        None,
        "The folder that relative image paths start from.",
        metavar="DIR",
        unset="the folder of the file that lists them",
        recorded=False,
    )
    skip_missing: bool = option(
        False, "Count an image that a list names and that is not there, and do not reject it."
    )
    limit: int | None = option(None, "Read only the first N inputs.", metavar="N", minimum=1)

    def check(self) -> None:
        if self.decoder_version is not None and not self.decoder:
            raise UsageError("--decoder-version is the version of --decoder. Give that too.")

    @property
    def extensions(self) -> list[Extension]:
        return [each for each in (self.format, self.decoder) if isinstance(each, Extension)]

    @property
    def repeatable(self) -> bool:
        return not self.decoder or "decoder_version" in self.recorded()

    def recorded(self, *, defaults: bool = False) -> dict[str, Any]:
        values = super().recorded(defaults=defaults)
        if self.decoder and self.decoder.version is not None:
            values["decoder_version"] = "+".join(filter(None, (self.decoder.version, self.decoder_version)))
        return {key: value.name if isinstance(value, Extension) else value for key, value in values.items()}


@dataclass(frozen=True)
class SourceSettings:
    """The part of a recipe that bears on reading, with absolute paths, because workers may run in another folder.

    Attributes:
        splits: Names the columns that hold groups and splits.
        steps: Tell whether images are expected, and how small they will become.
        known_classes: An earlier version's classes, whose ids must stay.
        written: The job's own folders, which no listing enters.
        output: Only for the summary's lines about trainers.
        kind: That of the files, if they are not plain images. The source sets it.
        previewing: Images are wanted as they are before the steps.
    """

    sources: tuple[Location, ...]
    source: SourceOptions
    tables: TableOptions
    images: ImageSourceOptions
    pictures: PictureOptions
    detection: DetectionOptions
    splits: SplitOptions
    edits: EditOptions
    fits: FitOptions
    tokens: TokenOptions
    times: TimeOptions
    volumes: VolumeOptions
    audio: AudioOptions
    video: VideoOptions
    downloads: DownloadOptions
    steps: tuple[Step, ...]
    known_classes: Classes
    written: tuple[str, ...]
    output: str | None
    compression: Compression
    workers: int | None = None
    spill_folder: str | None = None
    kind: Kind | None = None
    previewing: bool = False

    @property
    def selection(self) -> Selection:
        return Selection(self.source.files, self.source.decoder, self.kind)

    @property
    def stacks(self) -> bool:
        """Whether the records are clips or volumes."""
        return (
            self.kind in (VIDEO, FRAMES)
            or self.volumes.series
            or (self.kind == NIFTI and not self.volumes.slices)
        )

    @property
    def prepares_columns(self) -> bool:
        return bool(self.fits.given() or self.tokens.given() or self.times.sequences_by)

    def given(self) -> list[str]:
        """The flags that were given, of those that not every source takes."""
        groups = (
            self.source,
            self.tables,
            self.images,
            self.pictures,
            self.detection,
            self.fits,
            self.tokens,
            self.times,
            *(self.volumes, self.audio, self.video, self.downloads),
        )
        columns = [flag for flag in self.splits.given() if flag in SPLIT_COLUMNS]
        columns += ["--merge-classes"] * self.edits.merge_classes
        columns += ["--layout"] * (self.pictures.layout == "sequence")
        return [flag for group in groups for flag in group.given() if flag != "--format"] + columns
