"""The options of image sources."""

from dataclasses import dataclass
from typing import Literal

from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import Settings, option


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
        unset="a folder masks beside a folder images",
        recorded=False,
    )
    mask_column: str | None = option(
        None, "The column that holds segmentation masks or their paths.", metavar="COLUMN", unset="detected"
    )

    def check(self) -> None:
        if self.mask_folder and self.mask_column:
            raise UsageError(
                "--mask-folder and --mask-column both say where the masks are. Give one of them."
            )
        if self.label_separator == "":
            raise UsageError('--label-separator cannot be empty. For labels between spaces, give " ".')
