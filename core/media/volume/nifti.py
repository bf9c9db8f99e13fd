"""NIfTI files through nibabel, all turned the same way."""

import logging
import math
from dataclasses import replace
from typing import IO, Any

import numpy as np
from isal import igzip

from tfshard.core.base.errors import Rejected, rejecting
from tfshard.core.base.extras import imported
from tfshard.core.media.image.dicom import too_many_voxels
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.masks import as_mask_values
from tfshard.core.media.volume.volume import Volume

DAMAGED = "damaged or truncated NIfTI"
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_LARGEST_HEADER = 540
_CIFTI_INTENTS = range(3000, 3100)


def read_volume(
    stream: IO[bytes], mask: IO[bytes] | None, most_voxels: int
) -> tuple[Volume, tuple[str, ...]]:
    """With its repairs. Slices run from the feet to the head, rows to the back, and columns to the patient's left.

    That is how DICOM has an axial scan. A fourth axis, such as time, becomes the channels.
    """
    file = _File(stream, most_voxels)
    volume = Volume(file.values(file), file.spacing)
    if mask is not None:
        try:
            volume = replace(volume, mask=_mask_of(file, _File(mask, most_voxels), volume))
        except Rejected as why:
            raise Rejected(
                why.reason if why.reason.startswith("mask") else f"mask: {why.reason}", why.detail
            ) from None
    return volume, ("no orientation in the file; its axes taken as stored",) * (not file.is_placed)


def _mask_of(file: "_File", mask: "_File", volume: Volume) -> Pixels:
    both = file.is_placed and mask.is_placed
    values = mask.values(mask if both else file)
    if values.shape[:3] != volume.values.shape[:3]:
        raise Rejected("mask and volume differ in size", f"{values.shape[:3]} and {volume.values.shape[:3]}")
    if both and (apart := np.abs(mask.corners - file.corners).max()) > max(file.spacing) / 2:
        raise Rejected("mask and volume lie in different places", f"by their headers, {apart:.3g} mm apart")
    values = as_mask_values(values)
    return values.astype(np.uint8) if values.max() < 256 else values


class _File:
    """Attributes:
    is_placed: It says where the patient is.
    corners: Where the corners of the turned volume lie, in millimetres.
    """

    def __init__(self, stream: IO[bytes], most_voxels: int) -> None:
        self._library = library = imported("nibabel", "nifti", "reading NIfTI")
        # It would log each oddity of a header that it mends.
        logging.getLogger("nibabel.global").setLevel(logging.CRITICAL)
        with rejecting(DAMAGED):
            packed = stream.read(2) == b"\x1f\x8b"
            stream.seek(0)
            self._stream: Any = igzip.IGzipFile(fileobj=stream, mode="rb") if packed else stream
            head = self._stream.read(_LARGEST_HEADER)
            kinds = (library.Nifti1Image, library.Nifti2Image)
            if not (
                kind := next((each for each in kinds if each.header_class.may_contain_header(head)), None)
            ):
                raise (
                    Rejected("not NIfTI", f"it starts with {head[:12]!r}") if head else Rejected("empty file")
                )
            self._stream.seek(0)
            self._image = kind.from_file_map(kind.make_file_map({"image": self._stream}), mmap=False)
            header, self._shape = self._image.header, (*self._image.shape, 1, 1)[:3]
            if int(header["intent_code"]) in _CIFTI_INTENTS:
                raise Rejected(
                    "unsupported kind of volume", "it is a CIFTI matrix, which has no grid of voxels"
                )
            if (count := math.prod(self._image.shape)) > most_voxels:
                raise too_many_voxels(count, most_voxels)
            self.is_placed = bool(header["sform_code"] or header["qform_code"])
            affine = self._image.affine * _MILLIMETRES.get(header.get_xyzt_units()[0], 1.0)
            self._turn = (
                library.io_orientation(affine) if self.is_placed else np.array([[0, 1], [1, 1], [2, 1]])
            )
            turned = affine @ library.orientations.inv_ornt_aff(self._turn, self._shape)
            self.spacing = tuple(np.linalg.norm(turned[:3, :3], axis=0).tolist()[::-1])
            sides = np.array(self._shape)[np.argsort(self._turn[:, 0])]
            self.corners = np.vstack([np.zeros(3), np.diag(sides)]) @ turned[:3, :3].T + turned[:3, 3]

    def values(self, turned_like: "_File") -> Pixels:
        with rejecting(DAMAGED):
            proxy = self._image.dataobj
            values = np.asarray(proxy.get_unscaled())
            # Reading to the end has gzip's checksum checked.
            while self._stream.read(1 << 20):
                pass
        if values.dtype.names:
            values = np.stack([values[name] for name in values.dtype.names], -1)
        elif values.dtype.kind not in "iuf" or values.itemsize > 8:
            raise Rejected("unsupported kind of volume", f"it holds {values.dtype}")
        elif (proxy.slope, proxy.inter) != (1, 0):
            wide: Any = np.float32 if np.can_cast(values.dtype, np.float32) else np.float64
            values = values.astype(wide) * wide(proxy.slope) + wide(proxy.inter)
        values = values.astype(values.dtype.newbyteorder("="), copy=False).reshape(
            (*self._shape, -1), order="F"
        )
        return self._library.apply_orientation(values, turned_like._turn)[::-1, ::-1].transpose(2, 1, 0, 3)
