"""A lock that expires, on any store. Whoever has its token may renew or release it, in any process.

A lease only saves wasted work: clocks differ, so what must be safe is published with `swap`.
"""

import contextlib
import functools
import json
import os
import socket
import time
import uuid
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from tfshard.core.base.documents import parse_json
from tfshard.core.base.errors import UsageError
from tfshard.core.storage.errors import Busy
from tfshard.core.storage.stores import store_of


class NotALease(UsageError):
    """Some other file has the lease's name."""


@dataclass(frozen=True)
class Holder:
    """Who has a lease: a process on a machine, or the job that it has started on a cluster.

    Attributes:
        job: Where a person finds that job.
        job_id: The cluster's name for it, if it has one yet.
    """

    machine: str = ""
    process: int = 0
    job: str = ""
    job_id: str = ""

    @classmethod
    def this_process(cls) -> "Holder":
        return cls(_machine(), os.getpid())

    @property
    def is_dead_process(self) -> bool:
        """Only a process on this machine can be known to be gone."""
        if self.machine != _machine():
            return False
        try:
            os.kill(self.process, 0)
        except (PermissionError, OverflowError):
            return False
        except ProcessLookupError:
            return True
        return False


@dataclass(frozen=True)
class _Held:
    content: bytes
    token: str
    expires: datetime
    holder: Holder


@dataclass(frozen=True)
class Lease:
    """One run's claim to the file `path`."""

    path: str
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def take(self, seconds: float, has_ended: Callable[[Holder], bool] = lambda holder: False) -> None:
        """Raises Busy while another holder's lease lasts, unless that holder is known to have ended."""
        while not self._swap(self._ended(has_ended), self._content(seconds, Holder.this_process())):
            pass

    def check_free(self) -> None:
        """Raises what `take` would, and writes nothing."""
        self._ended(lambda holder: False)

    def renew(self, seconds: float, holder: Holder) -> None:
        """Makes the lease last for `seconds` from now. One that was released stays released.

        Raises:
            Busy: It expired, and another job took it.
        """
        while held := _read(self.path):
            if held.token != self.token:
                raise _busy(self.path, held)
            if self._swap(held, self._content(seconds, holder)):
                return

    def release(self) -> None:
        """Deletes the lease, unless it is gone or has passed to another job."""
        while (held := _read(self.path)) and held.token == self.token:
            if self._swap(held, None):
                return

    def _ended(self, has_ended: Callable[[Holder], bool]) -> _Held | None:
        held = _read(self.path)
        lasts = held and held.expires.timestamp() > time.time()
        if held and lasts and not (held.holder.is_dead_process or has_ended(held.holder)):
            raise _busy(self.path, held)
        return held

    def _swap(self, held: _Held | None, content: bytes | None) -> bool:
        store = store_of(self.path)
        return store.swap(store.absolute(self.path), held.content if held else None, content)

    def _content(self, seconds: float, holder: Holder) -> bytes:
        expires = datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()
        known = {name: value for name, value in asdict(holder).items() if value}
        return json.dumps({"token": self.token, "expires": expires, **known}).encode() + b"\n"


def is_lease(path: str) -> bool:
    try:
        return _read(path) is not None
    except NotALease:
        return False


def _read(path: str) -> _Held | None:
    store = store_of(path)
    try:
        content = store.read(store.absolute(path), 0, None)
    except FileNotFoundError:
        return None
    except IsADirectoryError:
        content = b""
    try:
        fields = parse_json(content)
        given = {name: type(blank)(fields.get(name, blank)) for name, blank in asdict(Holder()).items()}
        expires = datetime.fromisoformat(fields["expires"]).astimezone(UTC)
        return _Held(content, uuid.UUID(fields["token"]).hex, expires, Holder(**given))
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise NotALease(
            f"{path} is not a lease that tfshard wrote, and it needs that name. Move it away."
        ) from None


@functools.cache
def _machine() -> str:
    """Names the set of processes whose numbers this process can look up. Containers have sets of their own."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts += [Path("/proc/sys/kernel/random/boot_id").read_text(), os.readlink("/proc/self/ns/pid")]
    return uuid.uuid5(uuid.NAMESPACE_OID, " ".join(parts)).hex


def _busy(path: str, held: _Held) -> Busy:
    job = f" ({held.holder.job})" if held.holder.job else ""
    return Busy(
        f"another job is writing to {path.rpartition('/')[0] or '.'}{job}; its lease lasts until "
        f"{held.expires:%Y-%m-%d %H:%M:%S} UTC. Wait for it with --lock-timeout, or delete {path} if that job is dead."
    )
