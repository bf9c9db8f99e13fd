"""The resize step."""

from dataclasses import MISSING, dataclass
from typing import ClassVar, Literal

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.settings import option
from tfshard.core.media.image.geometry import Box, Size, whole
from tfshard.core.media.image.options import MAX_PIXELS
from tfshard.core.media.image.picture import Picture
from tfshard.core.steps.image.step import PictureStep, as_size, parse_sides


@dataclass(frozen=True)
class Resize(PictureStep):
    """Resizes images, always anti-aliased. Masks, boxes and keypoints follow."""

    name: ClassVar[str] = "resize"
    moves_pixels: ClassVar[bool] = True

    size: int | tuple[int, int] = option(
        MISSING,
        "One number for a square, or WIDTHxHEIGHT. In Python and TOML, a pair is (height, width).",
        metavar="SIZE",
        parse=parse_sides,
        takes="int | str | tuple[int, int]",
    )
    mode: Literal["stretch", "fit", "pad", "crop", "shorter"] = option(
        "stretch",
        "stretch to the size; fit inside it; pad with black after fitting; crop the centre after covering "
        "it; or bring the shorter side to it.",
    )
    enlarge: bool = option(True, "Scale up images that are smaller than the size.")

    def check(self) -> None:
        target = as_size(self.size)
        if self.mode == "shorter" and target.width != target.height:
            raise UsageError("the resize mode shorter takes one number, the length of the shorter side.")
        if target.width * target.height > MAX_PIXELS:
            raise UsageError(f"resize cannot make images of more than {MAX_PIXELS:,} pixels.")

    def __call__(self, picture: Picture) -> Picture:
        box, size = self.frame(picture.size)
        if size.width * size.height > MAX_PIXELS:
            raise Rejected("too many pixels", f"resize would make it {size.width}x{size.height}")
        return picture.resampled(box, size)

    def sizes_after(self, size: Size) -> tuple[Size, ...]:
        return (self.frame(size)[1],)

    def frame(self, source: Size) -> tuple[Box, Size]:
        """The box of the source that becomes the result, and the result's size."""
        target = as_size(self.size)
        if self.mode == "stretch":
            return whole(source), target if self.enlarge else Size(*map(min, source, target))
        choose = min if self.mode in ("fit", "pad") else max
        scale = choose(target.width / source.width, target.height / source.height)
        scale = scale if self.enlarge else min(scale, 1)
        scaled = Size(*(max(round(side * scale), 1) for side in source))
        if self.mode in ("fit", "shorter"):
            return whole(source), scaled
        size = target if self.mode == "pad" else Size(*map(min, scaled, target))
        # Whole pixels of the result, so that padding has a sharp edge.
        left, top = int((scaled.width - size.width) / 2), int((scaled.height - size.height) / 2)
        x, y = source.width / scaled.width, source.height / scaled.height
        return Box(left * x, top * y, size.width * x, size.height * y), size
