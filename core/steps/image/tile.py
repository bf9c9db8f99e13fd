"""The tile step."""

from dataclasses import MISSING, dataclass
from typing import Any, ClassVar

import numpy as np
from msgspec import structs

from tfshard.core.base.errors import Rejected, UsageError
from tfshard.core.base.hashing import hash_text
from tfshard.core.base.settings import option
from tfshard.core.media.image.geometry import Box, Size
from tfshard.core.media.image.picture import Picture
from tfshard.core.records.batch import Batch, Record
from tfshard.core.steps.image.step import PictureStep, as_size, parse_sides, pictures_in

IN_NO_TILE = "object that no tile shows enough of dropped"
_SOURCE_ID = "image/source_id"
_MOST_TILES = 100_000


@dataclass(frozen=True)
class Tile(PictureStep):
    """Cuts each image into tiles, which stay in its split. Masks, boxes and keypoints follow.

    The last tile of a row or column is moved back to end at the edge, so nothing is padded, and an image that is
    smaller than a tile stays whole.
    """

    name: ClassVar[str] = "tile"
    moves_pixels: ClassVar[bool] = True

    size: int | tuple[int, int] = option(
        MISSING,
        "One number for a square, or WIDTHxHEIGHT. In Python and TOML, a pair is (height, width).",
        metavar="SIZE",
        parse=parse_sides,
        takes="int | str | tuple[int, int]",
    )
    overlap: float = option(
        0.0, "What neighbours share: in pixels, or below 1 as a share of the tile.", metavar="N", minimum=0
    )
    min_visible: float = option(
        0.25, "Keep a box in a tile that has at least this share of its area.", metavar="SHARE", minimum=0
    )
    keep_empty: bool = option(True, "Keep the tiles that have no box and no masked pixel.")

    def check(self) -> None:
        if self.overlap >= min(as_size(self.size)) or (self.overlap > 1 and self.overlap % 1):
            raise UsageError(
                "the overlap of tiles must be a share below 1, or fewer whole pixels than a tile has."
            )
        if self.min_visible > 1:
            raise UsageError(f"min-visible cannot be {self.min_visible:g}: it is a share, from 0 to 1.")

    def sizes_after(self, size: Size) -> tuple[Size, ...]:
        return (Size(*map(min, size, as_size(self.size))),)

    def _applied(self, batch: Batch) -> Batch:
        return batch.with_outcomes(map(self._outcome, batch.records()))

    def frames(self, source: Size) -> list[Box]:
        """Row by row."""
        (size,) = self.sizes_after(source)
        lefts, tops = map(self._starts, source, as_size(self.size))
        if len(lefts) * len(tops) > _MOST_TILES:
            raise Rejected(
                "too many tiles", f"{len(lefts)} by {len(tops)}; make them larger, or the overlap smaller"
            )
        return [Box(left, top, *size) for top in tops for left in lefts]

    def _starts(self, length: int, side: int) -> list[int]:
        shared = self.overlap if self.overlap >= 1 else self.overlap * side
        last = max(length - side, 0)
        return [*range(0, last, max(side - round(shared), 1)), last]

    def _outcome(self, record: Record) -> list[Record] | Rejected:
        try:
            return self._tiles(record, pictures_in(record, self.name))
        except Rejected as why:
            return Rejected(why.reason, why.detail)

    def _tiles(self, record: Record, pictures: dict[str, Picture]) -> list[Record]:
        sizes = {picture.size for picture in pictures.values()}
        if len(sizes) > 1:
            raise Rejected("images of different sizes cannot be tiled together", " and ".join(pictures))
        frames = self.frames(sizes.pop())
        cut = {key: self._cut(picture, frames) for key, picture in pictures.items()}
        kept = [
            at
            for at in range(len(frames))
            if self.keep_empty or not all(is_empty(c[at]) for c in cut.values())
        ]
        for key, tiles in cut.items() if kept else ():
            lost = (IN_NO_TILE,) * self._lost(pictures[key], frames)
            # The repairs are the image's, and are counted once.
            tiles[kept[0]] = structs.replace(
                tiles[kept[0]],
                repairs=tiles[kept[0]].repairs
                + lost
                + (pictures[key].all_repairs if len(frames) > 1 else ()),
            )
        return [
            record | {key: tiles[at] for key, tiles in cut.items()} | tile_place(record, frames[at], pictures)
            for at in kept
        ]

    def _cut(self, picture: Picture, frames: list[Box]) -> list[Picture]:
        if len(frames) == 1:
            return [picture]
        # Decoded once, since a later resize would otherwise decode the file again for each tile.
        picture = structs.replace(picture.with_pixels(picture.pixels), repairs=(), source_bytes=0)
        tiles = []
        for frame in frames:
            shown = picture.objects and picture.objects.taken(self._shown(picture, frame))
            tile = structs.replace(picture, objects=shown).cropped(
                int(frame.left), int(frame.top), Size(int(frame.width), int(frame.height))
            )
            tiles.append(structs.replace(tile, repairs=()))
        return tiles

    def _shown(self, picture: Picture, frame: Box) -> Any:
        assert picture.objects is not None
        boxes, masks = picture.objects.boxes, picture.objects.masks
        left, top, right, bottom = map(int, (*frame[:2], frame.left + frame.width, frame.top + frame.height))
        inside = boxes.clip((left, top, left, top), (right, bottom, right, bottom))
        area, whole = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (inside, boxes))
        shown = (area > 0) & (area >= whole * self.min_visible * (1 - 1e-9))
        for at in np.flatnonzero(shown) if masks is not None else ():
            assert masks is not None
            # A box can reach into a tile that has nothing of its object.
            shown[at] = masks[at, top:bottom, left:right].any() or not masks[at].any()
        return shown

    def _lost(self, picture: Picture, frames: list[Box]) -> int:
        if not picture.objects or len(frames) == 1:
            return 0
        return int(np.count_nonzero(~np.any([self._shown(picture, frame) for frame in frames], axis=0)))


def is_empty(tile: Picture) -> bool:
    """A tile that could have nothing, as its image has no boxes or mask at all, is not empty."""
    if tile.objects is None and tile.mask is None:
        return False
    return not tile.objects and (tile.mask is None or not tile.mask.any())


def tile_place(record: Record, frame: Box, pictures: dict[str, Picture]) -> Record:
    """Evaluators take records that share a source id for one image, and parse it as a number."""
    left, top = (int(frame[at]) + record.get(f"image/tile/{axis}", 0) for at, axis in enumerate("xy"))
    parent = record.get("image/tile/source_id", record.get(_SOURCE_ID))
    name = parent or record.get("image/filename") or record.get("image/index")
    if name is None:
        name = next(iter(pictures.values())).thumbnail(16).tobytes().hex()
    # 53 bits survive JSON and float64.
    own = hash_text(f"{name!r}/{left}/{top}") >> 11
    place = {
        _SOURCE_ID: own if isinstance(parent, int) else str(own),
        "image/tile/x": left,
        "image/tile/y": top,
    }
    return place | ({} if parent is None else {"image/tile/source_id": parent})
