"""Frames as they are stored, and the features of a clip."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tfshard.core.base.errors import Rejected
from tfshard.core.base.features import Feature, declare
from tfshard.core.media.image import png
from tfshard.core.media.image.encoding import Encoded, encode_picture
from tfshard.core.media.image.geometry import Pixels
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.media.image.picture import Picture
from tfshard.core.media.notes import Notes

FRAMES_DIFFER = "frames differ in size"


class StoredFrame(NamedTuple):
    image: Encoded
    dims: tuple[int, int, int]
    mask: bytes | None = None
    mask_type: str = "uint8"
    mask_channels: int = 1

    @classmethod
    def of(cls, picture: Picture, options: PictureOptions) -> "StoredFrame":
        picture = picture.with_channels(options.channels)
        image, dims = encode_picture(picture, options), (picture.height, picture.width, picture.channels)
        if image.format == "raw":
            raise Rejected(
                "frames that no image format holds", f"they have {dims[2]} channels of {image.dtype}"
            )
        mask: Pixels | None = picture.mask
        return (
            cls(image, dims)
            if mask is None
            else cls(image, dims, png.encode(mask), mask.dtype.name, mask.shape[2])
        )

    @property
    def nbytes(self) -> int:
        return len(self.image.data) + len(self.mask or b"")


def clip_features(key: str, frames: Sequence[StoredFrame], notes: Notes) -> dict[str, Any]:
    first = frames[0]
    if len(dims := sorted({frame.dims for frame in frames})) > 1:
        raise Rejected(FRAMES_DIFFER, f"{dims[0]} and {dims[1]}; give --resize and --channels")
    name, (height, width, channels) = f"{key}/frames", first.dims
    declare(
        notes.declared,
        name,
        Feature("bytes", (), False, "image", first.image.dtype, first.dims, medium="video"),
    )
    facts = {
        "frames": [frame.image.data for frame in frames],
        "length": len(frames),
        "format": first.image.format,
    }
    facts |= {"height": height, "width": width, "channels": channels}
    if first.mask is not None:
        facts["mask/frames"] = [frame.mask for frame in frames]
        mask = Feature(
            "bytes", (), False, "mask", first.mask_type, (height, width, first.mask_channels), medium="video"
        )
        declare(notes.declared, f"{key}/mask/frames", mask)
    return {f"{key}/{fact}": value for fact, value in facts.items()}
