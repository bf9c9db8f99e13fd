"""Files on a local disk. What is published here appears whole, and has been synced."""

import contextlib
import errno
import fcntl
import hashlib
import io
import os
import shutil
import stat as modes
import uuid
from collections.abc import Iterable, Iterator
from typing import BinaryIO, cast

from tfshard.core.storage.direct import DirectWriter
from tfshard.core.storage.errors import changed
from tfshard.core.storage.file import File
from tfshard.core.storage.local_listing import SPECIAL, Names, identity
from tfshard.core.storage.partition import Partition

_PARTIAL = ".partial-"
_ONE_READ = 1 << 20
NO_LINKS = (errno.EPERM, errno.ENOTSUP, errno.EMLINK, errno.ENOSYS, errno.EXDEV)
_NO_LOCKS = (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS)
_NOT_THE_FILES_FAULT = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)


class Disk:
    """The `Store` of every path that is no URL."""

    def absolute(self, path: str) -> str:
        return os.path.abspath(os.path.expanduser(path.removeprefix("file://")))

    def stat(self, path: str) -> File | None:
        try:
            status = os.stat(path)
        except (FileNotFoundError, NotADirectoryError):
            return None
        if not modes.S_ISREG(status.st_mode):
            return None
        return File(path, os.path.basename(path), status.st_size, str(status.st_mtime_ns))

    def is_folder(self, path: str) -> bool:
        return os.path.isdir(path)

    def names_in(self, folder: str) -> list[str]:
        return sorted(os.listdir(folder)) if os.path.isdir(folder) else []

    def partition_of(self, folder: str, skip: tuple[str, ...], depth: int | None) -> Partition:
        return Names(folder, skip, depth)

    def open_file(self, path: str) -> BinaryIO:
        return open(path, "rb")

    def read(self, path: str, start: int, length: int | None) -> bytes:
        if length is not None and length <= _ONE_READ:
            # A shuffle makes hundreds of thousands of these, and a stream costs more than the read.
            descriptor = os.open(path, os.O_RDONLY)
            try:
                data = os.pread(descriptor, length, start)
            finally:
                os.close(descriptor)
            if len(data) == length:
                return data
        with open(path, "rb") as stream:
            if start:
                stream.seek(start)
            return stream.read(-1 if length is None else length)

    def read_listed(self, file: File, start: int, length: int | None) -> bytes:
        _refuse_special(file)
        data = self.read(file.path, start, length)
        now = self.stat(file.path)
        if now is None or now.fingerprint != file.fingerprint:
            raise changed(file.path)
        return data

    def read_many(self, files: Iterable[File]) -> Iterator[bytes | OSError]:
        for file in files:
            outcome: bytes | OSError
            try:
                outcome = _read_whole(file)
            except OSError as error:
                # A dangling link has no stamp, and was missing from the start.
                if isinstance(error, FileNotFoundError) and file.stamp:
                    raise changed(file.path) from None
                if error.errno in _NOT_THE_FILES_FAULT:
                    raise
                error.filename = file.path
                outcome = error
            yield outcome

    @contextlib.contextmanager
    def writing(self, path: str, replace: bool, sync: bool) -> Iterator[BinaryIO]:
        with _aside(path) as partial:
            if sync:
                with _synced(partial) as direct:
                    yield cast(BinaryIO, direct)
            else:
                with open(partial, "wb") as stream:
                    yield stream
            if replace:
                os.replace(partial, path)
            else:
                _link_new(partial, path)
        if sync:
            self.sync_folder(os.path.dirname(path))

    def copy(self, source: str, target: str) -> None:
        try:
            with _aside(target) as partial:
                os.link(source, partial)
                os.replace(partial, target)
        except OSError as error:
            if error.errno not in NO_LINKS:
                raise
            with open(source, "rb") as stream, self.writing(target, replace=True, sync=True) as output:
                shutil.copyfileobj(stream, output, 1 << 20)

    def swap(self, path: str, expected: bytes | None, data: bytes | None) -> bool:
        if expected is None:
            return self.stat(path) is None if data is None else self._create(path, data)
        # The file is locked and not its folder, which the job that calls this may be holding.
        with _locked_file(path) as current:
            if current is None or current.read() != expected:
                return False
            if data is None:
                self.remove(path)
            else:
                with self.writing(path, replace=True, sync=True) as stream:
                    stream.write(data)
        return True

    def _create(self, path: str, data: bytes) -> bool:
        try:
            with self.writing(path, replace=False, sync=True) as stream:
                stream.write(data)
        except FileExistsError:
            if not os.path.isfile(path):
                raise
            return False
        return True

    def remove(self, path: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(path)

    def remove_empty_folder(self, folder: str) -> None:
        with contextlib.suppress(OSError):
            os.rmdir(folder)

    def remove_partial_files(self, folder: str) -> None:
        for name in self.names_in(folder):
            if name.startswith(_PARTIAL) and name == _partial_name(
                name.removeprefix(_PARTIAL).partition(".")[0]
            ):
                self.remove(os.path.join(folder, name))

    def sync_folder(self, folder: str) -> None:
        with _opened_folder(folder) as descriptor:
            os.fsync(descriptor)


DISK = Disk()


@contextlib.contextmanager
def growing(partial: str, path: str) -> Iterator[DirectWriter]:
    """Like `writing`, but until it is whole the file is `partial`, and a failure leaves it there."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with _named(path, partial), _synced(partial) as stream:
        yield stream
    os.replace(partial, path)
    DISK.sync_folder(os.path.dirname(path))


@contextlib.contextmanager
def _synced(path: str) -> Iterator[DirectWriter]:
    with io.FileIO(path, "wb") as file:
        direct = DirectWriter(file)
        yield direct
        direct.flush()
        os.fsync(file.fileno())


def _refuse_special(file: File) -> None:
    """Opening a pipe would wait for ever."""
    if file.stamp == SPECIAL:
        raise OSError(errno.EINVAL, "it is a pipe or a device, not a file", file.path)


def _read_whole(file: File) -> bytes:
    """Four system calls: for small images, those of a buffered stream cost more than the bytes do."""
    _refuse_special(file)
    descriptor = os.open(file.path, os.O_RDONLY)
    try:
        data = os.read(descriptor, file.size)
        while len(data) < file.size and (more := os.read(descriptor, file.size - len(data))):
            data += more
        status = os.fstat(descriptor)
    finally:
        os.close(descriptor)
    if (len(data), status.st_size, str(status.st_mtime_ns)) != (file.size, file.size, file.stamp):
        raise changed(file.path)
    return data


def symlink(target: str, path: str) -> None:
    """Replaces `path` at one stroke."""
    with _aside(path) as partial:
        os.symlink(target, partial)
        os.replace(partial, path)


@contextlib.contextmanager
def _locked_file(path: str) -> Iterator[BinaryIO | None]:
    """The file that has the name `path` once its lock is won, or None if there is none."""
    while True:
        with contextlib.ExitStack() as stack:
            try:
                # NFS locks only what is open for writing.
                stream = stack.enter_context(open(path, "r+b" if os.access(path, os.W_OK) else "rb"))
                lock(stream.fileno(), fcntl.LOCK_EX)
                stack.callback(lock, stream.fileno(), fcntl.LOCK_UN)
                if identity(os.stat(path)) != identity(os.fstat(stream.fileno())):
                    continue
            except FileNotFoundError:
                break
            yield stream
            return
    yield None


def lock(descriptor: int, operation: int) -> bool:
    """False if another process has the lock. A file system with no locks grants every one."""
    try:
        fcntl.flock(descriptor, operation)
    except BlockingIOError:
        return False
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return True


def _partial_name(random: str) -> str:
    """It ends in a checksum of its random part, which is how it is known as ours after a crash."""
    check = hashlib.blake2b(os.fsencode(random), digest_size=8, person=b"tfshard partial")
    return f"{_PARTIAL}{random}.{check.hexdigest()}"


@contextlib.contextmanager
def _opened_folder(folder: str) -> Iterator[int]:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextlib.contextmanager
def _aside(path: str) -> Iterator[str]:
    """A hidden name beside `path`."""
    folder = os.path.dirname(path)
    try:
        os.makedirs(folder, exist_ok=True)
    except FileExistsError:
        # To the callers, that error would mean that `path` itself exists.
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder) from None
    partial = os.path.join(folder, _partial_name(uuid.uuid4().hex))
    try:
        with _named(path, partial):
            yield partial
    finally:
        DISK.remove(partial)


@contextlib.contextmanager
def _named(path: str, partial: str) -> Iterator[None]:
    """Reports a failure under the name `partial` as one of `path`."""
    try:
        yield
    except OSError as error:
        if error.filename in (None, partial):
            error.filename = path
        raise


def _link_new(partial: str, path: str) -> None:
    try:
        os.link(partial, path)
    except OSError as error:
        if error.errno not in NO_LINKS:
            raise
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, "File exists", path) from None
        os.rename(partial, path)
