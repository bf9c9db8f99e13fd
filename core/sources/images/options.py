"""The options of image sources."""

from dataclasses import dataclass
from typing import Any, Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Pairs, Settings, option


def _parse_colours(value: Any) -> Pairs:
    if not value:
        return ()
    from tfshard.core.sources.images.mask_classes import (
        parse_colours,
    )  # slow to import, and --help needs none of it

    return parse_colours(
        value[0] if isinstance(value, list) and len(value) == 1 and isinstance(value[0], str) else value
    )


def _parse_endings(value: Any) -> tuple[str, ...]:
    parts = [value] if isinstance(value, str) else value
    endings = tuple(ending.strip(" .*").lower() for part in parts for ending in part.split(","))
    if "" in endings or (len(endings) > 1 and {"all", "none"} & set(endings)):
        raise ValueError("expected all, none, or endings such as txt,npy")
    return endings


@dataclass(frozen=True)
class ImageSourceOptions(Settings):
    """Image sources"""

    class_folder: Literal["first", "last", "none"] = option(
        "first", "Which of an image's folders, below any split folder, names its class."
    )
    image_column: tuple[str, ...] = option(
        (), "The columns that hold images or their paths.", metavar="COLUMN,...", unset="detected"
    )
    label_separator: str | None = option(
        None, "What separates several labels in one cell.", metavar="TEXT", unset="one label a cell"
    )
    mask_folder: str | None = option(
        None,
        "The folder or archive of segmentation masks, each named like its image.",
        metavar="DIR",
        unset="found by the names of folders and files",
        recorded=False,
    )
    mask_column: str | None = option(
        None, "The column that holds segmentation masks or their paths.", metavar="COLUMN", unset="detected"
    )
    mask_colors: Pairs = option(
        (),
        "The class of each colour or grey level in the masks, such as leaf=#c8285a or road=255; or a file that "
        "lists them. Black is the background unless it is named.",
        metavar="NAME=COLOUR,...",
        parse=_parse_colours,
        unset="from a label map beside the masks",
        takes="Path | Mapping[str, Any] | Sequence[str | tuple[str, Any]]",
    )
    plain_folders: bool = option(
        False,
        "Take every image as an input: no folder or name means masks, or pictures that a tool has made.",
    )
    sidecars: tuple[str, ...] = option(
        (),
        "Which files that share an image's name to store with it: all, none, or their endings.",
        metavar="ENDING,...",
        parse=_parse_endings,
        unset="txt, cls and json",
    )

    def check(self) -> None:
        if self.mask_folder and self.mask_column:
            raise UsageError(
                "--mask-folder and --mask-column both say where the masks are. Give one of them."
            )
        if self.label_separator == "":
            raise UsageError('--label-separator cannot be empty. For labels between spaces, give " ".')
