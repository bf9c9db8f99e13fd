"""Windowing: the range of a scan's values that runs from black to white."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tfshard.core.media.image.geometry import Pixels

Shading = Callable[[Pixels], Pixels]
"""From real values to brightness, from 0 to 1."""


@dataclass(frozen=True)
class Window:
    """With one of the three functions of the DICOM standard, PS3.3 C.11.2."""

    centre: float
    width: float
    function: str = "LINEAR"

    @classmethod
    def parse(cls, text: str) -> "Window":
        centre, width = map(float, text.split(","))
        return cls(centre, width)

    @classmethod
    def spanning(cls, low: float, high: float) -> "Window":
        return (
            cls((low + high) / 2, high - low, "LINEAR_EXACT")
            if high > low
            else cls(low + 1, 1, "LINEAR_EXACT")
        )

    def __call__(self, values: Pixels) -> Pixels:
        if self.function == "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (values - self.centre) / self.width)
        # LINEAR is meant for whole numbers, and is not defined for a width below 2.
        whole = self.function == "LINEAR" and self.width >= 2
        centre, width = (self.centre - 0.5, self.width - 1) if whole else (self.centre, self.width)
        return np.clip((values - centre) / width + 0.5, 0, 1)


def shaded(values: Pixels, shading: Shading, bits: int) -> Pixels:
    """As grey levels of 8 or 16 bits. Narrow integers go through a table, with one entry for each that occurs."""

    def levels(own: Pixels) -> Pixels:
        brightness = np.nan_to_num(shading(own.astype(np.float64)))
        return np.rint(brightness * (2**bits - 1)).astype(f"uint{bits}")

    if values.dtype.kind not in "iu" or values.itemsize > 2:
        return levels(values)
    # Read as unsigned, a negative value is its own place counted from the table's end.
    occurring = np.arange(int(values.min()), int(values.max()) + 1)
    table = np.zeros(256**values.itemsize, f"uint{bits}")
    table[occurring] = levels(occurring)
    return table.take(values.view(f"u{values.itemsize}"), mode="wrap")
