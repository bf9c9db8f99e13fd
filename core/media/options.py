"""The options for volumes, sound and video."""

from dataclasses import dataclass
from typing import Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Settings, option


@dataclass(frozen=True)
class VolumeOptions(Settings):
    """DICOM and NIfTI"""

    series: bool = option(
        False, "Make one volume of each DICOM series in a folder, and of each file that has several frames."
    )
    dicom_tags: tuple[str, ...] = option(
        (), "The DICOM tags to store, by keyword, such as Modality,PatientAge.", metavar="TAG,..."
    )
    slices: Literal["axial", "coronal", "sagittal"] | None = option(
        None, "Make an image of each slice of a NIfTI volume.", unset="whole volumes"
    )
    max_voxels: int = option(
        200_000_000, "Reject a larger volume without decoding it.", metavar="N", minimum=1
    )


@dataclass(frozen=True)
class AudioOptions(Settings):
    """Audio"""

    sample_rate: int | None = option(
        None, "Resample to this many samples a second.", metavar="HZ", minimum=1, unset="as in each file"
    )
    mono: bool = option(False, "Store the mean of the channels.")
    duration: float | None = option(
        None,
        "Give every record this length, by cutting off the end or padding it with silence.",
        metavar="SECONDS",
        minimum=0.001,
        unset="the whole file",
    )
    hop: float | None = option(
        None,
        "Cut each file into windows of --duration that start this far apart.",
        metavar="SECONDS",
        minimum=0.001,
        unset="one record a file",
    )
    max_samples: int = option(
        100_000_000,
        "Reject a file that would put more samples into one record, without decoding it.",
        metavar="N",
        minimum=1,
    )

    def check(self) -> None:
        if self.hop and not self.duration:
            raise UsageError("--hop needs the length of a window. Give --duration too.")
        if self.sample_rate and self.sample_rate > 1_000_000:
            raise UsageError(f"sample-rate cannot be {self.sample_rate}: it must be at most 1000000.")


@dataclass(frozen=True)
class VideoOptions(Settings):
    """Video"""

    frames: int | None = option(
        None,
        "Take this many frames, evenly spread from the first to the last.",
        metavar="N",
        minimum=1,
        unset="every frame",
    )
    fps: float | None = option(
        None, "Take this many frames a second.", metavar="RATE", minimum=0.0001, unset="every frame"
    )
    clip_frames: int | None = option(
        None,
        "Cut the frames that were taken into clips of this many, each a record.",
        metavar="N",
        minimum=1,
        unset="one record a video",
    )
    clip_stride: int | None = option(
        None,
        "How many of those frames lie between the starts of two clips.",
        metavar="N",
        minimum=1,
        unset="a clip's length",
    )
    max_frames: int = option(
        10_000,
        "Reject a video that would put more frames into one record, without decoding it.",
        metavar="N",
        minimum=1,
    )

    def check(self) -> None:
        if self.frames and self.fps:
            raise UsageError("--frames and --fps both say which frames to take. Give one of them.")
        if self.clip_stride and not self.clip_frames:
            raise UsageError("--clip-stride needs the length of a clip. Give --clip-frames too.")
        if (length := self.clip_frames or self.frames or 0) > self.max_frames:
            raise UsageError(f"a record would have {length:,} frames. Allow that with --max-frames.")
