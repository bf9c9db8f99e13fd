"""How pictures are decoded and stored."""

import math
import re
from dataclasses import dataclass
from typing import Any, Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Settings, option

MAX_PIXELS = 250_000_000
_COLOURS = {"white": "#ffffff", "black": "#000000"}


def _parse_colour(value: Any) -> str:
    text = str(value).lower()
    if text not in _COLOURS and not re.fullmatch(r"#[0-9a-f]{6}", text):
        raise ValueError("expected white, black or #RRGGBB")
    return text


def _parse_window(value: Any) -> str:
    if isinstance(value, str) and value in ("file", "none"):
        return value
    try:
        centre, width = map(float, value.split(",") if isinstance(value, str) else value)
    except (TypeError, ValueError):
        raise ValueError("expected CENTER,WIDTH, file or none") from None
    if not (math.isfinite(centre) and 0 < width < math.inf):
        raise ValueError("the width must be above 0")
    return f"{centre:.10g},{width:.10g}"


def _parse_bands(value: Any) -> str:
    words = [
        str(each).strip() for each in (value if isinstance(value, list | tuple) else str(value).split(","))
    ]
    if words != ["all"] and not (words and all(word.isdecimal() and int(word) for word in words)):
        raise ValueError("expected all, or numbers from 1, such as 4,3,2")
    return ",".join(words)


@dataclass(frozen=True)
class PictureOptions(Settings):
    """Stored images"""

    image_format: Literal["auto", "jpeg", "png", "raw"] = option(
        "auto",
        "How images are stored. auto passes a file that needs no change through untouched; otherwise it "
        "keeps photographs as JPEG, lossless files as PNG and arrays raw.",
    )
    quality: int | None = option(
        None,
        "JPEG quality, 1 to 100. Giving it also re-encodes the JPEGs that need no change.",
        metavar="N",
        unset="95",
        minimum=1,
    )
    layout: Literal["standard", "raw", "sequence"] = option(
        "standard",
        "Feature names: standard is image/encoded and its kin; raw is image_raw, height, width, depth and "
        "label, with raw pixels unless --image-format says otherwise. "
        "sequence writes SequenceExamples, in which each list is a feature list.",
    )
    channels: Literal[1, 3] | None = option(
        None, "Store every image as grey (1) or RGB (3).", unset="as in each file"
    )
    bit_depth: Literal[8, 16] = option(8, "Bits per channel. Files of the other depth are scaled to it.")
    background: str = option(
        "white",
        "What shows through transparent pixels: white, black or #RRGGBB.",
        metavar="COLOUR",
        parse=_parse_colour,
    )
    max_pixels: int = option(MAX_PIXELS, "Reject a larger image without decoding it.", metavar="N", minimum=1)
    bands: str | None = option(
        None,
        "Which bands to keep, counted from 1 and in this order, or all. A TIFF's values are then never scaled, "
        "its alpha is a band like any other, and so are its pages.",
        metavar="N,...|all",
        parse=_parse_bands,
        unset="every band that is not alpha",
        takes="str | int | Sequence[int]",
    )
    window: str | None = option(
        None,
        "The range of DICOM or NIfTI values that runs from black to white. file takes each DICOM file's own, "
        "and none keeps the real values.",
        metavar="CENTER,WIDTH|file|none",
        parse=_parse_window,
        unset="file for DICOM images, none for volumes",
        takes="str | tuple[float, float]",
    )
    dtype: Literal["uint8", "int16", "uint16", "int32", "float32", "float64"] | None = option(
        None,
        "Store images and volumes as raw values of this type, without scaling them.",
        unset="as in each file",
    )

    def check(self) -> None:
        if self.dtype and self.image_format in ("jpeg", "png"):
            raise UsageError(f"--dtype stores raw values. Leave out --image-format {self.image_format}.")
        if self.quality is not None and self.quality > 100:
            raise UsageError(f"quality cannot be {self.quality}: it must be from 1 to 100.")
        if self.bit_depth == 16 and (self.image_format == "jpeg" or self.quality is not None):
            raise UsageError("JPEG holds 8 bits. With --bit-depth 16, store images as png or raw.")
        if self.quality is not None and self.stored_format in ("png", "raw"):
            raise UsageError(
                f"--quality is for JPEG, and images are to be stored as {self.stored_format}. "
                "Leave it out, or add --image-format jpeg."
            )

    def given(self) -> list[str]:
        """Those that ask for pictures."""
        return [flag for flag in super().given() if (flag, self.layout) != ("--layout", "sequence")]

    @property
    def stored_format(self) -> str:
        return (
            "raw"
            if (self.layout == "raw" or self.dtype) and self.image_format == "auto"
            else self.image_format
        )

    @property
    def band_places(self) -> tuple[int, ...]:
        """Of the chosen bands, from 0; none if all are kept."""
        return (
            () if self.bands in (None, "all") else tuple(int(each) - 1 for each in str(self.bands).split(","))
        )

    @property
    def asks_for_levels(self) -> bool:
        """Whether values are to be scaled to 8 or 16 bits, even those of a TIFF that would be kept as they are."""
        return not self.bands and (self.image_format in ("jpeg", "png") or bool(self.quality))

    @property
    def background_rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(_COLOURS.get(self.background, self.background)[1:]))
