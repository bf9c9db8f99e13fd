"""One run at a time in an output folder or a nightly root.

On a disk the lock dies with its process. In a bucket, and for a job that can outlive its launcher, it is a lease.
"""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from tfshard.core import storage
from tfshard.core.base.errors import TfshardError
from tfshard.core.dataset.manifest import LEASE
from tfshard.core.storage.lease import Holder, Lease, NotALease, is_lease

RENEWED_SECONDS = 300
# Nobody renews the lease of a job whose launcher has gone. It must have run out by the next night.
_UNATTENDED_SECONDS = 20 * 3600
RETRY_SECONDS = 10.0


class RunLock:
    """`lease` is None where the lock on the folder is enough."""

    def __init__(self, lease: Lease | None, detachable: bool = False) -> None:
        self.lease = lease
        self.detachable = detachable
        self._job: Holder | None = None
        self._renewing = threading.Lock()

    @property
    def handed_over(self) -> bool:
        return self._job is not None

    def hand_over(self, job: str, job_id: str) -> None:
        """Gives the lease to a cluster's job, so that it lasts whatever becomes of this process."""
        if self.detachable:
            self._job = Holder(job=job, job_id=job_id)
            self._renew()

    def take_back(self) -> None:
        """For when that job is known to have ended."""
        if self._job:
            self._job = None
            self._renew()

    def keep_renewing(self, ended: threading.Event) -> None:
        while not ended.wait(RENEWED_SECONDS / 4):
            self._renew()

    def _renew(self) -> None:
        """A failure here is none of the job's."""
        with self._renewing, contextlib.suppress(TfshardError, OSError):
            if self.lease and self._job:
                self.lease.renew(_UNATTENDED_SECONDS, self._job)
            elif self.lease:
                self.lease.renew(RENEWED_SECONDS, Holder.this_process())


@contextlib.contextmanager
def locked_for_run(
    folder: str,
    *,
    detachable: bool = False,
    has_ended: Callable[[Holder], bool] = lambda holder: False,
    timeout: float = 0,
    note: Callable[[str], None] = lambda text: None,
) -> Iterator[RunLock]:
    """Holds `folder` until the block ends, or for as long as the job that it was handed over to.

    Args:
        detachable: The job can go on without this process.
        has_ended: Asks the cluster about the job that holds the lease.
        timeout: How many seconds to wait for another run.

    Raises:
        Busy: Another run still has it after that time.
    """
    deadline, said = time.monotonic() + timeout, False
    with contextlib.ExitStack() as stack:
        while True:
            try:
                lock = stack.enter_context(_locked(folder, detachable, has_ended))
                break
            except storage.Busy:
                if (left := deadline - time.monotonic()) <= 0:
                    raise
            if not said:
                note(f"waiting for the other job that is writing to {folder}")
            said = True
            time.sleep(min(RETRY_SECONDS, left))
        yield lock


def check_not_locked(folder: str) -> None:
    """Raises Busy if a run holds `folder`. It is for a job that has no launcher, and so can hold no lock."""
    if not storage.is_local(folder) or storage.is_folder(folder):
        with storage.locked(folder), contextlib.suppress(NotALease):
            Lease(storage.join(folder, LEASE)).check_free()


@contextlib.contextmanager
def _locked(folder: str, detachable: bool, has_ended: Callable[[Holder], bool]) -> Iterator[RunLock]:
    lease = Lease(storage.join(folder, LEASE))
    with _folder_locked(folder):
        if storage.is_local(folder) and not detachable:
            if is_lease(lease.path):
                # Taking a cluster job's lease refuses a live one, and clears one that has run out.
                lease.take(RENEWED_SECONDS, has_ended)
                lease.release()
            yield RunLock(None)
            return
        lease.take(RENEWED_SECONDS, has_ended)
        lock, ended = RunLock(lease, detachable), threading.Event()
        renewer = threading.Thread(target=lock.keep_renewing, args=[ended], daemon=True)
        renewer.start()
        try:
            yield lock
        finally:
            ended.set()
            renewer.join()
            # A lease that cannot be released runs out, and must not hide what became of the job.
            with contextlib.suppress(TfshardError, OSError):
                if not lock.handed_over:
                    lease.release()


@contextlib.contextmanager
def _folder_locked(folder: str) -> Iterator[None]:
    """Leaves no empty folder behind where there was none."""
    existed = not storage.is_local(folder) or storage.is_folder(folder)
    with storage.locked(folder):
        try:
            yield
        finally:
            if not existed:
                storage.remove_empty_folder(folder)
