"""Where the manifest of someone else's files lies, and whether it still tells the truth."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass

from tfshard.core import storage
from tfshard.core.base.errors import DamagedFile
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.manifest import Manifest, Shard, read_manifest
from tfshard.core.reading.collection import RecordFile
from tfshard.core.storage import File


def cache_folder(*names: str) -> str:
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.path.join(home, "tfshard", *names)


def spare_folder(root: str) -> str:
    """Holds the index of a folder that cannot."""
    return cache_folder("indexes", digest(root))


@dataclass(frozen=True)
class ForeignIndex:
    """The manifest in `folder`, of files in `root`. Its `foreign` has each one's stamp and compression."""

    root: str
    folder: str
    manifest: Manifest

    @functools.cached_property
    def _shards(self) -> dict[str, Shard]:
        return {shard.path: shard for shard in self.manifest.shards}

    def known(self, file: File) -> RecordFile | None:
        """The file with its count, unless it has changed."""
        shard = self._shards.get(file.name)
        noted = (self.manifest.foreign or {}).get("files", {}).get(file.name, {})
        if shard is None or (shard.bytes, noted.get("stamp")) != (file.size, file.stamp):
            return None
        return RecordFile(file.path, file.name, file.size, file.stamp, noted["compression"], shard)

    def lost(self, listed: Sequence[File], whole: bool) -> list[str]:
        sizes = {file.name: file.size for file in listed}
        return [
            f"{storage.join(self.root, name)} is {'shorter than it was' if name in sizes else 'missing'}."
            for name, shard in self._shards.items()
            if (sizes[name] < shard.bytes if name in sizes else whole)
        ]

    def changes(self, files: Sequence[RecordFile]) -> list[str]:
        return [
            f"{file.name} {'has changed' if file.name in self._shards else 'is not in it'}."
            for file in files
            if file.shard is None
        ]


def read_index(root: str) -> ForeignIndex | None:
    # The spare comes first: it exists only if the last `index` could not replace the one beside the files.
    for folder in (spare_folder(root), root):
        if manifest := index_in(folder):
            return ForeignIndex(root, folder, manifest)
    return None


def index_in(folder: str) -> Manifest | None:
    """An index only saves time, so a file that cannot be read as one is passed over."""
    try:
        manifest = read_manifest(folder)
    except (DamagedFile, storage.Refused):
        return None
    return manifest if manifest and manifest.foreign is not None else None
