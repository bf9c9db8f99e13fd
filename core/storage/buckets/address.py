"""From a URL to its bucket and key."""

import os
import threading

from tfshard.core.base.errors import UsageError
from tfshard.core.base.extras import way_to_install
from tfshard.core.storage.buckets.bucket import Bucket

_EXTRAS = {"gs": "gcs", "s3": "s3"}
_SETTINGS = {
    "gs": ("STORAGE_EMULATOR_HOST", "GS_USER_PROJECT"),
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_PROFILE", "AWS_REQUEST_PAYER"),
}

_buckets: dict[tuple[str | None, ...], Bucket] = {}
_lock = threading.Lock()


def absolute(path: str) -> str:
    """Resolves `.` and `..` and drops a last slash, as on a disk. A doubled slash is part of a key."""
    scheme, name, key = _split(path)
    parts: list[str] = []
    for part in key.rstrip("/").split("/"):
        if part == "..":
            del parts[-1:]
        elif part != ".":
            parts.append(part)
    return "/".join([f"{scheme}://{name}", *parts]).rstrip("/")


def locate(path: str) -> tuple[Bucket, str]:
    """A process keeps one connection pool and one login for each bucket."""
    scheme, name, key = _split(path)
    identity = (scheme, name, *map(os.environ.get, _SETTINGS[scheme]))
    with _lock:
        # After a refusal the user may have logged in, in a process that lives on, such as a notebook.
        if identity not in _buckets or _buckets[identity].was_refused:
            _buckets[identity] = _connect(scheme, name)
        return _buckets[identity], key


def forget() -> None:
    """Makes the next request connect anew. A forked process must not share its parent's sockets."""
    global _lock
    _lock = threading.Lock()
    _buckets.clear()


def _split(path: str) -> tuple[str, str, str]:
    scheme, _, rest = path.partition("://")
    name, _, key = rest.partition("/")
    if scheme not in _EXTRAS:
        raise UsageError(
            f"{path}: tfshard cannot use {scheme}:// addresses. Use a local path, gs:// or s3://, "
            "or mount that store as a folder."
        )
    if not name:
        raise UsageError(f"{path} names no bucket. Write it as {scheme}://BUCKET/PATH.")
    return scheme, name, key


def _connect(scheme: str, name: str) -> Bucket:
    try:
        if scheme == "gs":
            from tfshard.core.storage.buckets.gcs import GcsBucket

            return GcsBucket(name, os.environ.get("STORAGE_EMULATOR_HOST"), os.environ.get("GS_USER_PROJECT"))
        from tfshard.core.storage.buckets.s3 import S3Bucket

        return S3Bucket(name, os.environ.get("AWS_REQUEST_PAYER"))
    except ModuleNotFoundError as error:
        raise UsageError(
            f"{scheme}://{name} needs the module {error.name}, which is not installed. "
            + way_to_install(_EXTRAS[scheme])
        ) from None


os.register_at_fork(after_in_child=forget)
