"""The `Store` of every `gs://` and `s3://` address."""

from tfshard.core.storage.buckets import address, listing, reading, writing
from tfshard.core.storage.buckets.key_ranges import KeyRange
from tfshard.core.storage.partition import Partition


class Buckets:
    absolute = staticmethod(address.absolute)
    stat = staticmethod(listing.stat)
    is_folder = staticmethod(listing.is_folder)
    names_in = staticmethod(listing.names_in)
    open_file = staticmethod(reading.open_file)
    read = staticmethod(reading.read)
    read_listed = staticmethod(reading.read_listed)
    read_many = staticmethod(reading.read_many)
    copy = staticmethod(writing.copy)
    swap = staticmethod(writing.swap)
    remove = staticmethod(writing.remove)
    writing = staticmethod(writing.writing)

    def partition_of(self, folder: str, skip: tuple[str, ...], depth: int | None) -> Partition:
        return KeyRange(folder, skip, depth)

    def remove_empty_folder(self, folder: str) -> None:
        """A folder ends with its last object."""

    def remove_partial_files(self, folder: str) -> None:
        """An upload that was not finished is no object."""

    def sync_folder(self, folder: str) -> None:
        """An object is durable once its write has been answered."""
