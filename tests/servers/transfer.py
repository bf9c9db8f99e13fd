"""Whole folders to and from a bucket."""

from tests.readback import dataset_bytes
from tfshard.core import storage


def upload(folder, target):
    def send(file):
        storage.write(storage.join(target, file.name), storage.read(file.path))

    list(storage.concurrently(target, send, storage.walk(str(folder))))
    return target


def contents(folder):
    """Every file's bytes by its name, from a disk or a bucket."""
    files = storage.walk(str(folder))
    return dict(zip([file.name for file in files], storage.read_many(files), strict=True))


def same_files(remote, local):
    found = contents(remote)
    return sorted(found) == sorted(contents(local)) and dataset_bytes(local).items() <= found.items()
