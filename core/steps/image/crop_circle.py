"""The step that crops to the disc of a fundus camera, an endoscope or a microscope."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.settings import option
from tfshard.core.media.image.disc import find_disc
from tfshard.core.media.image.geometry import Circle, Size
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.grayscale import Grayscale
from tfshard.core.steps.image.hough_circles import check_radii
from tfshard.core.steps.image.resize import Resize
from tfshard.core.steps.image.step import PictureStep, as_size
from tfshard.core.steps.step import Step

MISSED = "no circle found"
# Enough to place the rim within a small part of 1% of the radius.
_SKETCH_SIDE = 256


@dataclass(frozen=True)
class CropCircle(PictureStep):
    """Finds the disc of a fundus photograph and crops a square around it, padded where the frame cuts it."""

    name: ClassVar[str] = "crop-circle"
    moves_pixels: ClassVar[bool] = True

    min_radius: float = option(0.2, "The smallest radius, as a share of the shorter side.", minimum=0.05)
    max_radius: float = option(1.0, "The largest radius, as a share of the shorter side.", minimum=0.05)
    margin: float = option(0.0, "Room around the disc, as a share of its radius. Below 0 trims the rim.")
    mask: bool = option(False, "Black out everything outside the disc.")
    on_miss: Literal["keep", "reject"] = option("keep", "What becomes of an image in which no disc is found.")
    _coming_side: int | None = field(default=None, compare=False, repr=False, kw_only=True)

    def check(self) -> None:
        check_radii(self.name, self.min_radius, self.max_radius)
        if not -0.9 <= self.margin <= 1:
            raise UsageError(f"margin cannot be {self.margin}: it is a share of the radius, from -0.9 to 1.")

    def before(self, later: Sequence[Step]) -> "CropCircle":
        """Reading a JPEG costs nearly the same at any scale, so decode once, at the scale needed later."""
        following = next((step for step in later if not isinstance(step, Grayscale)), None)
        return replace(
            self, _coming_side=max(as_size(following.size)) if isinstance(following, Resize) else None
        )

    def sizes_after(self, size: Size) -> tuple[Size, ...]:
        side = max(round(2 * self.max_radius * min(size) * (1 + self.margin)), 1)
        return size, Size(side, side)

    def __call__(self, picture: Picture) -> Picture:
        return self.fixed_by(picture)(picture)

    def fixed_by(self, typical: Picture) -> Callable[[Picture], Picture]:
        return functools.partial(self._cropped, self._disc_in(typical))

    def _disc_in(self, picture: Picture) -> Circle | None:
        side = min(picture.size)
        sketch, reduction = picture.canvas.sketch(max(self._coming_side or side, _SKETCH_SIDE))
        found = find_disc(sketch, self.min_radius * side / reduction, self.max_radius * side / reduction)
        if found is None and self.on_miss == "reject":
            raise Rejected(MISSED, "widen the range of radii, or keep such images with on-miss keep")
        return found and Circle(*(float(value * reduction) for value in found))

    def _cropped(self, found: Circle | None, picture: Picture) -> Picture:
        x, y, radius = found or (0.0, 0.0, 0.0)
        findings = {"circle/x": x, "circle/y": y, "circle/radius": radius, "circle/found": int(bool(found))}
        if found is None:
            return picture.noting(f"{MISSED}; kept uncropped", findings)
        side = max(round(2 * radius * (1 + self.margin)), 1)
        disc = Circle(x, y, min(radius, side / 2)) if self.mask else None
        cropped = picture.cropped(round(x - side / 2), round(y - side / 2), Size(side, side), disc)
        return cropped.noting(findings=findings)
