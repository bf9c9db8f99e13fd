"""Deletes the versions that nobody needs: those that the history lets go, and those of abandoned runs."""

import contextlib
import time

from tfshard.core import storage
from tfshard.core.base.errors import DamagedFile, UsageError
from tfshard.core.dataset.manifest import WORK
from tfshard.core.dataset.own_files import delete_dataset, finish_dataset
from tfshard.core.dataset.scratch import has_marker
from tfshard.core.jobs.versions import history
from tfshard.core.jobs.versions.history import number_of
from tfshard.core.jobs.versions.options import NightlyOptions


def prune(root: str, options: NightlyOptions) -> None:
    """A folder is a version if the history names it, or if it has the marker of a run that has not published."""
    known = history.settle(root)
    expired = _expired(known, options)
    # A higher number than the next is another run's, which saw a later history.
    newest = max(map(number_of, known), default=0) + 1
    for name in sorted({*known, *history.folders(root)}):
        folder = storage.join(root, name)
        abandoned = name not in known and number_of(name) <= newest and has_marker(folder)
        unwanted = (abandoned or name in expired) and name != history.latest(root)
        # With no manifest or marker to go by, its files stay, and `left_alone` tells of them.
        with contextlib.suppress(DamagedFile, UsageError):
            if unwanted:
                delete_dataset(folder)
            elif name in known:
                finish_dataset(folder)
        if unwanted:
            history.forget(root, name)
        # A run that was killed at its first step or its last leaves empty folders.
        if not has_marker(folder):
            storage.remove_partial_files(storage.join(folder, WORK))
            storage.remove_empty_folder(storage.join(folder, WORK))
            storage.remove_empty_folder(folder)
    storage.remove_partial_files(root)


def _expired(known: history.History, options: NightlyOptions) -> list[str]:
    now, older = time.time(), list(known.items())[: -options.keep]
    return [name for name, times in older if times.superseded and now - times.superseded >= options.grace]


def left_alone(root: str, options: NightlyOptions) -> list[str]:
    """Warnings of what looks like nightly's and has not been pruned."""
    lines = []
    if history.is_unreadable(root):
        lines.append(
            f"{storage.join(root, history.HISTORY)} is damaged, or tfshard did not write it, so no version's "
            "grace period can run out. Move it away, and it will be made again."
        )
    known = history.read_history(root, history.latest(root))
    if overdue := [name for name in _expired(known, options) if storage.is_folder(storage.join(root, name))]:
        lines.append(
            f"{', '.join(overdue)} in {root} should have been deleted by now. Check the right to delete there."
        )
    others = [
        name
        for name in history.folders(root)
        if name not in known and storage.is_folder(path := storage.join(root, name)) and not has_marker(path)
    ]
    if others:
        lines.append(
            f"{root} holds {', '.join(others[:3])}{', ...' * (len(others) > 3)}, named like a version, with files "
            "that tfshard has no record of writing. They stay until you delete them."
        )
    return lines
