"""The step that subtracts the local mean."""

from dataclasses import dataclass
from typing import ClassVar

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import option
from tfshard.core.media.image.colour import as_integers
from tfshard.core.media.image.opencv import opencv
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.step import PictureStep

_GAIN = 4
# The blur takes time in proportion to it.
_MOST_SIGMA = 1000


@dataclass(frozen=True)
class SubtractLocalMean(PictureStep):
    """Evens out the lighting, as Ben Graham did for fundus photographs: 4 * (image - blurred) + 128."""

    name: ClassVar[str] = "subtract-local-mean"

    sigma: float = option(10.0, "The standard deviation of the Gaussian blur, in pixels.", metavar="N")

    def check(self) -> None:
        if not 0 < self.sigma <= _MOST_SIGMA:
            raise UsageError(f"sigma cannot be {self.sigma:g}: it must be above 0 and at most {_MOST_SIGMA}.")

    def __call__(self, picture: Picture) -> Picture:
        cv2, pixels = opencv(), as_integers(picture.pixels, self.name)
        grey = 128 if pixels.itemsize == 1 else 128 * 257
        blurred = cv2.GaussianBlur(pixels, (0, 0), self.sigma)
        return picture.with_pixels(cv2.addWeighted(pixels, _GAIN, blurred, -_GAIN, grey))
