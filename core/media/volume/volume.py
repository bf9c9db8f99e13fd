"""The volume, its slices, and the features that store it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, Medium, declare
from tfshard.core.base.units import size_text
from tfshard.core.media.image.colour import with_type
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.masks import as_mask_values
from tfshard.core.media.image.window import Shading, shaded
from tfshard.core.media.notes import Notes

# No reader takes a record of more than 1 GiB.
_MOST_BYTES = 1_000_000_000


@dataclass(frozen=True)
class Volume:
    """Attributes:
    values: Slices x height x width x channels.
    spacing: Millimetres from one voxel to the next, along the first three axes; NaN where it is not known.
    mask: Class numbers, with the same first three axes.
    """

    values: Pixels
    spacing: tuple[float, ...]
    mask: Pixels | None = None

    def windowed(self, shading: Shading, bits: int) -> "Volume":
        return replace(self, values=np.stack([shaded(each, shading, bits) for each in self.values]))

    def seen(self, plane: str) -> "Volume":
        """An axial volume with its slices in this plane, and the head at the top of each."""
        if plane == "axial":
            return self
        order = (1, 0, 2) if plane == "coronal" else (2, 0, 1)

        def turned(values: Pixels) -> Pixels:
            return values[::-1].transpose(*order, 3)

        mask = None if self.mask is None else turned(self.mask)
        return Volume(turned(self.values), tuple(self.spacing[at] for at in order), mask)


def volume_features(key: str, values: Any, mask: Any, dtype: str | None, notes: Notes) -> dict[str, Any]:
    if values.ndim not in (3, 4) or values.dtype.kind not in "biuf" or not values.size:
        cause = (
            f"{values.dtype} of shape {values.shape}; expected numbers, slices x height x width x channels"
        )
        raise Rejected("not a volume", cause)
    values, repairs = with_type(values, dtype)
    arrays: dict[str, tuple[Pixels, Medium]] = {key: (values, "volume")}
    if mask is not None:
        if (mask := np.asarray(mask)).shape[:3] != values.shape[:3]:
            raise Rejected("mask and volume differ in size", f"{mask.shape[:3]} and {values.shape[:3]}")
        arrays[f"{key}/mask"] = as_mask_values(mask), "volume mask"
    if (size := sum(array.nbytes for array, _ in arrays.values())) > _MOST_BYTES:
        raise Rejected(
            "record too large", f"{size_text(size)}; give --resize, --slices or a narrower --dtype"
        )
    notes.repairs.update(repairs)
    features: dict[str, Any] = {}
    for name, (array, medium) in arrays.items():
        dims = (*array.shape, 1)[:4]
        features[name] = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        features[f"{name}/shape"] = list(dims)
        declare(
            notes.declared, name, Feature("bytes", (), False, "array", array.dtype.name, dims, medium=medium)
        )
    return features
