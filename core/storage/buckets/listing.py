"""A bucket's keys as files and folders. A key that ends with a slash only marks a folder."""

from tfshard.core.storage.buckets.address import locate
from tfshard.core.storage.file import File


def stat(path: str) -> File | None:
    bucket, key = locate(path)
    try:
        stored = bucket.stat(key) if key else None
        return (
            File(path, key.rpartition("/")[2], bucket.file_size(stored), stored.version) if stored else None
        )
    except FileNotFoundError:
        return None


def is_folder(path: str) -> bool:
    bucket, prefix = locate(path + "/")
    return any(page.objects or not prefix for page in bucket.pages(prefix, shallow=False, limit=1))


def names_in(folder: str) -> list[str]:
    bucket, prefix = locate(folder + "/")
    keys: set[str] = set()
    for page in bucket.pages(prefix, shallow=True):
        keys.update(page.folders, (stored.key for stored in page.objects))
    return sorted({key[len(prefix) :].removesuffix("/") for key in keys} - {""})
