"""A job's temporary files, and the marker that proves them its own.

The marker holds a random key. The name of each temporary file ends in a signature made with that key, so a
file that someone else put beside them is never taken for one. Files that must have a given name are listed in
the marker, with their sizes, before they are written.

The marker also names the one run that may work here. A run that continues another takes over its key and
its files, and from then on the earlier run, should it still be alive, stops at its next check.
"""

import json
import os
import re
import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import msgspec

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.manifest import MARKER, META, WORK

# A shard's index and ledger are named after it.
_SIGNED = re.compile(r"(.+)\.([0-9a-f]{16})(?:\.index|\.ledger)?", re.DOTALL)
CHECK_SECONDS = 15.0

_last_checks: dict[str, float] = {}


class Superseded(DataError):
    """This run may no longer write to its output."""


class Marker(msgspec.Struct):
    """Attributes:
    owner: The run that may work here.
    temp_dirs: Every --temp-dir that has been used.
    files: By name within the output, the sizes that our file of that name may have.
    committing: Names the command that has begun to commit.
    cleared_for: The assembled dataset for which every older shard has been deleted.
    """

    format: Literal["tfshard-job"]
    key: str
    owner: str = ""
    temp_dirs: list[str] = []
    files: dict[str, list[int]] = {}
    committing: str = ""
    cleared_for: str = ""

    def list_files(self, sizes: Mapping[str, int]) -> None:
        self.files |= {name: sorted({size, *self.files.get(name, ())}) for name, size in sizes.items()}


