"""Listing a disk. One worker reads a folder's names, and all share the stats, which cost far more."""

import contextlib
import functools
import itertools
import os
import re
import stat as modes
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tfshard.core.storage.file import File
from tfshard.core.storage.partition import BATCH, Entries, Partition, SampleLimits, Subfolders

SPECIAL = "special"
"""The stamp of a pipe, socket or device. One that is named like an image is listed, so that it is rejected aloud."""
_LIKE_AN_IMAGE = re.compile(
    r"\.(jpe?g?|jfif|a?png|gif|bmp|webp|tiff?|avif|jp2|p[pgbn]m|hei[cf])$", re.IGNORECASE
)


@dataclass(frozen=True)
class Names(Partition):
    """These files and folders, relative to the root, which is itself ""."""

    names: tuple[str, ...] = ("",)

    sample_limits = SampleLimits(folders=30_000, names=100, names_in_a_folder=15)

    def scan(self) -> Iterator[list[File] | Partition]:
        enters, subfolders = self._gate(), Subfolders()
        names = list(self.names)
        while names:
            files, folders = self._stat(names)
            if files:
                yield files
            names = []
            for folder in filter(enters, folders):
                for name, entry in self._read(folder):
                    # A link to a folder is found out by whoever stats it.
                    if not entry.is_dir(follow_symlinks=False):
                        names.append(name)
                        if len(names) == BATCH:
                            yield replace(self, names=tuple(names))
                            names = []
                    elif self.reaches(name) and (group := subfolders.add(name)):
                        yield replace(self, names=group)
        if group := subfolders.rest():
            yield replace(self, names=group)

    def entries(self, folder: str, most: int, start: str = "") -> Entries:
        files: dict[str, None] = {}
        folders: list[str] = []
        if folder and not self._gate()(folder):
            return Entries(files, folders, True)
        found = (each for each in self._read(folder) if each[1].name.startswith(start))
        for name, entry in itertools.islice(found, most):
            if os.path.isdir(entry) if entry.is_symlink() else entry.is_dir():
                folders.append(name)
            else:
                files[name] = None
        return Entries(files, folders, next(found, None) is None)

    def files(self, entries: Mapping[str, Any]) -> list[File]:
        return self._stat(list(entries))[0]

    def _read(self, folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
        prefix = folder and f"{folder}/"
        with os.scandir(os.path.join(self.root, folder) if folder else self.root) as entries:
            for entry in entries:
                yield prefix + entry.name, entry

    def _stat(self, names: list[str]) -> tuple[list[File], list[str]]:
        """The files among `names`, and the folders."""
        if names == [""]:
            return [], names
        root = os.path.join(self.root, "")
        files, folders = [], []
        for name in names:
            path = root + name
            try:
                status = os.stat(path)
            except OSError:
                # A dangling link is listed, so that reading it fails aloud.
                files.append(File(path, name, 0, ""))
                continue
            if modes.S_ISREG(status.st_mode):
                files.append(File(path, name, status.st_size, str(status.st_mtime_ns)))
            elif modes.S_ISDIR(status.st_mode):
                folders.append(name)
            elif _LIKE_AN_IMAGE.search(name):
                files.append(File(path, name, 0, SPECIAL))
        return files, folders

    def _gate(self) -> Callable[[str], bool]:
        """Says whether to enter a folder. One that is also a folder above it is a symlink loop."""
        # Each worker looks for itself, as machines number the devices of a shared disk differently.
        skipped = {identity(os.stat(path)) for path in self.skip if os.path.isdir(path)}

        @functools.lru_cache(64)
        def identity_of(folder: str) -> tuple[int, int]:
            return identity(os.stat(os.path.join(self.root, folder)))

        def enters(folder: str) -> bool:
            if not folder:
                return True
            parts = folder.split("/")
            *above, own = (identity_of("/".join(parts[:depth])) for depth in range(len(parts) + 1))
            return self.reaches(folder) and own not in skipped and own not in above

        return enters


def holds_at_least(folder: str, count: int) -> bool:
    """A quick guess, from no more than `count` names below it. Links are not followed."""
    folders = [folder]
    while folders and count > 0:
        with contextlib.suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in itertools.islice(entries, count):
                count -= 1
                folders += [entry.path] * entry.is_dir(follow_symlinks=False)
    return count <= 0


def identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
