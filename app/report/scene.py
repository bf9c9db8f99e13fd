"""A picture as the page shows it: small, with whatever is to be drawn on it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from PIL import Image

from tfshard.core.media.image.colour import as_levels
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.opencv import opencv
from tfshard.core.media.image.picture import Picture

SIDE = 480
"""Sharp at the size of a gallery's tile on a dense screen."""


class Mark(NamedTuple):
    """An object's box. `number` picks its colour."""

    box: tuple[float, float, float, float]
    text: str
    number: int
    crowd: bool = False


class Ring(NamedTuple):
    x: float
    y: float
    across: float
    down: float


@dataclass
class Scene:
    """Coordinates run from 0 to 1.

    Attributes:
        size: The width and height before it was made small.
        regions: As large as `image`: 0, or 1 more than the number that picks the pixel's colour.
        outlines: The polygons around each object's mask, with the number that picks their colour.
        tiles: Where it is to be cut.
    """

    image: Image.Image
    size: tuple[int, int]
    marks: list[Mark] = field(default_factory=list)
    points: list[tuple[float, float]] = field(default_factory=list)
    rings: list[Ring] = field(default_factory=list)
    regions: Pixels | None = None
    outlines: list[tuple[Pixels, int]] = field(default_factory=list)
    tiles: list[tuple[float, ...]] = field(default_factory=list)

    @classmethod
    def of_pixels(cls, pixels: Pixels, size: tuple[int, int] | None = None) -> "Scene":
        levels = as_levels(np.atleast_3d(pixels))
        image = Image.fromarray(levels[..., 0] if levels.shape[2] == 1 else levels)
        size = size or image.size
        image.thumbnail((SIDE, SIDE))
        return cls(image, size)

    def add_circle(self, x: float, y: float, radius: float) -> None:
        width, height = self.size
        self.rings.append(Ring(x / width, y / height, radius / width, radius / height))

    def add_mask(self, mask: Pixels, number: int | None = None) -> None:
        """One object's mask, or without `number` a mask of classes. 0 is the background in both."""
        rows, columns = (
            ((np.arange(small) + 0.5) * large / small).astype(int)
            for small, large in zip(self.image.size[::-1], mask.shape, strict=False)
        )
        channels = np.atleast_3d(mask)[rows][:, columns, :3].astype(np.int64)
        values = channels @ 256 ** np.arange(channels.shape[2])
        if self.regions is None:
            self.regions = np.zeros(values.shape, np.int64)
        self.regions[values != 0] = (values[values != 0] if number is None else abs(number)) + 1
        if number is not None:
            cv2, sides = opencv(), values.shape[::-1]
            found = cv2.findContours((values != 0).astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[
                0
            ]
            self.outlines += [
                ((cv2.approxPolyDP(each, 0.7, True)[:, 0] + 0.5) / sides, number) for each in found
            ]


def scene_of_picture(picture: Picture) -> Scene:
    """Raises Rejected if its file turns out to be damaged."""
    scene = Scene.of_pixels(picture.thumbnail(SIDE), picture.size)
    if picture.mask is not None:
        scene.add_mask(picture.mask)
    for circle in () if picture.circles is None else picture.circles:
        scene.add_circle(*circle)
    if (objects := picture.objects) is None:
        return scene
    numbers = objects.columns.get("class/label", np.zeros(len(objects), int)).tolist()
    texts = objects.columns.get("class/text", numbers)
    crowds = objects.columns.get("is_crowd", [False] * len(objects))
    for box, text, number, crowd in zip(objects.boxes, texts, numbers, crowds, strict=True):
        scene.marks.append(Mark(tuple(box / (*picture.size, *picture.size)), str(text), number, bool(crowd)))
    for mask, number in zip(() if objects.masks is None else objects.masks, numbers, strict=False):
        scene.add_mask(mask, number)
    if objects.keypoints is not None:
        labelled = objects.keypoints[objects.keypoints[..., 2] > 0]
        scene.points = [(x, y) for x, y in labelled[:, :2] / picture.size]
    return scene
