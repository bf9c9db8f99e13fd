"""Buckets, with the same functions as `storage.local`."""

from tfshard.core.storage.buckets.address import absolute
from tfshard.core.storage.buckets.listing import is_folder, names_in, partition_of, stat
from tfshard.core.storage.buckets.reading import open_file, read, read_listed, read_many
from tfshard.core.storage.buckets.writing import (
    copy,
    remove,
    remove_empty_folder,
    remove_partial_files,
    swap,
    sync_folder,
    writing,
)

__all__ = [
    "absolute",
    "copy",
    "is_folder",
    "names_in",
    "open_file",
    "partition_of",
    "read",
    "read_listed",
    "read_many",
    "remove",
    "remove_empty_folder",
    "remove_partial_files",
    "stat",
    "swap",
    "sync_folder",
    "writing",
]