@dataclass(frozen=True)
class Scratch:
    """One run's right to the temporary files of an output.

    Attributes:
        follows: The run that the marker named when this one looked, if there was a marker.
        on_demand: No launcher has called `take`, so the first worker does.
    """

    output: str
    temp_dir: str | None
    key: str
    owner: str
    follows: str | None
    on_demand: bool = False

    @classmethod
    def at(cls, output: str, temp_dir: str | None = None) -> "Scratch":
        """For a new run. It writes nothing yet."""
        marker = read_marker(output)
        key, follows = (marker.key, marker.owner) if marker else (secrets.token_hex(16), None)
        return cls(output, temp_dir, key, secrets.token_hex(16), follows)

    @property
    def folder(self) -> str:
        """Where shards are assembled: on the output's disk, so that publishing them copies nothing."""
        return storage.join(self.output, WORK)

    @property
    def staging(self) -> str:
        """Where records are staged. Every run of the same job finds it again."""
        return self._staging(self.temp_dir)

    def signed(self, name: str) -> str:
        """`name`, which may be a path, as that of a temporary file or folder."""
        return f"{name}.{self._signature(name.rpartition('/')[2])}"

    def staged(self, name: str) -> str:
        return storage.join(self.staging, self.signed(name))

    def is_staged(self, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        return folder == self.staging and self._is_signed(name)

    def has_staged(self) -> bool:
        return self._holds_signed(self.staging)

    def aside(self, name: str) -> str:
        return storage.join(self.folder, self.signed(name))

    def take(self) -> None:
        """Makes this the run that may work here."""
        while True:
            content, marker = _read(self.output)
            if marker and marker.owner not in (self.owner, self.follows):
                raise self._superseded()
            marker = marker or Marker("tfshard-job", self.key)
            marker.owner = self.owner
            marker.temp_dirs = sorted({*marker.temp_dirs, *filter(None, [self.temp_dir])})
            if self._swap(content, marker):
                return

    def check(self) -> None:
        """Like `check_now`, but most calls ask the store nothing."""
        if time.monotonic() - _last_checks.get(self.owner, -CHECK_SECONDS) >= CHECK_SECONDS:
            self.check_now()
            _last_checks[self.owner] = time.monotonic()

    def check_now(self) -> None:
        """Raises Superseded if this run has lost the right to work here."""
        if self.on_demand:
            self.take()
        elif (marker := read_marker(self.output)) is None or marker.owner != self.owner:
            raise self._superseded()

    def amend(self, change: Callable[[Marker], object]) -> Marker:
        """Changes the marker at one stroke, if it is still this run's."""
        while True:
            content, marker = _read(self.output)
            if marker is None or marker.owner != self.owner:
                raise self._superseded()
            change(marker)
            if self._swap(content, marker):
                return marker

    def revoke(self) -> None:
        """Stops this run's workers, wherever they are, and leaves its files for the next run."""
        self.amend(lambda marker: setattr(marker, "owner", secrets.token_hex(16)))

    def clear(self) -> None:
        """Deletes the temporary files, unless they have passed to another run. The marker stays."""
        marker = read_marker(self.output)
        if marker is None or marker.owner != self.owner:
            return
        listed = [name for name in marker.files if storage.parent(name) == WORK]
        for file in listed_files(self.output, marker, listed):
            storage.remove(file.path)
        signed = [
            storage.join(self.folder, name) for name in storage.names_in(self.folder) if self._is_signed(name)
        ]
        storage.remove_all(links := list(filter(os.path.islink, signed)))
        drafts = [path for path in signed if path not in links]
        folders = [each for draft in drafts for each in (storage.join(draft, META), draft)]
        for folder in (*map(self._staging, [None, *marker.temp_dirs]), *folders, self.folder):
            self._empty(folder)
        for folder in (self.output, storage.join(self.output, META)):
            storage.remove_partial_files(folder)

    def release(self) -> None:
        """Deletes the marker, which must outlast every file that it is the proof for."""
        content, marker = _read(self.output)
        if marker and marker.owner == self.owner and self._swap(content, None):
            storage.remove_empty_folder(self.folder)
        _last_checks.pop(self.owner, None)

    def release_if_unused(self) -> None:
        """After a failure that left nothing to continue from, the output is left as it was found."""
        marker = read_marker(self.output)
        if marker and not marker.files:
            folders = [self.folder, *map(self._staging, [None, *marker.temp_dirs])]
            if not any(map(self._holds_signed, folders)):
                self.clear()
                self.release()

    def _empty(self, folder: str) -> None:
        files = [file.path for file in storage.files_in(folder) if self._is_signed(file.name)]
        storage.remove_all(files)
        storage.remove_partial_files(folder)
        storage.remove_empty_folder(folder)

    def _staging(self, temp_dir: str | None) -> str:
        if temp_dir is None:
            return storage.join(self.folder, "staged")
        return storage.join(temp_dir, f"tfshard-{digest(self.output)[:16]}")

    def _signature(self, name: str) -> str:
        return digest(self.key, name)[:16]

    def _is_signed(self, name: str) -> bool:
        match = _SIGNED.fullmatch(name)
        return match is not None and match[2] == self._signature(match[1])

    def _holds_signed(self, folder: str) -> bool:
        return any(map(self._is_signed, storage.names_in(folder)))

    def _swap(self, content: bytes | None, marker: Marker | None) -> bool:
        written = None if marker is None else json.dumps(msgspec.to_builtins(marker)).encode() + b"\n"
        return written == content or storage.swap(storage.join(self.output, MARKER), content, written)

    def _superseded(self) -> Superseded:
        if read_marker(self.output):
            return Superseded(
                f"this job was interrupted, or another has taken over {self.output}, so it published nothing."
            )
        return Superseded(
            f"a worker cannot see {storage.join(self.output, MARKER)}. Either another job has taken over and "
            "finished, or the machines do not share that folder: use a bucket, or a disk that all have at one path."
        )


def read_marker(output: str) -> Marker | None:
    """Raises UsageError if some other file has its name."""
    return _read(output)[1]


def has_marker(output: str) -> bool:
    try:
        return read_marker(output) is not None
    except UsageError:
        return False


def listed_files(output: str, marker: Marker, names: list[str]) -> list[storage.File]:
    """Those of `names` that are in the output with a size that the marker lists."""
    return [file for file in storage.existing(output, names) if file.size in marker.files.get(file.name, ())]


def _read(output: str) -> tuple[bytes | None, Marker | None]:
    path = storage.join(output, MARKER)
    content = storage.read_if_there(path)
    try:
        return content, None if content is None else msgspec.convert(parse_json(content), Marker)
    except (ValueError, msgspec.ValidationError):
        raise UsageError(
            f"{path} is damaged, or tfshard did not write it. Move it away, or name another output."
        ) from None
