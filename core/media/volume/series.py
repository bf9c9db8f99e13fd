"""A DICOM series, or one file's frames, as a volume in spatial order."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.dicom import STRETCHED, Dicom, too_many_voxels
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.window import Shading, Window
from tfshard.core.media.volume.volume import Volume

NOT_A_VOLUME = "series is not one volume"
UNEVEN = "series with missing or unevenly spaced slices; the median spacing stored"
_SAME_PLACE = 0.001
_SAME_ANGLE = 0.01
_EVEN = 0.1


class _Slice(NamedTuple):
    file: int
    frame: int


def read_series(
    files: Sequence[Dicom], masks: Sequence[Pixels], options: PictureOptions, most_voxels: int
) -> tuple[Volume, tuple[str, ...]]:
    """With its repairs. `masks` has one for each file, or none."""
    if (count := sum(file.count(options.max_pixels) for file in files)) > most_voxels:
        raise too_many_voxels(count, most_voxels)
    stored = []
    for file in files:
        stored.append(file.stored(options.max_pixels, most_voxels))
        watchdog.progress()
    forms = {(own.shape[1:], file.is_grey, file.is_inverted) for own, file in zip(stored, files, strict=True)}
    if len(forms) > 1:
        raise Rejected(NOT_A_VOLUME, "its slices differ in size or in colour; leave out --series")
    slices = [_Slice(at, frame) for at, each in enumerate(stored) for frame in range(len(each))]
    slices, step, repairs = _ordered(files, slices)
    spacing = (step, *(*files[0].numbers("PixelSpacing"), math.nan, math.nan)[:2])
    mask = _stacked_masks(masks, slices, stored[0].shape[1:3]) if masks else None
    if not files[0].is_grey:
        values = np.stack([files[at].in_colour(stored[at][frame], options.bit_depth) for at, frame in slices])
        return Volume(values, spacing, mask), repairs
    volume = Volume(_real(files, stored, slices), spacing, mask)
    if options.window in (None, "none"):
        return volume, repairs + files[0].repairs_unshaded
    middle = slices[len(slices) // 2]
    own = (
        files[middle.file].own_shading(middle.frame)
        if options.window == "file"
        else Window.parse(options.window)
    )
    shading: Shading = own or Window.spanning(float(volume.values.min()), float(volume.values.max()))
    volume = volume.windowed(shading, options.bit_depth)
    if files[0].is_inverted:
        volume = replace(volume, values=~volume.values)
    return volume, repairs if own else (*repairs, STRETCHED)


def _ordered(files: Sequence[Dicom], slices: list[_Slice]) -> tuple[list[_Slice], float, tuple[str, ...]]:
    """Along the normal of their plane; with the distance between two, and the repairs."""
    thickness = (
        files[0].numbers("SpacingBetweenSlices") or files[0].numbers("SliceThickness") or [math.nan]
    )[0]
    if len(slices) == 1:
        return slices, thickness, ()
    if (places := _places(files, slices)) is None:
        numbered = sorted(slices, key=lambda each: (files[each.file].numbers("InstanceNumber"), each))
        return (
            numbered,
            thickness,
            ("series with no positions, ordered by instance number",) * (len(files) > 1),
        )
    gaps = np.diff(np.sort(places))
    if gaps.min() < _SAME_PLACE:
        raise Rejected(
            NOT_A_VOLUME, "several slices lie in one place, as with phases or copies; leave out --series"
        )
    step = float(np.median(gaps))
    return [slices[at] for at in np.argsort(places)], step, (UNEVEN,) * bool(np.ptp(gaps) > _EVEN * step)


def _places(files: Sequence[Dicom], slices: list[_Slice]) -> Pixels | None:
    if len(files) == 1 and len(offsets := files[0].numbers("GridFrameOffsetVector")) == len(slices):
        return np.array(offsets)
    positions, axes = (
        [files[at].numbers(keyword, frame) for at, frame in slices]
        for keyword in ("ImagePositionPatient", "ImageOrientationPatient")
    )
    if {*map(len, positions)} != {3} or {*map(len, axes)} != {6}:
        return None
    if len(files) == 1 and "PerFrameFunctionalGroupsSequence" not in files[0].tags:
        return None
    if np.ptp(axes, axis=0).max() > _SAME_ANGLE:
        raise Rejected(
            NOT_A_VOLUME, "its slices face different ways, as a localiser's do; leave out --series"
        )
    return np.array(positions) @ np.cross(axes[0][:3], axes[0][3:])


def _real(files: Sequence[Dicom], stored: Sequence[Pixels], slices: list[_Slice]) -> Pixels:
    """As int16 where that holds them exactly, so that the series of one study agree; and else as float32."""
    values = np.empty((len(slices), *stored[0].shape[1:]), np.int16)
    for place, (at, frame) in enumerate(slices):
        real = files[at].real(stored[at][frame], frame)
        with np.errstate(invalid="ignore"):
            values[place] = real
        if values.dtype == np.int16 and not np.array_equal(values[place], real):
            values = values.astype(np.float32)
            values[place] = real
    return values


def _stacked_masks(masks: Sequence[Pixels], slices: list[_Slice], size: tuple[int, ...]) -> Pixels:
    if len(masks) != len(slices) or any(mask.shape[:2] != size for mask in masks):
        raise Rejected("mask and volume differ in size", "each slice needs a mask of its own size")
    return np.stack([np.atleast_3d(masks[each.file]) for each in slices])
