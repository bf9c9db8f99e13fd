from collections.abc import Iterator
from dataclasses import dataclass, field

import tfshard


@dataclass(frozen=True)
class Tiles(tfshard.Step):
    """Cuts each image into square tiles."""

    side: int = field(metadata={"help": "Their side in pixels."})
    min_contrast: float = field(default=0.0, metadata={"help": "Leave out tiles that vary less than this."})

    version = "1"

    def __post_init__(self) -> None:
        if self.side < 1:
            raise ValueError("side must be at least 1")

    def __call__(self, record: dict) -> Iterator[dict]:
        image, side = record["image"], self.side
        height, width = image.shape[:2]
        if min(height, width) < side:
            raise tfshard.Rejected("smaller than a tile", f"{width}x{height}")
        for top in range(0, height - side + 1, side):
            for left in range(0, width - side + 1, side):
                tile = image[top : top + side, left : left + side]
                if tile.std() >= self.min_contrast:
                    yield record | {"image": tile, "tile/top": top, "tile/left": left}
