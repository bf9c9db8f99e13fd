"""A listing in bounded pieces, which workers can share."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from tfshard.core.storage.file import File

BATCH = 4096
"""The most files in a batch, and the most names in a partition."""

_FOLDERS_ALONE = 64
_MOST_FOLDERS = 256


class Entries(NamedTuple):
    """Some of what is directly in a folder, by names that are relative to the root.

    Attributes:
        files: With whatever the store told of each for free.
        whole: There is no more.
    """

    files: dict[str, Any]
    folders: list[str]
    whole: bool


class SampleLimits(NamedTuple):
    """What a sample may cost: the folders opened, and the names read for each file that is wanted."""

    folders: int
    names: int
    names_in_a_folder: int


@dataclass(frozen=True)
class Partition(ABC):
    """Some of the files below `root`. Nothing in it is bound to a machine, so any worker may scan it."""

    root: str
    skip: tuple[str, ...]
    depth: int | None

    sample_limits: ClassVar[SampleLimits]

    @abstractmethod
    def scan(self) -> Iterator["list[File] | Partition"]: ...

    @abstractmethod
    def entries(self, folder: str, most: int, start: str = "") -> Entries:
        """Up to `most` of the names in `folder` that begin with `start`. The root is the folder ""."""

    @abstractmethod
    def files(self, entries: Mapping[str, Any]) -> list[File]:
        """Completes some of `Entries.files`."""

    def reaches(self, folder: str) -> bool:
        """Whether the files in this folder below the root, with or without a last slash, are within the depth."""
        return self.depth is None or folder.count("/", 0, -1) + 1 < self.depth


class Subfolders:
    """Gathers folders for partitions: a few may each be huge and go alone, and many go in growing groups."""

    def __init__(self) -> None:
        self._waiting: list[str] = []
        self._seen = 0

    def add(self, folder: str) -> tuple[str, ...]:
        """A group, if this folder completes one."""
        self._waiting.append(folder)
        self._seen += 1
        return self.rest() if len(self._waiting) >= min(self._seen / _FOLDERS_ALONE, _MOST_FOLDERS) else ()

    def rest(self) -> tuple[str, ...]:
        group, self._waiting = tuple(self._waiting), []
        return group
