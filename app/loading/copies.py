"""Checked local copies of files in a store that TensorFlow cannot read."""

import os
import shutil
from collections.abc import Sequence

import tensorflow as tf

from tfshard.core import storage
from tfshard.core.base.errors import DataError
from tfshard.core.base.hashing import digest
from tfshard.core.base.units import size_text
from tfshard.core.reading.collection import RecordFile, work_on
from tfshard.core.reading.indexes import cache_folder
from tfshard.core.records.framing import crc32c
from tfshard.core.storage import File
from tfshard.loading import eviction
from tfshard.loading.eviction import NOTE

SUFFIXES = {"none": ".tfrecord", "gzip": ".tfrecord.gz", "zlib": ".tfrecord.deflate"}

_READ_BYTES = 4 << 20


def readable_paths(files: Sequence[RecordFile]) -> list[str]:
    """For each file, a path that TensorFlow opens. Those that need a copy and have none are fetched."""
    for file in files:
        file.tf_compression()  # Refuses before anything is fetched.
    remote = [file for file in files if not _is_readable(file.path)]
    if remote:
        eviction.make_room(cache_folder("shards"), {_copy_path(file): file.size for file in remote})
    wanted = [file for file in remote if not _is_kept(_copy_path(file))]
    if wanted:
        _check_room(sum(file.size for file in wanted))
        work_on(_fetch, wanted)
    copies = {file.path: _copy_path(file) for file in remote}
    return [copies.get(file.path, file.path) for file in files]


def _is_readable(path: str) -> bool:
    if not path.startswith("gs://"):
        return storage.is_local(path)
    # TensorFlow would pass an emulator by, and ask Google for a bucket of the same name.
    # Nor can it name a project to bill.
    special = os.environ.get("STORAGE_EMULATOR_HOST") or os.environ.get("GS_USER_PROJECT")
    return "gs" in tf.io.gfile.get_registered_schemes() and not special


def _copy_path(file: RecordFile) -> str:
    """Named by content where a manifest tells it, so that nightly versions share the shards they have in common."""
    identity = (file.shard.crc32c, file.shard.records) if file.shard else (file.path, file.stamp)
    return cache_folder(
        "shards", digest(os.path.basename(file.path), file.size, *identity) + SUFFIXES[file.compression]
    )


def _is_kept(path: str) -> bool:
    """Whether the copy is there, and has not been written to since it was checked."""
    copy = storage.stat(path)
    return copy is not None and storage.read_if_there(path + NOTE) == copy.fingerprint.encode()


def _claim(path: str) -> None:
    """The note beside a copy is written before it, and is the proof that the copy may be replaced."""
    there, note = os.path.lexists(path), path + NOTE
    if not there:
        storage.swap(note, None, b"0:0")
    if not eviction.is_note(note):
        raise DataError(
            f"tfshard has no record of writing {path if there else note}, and needs that name for a copy. "
            "Move it away, or set XDG_CACHE_HOME to another folder."
        )


def _check_room(size: int) -> None:
    folder = cache_folder("shards")
    if (free := shutil.disk_usage(folder).free) < size:
        raise DataError(
            f"the local copies need {size_text(size)}, and {folder} has room for {size_text(free)}. "
            "Lower TFSHARD_CACHE_SIZE, or set XDG_CACHE_HOME to a larger disk."
        )


def _fetch(file: RecordFile) -> None:
    path, crc, size = _copy_path(file), 0, 0
    with storage.open_file(file.path) as source, storage.writing(path) as output:
        while data := source.read(_READ_BYTES):
            crc, size = crc32c(data, crc), size + len(data)
            output.write(data)
        if size != file.size or (file.shard and f"{crc:08x}" != file.shard.crc32c):
            raise DataError(
                f"{file.path} does not have the size and checksum that it should. "
                "Restore it; tfshard verify tells what is damaged."
            )
        if not file.shard:
            storage.check_unchanged(File(file.path, file.name, file.size, file.stamp))
        _claim(path)
    copy = storage.stat(path)
    assert copy
    storage.write(path + NOTE, copy.fingerprint.encode())
