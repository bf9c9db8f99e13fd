"""The step that finds every circle and leaves the pixels alone."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import option
from tfshard.core.media.image.colour import as_levels, with_channels
from tfshard.core.media.image.geometry import size_of
from tfshard.core.media.image.opencv import opencv
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.step import PictureStep

# The transform's time grows faster than the pixels, and the default smallest radius is still 10 pixels here.
_LONGEST_SIDE = 768


@dataclass(frozen=True)
class HoughCircles(PictureStep):
    """Stores the centre and radius of every circle in an image, and leaves the pixels alone."""

    name: ClassVar[str] = "hough-circles"

    min_radius: float = option(0.02, "The smallest radius, as a share of the shorter side.", minimum=0)
    max_radius: float = option(0.5, "The largest radius, as a share of the shorter side.", minimum=0)
    min_distance: float = option(
        0.02, "The least distance between two centres, as a share of the shorter side.", minimum=0
    )
    roundness: float = option(0.8, "How perfect a circle must be, between 0 and 1.")
    edge_threshold: float = option(150.0, "Canny's upper threshold. Lower finds fainter circles.", minimum=1)

    def check(self) -> None:
        check_radii(self.name, self.min_radius, self.max_radius)
        if not 0 < self.roundness < 1:
            raise UsageError(f"roundness cannot be {self.roundness}: it must be between 0 and 1.")

    def __call__(self, picture: Picture) -> Picture:
        cv2 = opencv()
        levels = with_channels(as_levels(picture.thumbnail(_LONGEST_SIDE)), 1)
        grey = cv2.GaussianBlur(levels[..., 0], (0, 0), 1.2)
        side = min(grey.shape)
        found = cv2.HoughCircles(
            grey,
            cv2.HOUGH_GRADIENT_ALT,
            dp=1.5,
            minDist=max(self.min_distance * side, 1),
            param1=self.edge_threshold,
            param2=self.roundness,
            minRadius=int(self.min_radius * side),
            maxRadius=int(self.max_radius * side) + 1,
        )
        circles = np.zeros((0, 3)) if found is None else found.reshape(-1, 3).astype(np.float64)
        x, y = np.divide(picture.size, size_of(grey))
        # OpenCV puts a pixel's centre on a whole number.
        circles = (circles + np.array([0.5, 0.5, 0])) * (x, y, (x + y) / 2)
        return structs.replace(picture, circles=circles[np.argsort(-circles[:, 2], kind="stable")])


def check_radii(step: str, smallest: float, largest: float) -> None:
    if largest > 2:
        raise UsageError(
            f"{step} takes radii as shares of the shorter side, not pixels: 0.5 is a circle that just fits, "
            "and 2 is the most."
        )
    if smallest >= largest:
        raise UsageError(f"{step} needs a min-radius ({smallest}) below its max-radius ({largest}).")
