"""The built-in image steps on the frames of a clip or the slices of a volume, which are all moved alike."""

from collections.abc import Callable, Sequence
from typing import Any

from tfshard.core.media.image.geometry import Box, Size
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.crop_circle import CropCircle
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.image.step import PictureStep
from tfshard.core.steps.image.tile import Tile

_Change = Callable[[Picture], Picture]


class FrameSteps:
    """Makes one picture of a frame for each tile, or just one.

    Attributes:
        facts: For each of those, what the steps have found, and where a tile lies.
        scales: For each of those, how many of the frame's rows and columns one of its own stands for.
        repairs: Those of the steps, which count once for all frames.
        keeps_empty: Whether a tile that has nothing of the mask is to be kept.
    """

    def __init__(self, steps: Sequence[PictureStep], typical: Picture) -> None:
        # For each step, and each picture that it makes: which picture it is made of, and how.
        self._plan: list[list[tuple[int, _Change]]] = []
        self.keeps_empty = all(step.keep_empty for step in steps if isinstance(step, Tile))
        self.scales = [(1.0, 1.0)]
        pictures = [typical]
        for step in steps:
            plan = [(at, change) for at, each in enumerate(pictures) for change in _changes(step, each)]
            self.scales = [_scaled(self.scales[at], step, pictures[at].size) for at, _ in plan]
            self._plan.append(plan)
            pictures = [change(pictures[at]) for at, change in plan]
        self.facts: list[dict[str, Any]] = [dict(each.findings) for each in pictures]
        self.repairs = pictures[0].repairs[len(typical.repairs) :]
        self._done: tuple[Picture, list[Picture]] | None = typical, pictures

    def __call__(self, frame: Picture) -> list[Picture]:
        done, self._done = self._done, None
        if done and done[0] is frame:
            return done[1]
        pictures = [frame]
        for plan in self._plan:
            pictures = [change(pictures[at]) for at, change in plan]
        return pictures


def looks_at_pixels(steps: Sequence[PictureStep]) -> bool:
    """Whether it matters which frame is taken for the typical one."""
    return any(isinstance(step, CropCircle) for step in steps)


def _changes(step: PictureStep, typical: Picture) -> list[_Change]:
    if not isinstance(step, Tile):
        return [step.fixed_by(typical)]

    def cutting(box: Box) -> _Change:
        left, top, *size = map(int, box)
        corner = (typical.findings.get(f"tile/{axis}", 0) for axis in "xy")
        place = {"tile/x": left + next(corner), "tile/y": top + next(corner)}
        return lambda picture: picture.cropped(left, top, Size(*size)).noting(findings=place)

    return list(map(cutting, step.frames(typical.size)))


def _scaled(scale: tuple[float, float], step: PictureStep, before: Size) -> tuple[float, float]:
    if not isinstance(step, Resize):
        return scale
    box, size = step.frame(before)
    return scale[0] * box.height / size.height, scale[1] * box.width / size.width
