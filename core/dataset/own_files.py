"""Which files of an output folder tfshard can prove that it wrote. No others are replaced or deleted."""

import contextlib
import os
from collections.abc import Iterable

from tfshard.core import storage
from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import UsageError
from tfshard.core.dataset.manifest import FIRST_RELEASE_LIST, MANIFEST, META, WORK, Manifest, read_manifest
from tfshard.core.dataset.manifest_form import inside
from tfshard.core.dataset.scratch import Scratch, has_marker, listed_files, read_marker
from tfshard.core.dataset.switching import is_switched
from tfshard.core.storage import File

_NAMED = 3


def own_files(output: str) -> list[File]:
    """The files that the folder's manifest lists, or the marker of a job that has not finished."""
    manifest, marker = read_manifest(output), read_marker(output)
    names = []
    if manifest and manifest.foreign is None:
        names = manifest.all_files + _being_replaced(output, manifest)
    found = storage.existing(output, names)
    if marker:
        scratch = Scratch.at(output)
        found += listed_files(output, marker, list(marker.files))
        found += storage.existing(output, [name for name in marker.files if is_switched(name, scratch)])
    return list({file.name: file for file in found}.values())


def check_free(output: str, names: Iterable[str]) -> None:
    """Raises UsageError if writing one of `names` would replace something that is not tfshard's."""
    wanted = set(names)
    if storage.is_local(output):
        # Only the file system knows whether it tells upper from lower case.
        taken = {name for name in wanted if os.path.lexists(storage.join(output, name))}
        taken |= {folder for folder in (META, WORK) if storage.stat(storage.join(output, folder))}
    else:
        taken = {file.name for file in storage.existing(output, wanted)}
    if taken and (others := sorted(taken - {file.name for file in own_files(output)})):
        more = f" and {len(others) - _NAMED:,} more" * (len(others) > _NAMED)
        raise UsageError(
            f"{output} holds {', '.join(others[:_NAMED])}{more}, which the dataset would replace, and which "
            f"tfshard has no record of writing. Move {'them' if others[1:] else 'it'} away and run the command "
            "again, or name a new folder."
        )


def delete_dataset(output: str) -> None:
    """Deletes a dataset, finished or not, and then its folder if nothing else is in it. It can be done again."""
    scratch = Scratch.at(output)
    files = own_files(output)
    scratch.take()
    scratch.amend(lambda marker: marker.list_files({file.name: file.size for file in files}))
    # The manifest goes first, so that it never names a shard that is gone.
    if (manifest := read_manifest(output)) and manifest.foreign is None:
        storage.remove(storage.join(output, MANIFEST))
    storage.remove_all([file.path for file in files])
    scratch.clear()
    storage.remove_empty_folder(storage.join(output, META))
    scratch.release()
    storage.remove_empty_folder(output)


def finish_dataset(output: str) -> None:
    """Deletes what the job of a whole dataset has left."""
    if has_marker(output) and is_committed(output):
        scratch = Scratch.at(output)
        scratch.take()
        scratch.clear()
        scratch.release()


def is_committed(output: str) -> bool:
    manifest = read_manifest(output)
    return manifest is not None and not manifest.is_interim


def _being_replaced(output: str, manifest: Manifest) -> list[str]:
    """Only a commit leaves such a manifest, and the first release had written its list by then."""
    if not manifest.is_interim or not (
        content := storage.read_if_there(storage.join(output, FIRST_RELEASE_LIST))
    ):
        return []
    with contextlib.suppress(ValueError, AttributeError, TypeError):
        listed = parse_json(content)
        if listed.keys() == {"command", "files"}:
            return [*map(inside, listed["files"]), FIRST_RELEASE_LIST]
    return []
