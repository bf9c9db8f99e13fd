"""The options that every kind of source reads."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any

from tfshard.core.base.settings import Settings, option
from tfshard.core.index.classes import Classes
from tfshard.core.index.listing import Location
from tfshard.core.index.splits import SplitOptions
from tfshard.core.media.image.options import PictureOptions
from tfshard.core.records.blocks import Compression
from tfshard.core.sources.annotations.options import DetectionOptions
from tfshard.core.sources.images.options import ImageSourceOptions
from tfshard.core.sources.tables.options import TableOptions
from tfshard.core.steps.step import Step

SPLIT_COLUMNS = ("--split-column", "--key")


def _parse_classes(value: Any) -> tuple[str, ...]:
    if isinstance(value, Mapping | Set):
        raise ValueError("expected a list of names, in the order of their ids")
    names = tuple(map(str.strip, value.split(",")) if isinstance(value, str) else map(str, value))
    for name, count in Counter(names).items():
        if count > 1 or not name:
            raise ValueError(f'it has "{name}" twice' if name else "one of the names is empty")
    return names


@dataclass(frozen=True)
class SourceOptions(Settings):
    """Sources"""

    format: str | None = option(None, "The kind of source.", metavar="KIND", unset="detected")
    label: str | None = option(None, "The column that holds the label.", metavar="COLUMN")
    classes: Sequence[str] = option(
        (),
        "The class names, in the order of their ids: from 0, or from 1 for objects. Labels are numbered by "
        "their text after the steps, and an input with another name is rejected.",
        metavar="A,B",
        parse=_parse_classes,
        unset="those of the source",
    )
    root: str | None = option(
        None,
        "The folder that relative image paths start from.",
        metavar="DIR",
        unset="the folder of the file that lists them",
        recorded=False,
    )
    limit: int | None = option(None, "Read only the first N inputs.", metavar="N", minimum=1)


@dataclass(frozen=True)
class SourceSettings:
    """The part of a recipe that bears on reading, with absolute paths, because workers may run in another folder.

    Attributes:
        splits: Names the columns that hold groups and splits.
        steps: Tell whether images are expected, and how small they will become.
        known_classes: An earlier version's classes, whose ids must stay.
        written: The job's own folders, which no listing enters.
        output: Only for the summary's lines about trainers.
    """

    sources: tuple[Location, ...]
    source: SourceOptions
    tables: TableOptions
    images: ImageSourceOptions
    pictures: PictureOptions
    detection: DetectionOptions
    splits: SplitOptions
    steps: tuple[Step, ...]
    known_classes: Classes
    written: tuple[str, ...]
    output: str | None
    compression: Compression

    def given(self) -> list[str]:
        """The flags that were given, of those that not every source takes."""
        groups = self.source, self.tables, self.images, self.pictures, self.detection
        columns = [flag for flag in self.splits.given() if flag in SPLIT_COLUMNS]
        return [flag for group in groups for flag in group.given() if flag != "--format"] + columns
