"""Moves `LATEST`. Any of this can be done twice."""

import contextlib
from dataclasses import dataclass

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError, nearest
from tfshard.core.dataset.manifest import LATEST, Manifest, read_manifest
from tfshard.core.jobs.versions import history
from tfshard.core.jobs.versions.history import number_of, pointer_to
from tfshard.core.jobs.versions.options import NightlyOptions
from tfshard.core.jobs.versions.pruning import prune
from tfshard.core.reading.finding import find
from tfshard.core.storage.lease import Lease


@dataclass(frozen=True)
class Publication:
    """The last step of a night, which runs inside the pipeline.

    Attributes:
        lease: Released here, because the launcher may be gone.
        only_if_different: Everything was converted again only because nothing could be trusted.
        awaited: The launcher waits. If nothing is published, it keeps the lease to delete what the job made.
    """

    root: str
    version: str
    parent: str | None
    options: NightlyOptions
    lease: Lease | None = None
    only_if_different: bool = False
    awaited: bool = True

    def __call__(self, manifest: Manifest | None) -> None:
        published = False
        try:
            if manifest and history.latest(self.root) != self.version:
                self._publish(manifest)
            if published := history.latest(self.root) == self.version:
                # The night has succeeded by now. Its command warns of what is left, and the next one tries again.
                with contextlib.suppress(OSError, storage.StoreError):
                    prune(self.root, self.options)
        finally:
            if self.lease and (published or not self.awaited):
                self.lease.release()

    def _publish(self, manifest: Manifest) -> None:
        before = read_manifest(storage.join(self.root, self.parent)) if self.parent else None
        if before:
            check_shrink(manifest.inputs.read, before.inputs.read, "inputs", self.options)
            if self.only_if_different and manifest == before:
                return
        pointer = storage.join(self.root, LATEST)
        moved = storage.swap(pointer, pointer_to(self.parent), pointer_to(self.version))
        if not moved and history.latest(self.root) != self.version:
            raise DataError(
                f"{pointer} was moved while this run worked, so it published nothing. Run it again."
            )


def check_shrink(now: int, before: int, what: str, options: NightlyOptions) -> None:
    if now < before * (1 - options.max_shrink) - 1e-9:
        raise DataError(
            f"the source has {now:,} {what} where it had {before:,}, and may shrink by {options.max_shrink:.0%} at "
            "most. Nothing was published.\nCheck that its disk is mounted. If this is meant, add --max-shrink 1."
        )


def roll_back(root: str, wanted: str | None) -> tuple[str | None, str]:
    """Makes `wanted` the latest version, or else the one before it. Returns the old name and the new."""
    pointer = history.read_pointer(root)
    try:
        current = history.latest(root)
    except DataError:
        current = None
    known = [name for name in history.read_history(root, current) if history.is_whole(root, name)]
    if wanted is None:
        chosen = [name for name in known if current is None or number_of(name) < number_of(current)]
        if not chosen:
            raise UsageError(f"{root} holds no earlier version to go back to. See tfshard versions.")
    else:
        digits = wanted.removeprefix("v")
        chosen = [
            name
            for name in known
            if name == wanted or (digits.isdecimal() and number_of(name) == int(digits))
        ]
        if not chosen:
            raise UsageError(f"{root} has no version {wanted}.{nearest(wanted, known)} See tfshard versions.")
    find(storage.join(root, chosen[-1])).check()
    if not storage.swap(storage.join(root, LATEST), pointer, pointer_to(chosen[-1])):
        raise DataError(f"{storage.join(root, LATEST)} has just been moved by another run. Try again.")
    history.settle(root)
    return current, chosen[-1]
