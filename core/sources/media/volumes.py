"""Records of NIfTI files and DICOM series: whole volumes, or their slices."""

import contextlib
import io
from collections.abc import Iterator

import numpy as np

from tfshard.core.base import watchdog
from tfshard.core.base.errors import Rejected
from tfshard.core.media.image.canvas import ArrayCanvas
from tfshard.core.media.image.dicom import Dicom
from tfshard.core.media.image.dicom_tags import tag_features
from tfshard.core.media.image.picture import Picture
from tfshard.core.media.image.window import Window
from tfshard.core.media.kinds import NIFTI, is_dicom
from tfshard.core.media.volume.nifti import read_volume
from tfshard.core.media.volume.series import read_series
from tfshard.core.media.volume.volume import Volume, volume_features
from tfshard.core.records.batch import Record
from tfshard.core.sources.media.inputs import Given, content_of, opened
from tfshard.core.sources.media.making import Making, under
from tfshard.core.steps.image.frames import FrameSteps
from tfshard.core.steps.image.tile import is_empty
from tfshard.core.steps.store_media import to_be_stored


def volume_records(key: str, files: list[Given], masks: list[Given], making: Making) -> Iterator[Record]:
    settings = making.settings
    volume, tags = (
        (_nifti(files[0], masks, making), {}) if settings.kind == NIFTI else _series(files, masks, making)
    )
    volume = volume.seen(settings.volumes.slices or "axial")
    natural = (
        "png" if settings.pictures.window not in (None, "none") and volume.values.shape[3] == 1 else "raw"
    )

    def picture(at: int) -> Picture:
        watchdog.progress()
        mask = None if volume.mask is None else volume.mask[at]
        return Picture(ArrayCanvas(volume.values[at]), natural, mask=mask).as_chosen(settings.pictures)

    steps = FrameSteps(settings.steps, picture(len(volume.values) // 2))
    making.notes.repairs.update(steps.repairs)
    spacings = [np.array(np.multiply(volume.spacing, (1, *scale)), np.float32) for scale in steps.scales]
    stepped = (steps(picture(at)) for at in range(len(volume.values)))
    if settings.volumes.slices:
        for at, tiles in enumerate(stepped):
            for tile, spacing in zip(tiles, spacings, strict=True):
                if steps.keeps_empty or not is_empty(tile):
                    yield {key: tile} | under(key, {"slice": at, "spacing": spacing[1:]})
        return
    for slices, spacing, facts in zip(zip(*stepped, strict=True), spacings, steps.facts, strict=True):
        if steps.keeps_empty or not all(map(is_empty, slices)):
            yield tags | _stacked(key, slices, making) | under(key, facts | {"spacing": spacing})


def _stacked(key: str, slices: tuple[Picture, ...], making: Making) -> Record:
    values = np.stack([each.pixels for each in slices])
    mask = (
        None if slices[0].mask is None else np.stack([each.mask for each in slices if each.mask is not None])
    )
    if making.settings.stores:
        return volume_features(key, values, mask, making.settings.pictures.dtype, making.notes)
    making.notes.declared[key] = to_be_stored("volume")
    return {key: values} | ({} if mask is None else {f"{key}/mask": mask})


def _nifti(file: Given, masks: list[Given], making: Making) -> Volume:
    settings, options = making.settings, making.settings.pictures
    with contextlib.ExitStack() as stack:
        own, *mask = (stack.enter_context(opened(each, settings.folder)) for each in (file, *masks))
        volume, repairs = read_volume(own, next(iter(mask), None), settings.volumes.max_voxels)
    making.notes.repairs.update(repairs)
    if options.window in (None, "none"):
        return volume
    return volume.windowed(Window.parse(str(options.window)), options.bit_depth)


def _series(files: list[Given], masks: list[Given], making: Making) -> tuple[Volume, Record]:
    settings, dicoms = making.settings, []
    for content in map(content_of, files):
        if not (isinstance(content, bytes) and is_dicom(content)):
            raise Rejected("not DICOM", "--series makes volumes of DICOM files alone")
        dicoms.append(Dicom(io.BytesIO(content)))
        watchdog.progress()
    planes = [settings.mask_classes.ids_in(content_of(each), settings.pictures) for each in masks]
    volume, repairs = read_series(
        dicoms, [ids for ids, _ in planes], settings.pictures, settings.volumes.max_voxels
    )
    making.notes.repairs.update({*repairs, *(repair for _, own in planes for repair in own)})
    return volume, tag_features(dicoms[0], settings.volumes.dicom_tags)
