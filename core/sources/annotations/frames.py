"""Which way up an EXIF-rotated image was when its boxes were drawn."""

from typing import NamedTuple

from tfshard.core.media.image.picture import Picture
from tfshard.core.sources.annotations.options import BoxFrame

WRONG_SIZE = "stated image size replaced by the real one"
TURNED = "boxes turned upright with an EXIF-rotated image"
ASSUMED_UPRIGHT = "boxes of an EXIF-rotated image taken as drawn upright (see --box-frame)"


class Frame(NamedTuple):
    """The width and height that the boxes refer to, and whether that is the image as it is stored."""

    size: tuple[int, int]
    stored: bool
    repairs: tuple[str, ...]


def frame_of(picture: Picture, stated: tuple[int, int] | None, chosen: BoxFrame | None) -> Frame:
    upright = picture.width, picture.height
    repairs = () if stated in (None, upright, picture.stored_size) else (WRONG_SIZE,)
    if picture.orientation == 1 or chosen == "upright":
        return Frame(upright, False, repairs)
    # A flip, a half turn or a square image has one size in both frames.
    size_tells = upright != picture.stored_size and stated in (upright, picture.stored_size)
    if chosen == "stored" or (size_tells and stated != upright):
        return Frame(picture.stored_size, True, (*repairs, TURNED))
    return Frame(upright, False, repairs if size_tells else (*repairs, ASSUMED_UPRIGHT))
