"""The grayscale step."""

from dataclasses import dataclass
from typing import ClassVar

from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.step import PictureStep


@dataclass(frozen=True)
class Grayscale(PictureStep):
    """Turns images into one grey channel."""

    name: ClassVar[str] = "grayscale"

    def __call__(self, picture: Picture) -> Picture:
        return picture.with_channels(1)
