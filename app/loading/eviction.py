"""Keeps the local copies of shards under a size limit. Those that were used longest ago go first."""

import contextlib
import fcntl
import logging
import os
import re
import tempfile
import threading
from collections.abc import Iterator, Sequence
from typing import IO

from tfshard.core import storage
from tfshard.core.base.errors import UsageError
from tfshard.core.base.settings import parse_size
from tfshard.core.base.units import size_text
from tfshard.core.storage import File, local

LIMIT = "TFSHARD_CACHE_SIZE"
NOTE = ".checked"
"""A copy is tfshard's own, to replace or delete, only if its name with this ending holds a fingerprint."""

_DEFAULT = "20GB"
_IN_USE, _HEADING = "in-use-", b"tfshard: the copies that one process is reading\n"

_log = logging.getLogger("tfshard")
_lock = threading.Lock()
_own_lists: dict[str, IO[bytes]] = {}


def make_room(folder: str, needed: dict[str, int]) -> None:
    """For copies of these paths and sizes, which no process then deletes for as long as this one lives."""
    limit = _limit()
    os.makedirs(folder, exist_ok=True)
    with _lock, _folder_locked(folder):
        _announce(folder, list(needed))
        files = {file.path: file for file in storage.files_in(folder)}
        notes = sorted(
            (file for file in files.values() if is_note(file.path)), key=lambda note: int(note.stamp)
        )
        copies = [
            copy
            for note in notes
            if (copy := files.get(note.path.removesuffix(NOTE))) and copy.path not in needed
        ]
        size, in_use = sum(needed.values()) + sum(copy.size for copy in copies), _in_use(list(files.values()))
        for copy in (each for each in copies if each.name not in in_use):
            if size > limit:
                storage.remove_all([copy.path, copy.path + NOTE])
                size -= copy.size
        for path in needed:
            if is_note(path + NOTE):
                os.utime(path + NOTE)
    if size > limit:
        _log.warning(
            "tfshard: the shards that are being read take %s in %s, and %s is %s. They stay until nothing reads them.",
            *(size_text(size), folder, LIMIT, size_text(limit)),
        )


def is_note(path: str) -> bool:
    return path.endswith(NOTE) and re.fullmatch(rb"\d+:\d+", storage.read_if_there(path) or b"") is not None


def _limit() -> int:
    try:
        return parse_size(text := os.environ.get(LIMIT) or _DEFAULT)
    except ValueError:
        raise UsageError(f"{LIMIT} cannot be {text!r}. Set it to a size such as 50GB.") from None


@contextlib.contextmanager
def _folder_locked(folder: str) -> Iterator[None]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        local.lock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        local.lock(descriptor, fcntl.LOCK_UN)
        os.close(descriptor)


def _announce(folder: str, paths: Sequence[str]) -> None:
    """In a list that this process keeps locked, so that its end, however it comes, frees them."""
    if folder not in _own_lists or not os.path.exists(_own_lists[folder].name):
        _own_lists[folder] = own = tempfile.NamedTemporaryFile(dir=folder, prefix=_IN_USE, delete=False)  # noqa: SIM115
        local.lock(own.fileno(), fcntl.LOCK_SH)
        own.write(_HEADING)
    _own_lists[folder].write("".join(f"{os.path.basename(path)}\n" for path in paths).encode())
    _own_lists[folder].flush()


def _in_use(files: Sequence[File]) -> set[str]:
    """It also deletes the lists of processes that have ended."""
    names: set[str] = set()
    for file in (each for each in files if each.name.startswith(_IN_USE)):
        with contextlib.suppress(OSError), open(file.path, "rb") as stream:
            if stream.readline() != _HEADING:
                continue
            is_own = any(own.name == file.path for own in _own_lists.values())
            if not is_own and local.lock(stream.fileno(), fcntl.LOCK_EX | fcntl.LOCK_NB):
                storage.remove(file.path)
            else:
                names.update(stream.read().decode().split())
    return names
