"""Publishes an assembled dataset. At every moment the folder's manifest, if any, names whole files only.

Every step here can be done again, by a retry or by a rerun after a crash.
"""

import posixpath
import re
from dataclasses import dataclass, replace

from tfshard.core import storage
from tfshard.core.base.errors import DataError, UsageError
from tfshard.core.base.hashing import digest
from tfshard.core.dataset.context import JobContext
from tfshard.core.dataset.manifest import (
    LATEST,
    LEASE,
    MANIFEST,
    META,
    REJECTS,
    RUN,
    SCHEMA,
    WORK,
    Manifest,
    read_manifest,
)
from tfshard.core.dataset.own_files import check_free, own_files
from tfshard.core.dataset.scratch import Marker, Scratch, read_marker
from tfshard.core.dataset.switching import is_switched, switch
from tfshard.core.storage import File


@dataclass(frozen=True)
class Claim:
    """A job's right to the output: `found` hashes the manifest that it may replace."""

    command: str
    found: str | None


def claim_output(context: JobContext, command: str) -> Claim:
    """Checks, before any work, that the output may be written. `command` hashes what was asked for."""
    output = context.output
    if re.search("[\ud800-\udfff]", output):
        raise UsageError(
            f"the path {output} is not valid UTF-8, so TensorFlow could not open it. Name another output."
        )
    if storage.stat(output):
        raise UsageError(f"{output} is a file. Name a new folder as the output.")
    names = {name for name in storage.names_in(output) if not name.startswith(".")} - {"lost+found", WORK}
    if LEASE in names and storage.lease.is_lease(storage.join(output, LEASE)):
        names.remove(LEASE)
    if LATEST in names:
        raise UsageError(f"{output} holds nightly's versions. Name another folder as the output.")
    marker = read_marker(output)
    if MANIFEST in names:
        manifest = read_manifest(output)
        if manifest is None or manifest.foreign is not None:
            raise UsageError(
                f"{output} holds files that tfshard did not write. Name a new folder as the output."
            )
        # An empty folder is all that is left of a job that was killed at its very last step.
        storage.remove_empty_folder(context.scratch.folder)
        if not context.run.overwrite and not (marker and marker.committing == command):
            raise UsageError(f"{output} already holds a dataset. Add --overwrite to replace it.")
    # The shards' names are checked once they are known.
    check_free(output, (SCHEMA, REJECTS, RUN))
    if names and MANIFEST not in names and not (marker or context.run.overwrite):
        raise UsageError(
            f"{output} is not empty. Name a new folder, or add --overwrite to write beside its files."
        )
    return Claim(command, _name_of(_published(output)))


def commit(manifest: Manifest, folder: str, context: JobContext, claim: Claim) -> None:
    """Moves the dataset that was assembled in `folder` into the output, and deletes the temporary files."""
    output, scratch = context.output, context.scratch
    assembled = _as_assembled(manifest, folder, scratch)
    final, interim = manifest.to_bytes(), assembled.to_bytes()
    names, sources = manifest.all_files, assembled.all_files
    sizes = {file.name: file.size for file in storage.existing(output, sources)}
    current = _published(output)
    if current == final and len(sizes) < len(names):
        return scratch.clear()
    if current not in (final, interim) and _name_of(current) != claim.found:
        raise _overtaken(output)
    if len(sizes) < len(names):
        scratch.check_now()
        raise DataError(
            f"files have vanished from {folder}. Nothing was changed. Run the same command again."
        )
    check_free(output, names)
    old = [file for file in own_files(output) if file.name not in sizes]

    def begin(marker: Marker) -> None:
        marker.committing = claim.command
        marker.cleared_for = folder if marker.cleared_for == folder else ""
        marker.list_files({file.name: file.size for file in old})
        marker.list_files({name: sizes[source] for name, source in zip(names, sources, strict=True)})

    marker = scratch.amend(begin)
    # The new files are first published where they were assembled, so that the old ones can go.
    if current != final and (current is not None or not storage.is_local(output)):
        current = _publish(output, current, interim)
    # Once this is noted, a second attempt that runs beside this one does not take the new shards for old ones.
    if marker.cleared_for != folder:
        _make_way(manifest, old, folder, context, identical=current == final)
        scratch.amend(lambda marker: setattr(marker, "cleared_for", folder))
    pairs = [(storage.join(output, a), storage.join(output, b)) for a, b in zip(sources, names, strict=True)]
    list(storage.concurrently(output, lambda pair: storage.copy(*pair), pairs))
    storage.sync_folder(storage.join(output, META))
    storage.sync_folder(output)
    _publish(output, current, final)
    storage.sync_folder(storage.parent(output))
    return scratch.clear()


def _make_way(
    manifest: Manifest, old: list[File], folder: str, context: JobContext, *, identical: bool
) -> None:
    """Leaves no old shard under its name, or a glob would match it together with the first new one."""
    replaced = set(manifest.all_files if identical else manifest.files)
    # On a cluster two attempts may run at once, and would turn the links against each other.
    if context.monitor and storage.is_local(context.output) and not identical:
        shards = [shard.path for shard in manifest.shards]
        earlier = [file.name for file in old if "/" not in file.name and ".tfrecord" in file.name]
        switch(earlier, shards, folder, context.scratch)
        switched = {name for name in (*earlier, *shards) if is_switched(name, context.scratch)}
        storage.remove_all([storage.join(context.output, name) for name in sorted(switched - set(shards))])
        replaced |= switched
    _delete([file for file in old if file.name not in replaced], context.output)


def _delete(files: list[File], output: str) -> None:
    def delete(file: File) -> None:
        now = storage.stat(file.path)
        # A link that leads nowhere is listed with no stamp.
        if now.fingerprint == file.fingerprint if now else not file.stamp:
            storage.remove(file.path)

    list(storage.concurrently(output, delete, files))
    storage.sync_folder(output)


def _as_assembled(manifest: Manifest, folder: str, scratch: Scratch) -> Manifest:
    prefix = posixpath.relpath(folder, scratch.output)

    def moved(name: str) -> str:
        return scratch.signed(f"{prefix}/{name}")

    splits = {
        name: replace(split, shards=tuple(replace(s, path=moved(s.path)) for s in split.shards))
        for name, split in manifest.splits.items()
    }
    return replace(manifest, splits=splits, files=tuple(map(moved, manifest.files)))


def _publish(output: str, expected: bytes | None, data: bytes) -> bytes:
    if not storage.swap(storage.join(output, MANIFEST), expected, data) and _published(output) != data:
        raise _overtaken(output)
    return data


def _overtaken(output: str) -> DataError:
    return DataError(f"another job published a dataset in {output} while this one ran. Nothing was changed.")


def _published(output: str) -> bytes | None:
    return storage.read_if_there(storage.join(output, MANIFEST))


def _name_of(manifest: bytes | None) -> str | None:
    return None if manifest is None else digest(manifest.hex())
