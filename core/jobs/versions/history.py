"""A nightly root: its versions, the `LATEST` pointer, and when each version was published and superseded.

`LATEST` is the truth. The history follows it, so after a crash between the two, `settle` catches up.
"""

import json
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated

import msgspec

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import DamagedFile, DataError
from tfshard.core.dataset.manifest import LATEST, MANIFEST
from tfshard.core.dataset.scratch import has_marker
from tfshard.core.jobs.versions.version import Version

HISTORY = "_history.json"
VERSION_NAME = re.compile(r"v(\d{6,})-[0-9a-f]{8}")
_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e11)]


@dataclass(frozen=True)
class Times:
    """Seconds since 1970. `superseded` is None for the latest version."""

    published: _Seconds
    superseded: _Seconds | None = None


History = dict[str, Times]


def number_of(version: str) -> int:
    match = VERSION_NAME.fullmatch(version)
    return int(match[1]) if match else 0


def pointer_to(version: str | None) -> bytes | None:
    return None if version is None else f"{version}\n".encode()


def read_pointer(root: str) -> bytes | None:
    return storage.read_if_there(storage.join(root, LATEST))


def latest(root: str) -> str | None:
    pointer = read_pointer(root)
    if pointer is None:
        return None
    version = pointer.decode(errors="replace").strip()
    if not VERSION_NAME.fullmatch(version) or not is_whole(root, version):
        raise DataError(
            f"{storage.join(root, LATEST)} names {version[:80]!r}, which is no version there. Run tfshard rollback."
        )
    return version


def folders(root: str) -> list[str]:
    """Every version's folder, oldest first, with those that were never published."""
    return sorted(
        filter(VERSION_NAME.fullmatch, storage.names_in(root)), key=lambda name: (number_of(name), name)
    )


def is_whole(root: str, version: str) -> bool:
    return storage.stat(storage.join(root, version, MANIFEST)) is not None


def read_history(root: str, current: str | None) -> History:
    """The published versions, oldest first, as they stand with `current` as the latest."""
    return _settled(root, storage.read_if_there(storage.join(root, HISTORY)), current)


def settle(root: str) -> History:
    """Writes down what `LATEST` says, and returns the history."""
    return _rewrite(root, lambda history: history)


def forget(root: str, version: str) -> None:
    _rewrite(root, lambda history: {name: times for name, times in history.items() if name != version})


def is_unreadable(root: str) -> bool:
    """Whether the history's name has been taken by a file that is damaged, or is someone else's."""
    content = storage.read_if_there(storage.join(root, HISTORY))
    return content is not None and _parsed(content) is None


def _rewrite(root: str, change: Callable[[History], History]) -> History:
    path = storage.join(root, HISTORY)
    while True:
        before = storage.read_if_there(path)
        history = change(_settled(root, before, latest(root)))
        if not history or (before is not None and _parsed(before) is None):
            return history
        after = (json.dumps(msgspec.to_builtins(history), indent=1) + "\n").encode()
        if after == before or storage.swap(path, before, after):
            return history


def _parsed(content: bytes) -> History | None:
    try:
        history = msgspec.convert(parse_json(content), History)
    except (ValueError, msgspec.ValidationError):
        return None
    return history if history and all(map(VERSION_NAME.fullmatch, history)) else None


def _was_published(root: str, name: str) -> bool:
    """Judged from the folder alone. The first release did not note a version's own name."""
    try:
        noted = Version.read(root, name).noted if is_whole(root, name) else {}
    except DamagedFile:
        return False
    return bool(noted) and noted.get("version", name) == name and not has_marker(storage.join(root, name))


def _settled(root: str, content: bytes | None, current: str | None) -> History:
    now = time.time()
    history = content and _parsed(content)
    if not history:
        # Without its times, any whole version may still have readers: each gets a full grace period.
        known = current is not None or read_pointer(root) is not None
        history = {name: Times(now) for name in folders(root) if known and _was_published(root, name)}
    if current:
        history.setdefault(current, Times(now))
    return {
        name: replace(times, superseded=None if name == current else times.superseded or now)
        for name, times in sorted(history.items(), key=lambda each: number_of(each[0]))
    }
